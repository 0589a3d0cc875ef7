//! Linear layers: frozen and packed, frozen under a low-rank adapter, or trainable.

use std::sync::Arc;

use candle_core::{DType, Result, Tensor};
use fearless_simd::Level;

use super::bridge::{differentiable, tensor, with_matrices, with_rows};
use super::float::{self, Panels, Start};
use super::matrix::Matrix;
use super::{Backend, Precision, cuda, int8};

/// A change of `upᵀ · down` to a weight.
#[derive(Clone)]
pub struct Adapter {
    /// `rank × inputs`
    pub down: Tensor,
    /// `rank × outputs`
    pub up: Tensor,
}

/// `x · weightᵀ + bias`. It passes gradients back only if it has something to train.
#[derive(Clone)]
pub struct Linear(Form);

#[derive(Clone)]
enum Form {
    Packed(Arc<Packed>),
    Adapted { forward: Arc<Packed>, backward: Arc<Packed>, adapter: Adapter },
    Dense { backend: Backend, weight: Tensor, bias: Option<Tensor>, adapter: Option<Adapter> },
}

impl Backend {
    /// `weight` is `outputs × inputs`. An adapter that is not being trained is merged into it.
    pub fn linear(
        &self,
        weight: Tensor,
        bias: Option<Tensor>,
        adapter: Option<Adapter>,
    ) -> Result<Linear> {
        let (weight, adapter) = match adapter {
            Some(Adapter { down, up }) if !up.track_op() => {
                ((weight + self.product(&up.t()?, &down.t()?)?)?, None)
            }
            adapter => (weight, adapter),
        };
        let frozen = !weight.track_op();
        let Some(level) = self.level.filter(|_| frozen) else {
            let weight =
                if frozen { weight.to_dtype(self.weight_type())?.contiguous()? } else { weight };
            return Ok(Linear(Form::Dense { backend: self.clone(), weight, bias, adapter }));
        };
        let forward = Packed::new(level, self.precision(), &weight, bias.as_ref())?;
        Ok(Linear(match adapter {
            None => Form::Packed(forward),
            Some(adapter) => {
                let backward = Packed::new(level, self.precision(), &weight.t()?, None)?;
                Form::Adapted { forward, backward, adapter }
            }
        }))
    }

    /// `x · wᵀ`, differentiable in both.
    pub fn product(&self, x: &Tensor, w: &Tensor) -> Result<Tensor> {
        let Some(level) = self.level else {
            return x.to_dtype(w.dtype())?.contiguous()?.matmul(&w.t()?)?.to_dtype(DType::F32);
        };
        let values = with_matrices([x, w], |[x, w]| float::product(level, x, w.transposed()))?;
        let saved = [x.detach(), w.detach()];
        differentiable([x, w], values, w.dim(0)?, move |dy| {
            with_rows([&saved[0], &saved[1], dy], |[x, w, dy]| {
                let dx = tensor(float::product(level, dy, w), x.cols())?;
                Ok([dx, tensor(float::product(level, dy.transposed(), x), x.cols())?])
            })?
        })
    }
}

impl Linear {
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        match &self.0 {
            Form::Packed(packed) => {
                if x.track_op() {
                    candle_core::bail!("a packed layer would cut the gradient of its input");
                }
                tensor(with_rows([x], |[x]| packed.product(x))?, packed.outputs())
            }
            Form::Adapted { forward, backward, adapter } => adapted(x, forward, backward, adapter),
            Form::Dense { backend, weight, bias, adapter: None }
                if backend.fuses_on_gpu(&[x, weight]) =>
            {
                cuda::linear(&x.contiguous()?, weight, bias.as_ref())
            }
            Form::Dense { backend, weight, bias, adapter } => {
                let mut y = backend.product(x, weight)?;
                if let Some(Adapter { down, up }) = adapter {
                    y = (y + backend.product(&backend.product(x, down)?, &up.t()?)?)?;
                }
                bias.as_ref().map_or(Ok(y.clone()), |bias| y.broadcast_add(bias))
            }
        }
    }

    /// The weight and bias, if they are being trained.
    pub(super) fn trained(&self) -> Option<(&Tensor, Option<&Tensor>)> {
        match &self.0 {
            Form::Dense { weight, bias, .. } if weight.track_op() => Some((weight, bias.as_ref())),
            _ => None,
        }
    }
}

/// One node in the graph, so that the frozen weight's gradient is never formed.
fn adapted(
    x: &Tensor,
    forward: &Packed,
    backward: &Arc<Packed>,
    adapter: &Adapter,
) -> Result<Tensor> {
    let level = forward.level;
    let rank = adapter.down.dim(0)?;
    let (values, hidden) = with_rows([x, &adapter.down, &adapter.up], |[x, down, up]| {
        forward.product_with_detour(x, down, up)
    })?;
    let saved = [x.detach(), adapter.down.detach(), adapter.up.detach()];
    let backward = backward.clone();
    differentiable([x, &adapter.down, &adapter.up], values, forward.outputs(), move |dy| {
        with_rows([&saved[0], &saved[1], &saved[2], dy], |[x, down, up, dy]| {
            let (dx, d_hidden) = backward.product_with_detour(dy, up, down);
            let d_down = float::product(level, Matrix::new(&d_hidden, rank).transposed(), x);
            let d_up = float::product(level, Matrix::new(&hidden, rank).transposed(), dy);
            Ok([tensor(dx, x.cols())?, tensor(d_down, x.cols())?, tensor(d_up, dy.cols())?])
        })?
    })
}

struct Packed {
    level: Level,
    weights: Weights,
    bias: Option<Vec<f32>>,
}

enum Weights {
    Int8(int8::Weights),
    Float(Panels),
}

impl Packed {
    fn new(
        level: Level,
        precision: Precision,
        weight: &Tensor,
        bias: Option<&Tensor>,
    ) -> Result<Arc<Self>> {
        let weights = with_rows([weight], |[weight]| match precision {
            Precision::Int8 => Weights::Int8(int8::Weights::pack(level, weight)),
            _ => Weights::Float(Panels::pack(weight.transposed())),
        })?;
        Ok(Arc::new(Self { level, weights, bias: bias.map(Tensor::to_vec1).transpose()? }))
    }

    fn outputs(&self) -> usize {
        match &self.weights {
            Weights::Int8(weights) => weights.outputs(),
            Weights::Float(panels) => panels.cols(),
        }
    }

    fn product(&self, x: Matrix<'_>) -> Vec<f32> {
        let bias = self.bias.as_deref();
        match &self.weights {
            Weights::Int8(weights) => weights.product(self.level, x, bias),
            Weights::Float(panels) => {
                panels.product(self.level, x, bias.map_or(Start::Zero, Start::Bias))
            }
        }
    }

    /// The product plus `x · enterᵀ · leave`, and `x · enterᵀ` itself.
    fn product_with_detour(
        &self,
        x: Matrix<'_>,
        enter: Matrix<'_>,
        leave: Matrix<'_>,
    ) -> (Vec<f32>, Vec<f32>) {
        let hidden = float::product(self.level, x, enter.transposed());
        let mut values = self.product(x);
        Panels::pack(leave).add_product(
            self.level,
            Matrix::new(&hidden, enter.rows()),
            &mut values,
        );
        (values, hidden)
    }
}
