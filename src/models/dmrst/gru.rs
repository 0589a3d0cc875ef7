//! One direction of one layer of a GRU, named as PyTorch names it.

use std::ops::Range;

use candle_core::{Result, Tensor};
use candle_nn::{Init, VarBuilder};

use super::layers::uniform;
use super::{Pause, tile};
use crate::ops::{Backend, Linear};

pub struct Gru {
    input: Linear,
    recurrent: Linear,
    width: usize,
}

impl Gru {
    pub fn load(
        backend: &Backend,
        weights: &VarBuilder,
        suffix: &str,
        inputs: usize,
        width: usize,
    ) -> Result<Self> {
        let part = |name: &str, inputs: usize| {
            let weight = weights.get_with_hints(
                (3 * width, inputs),
                &format!("weight_{name}_{suffix}"),
                uniform(width, 1.0),
            )?;
            let bias = weights.get_with_hints(
                3 * width,
                &format!("bias_{name}_{suffix}"),
                Init::Const(0.0),
            )?;
            backend.linear(weight, Some(bias), None)
        };
        Ok(Self { input: part("ih", inputs)?, recurrent: part("hh", width)?, width })
    }

    pub fn run(
        &self,
        backend: &Backend,
        x: &Tensor,
        initial: &Tensor,
        sequences: &[Range<usize>],
        reverse: bool,
    ) -> Result<Tensor> {
        backend.gru(&self.input.forward(x)?, &self.recurrent, initial, sequences, reverse)
    }

    /// Runs each of `texts` from a zero state, `slice` rows at a time.
    pub async fn run_in_slices(
        &self,
        backend: &Backend,
        x: &Tensor,
        texts: &[Range<usize>],
        reverse: bool,
        (slice, pause): (usize, &impl Pause),
    ) -> anyhow::Result<Tensor> {
        let count = x.dim(0)?;
        let mut slices: Vec<_> =
            (0..count).step_by(slice).map(|at| at..count.min(at.saturating_add(slice))).collect();
        let mut parts: Vec<Tensor> = Vec::new();
        while !slices.is_empty() {
            let rows = slices.remove(if reverse { slices.len() - 1 } else { 0 });
            let touched = &texts[texts.partition_point(|text| text.end <= rows.start)
                ..texts.partition_point(|text| text.start < rows.end)];
            let own = tile(
                touched.iter().map(|text| text.end.min(rows.end) - text.start.max(rows.start)),
            );
            let initial = Tensor::zeros((own.len(), self.width), x.dtype(), x.device())?;
            // A text that the slice's edge cuts carries its state over.
            match (parts.last(), reverse) {
                (Some(last), false) if touched[0].start < rows.start => {
                    initial.slice_set(&last.narrow(0, last.dim(0)? - 1, 1)?, 0, 0)?
                }
                (Some(last), true) if touched[own.len() - 1].end > rows.end => {
                    initial.slice_set(&last.narrow(0, 0, 1)?, 0, own.len() - 1)?
                }
                _ => {}
            }
            parts.push(self.run(
                backend,
                &x.narrow(0, rows.start, rows.len())?,
                &initial,
                &own,
                reverse,
            )?);
            pause().await?;
        }
        if reverse {
            parts.reverse();
        }
        Ok(Tensor::cat(&parts, 0)?)
    }
}
