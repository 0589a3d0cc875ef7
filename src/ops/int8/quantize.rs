//! Rounding rows to bytes.
//!
//! Transformers keep a few features tens of times larger than the rest, and one scale per row
//! would leave the rest only a few levels. So each row is first turned by a fixed Hadamard
//! rotation, which spreads those features out. Weights and activations get the same rotation, and
//! their dot products do not change.

use std::cell::RefCell;

use fearless_simd::{Level, dispatch, f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::Quad;
use crate::ops::lanes::{LANES, ROUNDER, load};
use crate::ops::matrix::{Matrix, map_rows};

/// Rows are padded to, and rotated in, blocks of this many values.
const BLOCK: usize = 64;
/// Blocks are mixed further, up to this width, where the row's length allows.
const WIDEST: usize = 256;
/// Arbitrary signs, without which a row's mean would gather in one place.
const SIGNS: [f32; BLOCK] = {
    let mut signs = [1.0; BLOCK];
    let mut at = 0;
    while at < BLOCK {
        if 0x9E37_79B9_7F4A_7C15_u64 >> at & 1 == 1 {
            signs[at] = -1.0;
        }
        at += 1;
    }
    signs
};
/// Quads after each row: its scale, and a gap that keeps rows out of each other's cache sets.
const TRAILER: usize = 16;

pub struct Quantized {
    values: Vec<Quad>,
    quads: usize,
}

impl Quantized {
    /// Values lie in ±127, plus 128 if `unsigned`.
    pub fn new(level: Level, matrix: Matrix<'_>, unsigned: bool) -> Self {
        thread_local!(static ROTATED: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });
        let width = matrix.cols().next_multiple_of(BLOCK);
        let quads = width / 4;
        let values = map_rows(matrix.rows(), quads + TRAILER, |row, out: &mut [Quad]| {
            let scale = ROTATED.with_borrow_mut(|rotated| {
                rotated.resize(rotated.len().max(width), 0.0);
                let (rotated, bytes) = (&mut rotated[..width], out[..quads].as_flattened_mut());
                dispatch!(level, simd => quantize(simd, matrix.row(row), rotated, bytes, unsigned))
            });
            out[quads] = bytemuck::cast(scale);
        });
        Self { values, quads }
    }

    pub fn quads(&self) -> usize {
        self.quads
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Quad] {
        &self.values[row * (self.quads + TRAILER)..][..self.quads]
    }

    #[inline(always)]
    pub fn scale(&self, row: usize) -> f32 {
        bytemuck::cast(self.values[row * (self.quads + TRAILER) + self.quads])
    }
}

/// Returns the row's scale, which is NaN if any value is not finite.
#[simd]
fn quantize<S: Simd>(
    simd: S,
    row: &[f32],
    rotated: &mut [f32],
    bytes: &mut [i8],
    unsigned: bool,
) -> f32 {
    let mixed = rotate(simd, row, rotated);
    let (mut peak, mut poison) = (f32x16::splat(simd, 1e-30), f32x16::splat(simd, 0.0));
    for chunk in rotated.as_chunks().0 {
        let values = f32x16::load_array_ref(simd, chunk);
        peak = peak.max(values.abs());
        poison += values * 0.0;
    }
    let step = peak.reduce_max() / 127.0;
    let (inverse, rounder) = (step.recip(), ROUNDER + if unsigned { 128.0 } else { 0.0 });
    for (block, bytes) in rotated.as_chunks::<BLOCK>().0.iter().zip(bytes.as_chunks_mut().0) {
        let mut whole = [i32x16::splat(simd, 0); 4];
        for (whole, chunk) in whole.iter_mut().zip(block.as_chunks().0) {
            *whole = f32x16::load_array_ref(simd, chunk).mul_add(inverse, rounder).bitcast();
        }
        whole[0].narrow(whole[1]).narrow(whole[2].narrow(whole[3])).store_array(bytes);
    }
    step / (mixed as f32).sqrt() + poison.reduce_sum()
}

/// An unnormalised Walsh-Hadamard transform. Returns how many inputs each output mixes.
#[inline(always)]
fn rotate<S: Simd>(simd: S, row: &[f32], rotated: &mut [f32]) -> usize {
    for (block, out) in row.chunks(BLOCK).zip(rotated.as_chunks_mut::<BLOCK>().0) {
        let mut v = [f32x16::splat(simd, 0.0); 4];
        for ((v, chunk), signs) in v.iter_mut().zip(block.chunks(LANES)).zip(SIGNS.as_chunks().0) {
            *v = load(simd, chunk, 0.0) * f32x16::load_array_ref(simd, signs);
        }
        for _ in 0..BLOCK.ilog2() {
            let (a, b) = (v[0] + v[2]).interleave(v[0] - v[2]);
            let (c, d) = (v[1] + v[3]).interleave(v[1] - v[3]);
            v = [a, b, c, d];
        }
        for (v, out) in v.into_iter().zip(out.as_chunks_mut().0) {
            v.store_array(out);
        }
    }
    let mut mixed = BLOCK;
    while mixed < WIDEST && rotated.len().is_multiple_of(2 * mixed) {
        for pair in rotated.chunks_exact_mut(2 * mixed) {
            let (low, high) = pair.split_at_mut(mixed);
            for (low, high) in low.iter_mut().zip(high) {
                (*low, *high) = (*low + *high, *low - *high);
            }
        }
        mixed *= 2;
    }
    mixed
}
