//! Integer sums of a few rows with one panel, on x86.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_ref};

use super::{CACHE_LINE, PANEL, Quad, Step};

/// `rows` hold unsigned bytes. So many cache `lines` from `ahead` are fetched at each step.
#[target_feature(enable = "avx512f,avx512vnni")]
#[inline]
pub fn sums_vnni<const ROWS: usize>(
    rows: [&[Quad]; ROWS],
    steps: &[Step],
    (ahead, lines): (*const i8, usize),
) -> [[i32; PANEL]; ROWS] {
    assert!(rows.iter().all(|row| row.len() == steps.len()));
    let mut sums = [[_mm512_setzero_si512(); 4]; ROWS];
    for (k, step) in steps.iter().enumerate() {
        let weights: &[__m512i; 4] = cast_ref(step);
        for line in 0..lines {
            _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(CACHE_LINE * (lines * k + line)));
        }
        for (sums, row) in sums.iter_mut().zip(rows) {
            // SAFETY: the lengths were checked above.
            let quad = _mm512_set1_epi32(cast(unsafe { *row.get_unchecked(k) }));
            for (sum, weights) in sums.iter_mut().zip(weights) {
                *sum = _mm512_dpbusd_epi32(*sum, quad, *weights);
            }
        }
    }
    sums.map(cast)
}

/// `maddubs` wants one unsigned operand, so each activation hands its sign to the weight. With
/// both within ±127, a pair of products cannot saturate.
#[target_feature(enable = "avx2")]
#[inline]
pub fn sums_avx2<const ROWS: usize>(rows: [&[Quad]; ROWS], steps: &[Step]) -> [[i32; PANEL]; ROWS] {
    let ones = _mm256_set1_epi16(1);
    let mut all = [[0; PANEL]; ROWS];
    for (all, row) in all.iter_mut().zip(rows) {
        let mut sums = [_mm256_setzero_si256(); 8];
        for (step, quad) in steps.iter().zip(row) {
            let quad = _mm256_set1_epi32(cast(*quad));
            let size = _mm256_abs_epi8(quad);
            for (sum, weights) in sums.iter_mut().zip(cast_ref::<_, [__m256i; 8]>(step)) {
                let pairs = _mm256_maddubs_epi16(size, _mm256_sign_epi8(*weights, quad));
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, ones));
            }
        }
        *all = cast(sums);
    }
    all
}
