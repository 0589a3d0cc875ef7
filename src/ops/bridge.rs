//! Between candle's tensors and the kernels' slices, gradients included.

use std::sync::Mutex;

use candle_core::{CpuStorage, CustomOp3, Device, Layout, Result, Shape, Storage, Tensor, bail};

use super::matrix::Matrix;

/// Lends `f32` CPU tensors of rank one or two to `kernel`, without copying.
pub fn with_matrices<const N: usize, R>(
    tensors: [&Tensor; N],
    kernel: impl FnOnce([Matrix<'_>; N]) -> R,
) -> Result<R> {
    let held = tensors.map(Tensor::storage_and_layout);
    let mut views = [Matrix::new(&[], 1); N];
    for (view, (storage, layout)) in views.iter_mut().zip(&held) {
        let Storage::Cpu(storage) = &**storage else {
            bail!("a CPU kernel was given a tensor on another device")
        };
        let values = &storage.as_slice::<f32>()?[layout.start_offset()..];
        *view = match (layout.dims(), layout.stride()) {
            (&[cols], &[step]) => Matrix::strided(values, 1, cols, [0, step]),
            (&[rows, cols], &[down, across]) => Matrix::strided(values, rows, cols, [down, across]),
            (dims, _) => bail!("a CPU kernel was given a tensor of shape {dims:?}"),
        };
    }
    Ok(kernel(views))
}

/// As [`with_matrices`], for kernels that read whole rows. Other layouts are copied first.
pub fn with_rows<const N: usize, R>(
    tensors: [&Tensor; N],
    kernel: impl FnOnce([Matrix<'_>; N]) -> R,
) -> Result<R> {
    let mut tensors = tensors.map(Tensor::clone);
    for tensor in &mut tensors {
        if tensor.stride().last() != Some(&1) {
            *tensor = tensor.detach().contiguous()?;
        }
    }
    with_matrices(tensors.each_ref(), kernel)
}

/// Lends any `f32` tensor's values in order, copying only if they are elsewhere or scattered.
pub fn with_values<R>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> R) -> Result<R> {
    let flat = tensor.detach().to_device(&Device::Cpu)?.flatten_all()?;
    with_rows([&flat], |[flat]| read(flat.row(0)))
}

pub fn tensor(values: Vec<f32>, cols: usize) -> Result<Tensor> {
    let rows = values.len() / cols;
    Tensor::from_vec(values, (rows, cols), &Device::Cpu)
}

/// Wraps a kernel's result as the output of up to three `inputs` in candle's graph.
/// `backward` turns the output's gradient into theirs.
pub fn differentiable<const N: usize>(
    inputs: [&Tensor; N],
    values: Vec<f32>,
    cols: usize,
    backward: impl Fn(&Tensor) -> Result<[Tensor; N]> + Send + Sync + 'static,
) -> Result<Tensor> {
    const { assert!(N >= 1 && N <= 3) };
    if !inputs.iter().any(|input| input.track_op()) {
        return tensor(values, cols);
    }
    let shape = (values.len() / cols, cols).into();
    let node = Node { values: Mutex::new(values), shape, backward };
    inputs[0].apply_op3(inputs[1 % N], inputs[2 % N], node)
}

struct Node<F> {
    values: Mutex<Vec<f32>>,
    shape: Shape,
    backward: F,
}

impl<const N: usize, F: Fn(&Tensor) -> Result<[Tensor; N]>> CustomOp3 for Node<F> {
    fn name(&self) -> &'static str {
        "fused-kernel"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let values = std::mem::take(&mut *self.values.lock().expect("locked only here"));
        Ok((CpuStorage::F32(values), self.shape.clone()))
    }

    fn bwd(
        &self,
        first: &Tensor,
        second: &Tensor,
        third: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let mut gradients = (self.backward)(gradient)?.into_iter();
        let mut next = |input: &Tensor| {
            let wanted = gradients.next().filter(|_| input.track_op());
            wanted.map(|gradient| gradient.reshape(input.shape())).transpose()
        };
        Ok((next(first)?, next(second)?, next(third)?))
    }
}

/// Maps a weights file, which must not be rewritten in place while it is in use.
pub fn map_file(file: &std::fs::File) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: the hub cache and the trainer replace files by renaming, which leaves a mapping whole.
    unsafe { memmap2::Mmap::map(file) }
}
