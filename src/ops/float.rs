//! The `f32` matrix product. Each element is one chain of multiply-adds in depth order.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::{LANES, load};
use super::matrix::{Matrix, Output, for_each, map_rows};

const PANEL: usize = 2 * LANES;
/// Rows of the left operand in one task.
const BLOCK: usize = 48;

/// A right operand, `depth × cols`, cut into zero-padded panels of whole columns.
#[derive(Default)]
pub struct Panels {
    values: Vec<f32>,
    depth: usize,
    cols: usize,
}

impl Panels {
    pub fn pack(right: Matrix<'_>) -> Self {
        let depth = right.rows();
        let cols = right.cols();
        let values = map_rows(cols.div_ceil(PANEL), depth * PANEL, |index, panel| {
            let own = index * PANEL..cols.min((index + 1) * PANEL);
            let block = right.block(0..depth, own.clone());
            if block.has_contiguous_rows() {
                copy_rows(panel, |k| block.row(k));
            } else {
                copy_columns(panel, own.len(), |col| block.transposed().row(col));
            }
        });
        Self { values, depth, cols }
    }

    /// Packs, on this thread and in this buffer, the operand whose `k`th row is `row(k)`.
    pub fn set_rows<'a>(&mut self, depth: usize, cols: usize, row: impl Fn(usize) -> &'a [f32]) {
        for (own, panel) in self.reset(depth, cols) {
            copy_rows(panel, |k| &row(k)[own.clone()]);
        }
    }

    /// As `set_rows`, from columns.
    pub fn set_columns<'a>(
        &mut self,
        depth: usize,
        cols: usize,
        column: impl Fn(usize) -> &'a [f32],
    ) {
        for (own, panel) in self.reset(depth, cols) {
            copy_columns(panel, own.len(), |col| column(own.start + col));
        }
    }

    fn reset(
        &mut self,
        depth: usize,
        cols: usize,
    ) -> impl Iterator<Item = (Range<usize>, &mut [f32])> {
        (self.depth, self.cols) = (depth, cols);
        self.values.clear();
        self.values.resize(cols.next_multiple_of(PANEL) * depth, 0.0);
        let ranges = (0..cols).step_by(PANEL).map(move |start| start..cols.min(start + PANEL));
        ranges.zip(self.values.chunks_mut(depth * PANEL))
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    /// `left · self`, in parallel.
    pub fn product(&self, level: Level, left: Matrix<'_>, start: Start<'_>) -> Vec<f32> {
        assert!(!matches!(start, Start::Output));
        // SAFETY: `spread` writes every element, and reads none.
        unsafe {
            Output::collect(left.rows(), self.cols, |out| self.spread(level, left, start, out))
        }
    }

    /// `out += left · self`, in parallel.
    pub fn add_product(&self, level: Level, left: Matrix<'_>, out: &mut [f32]) {
        // SAFETY: `out` is initialised, and borrowed for the whole call.
        unsafe { self.spread(level, left, Start::Output, Output::over(out, self.cols)) }
    }

    unsafe fn spread(&self, level: Level, left: Matrix<'_>, start: Start<'_>, out: Output) {
        assert_eq!(left.cols(), self.depth);
        let rows = left.rows();
        let panels = self.cols.div_ceil(PANEL);
        for_each(rows.div_ceil(BLOCK) * panels, rows.min(BLOCK) * self.depth * 4, |task| {
            let first = task / panels * BLOCK;
            let panel = task % panels;
            let own = first..rows.min(first + BLOCK);
            let left = left.block(own.clone(), 0..self.depth);
            let out = out.block(own, 0..self.cols);
            // SAFETY: each task has its own rows and panel.
            dispatch!(level, simd => unsafe { self.multiply_panel(simd, left, panel, start, out) });
        });
    }

    /// Writes `left · self` on this thread. A narrower `left` or `out` uses only the first rows or
    /// columns of `self`.
    ///
    /// # Safety
    /// As for [`Output::write`], and for [`Output::read`] under [`Start::Output`].
    pub unsafe fn multiply<S: Simd>(
        &self,
        simd: S,
        left: Matrix<'_>,
        start: Start<'_>,
        out: Output,
    ) {
        for panel in 0..out.cols().div_ceil(PANEL) {
            // SAFETY: passed on to the caller.
            unsafe { self.multiply_panel(simd, left, panel, start, out) };
        }
    }

    unsafe fn multiply_panel<S: Simd>(
        &self,
        simd: S,
        left: Matrix<'_>,
        index: usize,
        start: Start<'_>,
        out: Output,
    ) {
        let panel = self.values[index * self.depth * PANEL..][..self.depth * PANEL].as_chunks().0;
        let tile = Tile { left, panel: &panel[..left.cols()], col: index * PANEL, start, out };
        // A tile's sums must fit the registers: AVX-512 holds eight rows of the whole panel, and
        // AVX2 six rows of half of it.
        let wide = S::f32s::LEN == LANES;
        let mut row = 0;
        while row < left.rows() {
            row += match left.rows() - row {
                8.. if wide => multiply_tile::<S, 8, 2>(simd, &tile, row),
                4.. if wide => multiply_tile::<S, 4, 2>(simd, &tile, row),
                6.. => multiply_tile::<S, 6, 1>(simd, &tile, row),
                4.. => multiply_tile::<S, 4, 1>(simd, &tile, row),
                2.. => multiply_tile::<S, 2, 2>(simd, &tile, row),
                _ => multiply_tile::<S, 1, 2>(simd, &tile, row),
            };
        }
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    Bias(&'a [f32]),
    Output,
}

pub fn product(level: Level, left: Matrix<'_>, right: Matrix<'_>) -> Vec<f32> {
    Panels::pack(right).product(level, left, Start::Zero)
}

#[inline(always)]
fn copy_rows<'a>(panel: &mut [f32], row: impl Fn(usize) -> &'a [f32]) {
    for (k, target) in panel.as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
        let source = row(k);
        match source.first_chunk() {
            Some(whole) => *target = *whole,
            None => target[..source.len()].copy_from_slice(source),
        }
    }
}

