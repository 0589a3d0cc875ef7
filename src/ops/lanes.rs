//! Vector arithmetic over rows. Sixteen lanes on every instruction set keep sums in one order.

use fearless_simd::{f32x16, prelude::*, u32x16};

pub const LANES: usize = 16;

/// The first sixteen values, filled up with `pad`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], pad: f32) -> f32x16<S> {
    match values.first_chunk() {
        Some(whole) => f32x16::load_array_ref(simd, whole),
        None => {
            let mut padded = [pad; LANES];
            padded[..values.len()].copy_from_slice(values);
            f32x16::load_array(simd, padded)
        }
    }
}

/// Stores as many lanes as fit.
#[inline(always)]
pub fn store<S: Simd>(vector: f32x16<S>, out: &mut [f32]) {
    match out.first_chunk_mut() {
        Some(whole) => vector.store_array(whole),
        None => {
            let count = out.len();
            out.copy_from_slice(&vector.to_array()[..count]);
        }
    }
}

/// `out[i] = body(inputs[i])`, with each named slice rebound to its vector inside the body.
macro_rules! map {
    ($simd:ident, $out:expr, |$($input:ident),+| $body:expr) => {
        for at in (0..$out.len()).step_by($crate::ops::lanes::LANES) {
            $(let $input = $crate::ops::lanes::load($simd, &$input[at..], 0.0);)+
            $crate::ops::lanes::store($body, &mut $out[at..]);
        }
    };
}

/// The sum of `body(inputs[i])`. The body must be zero where every input is `pad`.
macro_rules! sum {
    ($simd:ident, $pad:expr, |$first:ident $(, $input:ident)*| $body:expr) => {{
        let mut total = fearless_simd::f32x16::splat($simd, 0.0);
        for at in (0..$first.len()).step_by($crate::ops::lanes::LANES) {
            let $first = $crate::ops::lanes::load($simd, &$first[at..], $pad);
            $(let $input = $crate::ops::lanes::load($simd, &$input[at..], $pad);)*
            total += $body;
        }
        total.reduce_sum()
    }};
}

pub(super) use {map, sum};

/// Adding this leaves a small number's nearest integer in the low bits of the sum.
pub const ROUNDER: f32 = 12_582_912.0;

/// `e^x` within 3e-7 of its value. It is zero below -80, which keeps slow subnormals away.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    let zero = f32x16::splat(x.simd, 0.0);
    let clamped = x.simd_gt(80.0).select(zero + 80.0, x);
    let shifted = clamped.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let power = shifted - ROUNDER;
    let rest = power.mul_add(-LN_2[1], power.mul_add(-LN_2[0], clamped));
    let mut series = zero + 1.0 / 720.0;
    for term in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, term);
    }
    let exponent: u32x16<S> = (shifted.to_bits() + 127) << 23;
    x.simd_lt(-80.0).select(zero, series * f32x16::from_bits(exponent))
}

#[inline(always)]
pub fn sigmoid<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    f32x16::splat(x.simd, 1.0) / (exp(-x) + 1.0)
}

#[inline(always)]
pub fn peak<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let mut peak = f32x16::splat(simd, f32::MIN);
    for chunk in row.chunks(LANES) {
        peak = peak.max(load(simd, chunk, f32::MIN));
    }
    peak.reduce_max()
}

/// Replaces `row` by the softmax of `scale · row`.
#[inline(always)]
pub fn softmax<S: Simd>(simd: S, row: &mut [f32], scale: f32) {
    let peak = peak(simd, row);
    let mut total = f32x16::splat(simd, 0.0);
    for chunk in row.chunks_mut(LANES) {
        let weights = exp((load(simd, chunk, f32::NEG_INFINITY) - peak) * scale);
        total += weights;
        store(weights, chunk);
    }
    let inverse = total.reduce_sum().recip();
    for value in row {
        *value *= inverse;
    }
}
