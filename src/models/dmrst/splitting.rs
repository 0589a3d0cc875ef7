//! From EDU vectors to the shape of each text's tree, by splitting spans from the top down.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;

use super::{EduVectors, Parser};
use crate::ops::{argmax, pick, tile};
use crate::text::Break;

/// A node without its label. Its EDUs are counted through the whole batch.
pub(super) struct Split {
    pub left: Range<usize>,
    pub right: Range<usize>,
    /// The decoder's probability of its parent's split, which made its span, and of its own.
    pub probabilities: [f32; 2],
}

pub(super) struct Splitting {
    pub vectors: Tensor,
    keys: Tensor,
    /// The unfinished texts' spans that are still to be split, the next one last, each with the
    /// probability of the split that made it.
    stacks: Vec<Vec<(Range<usize>, f32)>>,
    /// A row for each of `stacks`.
    states: Tensor,
    splits: Vec<Split>,
}

impl Splitting {
    /// `texts` tile the EDUs.
    pub fn new(parser: &Parser, encoded: EduVectors, texts: &[Range<usize>]) -> Result<Self> {
        let stack =
            |text: &Range<usize>| Vec::from_iter((text.len() > 1).then(|| (text.clone(), 1.0)));
        let mut splitting = Self {
            keys: parser.heads.keys(&encoded.vectors)?,
            vectors: encoded.vectors,
            stacks: texts.iter().map(stack).collect(),
            states: encoded.initial,
            splits: Vec::new(),
        };
        splitting.drop_finished()?;
        Ok(splitting)
    }

    pub fn is_done(&self) -> bool {
        self.stacks.is_empty()
    }

    /// Splits the next span of every unfinished text. `breaks` are those before each EDU.
    pub fn step(&mut self, parser: &Parser, breaks: &[Option<Break>]) -> Result<()> {
        let Parser { heads, backend, .. } = parser;
        let (spans, parents): (Vec<_>, Vec<_>) =
            self.stacks.iter_mut().filter_map(Vec::pop).unzip();
        self.states =
            heads.decode(&self.vectors, &self.states, &spans, &tile(spans.iter().map(|_| 1)))?;
        // Any EDU but a span's last may end its left child.
        let ends: Vec<_> = spans.iter().map(|span| span.start..span.end - 1).collect();
        let mut scores = backend.span_dots(&heads.queries(&self.states)?, &self.keys, &ends)?;
        for (text, (span, own)) in
            spans.into_iter().zip(tile(ends.iter().map(Range::len))).enumerate()
        {
            let (cut, probability) = Self::choose(breaks, &span, &mut scores[own]);
            let children =
                [cut..span.end, span.start..cut].into_iter().filter(|child| child.len() > 1);
            self.stacks[text].extend(children.map(|child| (child, probability)));
            let probabilities = [parents[text], probability];
            self.splits.push(Split { left: span.start..cut, right: cut..span.end, probabilities });
        }
        self.drop_finished()
    }

    /// Text by text, root first and depth first.
    pub fn finish(&mut self) -> Vec<Split> {
        self.splits.sort_by_key(|split| (split.left.start, Reverse(split.right.end)));
        std::mem::take(&mut self.splits)
    }

    /// The first EDU of the right child, and its probability among those that the breaks allow.
    fn choose(breaks: &[Option<Break>], span: &Range<usize>, scores: &mut [f32]) -> (usize, f32) {
        let breaks = &breaks[span.start + 1..span.end];
        let depths = breaks.iter().map(|own| own.map_or(usize::MAX, |own| own.depth));
        let shallowest = depths.clone().min();
        for (score, _) in
            scores.iter_mut().zip(depths).filter(|(_, depth)| Some(*depth) != shallowest)
        {
            *score = f32::NEG_INFINITY;
        }
        let best = argmax(scores);
        let total: f32 = scores.iter().map(|score| (score - scores[best]).exp()).sum();
        (span.start + 1 + best, total.recip())
    }

    fn drop_finished(&mut self) -> Result<()> {
        let live: Vec<usize> =
            (0..self.stacks.len()).filter(|&index| !self.stacks[index].is_empty()).collect();
        if !live.is_empty() && live.len() < self.stacks.len() {
            self.states = pick(&self.states, live)?;
        }
        self.stacks.retain(|stack| !stack.is_empty());
        Ok(())
    }
}
