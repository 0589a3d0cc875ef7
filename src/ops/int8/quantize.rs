//! Rounding rows to bytes.
//!
//! Transformers keep a few features tens of times larger than the rest, and one scale per row
//! would leave the rest only a few levels. So each row is first turned by a fixed Hadamard
//! rotation, which spreads those features out. Weights and activations get the same rotation, and
//! their dot products do not change.
//!
//! A row's scale is the finest under which AVX2 can sum a group of products in 16 bits, exactly.
//! Every instruction set uses it, so that all give the same sums.

use std::cell::RefCell;

use fearless_simd::{Level, dispatch, f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::Quad;
use crate::ops::lanes::{LANES, ROUNDER, load};
use crate::ops::matrix::{Matrix, map_rows};

/// Rows are padded to, and rotated in, blocks of this many values.
const BLOCK: usize = 64;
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

/// The quads of a group. Their first halves make one 16-bit sum, and their second halves another.
pub const GROUP: usize = 8;
/// The largest byte. Adding it makes a row unsigned.
pub const PEAK: u8 = 109;
/// The most that the sizes of a half quad add up to. Rounding adds 1, and 150 · 2 · PEAK < 2¹⁵.
const PAIR: f32 = 149.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Activations,
    Weights,
}

impl Operand {
    /// x86 multiplies unsigned bytes by signed ones.
    pub fn is_unsigned(self, level: Level) -> bool {
        match level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => self == Self::Activations,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => self == Self::Weights,
            _ => false,
        }
    }

    /// The greatest length of the sixteen values in one sum. Rounding adds 2, and 196 · 167 < 2¹⁵.
    /// Activations get more, since a huge feature makes all their values large.
    fn length(self) -> f32 {
        if self == Self::Activations { 194.0 } else { 165.0 }
    }
}

pub struct Quantized {
    /// For each row: its quads, a correction for each group, and the trailer.
    values: Vec<Quad>,
    quads: usize,
    stride: usize,
}

impl Quantized {
    /// Values lie in ±[`PEAK`], plus `PEAK` if the operand is unsigned.
    pub fn new(level: Level, matrix: Matrix<'_>, operand: Operand) -> Self {
        thread_local!(static ROTATED: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });
        let width = matrix.cols().next_multiple_of(BLOCK);
        let quads = width / 4;
        let stride = quads + quads / GROUP + TRAILER;
        let values = map_rows(matrix.rows(), stride, |row, out: &mut [Quad]| {
            let scale = ROTATED.with_borrow_mut(|rotated| {
                rotated.resize(rotated.len().max(width), 0.0);
                let rotated = &mut rotated[..width];
                dispatch!(level, simd => quantize(simd, matrix.row(row), rotated, out, operand))
            });
            out[stride - TRAILER] = bytemuck::cast(scale);
        });
        Self { values, quads, stride }
    }

    pub fn quads(&self) -> usize {
        self.quads
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Quad] {
        &self.values[row * self.stride..][..self.quads]
    }

    /// For each group of a signed row, the two `i16`s that undo the other operand's being unsigned.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn corrections(&self, row: usize) -> &[Quad] {
        &self.values[row * self.stride + self.quads..][..self.quads / GROUP]
    }

    #[inline(always)]
    pub fn scale(&self, row: usize) -> f32 {
        bytemuck::cast(self.values[(row + 1) * self.stride - TRAILER])
    }
}

