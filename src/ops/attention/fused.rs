//! Attention on a CPU. A task's scores never leave the cache.

use std::cell::RefCell;
use std::ops::Range;

use candle_core::{CpuStorage, InplaceOp2, Layout, Result, bail};
use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::task::Task;
use super::{AttentionPlan, Heads, Sequence, direct};
use crate::ops::float::{Panels, Start};
use crate::ops::lanes::{LANES, sum};
use crate::ops::matrix::{Matrix, Output, for_each};

/// Queries scored at once.
const BLOCK: usize = 32;

#[derive(Default)]
struct Scratch {
    keys: Panels,
    values: Panels,
    weights: Vec<f32>,
}

impl Task<'_> {
    fn pack_keys(&self, panels: &mut Panels) {
        panels.set_columns(self.heads.size, self.sequence.keys.len(), |at| self.key(at));
    }

    /// The attention weights of `rows` for one head, over as many keys as the last of them sees.
    fn weights<'b, S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        head: usize,
        keys: &Panels,
        buffer: &'b mut Vec<f32>,
    ) -> Matrix<'b> {
        let seen = self.sequence.visible(rows.end - 1);
        let stride = seen.next_multiple_of(LANES);
        buffer.resize(rows.len() * stride, 0.0);
        let queries = self.queries.block(rows.clone(), self.columns(head));
        // SAFETY: the buffer is borrowed for the whole call.
        unsafe { keys.multiply(simd, queries, Start::Zero, Output::over(buffer, stride)) };
        for (row, scores) in rows.clone().zip(buffer.chunks_mut(stride)) {
            self.normalise(simd, scores, row, head);
        }
        Matrix::strided(buffer, rows.len(), seen, [stride, 1])
    }
}

fn for_each_task<'a>(
    heads: Heads,
    sequences: &'a [Sequence],
    slopes: &'a [f32],
    queries: Matrix<'a>,
    memory: Matrix<'a>,
    run: impl Fn(&Task<'a>, &mut Scratch) + Sync,
) {
    thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
    let pairs: usize = sequences.iter().map(|one| (one.rows.len() + 8) * one.keys.len()).sum();
    for_each(sequences.len() * heads.key_value, pairs / sequences.len() * heads.size, |index| {
        let sequence = &sequences[index / heads.key_value];
        let shared_head = index % heads.key_value;
        let task = Task { heads, sequence, slopes, shared_head, queries, memory };
        SCRATCH.with_borrow_mut(|scratch| run(&task, scratch));
    });
}

pub fn forward(
    level: Level,
    plan: &AttentionPlan,
    queries: Matrix<'_>,
    memory: Matrix<'_>,
) -> Vec<f32> {
    let fill = |out: Output| {
        for_each_task(
            plan.heads,
            &plan.sequences,
            &plan.slopes,
            queries,
            memory,
            |task, scratch| match direct::suits(task.sequence) {
                true => {
                    dispatch!(level, simd => direct::attend(simd, task, &mut scratch.weights, out))
                }
                false => dispatch!(level, simd => attend(simd, task, scratch, out)),
            },
        );
    };
    // SAFETY: the plan's sequences tile the rows, and the tasks cover each head of each once.
    unsafe { Output::collect(queries.rows(), queries.cols(), fill) }
}

fn attend<S: Simd>(simd: S, task: &Task<'_>, scratch: &mut Scratch, out: Output) {
    let Sequence { rows, keys, .. } = task.sequence;
    task.pack_keys(&mut scratch.keys);
    scratch.values.set_rows(keys.len(), task.heads.size, |at| task.value(at));
    for head in task.query_heads() {
        for first in rows.clone().step_by(BLOCK) {
            let block = first..rows.end.min(first + BLOCK);
            let weights =
                task.weights(simd, block.clone(), head, &scratch.keys, &mut scratch.weights);
            let out = out.block(block, task.columns(head));
            // SAFETY: this task alone has these rows of this head.
            unsafe { scratch.values.multiply(simd, weights, Start::Zero, out) };
        }
    }
}

