//! What stands for the driver in a build without CUDA.

use candle_core::{Device, Error, Result, Tensor};

pub fn open() -> anyhow::Result<Device> {
    anyhow::bail!("this build has no CUDA support; build with --features cuda, or use --device cpu")
}

pub fn has_bf16(_: &Device) -> bool {
    false
}

pub fn launch(_: &str, _: super::Grid, _: &[&Tensor], _: &[u32]) -> Result<()> {
    Err(Error::NotCompiledWithCudaSupport)
}

pub fn product(_: &Tensor, _: &Tensor, _: &Tensor, _: bool) -> Result<()> {
    Err(Error::NotCompiledWithCudaSupport)
}
