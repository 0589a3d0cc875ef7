//! GELU, the gated SiLU and the logarithm of the softmax.

use candle_core::{Result, Tensor};
use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::bridge::{differentiable, tensor, with_rows};
use super::lanes::{exp, map, peak, sigmoid, sum};
use super::matrix::map_rows;
use super::{Backend, cuda};

impl Backend {
    /// The exact (erf) GELU.
    pub fn gelu(&self, x: &Tensor) -> Result<Tensor> {
        let Some(level) = self.level else { return x.gelu_erf() };
        let (rows, width) = x.dims2()?;
        let values = each_row(x, |x, out| dispatch!(level, simd => gelu(simd, x, out)))?;
        let saved = x.detach();
        differentiable([x], values, width, move |dy| {
            let dx = with_rows([&saved, dy], |[x, dy]| {
                map_rows(rows, width, |row, out| {
                    dispatch!(level, simd => gelu_gradient(simd, x.row(row), dy.row(row), out));
                })
            })?;
            Ok([tensor(dx, width)?])
        })
    }

    /// GELU by its tanh approximation.
    pub fn tanh_gelu(&self, x: &Tensor) -> Result<Tensor> {
        let Some(level) = self.level.filter(|_| !x.track_op()) else { return x.gelu() };
        tensor(each_row(x, |x, out| dispatch!(level, simd => tanh_gelu(simd, x, out)))?, x.dim(1)?)
    }

    /// Each row of `logits` as log-probabilities.
    pub fn log_softmax(&self, logits: &Tensor) -> Result<Tensor> {
        if self.fuses_on_gpu(&[logits]) {
            return cuda::log_softmax(logits);
        }
        let Some(level) = self.level.filter(|_| !logits.track_op()) else {
            return candle_nn::ops::log_softmax(logits, 1);
        };
        let values =
            each_row(logits, |x, out| dispatch!(level, simd => log_softmax(simd, x, out)))?;
        tensor(values, logits.dim(1)?)
    }

    /// `silu(gate) · up`, where each row is `gate` followed by `up`.
    pub fn gated_silu(&self, x: &Tensor) -> Result<Tensor> {
        let rows = x.dim(0)?;
        let width = x.dim(1)? / 2;
        if self.fuses_on_gpu(&[x]) {
            return cuda::map("gated_silu", (rows, width), self.weight_type(), &[x], &[]);
        }
        let gate = x.narrow(1, 0, width)?;
        let up = x.narrow(1, width, width)?;
        let Some(level) = self.level.filter(|_| !x.track_op()) else { return gate.silu()? * up };
        let values = with_rows([&gate, &up], |[gate, up]| {
            map_rows(rows, width, |row, out| {
                dispatch!(level, simd => gated_silu(simd, gate.row(row), up.row(row), out));
            })
        })?;
        tensor(values, width)
    }
}

fn each_row(x: &Tensor, kernel: impl Fn(&[f32], &mut [f32]) + Sync) -> Result<Vec<f32>> {
    with_rows([x], |[x]| map_rows(x.rows(), x.cols(), |row, out| kernel(x.row(row), out)))
}

/// The standard normal distribution function, within 2e-7, and its density
/// (Abramowitz and Stegun 26.2.17).
#[inline(always)]
fn normal<S: Simd>(x: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
    let one = f32x16::splat(x.simd, 1.0);
    let density = exp(x * x * -0.5) * 0.398_942_3;
    let t = one / x.abs().mul_add(0.231_641_9, one);
    let mut series = one * 1.330_274_5;
    for term in [-1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_54] {
        series = series.mul_add(t, term);
    }
    let tail = density * series * t;
    (x.simd_lt(0.0).select(tail, one - tail), density)
}

#[simd]
fn gelu<S: Simd>(simd: S, x: &[f32], out: &mut [f32]) {
    map!(simd, out, |x| x * normal(x).0);
}

#[simd]
fn gelu_gradient<S: Simd>(simd: S, x: &[f32], dy: &[f32], out: &mut [f32]) {
    map!(simd, out, |x, dy| {
        let (below, density) = normal(x);
        x.mul_add(density, below) * dy
    });
}

#[simd]
fn tanh_gelu<S: Simd>(simd: S, x: &[f32], out: &mut [f32]) {
    map!(simd, out, |x| x * sigmoid(x * (x * x).mul_add(0.044_715, 1.0) * 1.595_769));
}

#[simd]
fn log_softmax<S: Simd>(simd: S, x: &[f32], out: &mut [f32]) {
    let peak = peak(simd, x);
    let log_total = sum!(simd, f32::NEG_INFINITY, |x| exp(x - peak)).ln();
    map!(simd, out, |x| x - peak - log_total);
}

#[simd]
fn gated_silu<S: Simd>(simd: S, gate: &[f32], up: &[f32], out: &mut [f32]) {
    map!(simd, out, |gate, up| gate * sigmoid(gate) * up);
}
