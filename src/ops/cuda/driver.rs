//! Opening a CUDA device, and handing it candle's tensors.

use anyhow::Context;
use candle_core::cuda::cudarc::driver::{
    DevicePtr, DeviceRepr, LaunchConfig, PushKernelArg, result, sys,
};
use candle_core::cuda::cudarc::{cublas, nvrtc};
use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::{DType, Device, Result, Storage, Tensor, bail};

const MODULE: &str = "rhetor";

pub fn open() -> anyhow::Result<Device> {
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
    // The device keeps the module, so that a launch needs only its name.
    let kernels = nvrtc::compile_ptx(include_str!("kernels.cu"))?;
    cuda.get_or_load_custom_func("store", MODULE, &kernels.to_src())?;
    Ok(device)
}

/// GPUs before Ampere have not, nor have builds for them, which can still cast to it.
pub fn has_bf16(device: &Device) -> bool {
    let probe = || {
        let one = Tensor::ones((1, 1), DType::F32, device)?.to_dtype(DType::BF16)?;
        one.index_select(&Tensor::new(&[0u32], device)?, 0)?.matmul(&one)
    };
    probe().is_ok()
}

/// The twin of the struct in `kernels.cu`. It is valid while its tensor lives.
#[repr(C)]
struct Matrix {
    data: u64,
    rows: u32,
    cols: u32,
    stride: u32,
    is_bf16: u32,
}

// SAFETY: it is plain numbers, laid out as in C.
unsafe impl DeviceRepr for Matrix {}

impl Matrix {
    /// A vector is one row.
    fn new(tensor: &Tensor) -> Result<Self> {
        let (storage, layout) = tensor.storage_and_layout();
        let Storage::Cuda(storage) = &*storage else { bail!("a tensor is not on the GPU") };
        let stream = storage.device.cuda_stream();
        let start = match &storage.slice {
            CudaStorageSlice::F32(slice) => slice.device_ptr(&stream).0,
            CudaStorageSlice::BF16(slice) => slice.device_ptr(&stream).0,
            CudaStorageSlice::U32(slice) => slice.device_ptr(&stream).0,
            _ => bail!("the GPU's kernels take no {:?}", tensor.dtype()),
        };
        let (rows, cols, stride) = match (layout.dims(), layout.stride()) {
            (&[cols], [1]) => (1, cols, cols),
            (&[rows, cols], _) if layout.is_contiguous() => (rows, cols, cols),
            (&[rows, cols], &[stride, 1]) => (rows, cols, stride),
            _ => bail!("the GPU's kernels need whole rows, not {layout:?}"),
        };
        Ok(Self {
            data: start + (layout.start_offset() * tensor.dtype().size_in_bytes()) as u64,
            rows: rows.try_into()?,
            cols: cols.try_into()?,
            stride: stride.try_into()?,
            is_bf16: (tensor.dtype() == DType::BF16).into(),
        })
    }
}

/// The arguments of `kernel` are `tensors` and then `numbers`.
pub fn launch(
    kernel: &str,
    (blocks, threads): super::Grid,
    tensors: &[&Tensor],
    numbers: &[u32],
) -> Result<()> {
    // The kernels number their threads in 32 bits.
    if u32::try_from(blocks * threads)? == 0 {
        return Ok(());
    }
    let cuda = tensors[0].device().as_cuda_device()?;
    cuda.cuda_stream().context().bind_to_thread().w()?;
    let function = cuda.get_or_load_custom_func(kernel, MODULE, "")?;
    let matrices = tensors.iter().map(|tensor| Matrix::new(tensor)).collect::<Result<Vec<_>>>()?;
    let mut call = function.builder();
    for matrix in &matrices {
        call.arg(matrix);
    }
    for number in numbers {
        call.arg(number);
    }
    let config = LaunchConfig {
        grid_dim: (blocks as u32, 1, 1),
        block_dim: (threads as u32, 1, 1),
        shared_mem_bytes: 0,
    };
    // SAFETY: the callers give each kernel its shapes, and the one stream frees nothing before it ends.
    unsafe { call.launch(config) }.w()?;
    Ok(())
}

/// Writes `x · weightᵀ` to `out`, or adds it. candle's product would round it to the weight's type.
pub fn product(out: &Tensor, x: &Tensor, weight: &Tensor, adds: bool) -> Result<()> {
    use cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
    use cublas::sys::cudaDataType_t::{CUDA_R_16BF, CUDA_R_32F};

    if x.dim(1)? != weight.dim(1)? {
        bail!("cannot multiply {:?} by the transpose of {:?}", x.dims(), weight.dims());
    }
    let cuda = out.device().as_cuda_device()?;
    cuda.cuda_stream().context().bind_to_thread().w()?;
    let [out, x, weight] = [Matrix::new(out)?, Matrix::new(x)?, Matrix::new(weight)?];
    let kind = |matrix: &Matrix| if matrix.is_bf16 == 1 { CUDA_R_16BF } else { CUDA_R_32F };
    let [scale, kept] = [1.0, f32::from(adds)];
    // SAFETY: the shapes are the tensors' own. cuBLAS reads by columns, so this is `weight · xᵀ`.
    unsafe {
        cublas::result::gemm_ex(
            *cuda.cublas_handle().handle(),
            CUBLAS_OP_T,
            CUBLAS_OP_N,
            weight.rows as i32,
            x.rows as i32,
            x.cols as i32,
            (&raw const scale).cast(),
            weight.data as _,
            kind(&weight),
            weight.stride as i32,
            x.data as _,
            kind(&x),
            x.stride as i32,
            (&raw const kept).cast(),
            out.data as _,
            kind(&out),
            out.stride as i32,
            cublas::sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
            cublas::sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
        )
    }
    .w()
}