#[inline(always)]
fn copy_columns<'a>(panel: &mut [f32], cols: usize, column: impl Fn(usize) -> &'a [f32]) {
    // A stretch of the panel that stays in the first-level cache.
    const STRETCH: usize = 128;
    for (index, stretch) in panel.as_chunks_mut::<PANEL>().0.chunks_mut(STRETCH).enumerate() {
        for col in 0..cols.min(PANEL) {
            for (target, value) in stretch.iter_mut().zip(&column(col)[index * STRETCH..]) {
                target[col] = *value;
            }
        }
    }
}

/// Made only by `multiply_panel`, whose caller vouches for `out`.
struct Tile<'a> {
    left: Matrix<'a>,
    panel: &'a [[f32; PANEL]],
    col: usize,
    start: Start<'a>,
    out: Output,
}

/// `ROWS` rows of the panel, `VECTORS` vectors at a time.
#[simd]
fn multiply_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    tile: &Tile<'_>,
    first: usize,
) -> usize {
    let left = tile.left.block(first..first + ROWS, 0..tile.panel.len());
    for offset in (0..PANEL).step_by(VECTORS * LANES) {
        let mut sums = [[f32x16::splat(simd, 0.0); VECTORS]; ROWS];
        for (k, right) in tile.panel.iter().enumerate() {
            let mut vectors = [f32x16::splat(simd, 0.0); VECTORS];
            for (at, vector) in vectors.iter_mut().enumerate() {
                *vector = f32x16::from_slice(simd, &right[offset + at * LANES..][..LANES]);
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `left` was cut to exactly these rows and this depth.
                let value = f32x16::splat(simd, unsafe { left.at(row, k) });
                for (sum, vector) in sums.iter_mut().zip(vectors) {
                    *sum = value.mul_add(vector, *sum);
                }
            }
        }
        for (row, sums) in (first..).zip(sums) {
            for (col, sum) in (tile.col + offset..tile.out.cols()).step_by(LANES).zip(sums) {
                // SAFETY: see `Tile`.
                unsafe {
                    let total = match tile.start {
                        Start::Zero => sum,
                        Start::Bias(bias) => sum + load(simd, &bias[col..], 0.0),
                        Start::Output => sum + load(simd, tile.out.read(row, col, LANES), 0.0),
                    };
                    tile.out.write(row, col, total.to_array());
                }
            }
        }
    }
    ROWS
}
