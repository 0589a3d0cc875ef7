//! Opening a CUDA device.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};

#[cfg(not(feature = "cuda"))]
pub fn open() -> Result<Device> {
    anyhow::bail!("this build has no CUDA support; build with --features cuda, or use --device cpu")
}

#[cfg(feature = "cuda")]
pub fn open() -> Result<Device> {
    use anyhow::Context;
    use candle_core::cuda::cudarc::driver::{result, sys};

    // One stream for all threads: models load on several, and run on another.
    let device = Device::new_cuda_with_stream(0).context("cannot open a CUDA device")?;
    let cuda = device.as_cuda_device()?;
    // SAFETY: the events order work between streams, and there is only this one.
    unsafe { cuda.disable_event_tracking() };
    // By default the driver gives freed memory back at every read of a result, and each pass then
    // pays to map it again. A device without a pool has nothing to keep.
    let mut keep = u64::MAX;
    // SAFETY: the device is open, and this attribute is a `u64`.
    unsafe {
        if let Ok(pool) =
            result::device::get_default_mem_pool(cuda.cuda_stream().context().cu_device())
        {
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            result::mem_pool::set_attribute(pool, threshold, (&raw mut keep).cast())?;
        }
    }
    Ok(device)
}

/// GPUs before Ampere have not.
pub fn has_bf16(device: &Device) -> bool {
    Tensor::ones(1, DType::F32, device).and_then(|one| one.to_dtype(DType::BF16)).is_ok()
}