/// The gradient of queries, keys and values, for uncached sequences. The weights are recomputed.
pub fn backward(
    level: Level,
    heads: Heads,
    sequences: &[Sequence],
    queries: Matrix<'_>,
    memory: Matrix<'_>,
    dy: Matrix<'_>,
) -> Vec<f32> {
    assert!(
        sequences.iter().all(|one| one.keys.iter().map(|&key| key as usize).eq(one.rows.clone()))
    );
    let fill = |out: Output| {
        for_each_task(heads, sequences, &[], queries, memory, |task, scratch| {
            dispatch!(level, simd => differentiate(simd, task, scratch, dy, out));
        });
    };
    // SAFETY: as in `forward`; a task also writes the columns of its own key and value.
    unsafe { Output::collect(queries.rows(), queries.cols() + memory.cols(), fill) }
}

fn differentiate<S: Simd>(
    simd: S,
    task: &Task<'_>,
    scratch: &mut Scratch,
    dy: Matrix<'_>,
    out: Output,
) {
    let heads = task.heads;
    let rows = task.sequence.rows.clone();
    let count = rows.len();
    let size = heads.size;
    task.pack_keys(&mut scratch.keys);
    let target = |head| out.block(rows.clone(), task.columns(head));
    let d_key = target(heads.query + task.shared_head);
    let d_value = target(heads.query + heads.key_value + task.shared_head);
    let right = &mut scratch.values;
    let mut d_scores = vec![0.0; count * count];
    for head in task.query_heads() {
        let start = if head == task.query_heads().start { Start::Zero } else { Start::Output };
        let weights = task.weights(simd, rows.clone(), head, &scratch.keys, &mut scratch.weights);
        let queries = task.queries.block(rows.clone(), task.columns(head));
        let dy = dy.block(rows.clone(), task.columns(head));
        // SAFETY: this task alone has these blocks, and it adds only to those it has written.
        unsafe {
            right.set_rows(count, size, |at| dy.row(at));
            right.multiply(simd, weights.transposed(), start, d_value);
            right.set_columns(size, count, |at| task.value(at));
            right.multiply(simd, dy, Start::Zero, Output::over(&mut d_scores, count));
            for (row, gradient) in d_scores.chunks_mut(count).enumerate() {
                softmax_gradient(simd, weights.row(row), gradient, heads.scale());
            }
            let d_scores = Matrix::new(&d_scores, count);
            right.set_rows(count, size, |at| task.key(at));
            right.multiply(simd, d_scores, Start::Zero, target(head));
            right.set_rows(count, size, |at| queries.row(at));
            right.multiply(simd, d_scores.transposed(), start, d_key);
        }
    }
}

#[simd]
fn softmax_gradient<S: Simd>(simd: S, weights: &[f32], gradient: &mut [f32], scale: f32) {
    let expected = sum!(simd, 0.0, |weights, gradient| weights * gradient);
    for (gradient, weight) in gradient.iter_mut().zip(weights) {
        *gradient = (*gradient - expected) * weight * scale;
    }
}

/// Copies a batch's keys and values to their rows of the cache.
pub struct Store<'a>(pub &'a [Sequence]);

impl InplaceOp2 for Store<'_> {
    fn name(&self) -> &'static str {
        "cache-store"
    }

    fn cpu_fwd(
        &self,
        cache: &mut CpuStorage,
        layout: &Layout,
        fresh: &CpuStorage,
        source: &Layout,
    ) -> Result<()> {
        let (CpuStorage::F32(cache), Some((start, end))) = (cache, layout.contiguous_offsets())
        else {
            bail!("the cache must be contiguous f32")
        };
        let fresh = &fresh.as_slice::<f32>()?[source.start_offset()..];
        let width = source.dims()[1];
        let slots = self.0.iter().flat_map(Sequence::slots);
        let slots = slots.collect::<Vec<_>>();
        let cache = Output::over(&mut cache[start..end], width);
        for_each(slots.len(), width, |row| {
            let values = &fresh[row * source.stride()[0]..][..width];
            // SAFETY: the cache is borrowed for the whole call, and the plan checked that the slots differ.
            unsafe { cache.write_row(*slots[row] as usize, values) };
        });
        Ok(())
    }
}
