//! Attention for a few rows that follow cached ones. Keys and values are read where they lie, since
//! packing them would cost more than using them.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::Sequence;
use super::fused::Task;
use crate::ops::lanes::{LANES, load, sum};
use crate::ops::matrix::Output;

/// Columns of the output that are summed at once.
const STRIP: usize = 4 * LANES;

/// A decoder's single token, or any tokens after an encoder's open ones: an encoder's state then
/// does not depend on how many tokens were read with it.
pub fn suits(sequence: &Sequence) -> bool {
    let cached = sequence.keys.len() - sequence.rows.len();
    cached > 0 && (sequence.rows.len() == 1 || sequence.open > 0)
}

#[simd]
pub fn attend<S: Simd>(simd: S, task: &Task<'_>, weights: &mut Vec<f32>, out: Output) {
    for row in task.sequence.rows.clone() {
        let visible = task.sequence.visible(row);
        weights.resize(visible.next_multiple_of(LANES), 0.0);
        for head in task.query_heads() {
            let query = &task.queries.row(row)[task.columns(head)];
            for (at, score) in weights[..visible].iter_mut().enumerate() {
                let key = task.key(at);
                *score = sum!(simd, 0.0, |query, key| query * key);
            }
            task.normalise(simd, weights, row, head);
            let out = out.block(row..row + 1, task.columns(head));
            for strip in (0..query.len()).step_by(STRIP) {
                let mut sums = [f32x16::splat(simd, 0.0); STRIP / LANES];
                for (at, &weight) in weights[..visible].iter().enumerate() {
                    for (sum, value) in sums.iter_mut().zip(task.value(at)[strip..].chunks(LANES)) {
                        *sum = load(simd, value, 0.0).mul_add(weight, *sum);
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
