//! Attention for a few rows that follow cached ones. Keys and values are read where they lie, since
//! packing them would cost more than using them.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;
use smallvec::SmallVec;

use super::Sequence;
use super::task::Task;
use crate::ops::lanes::{LANES, load};
use crate::ops::matrix::Output;

/// Columns of the output that are summed at once.
const STRIP: usize = 4 * LANES;

type Rows<'a> = SmallVec<&'a [f32], 64>;

/// A decoder's single token, or any tokens after an encoder's open ones: an encoder's state then
/// does not depend on how many tokens were read with it.
pub fn suits(sequence: &Sequence) -> bool {
    let cached = sequence.keys.len() - sequence.rows.len();
    cached > 0 && (sequence.rows.len() == 1 || sequence.open > 0)
}

#[simd]
pub fn attend<S: Simd>(simd: S, task: &Task<'_>, weights: &mut Vec<f32>, out: Output) {
    let count = task.sequence.keys.len();
    // Keys are scored sixteen at a time, so the last is repeated to fill its group.
    let keys: Rows =
        (0..count.next_multiple_of(LANES)).map(|at| task.key(at.min(count - 1))).collect();
    let values: Rows = (0..count).map(|at| task.value(at)).collect();
    for row in task.sequence.rows.clone() {
        let visible = task.sequence.visible(row);
        weights.resize(visible.next_multiple_of(LANES), 0.0);
        for head in task.query_heads() {
            let query = &task.queries.row(row)[task.columns(head)];
            for (scores, keys) in weights.as_chunks_mut().0.iter_mut().zip(keys.as_chunks().0) {
                dots(simd, query, keys).store_array(scores);
            }
            task.normalise(simd, weights, row, head);
            let out = out.block(row..row + 1, task.columns(head));
            for strip in (0..query.len()).step_by(STRIP) {
                let mut sums = [f32x16::splat(simd, 0.0); STRIP / LANES];
                for (value, &weight) in values.iter().zip(&weights[..visible]) {
                    // With its length known, a whole strip's sums stay in registers.
                    let mut padded;
                    let whole = match value[strip..].first_chunk::<STRIP>() {
                        Some(whole) => whole,
                        None => {
                            padded = [0.0; STRIP];
                            padded[..value.len() - strip].copy_from_slice(&value[strip..]);
                            &padded
                        }
                    };
                    for (sum, value) in sums.iter_mut().zip(whole.as_chunks().0) {
                        *sum = f32x16::load_array_ref(simd, value).mul_add(weight, *sum);
                    }
                }
                for (col, sum) in (strip..query.len()).step_by(LANES).zip(sums) {
                    // SAFETY: this task alone has this row of this head.
                    unsafe { out.write(0, col, sum.to_array()) };
                }
            }
        }
    }
}

/// The query's product with each key. Adding the vectors in pairs sums all their lanes at once.
#[inline(always)]
fn dots<S: Simd>(simd: S, query: &[f32], keys: &[&[f32]; LANES]) -> f32x16<S> {
    let mut sums = [f32x16::splat(simd, 0.0); LANES];
    for at in (0..query.len()).step_by(LANES) {
        let query = load(simd, &query[at..], 0.0);
        for (sum, key) in sums.iter_mut().zip(keys) {
            *sum = load(simd, &key[at..], 0.0).mul_add(query, *sum);
        }
    }
    for pairs in [8, 4, 2, 1] {
        for at in 0..pairs {
            let (even, odd) = sums[2 * at].deinterleave(sums[2 * at + 1]);
            sums[at] = even + odd;
        }
    }
    sums[0]
}
