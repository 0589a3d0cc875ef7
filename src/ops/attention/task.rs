//! One sequence and one key-value head, which is what a thread attends to at a time.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::{Heads, Sequence};
use crate::ops::lanes;
use crate::ops::matrix::Matrix;

pub(super) struct Task<'a> {
    pub heads: Heads,
    pub sequence: &'a Sequence,
    pub slopes: &'a [f32],
    pub shared_head: usize,
    pub queries: Matrix<'a>,
    pub memory: Matrix<'a>,
}

impl<'a> Task<'a> {
    pub fn columns(&self, head: usize) -> Range<usize> {
        head * self.heads.size..(head + 1) * self.heads.size
    }

    pub fn query_heads(&self) -> Range<usize> {
        let group = self.heads.query / self.heads.key_value;
        self.shared_head * group..(self.shared_head + 1) * group
    }

    #[inline(always)]
    pub fn key(&self, at: usize) -> &'a [f32] {
        &self.memory.row(self.sequence.keys[at] as usize)[self.columns(self.shared_head)]
    }

    #[inline(always)]
    pub fn value(&self, at: usize) -> &'a [f32] {
        let head = self.heads.key_value + self.shared_head;
        &self.memory.row(self.sequence.keys[at] as usize)[self.columns(head)]
    }

    /// Turns one row's scores for one head into weights.
    pub fn normalise<S: Simd>(&self, simd: S, scores: &mut [f32], row: usize, head: usize) {
        let visible = self.sequence.visible(row);
        let scale = self.heads.scale();
        if let Some(slope) = self.slopes.get(head) {
            for (distance, score) in scores[..visible].iter_mut().rev().enumerate() {
                *score -= slope / scale * distance as f32;
            }
        }
        softmax(simd, scores, visible, scale);
    }
}

#[simd]
fn softmax<S: Simd>(simd: S, scores: &mut [f32], visible: usize, scale: f32) {
    scores[visible..].fill(f32::NEG_INFINITY);
    lanes::softmax(simd, scores, scale);
}
