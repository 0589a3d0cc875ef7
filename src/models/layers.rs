//! Layers as PyTorch names and starts them.

use candle_core::Result;
use candle_nn::{Init, VarBuilder};

use crate::ops::{Backend, Linear};

/// PyTorch's usual start for a layer with `inputs`, times `gain`.
pub(super) fn uniform(inputs: usize, gain: f64) -> Init {
    let bound = gain / (inputs as f64).sqrt();
    Init::Uniform { lo: -bound, up: bound }
}

pub fn linear(
    backend: &Backend,
    weights: VarBuilder,
    shape: (usize, usize),
    biased: bool,
    gain: f64,
) -> Result<Linear> {
    let bias =
        biased.then(|| weights.get_with_hints(shape.0, "bias", Init::Const(0.0))).transpose()?;
    backend.linear(weights.get_with_hints(shape, "weight", uniform(shape.1, gain))?, bias, None)
}
