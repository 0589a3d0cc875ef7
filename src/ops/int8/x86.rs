//! Integer sums of a few rows with one panel, on x86.

use std::arch::asm;
use std::arch::x86_64::*;

use bytemuck::{cast, cast_ref};

use super::quantize::GROUP;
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

/// `steps` hold unsigned bytes. Each group's products are summed in 16 bits, which halves the
/// multiplications: a partial sum may wrap, but the scales keep the corrected total in range.
#[target_feature(enable = "avx2")]
#[inline]
pub fn sums_avx2<const ROWS: usize>(
    rows: [&[Quad]; ROWS],
    corrections: [&[Quad]; ROWS],
    steps: &[Step],
    (ahead, lines): (*const i8, usize),
) -> [[i32; PANEL]; ROWS] {
    assert!(rows.iter().all(|row| row.len() == steps.len()));
    let mut sums = [[[_mm256_setzero_si256(); 2]; 4]; ROWS];
    for (group, steps) in steps.as_chunks::<GROUP>().0.iter().enumerate() {
        // A strip of sixteen outputs by six rows fills the registers.
        for strip in 0..4 {
            let first = (4 * group + strip) * lines * GROUP / 4;
            for line in first..first + lines * GROUP / 4 {
                _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(CACHE_LINE * line));
            }
            let mut narrow = [[_mm256_setzero_si256(); 2]; ROWS];
            for (narrow, row) in narrow.iter_mut().zip(&corrections) {
                *narrow = [_mm256_set1_epi32(cast(row[group])); 2];
            }
            for (k, step) in (group * GROUP..).zip(steps) {
                let weights = cast_ref::<_, [[__m256i; 2]; 4]>(step)[strip];
                for (narrow, row) in narrow.iter_mut().zip(rows) {
                    // SAFETY: the lengths were checked above.
                    unsafe { add_products(narrow, weights, row, k) };
                }
            }
            for (sums, narrow) in sums.iter_mut().zip(narrow) {
                for (sum, narrow) in sums[strip].iter_mut().zip(narrow) {
                    *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(narrow, _mm256_set1_epi16(1)));
                }
            }
        }
    }
    let mut all = [[0; PANEL]; ROWS];
    for (all, sums) in all.iter_mut().zip(&sums) {
        *all = *cast_ref(sums);
    }
    all
}

/// With intrinsics, the compiler reorders a group's loads and sums until they spill from the registers.
///
/// # Safety
/// `k` must be in `row`.
#[target_feature(enable = "avx2")]
#[inline]
unsafe fn add_products(sums: &mut [__m256i; 2], weights: [__m256i; 2], row: &[Quad], k: usize) {
    // SAFETY: these are AVX2 instructions, and the caller vouches for the one load.
    unsafe {
        asm!(
            "vpbroadcastd {quad}, dword ptr [{row} + 4 * {k}]",
            "vpmaddubsw {pairs}, {low}, {quad}",
            "vpmaddubsw {quad}, {high}, {quad}",
            "vpaddw {first}, {first}, {pairs}",
            "vpaddw {second}, {second}, {quad}",
            row = in(reg) row.as_ptr(),
            k = in(reg) k,
            low = in(ymm_reg) weights[0],
            high = in(ymm_reg) weights[1],
            first = inout(ymm_reg) sums[0],
            second = inout(ymm_reg) sums[1],
            quad = out(ymm_reg) _,
            pairs = out(ymm_reg) _,
            options(readonly, nostack, preserves_flags),
        );
    }
}
