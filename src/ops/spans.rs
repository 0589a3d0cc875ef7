//! Reductions over runs of rows.

use std::ops::Range;

use candle_core::{Result, Tensor};
use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::bridge::{differentiable, tensor, with_rows};
use super::lanes::sum;
use super::matrix::map_rows;
use super::{Backend, pick};

impl Backend {
    /// The mean of each span of rows. No span is empty.
    pub fn span_means(&self, x: &Tensor, spans: &[Range<usize>]) -> Result<Tensor> {
        let (rows, width) = x.dims2()?;
        let Some(level) = self.level else { return plain_means(x, spans) };
        let values = fused_means(level, x, spans, |row| row)?;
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

    /// The same for spans of `rows`, which name rows of `x`. Inference only.
    pub fn span_means_at(
        &self,
        x: &Tensor,
        rows: &[u32],
        spans: &[Range<usize>],
    ) -> Result<Tensor> {
        match self.level {
            Some(level) => tensor(fused_means(level, x, spans, |at| rows[at] as usize)?, x.dim(1)?),
            None => plain_means(&x.index_select(&Tensor::new(rows, x.device())?, 0)?, spans),
        }
    }

    /// The dot product of each row of `queries` with each row of `x` in its span, end to end.
    pub fn span_dots(
        &self,
        queries: &Tensor,
        x: &Tensor,
        spans: &[Range<usize>],
    ) -> Result<Vec<f32>> {
        let pairs = spans
            .iter()
            .enumerate()
            .flat_map(|(query, span)| span.clone().map(move |row| (query, row)));
        let Some(level) = self.level else {
            let (owners, rows): (Vec<usize>, Vec<usize>) = pairs.unzip();
            return (pick(queries, owners)? * pick(x, rows)?)?.sum(1)?.to_vec1();
        };
        let pairs: Vec<_> = pairs.collect();
        with_rows([queries, x], |[queries, x]| {
            let each = pairs.par_iter().with_min_len(256);
            each.map(
                |&(query, row)| dispatch!(level, simd => dot(simd, queries.row(query), x.row(row))),
            )
            .collect()
        })
    }
}

fn fused_means(
    level: Level,
    x: &Tensor,
    spans: &[Range<usize>],
    row: impl Fn(usize) -> usize + Sync,
) -> Result<Vec<f32>> {
    with_rows([x], |[x]| {
        map_rows(spans.len(), x.cols(), |index, out| {
            let share = (spans[index].len() as f32).recip();
            for at in spans[index].clone() {
                dispatch!(level, simd => add_scaled(simd, x.row(row(at)), share, out));
            }
        })
    })
}

/// A product with a matrix of shares, which is made on the device, a bounded number of spans at a time.
fn plain_means(x: &Tensor, spans: &[Range<usize>]) -> Result<Tensor> {
    let means = spans.chunks(1024).map(|spans| {
        let first = spans.iter().map(|span| span.start).min().unwrap_or(0);
        let end = spans.iter().map(|span| span.end).max().unwrap_or(0);
        let column = |edge: fn(&Range<usize>) -> usize| {
            Tensor::from_iter(spans.iter().map(|span| edge(span) as f32), x.device())?.unsqueeze(1)
        };
        let rows = Tensor::arange(first as f32, end as f32, x.device())?.unsqueeze(0)?;
        let inside = (rows.broadcast_ge(&column(|span| span.start)?)?
            * rows.broadcast_lt(&column(|span| span.end)?)?)?;
        let sums =
            inside.to_dtype(x.dtype())?.matmul(&x.narrow(0, first, end - first)?.contiguous()?)?;
        sums.broadcast_div(&column(ExactSizeIterator::len)?)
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