/// Writes the row's quads and corrections. Returns its scale, which is NaN if any value is not finite.
#[simd]
fn quantize<S: Simd>(
    simd: S,
    row: &[f32],
    rotated: &mut [f32],
    out: &mut [Quad],
    operand: Operand,
) -> f32 {
    rotate(simd, row, rotated);
    let step = step(simd, rotated, operand.length());
    let inverse = step.recip();
    let rounder = ROUNDER + if operand.is_unsigned(simd.level()) { f32::from(PEAK) } else { 0.0 };
    let (quads, corrections) = out.split_at_mut(rotated.len() / 4);
    let outputs = quads.as_flattened_mut().as_chunks_mut().0.iter_mut();
    let outputs = outputs.zip(corrections.as_chunks_mut::<2>().0);
    for (block, (bytes, corrections)) in rotated.as_chunks::<BLOCK>().0.iter().zip(outputs) {
        let mut whole = [i32x16::splat(simd, 0); 4];
        for (whole, chunk) in whole.iter_mut().zip(block.as_chunks().0) {
            *whole = f32x16::load_array_ref(simd, chunk).mul_add(inverse, rounder).bitcast();
        }
        whole[0].narrow(whole[1]).narrow(whole[2].narrow(whole[3])).store_array(bytes);
        for (correction, group) in corrections.iter_mut().zip(whole.as_chunks::<2>().0) {
            let (low, high) = (group[0] + group[1]).split();
            let (low, high) = (low + high).split();
            let [a, b, c, d] = (low + high).to_array().map(|sum| sum as i16);
            *correction =
                bytemuck::cast([a + b, c + d].map(|sum| sum.wrapping_mul(-i16::from(PEAK))));
        }
    }
    step / (BLOCK as f32).sqrt()
}

/// The smallest step between bytes that keeps the row within all three limits.
#[inline(always)]
fn step<S: Simd>(simd: S, rotated: &[f32], length: f32) -> f32 {
    // Under this floor, values whose squares vanish round to little or nothing.
    let mut peak = f32x16::splat(simd, 1e-17);
    let mut pair = peak;
    let mut square = 0.0_f32;
    let mut poison = 0.0;
    for group in rotated.as_chunks::<{ 4 * GROUP }>().0 {
        let low = f32x16::from_slice(simd, &group[..LANES]).abs();
        let (first, second) = low.deinterleave(f32x16::from_slice(simd, &group[LANES..]).abs());
        peak = peak.max(first.max(second));
        pair = pair.max(first + second);
        let (low, high) = (first * first + second * second).split();
        let (low, high) = (low + high).split();
        let [a, b, c, d] = (low + high).to_array();
        square = square.max((a + c).max(b + d));
        poison += (a + c + (b + d)) * 0.0;
    }
    let steps = [peak.reduce_max() / f32::from(PEAK), pair.reduce_max() / PAIR];
    steps[0].max(steps[1]).max(square.sqrt() / length) + poison
}

/// An unnormalised Walsh-Hadamard transform of each block, and then a mixing of the blocks.
#[inline(always)]
fn rotate<S: Simd>(simd: S, row: &[f32], rotated: &mut [f32]) {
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
    let mixed = mix::<S, 4>(simd, rotated, BLOCK);
    let mixed = mix::<S, 3>(simd, rotated, mixed);
    mix::<S, 5>(simd, rotated, mixed);
}

/// Mixes runs of `mixed` values, `RUNS` at a time, for as long as they divide the row. Returns the
/// runs' last length. Each stage is a Householder reflection, which for four is a Hadamard matrix.
#[inline(always)]
fn mix<S: Simd, const RUNS: usize>(simd: S, row: &mut [f32], mut mixed: usize) -> usize {
    while !row.is_empty() && row.len().is_multiple_of(RUNS * mixed) {
        let vectors = mixed / LANES;
        for runs in row.as_chunks_mut::<LANES>().0.chunks_exact_mut(RUNS * vectors) {
            for at in 0..vectors {
                let mut values = [f32x16::splat(simd, 0.0); RUNS];
                let mut sum = values[0];
                for (run, value) in values.iter_mut().enumerate() {
                    *value = f32x16::load_array_ref(simd, &runs[run * vectors + at]);
                    sum += *value;
                }
                for (run, value) in values.into_iter().enumerate() {
                    (value - sum * (2.0 / RUNS as f32)).store_array(&mut runs[run * vectors + at]);
                }
            }
        }
        mixed *= RUNS;
    }
    mixed
}
