//! Reductions over runs of rows.

use std::ops::Range;

use candle_core::{Result, Tensor};
use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::Backend;
use super::bridge::{differentiable, tensor, with_rows};
use super::lanes::sum;
use super::matrix::map_rows;

impl Backend {
    /// The mean of each span of rows. No span is empty.
    pub fn span_means(&self, x: &Tensor, spans: &[Range<usize>]) -> Result<Tensor> {
        let (rows, width) = x.dims2()?;
        let Some(level) = self.level else { return plain_means(x, spans) };
        let values = with_rows([x], |[x]| {
            map_rows(spans.len(), width, |index, out| {
                let share = (spans[index].len() as f32).recip();
                for row in spans[index].clone() {
                    dispatch!(level, simd => add_scaled(simd, x.row(row), share, out));
                }
            })
        })?;
        let spans = spans.to_vec();
        differentiable([x], values, width, move |dy| {
            let mut dx = vec![0.0; rows * width];
            with_rows([dy], |[dy]| {
                for (index, span) in spans.iter().enumerate() {
                    let share = (span.len() as f32).recip();
                    for out in dx[span.start * width..span.end * width].chunks_mut(width) {
                        dispatch!(level, simd => add_scaled(simd, dy.row(index), share, out));
                    }
                }
            })?;
            Ok([tensor(dx, width)?])
        })
    }

    /// The dot product of `query`, one row, with each row of `x`.
    pub fn dot_rows(&self, query: &Tensor, x: &Tensor) -> Result<Vec<f32>> {
        let Some(level) = self.level else { return self.product(query, x)?.squeeze(0)?.to_vec1() };
        with_rows([query, x], |[query, x]| {
            map_rows(x.rows(), 1, |row, out| {
                out[0] = dispatch!(level, simd => dot(simd, query.row(0), x.row(row)));
            })
        })
    }
}

/// A product with a matrix of shares, a bounded number of spans at a time.
fn plain_means(x: &Tensor, spans: &[Range<usize>]) -> Result<Tensor> {
    let means = spans.chunks(1024).map(|spans| {
        let first = spans.iter().map(|span| span.start).min().unwrap_or(0);
        let rows = spans.iter().map(|span| span.end).max().unwrap_or(0) - first;
        let mut shares = vec![0f32; spans.len() * rows];
        for (shares, span) in shares.chunks_mut(rows).zip(spans) {
            shares[span.start - first..span.end - first].fill((span.len() as f32).recip());
        }
        let shares = Tensor::from_vec(shares, (spans.len(), rows), x.device())?;
        shares.matmul(&x.narrow(0, first, rows)?.contiguous()?)
    });
    Tensor::cat(&means.collect::<Result<Vec<_>>>()?, 0)
}

#[simd]
fn add_scaled<S: Simd>(_: S, row: &[f32], factor: f32, out: &mut [f32]) {
    out.iter_mut().zip(row).for_each(|(out, value)| *out += value * factor);
}

#[simd]
fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    sum!(simd, 0.0, |left, right| left * right)
}
