//! The hot operations, as differentiable functions of candle tensors.
//!
//! Each has a fused kernel for the CPU's instruction set, found at run time, and a form in plain
//! candle; those that a GPU spends its time in have a CUDA kernel too. On a CPU a fused row's result
//! never depends on its batch: scales are per row and sums run in a fixed order.
//!
//! Activations are `f32` matrices with one row per token and no padding. On a GPU, those that only
//! a [`Linear`] reads have its weights' type.

mod activation;
mod adam;
mod attention;
mod backend;
mod bridge;
mod cuda;
mod float;

mod gru;
mod indices;
mod int8;
mod lanes;
mod linear;
mod matrix;
mod norm;
mod rotary;
mod spans;
mod top;

pub use adam::{Adam, AdamStep};
pub use attention::{AttentionPlan, Heads, Sequence};
pub use backend::{Backend, DeviceChoice, Kernels, Precision};
pub use bridge::{map_file, with_values};
pub use indices::{argmax, batches, pick, tile};
pub use linear::{Adapter, Linear};
pub use norm::Norm;
pub use top::Top;
