//! The GPU's fused kernels, which serve inference. What is being trained takes plain candle.

#[cfg_attr(not(feature = "cuda"), path = "absent.rs")]
mod driver;

use candle_core::{DType, Result, Tensor};

use super::{Backend, Kernels};
pub use driver::{has_bf16, launch, open};

/// The threads of a block, unless it has a row to itself.
const BLOCK: usize = 128;
const ROW_BLOCK: usize = 1024;

/// The blocks of a launch, and the threads of each.
pub type Grid = (usize, usize);

pub fn grid(threads: usize) -> Grid {
    (threads.div_ceil(BLOCK), BLOCK)
}

impl Backend {
    pub(super) fn fuses_on_gpu(&self, operands: &[&Tensor]) -> bool {
        self.kernels() == Kernels::Cuda && !operands.iter().any(|operand| operand.track_op())
    }
}

/// Runs a kernel of `kernels.cu` that writes all of a new tensor.
pub fn produce(
    kernel: &str,
    grid: Grid,
    (shape, dtype): ((usize, usize), DType),
    inputs: &[&Tensor],
    numbers: &[u32],
) -> Result<Tensor> {
    // SAFETY: the kernel writes every element.
    let out = unsafe { Tensor::empty(shape, dtype, inputs[0].device()) }?;
    launch(kernel, grid, &[&[&out], inputs].concat(), numbers)?;
    Ok(out)
}

/// As [`produce`], with a thread for each element.
pub fn map(
    kernel: &str,
    shape: (usize, usize),
    dtype: DType,
    inputs: &[&Tensor],
    numbers: &[u32],
) -> Result<Tensor> {
    produce(kernel, grid(shape.0 * shape.1), (shape, dtype), inputs, numbers)
}

pub fn log_softmax(logits: &Tensor) -> Result<Tensor> {
    let shape = logits.dims2()?;
    produce("log_softmax", (shape.0, ROW_BLOCK), (shape, DType::F32), &[logits], &[])
}

/// `x · weightᵀ + bias`, in `f32` whatever the weight's type.
pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let shape = (x.dim(0)?, weight.dim(0)?);
    let out = match bias {
        Some(bias) => map("repeat_row", shape, DType::F32, &[bias], &[]),
        // SAFETY: the product overwrites it.
        None => unsafe { Tensor::empty(shape, DType::F32, x.device()) },
    }?;
    driver::product(&out, &x.to_dtype(weight.dtype())?, weight, bias.is_some())?;
    Ok(out)
}
