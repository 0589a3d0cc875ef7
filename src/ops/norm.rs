//! Layer and RMS normalisation.

use candle_core::{Result, Tensor};
use candle_nn::ops;
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::Backend;
use super::bridge::{differentiable, tensor, with_rows};
use super::lanes::{map, sum};
use super::matrix::map_rows;

#[derive(Clone)]
pub enum Norm {
    Layer { weight: Tensor, bias: Tensor, epsilon: f32 },
    Rms { weight: Tensor, epsilon: f32 },
}

impl Backend {
    /// Normalises `x`, or its sum with `residual`.
    pub fn norm(&self, x: &Tensor, residual: Option<&Tensor>, norm: &Norm) -> Result<Tensor> {
        let (Norm::Layer { weight, epsilon, .. } | Norm::Rms { weight, epsilon }) = norm;
        let Some(level) = self.level.filter(|_| !weight.track_op()) else {
            return plain(&residual.map_or(Ok(x.clone()), |residual| x + residual)?, norm);
        };
        let (rows, width) = x.dims2()?;
        let (centred, bias) = match norm {
            Norm::Layer { bias, .. } => (true, bias),
            Norm::Rms { .. } => (false, weight),
        };
        let added = residual.is_some();
        let epsilon = *epsilon;
        let operands = [x, residual.unwrap_or(x), weight, bias];
        let values = with_rows(operands, |[x, residual, weight, bias]| {
            map_rows(rows, width, |row, out| {
                let residual = added.then(|| residual.row(row));
                dispatch!(level, simd => standardise(simd, x.row(row), residual, centred, epsilon, out));
                dispatch!(level, simd => rescale(simd, weight.row(0), centred.then(|| bias.row(0)), out));
            })
        })?;
        let saved = operands.map(Tensor::detach);
        let backward = move |dy: &Tensor| {
            let dx = with_rows(
                [&saved[0], &saved[1], &saved[2], dy],
                |[x, residual, weight, dy]| {
                    map_rows(rows, width, |row, out| {
                        let residual = added.then(|| residual.row(row));
                        let mut unit = vec![0.0; width];
                        dispatch!(level, simd => {
                            let scale = standardise(simd, x.row(row), residual, centred, epsilon, &mut unit);
                            gradient(simd, &unit, dy.row(row), weight.row(0), centred, scale, out);
                        });
                    })
                },
            )?;
            tensor(dx, width)
        };
        match residual {
            Some(residual) => differentiable([x, residual], values, width, move |dy| {
                backward(dy).map(|dx| [dx.clone(), dx])
            }),
            None => differentiable([x], values, width, move |dy| Ok([backward(dy)?])),
        }
    }
}

/// candle's fused norms cut gradients without a word, so training takes the composed ones.
fn plain(x: &Tensor, norm: &Norm) -> Result<Tensor> {
    let trains = |weight: &Tensor| x.track_op() || weight.track_op();
    match norm {
        Norm::Layer { weight, bias, epsilon } => {
            let run = if trains(weight) { ops::layer_norm_slow } else { ops::layer_norm };
            run(&x.contiguous()?, weight, bias, *epsilon)
        }
        Norm::Rms { weight, epsilon } => {
            let run = if trains(weight) { ops::rms_norm_slow } else { ops::rms_norm };
            run(&x.contiguous()?, weight, *epsilon)
        }
    }
}

/// Writes the row at unit variance, and returns the factor that took it there.
#[simd]
fn standardise<S: Simd>(
    simd: S,
    x: &[f32],
    residual: Option<&[f32]>,
    centred: bool,
    epsilon: f32,
    out: &mut [f32],
) -> f32 {
    match residual {
        Some(residual) => map!(simd, out, |x, residual| x + residual),
        None => out.copy_from_slice(x),
    }
    let width = out.len() as f32;
    let mean = if centred { sum!(simd, 0.0, |out| out) / width } else { 0.0 };
    let variance = sum!(simd, mean, |out| (out - mean) * (out - mean)) / width;
    let scale = (variance + epsilon).sqrt().recip();
    for value in out {
        *value = (*value - mean) * scale;
    }
    scale
}

#[simd]
fn rescale<S: Simd>(_: S, weight: &[f32], bias: Option<&[f32]>, row: &mut [f32]) {
    row.iter_mut().zip(weight).for_each(|(value, weight)| *value *= weight);
    row.iter_mut().zip(bias.unwrap_or_default()).for_each(|(value, bias)| *value += bias);
}

#[simd]
fn gradient<S: Simd>(
    simd: S,
    unit: &[f32],
    dy: &[f32],
    weight: &[f32],
    centred: bool,
    scale: f32,
    out: &mut [f32],
) {
    let width = out.len() as f32;
    let mean = if centred { sum!(simd, 0.0, |dy, weight| dy * weight) / width } else { 0.0 };
    let along = sum!(simd, 0.0, |dy, weight, unit| dy * weight * unit) / width;
    map!(simd, out, |dy, weight, unit| (dy * weight - mean - unit * along) * scale);
}
