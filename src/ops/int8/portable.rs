//! Integer sums of a few rows with one panel, on any 128-bit vector unit.

use fearless_simd::{i8x16, i32x4, prelude::*};

use super::{PANEL, Quad, Step};

#[inline(always)]
pub fn sums<S: Simd, const ROWS: usize>(
    simd: S,
    rows: [&[Quad]; ROWS],
    steps: &[Step],
) -> [[i32; PANEL]; ROWS] {
    let mut all = [[0; PANEL]; ROWS];
    for (all, row) in all.iter_mut().zip(rows) {
        let mut sums = [i32x4::splat(simd, 0); PANEL / 4];
        for (step, quad) in steps.iter().zip(row) {
            let quad: i8x16<S> = i32x4::splat(simd, bytemuck::cast(*quad)).bitcast();
            for (sum, weights) in sums.iter_mut().zip(step.0.as_flattened().as_chunks().0) {
                let pairs = i8x16::load_array_ref(simd, weights).pairwise_dot_product(quad);
                *sum += pairs.pairwise_widening_add();
            }
        }
        for (sum, out) in sums.into_iter().zip(all.as_chunks_mut().0) {
            sum.store_array(out);
        }
    }
    all
}
