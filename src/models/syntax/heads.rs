//! The dependency parser above the encoder.

use std::ops::Range;

use candle_core::{Result, Tensor};
use candle_nn::{Init, VarBuilder};

use super::Config;
use crate::models::layers::linear;
use crate::ops::{Backend, Linear, pick};
use crate::punct::VIEW;

const ARC: usize = 192;
const RELATION: usize = 128;
/// Arcs of this length or more, in one direction, share a bias.
const FAR: usize = 24;
/// The biases of lengths count this many times, so that they are learned as fast as the rest.
const LENGTH_GAIN: f64 = 8.0;

/// Each has a row for every word. A pair is the word's share as dependent and as head, or in the
/// slot before it and the slot after it.
pub struct Features {
    pub tags: Tensor,
    arcs: [Tensor; 2],
    relations: [Tensor; 2],
    views: [Tensor; 2],
    ends: [Tensor; 2],
}

pub struct Heads {
    backend: Backend,
    tags: usize,
    projection: Linear,
    lengths: Tensor,
    relations: Linear,
    /// They stand for the missing word beside a sentence's first and last slot.
    edges: Tensor,
    slots: Linear,
}

impl Heads {
    pub(super) fn load(
        backend: &Backend,
        config: &Config,
        width: usize,
        weights: &VarBuilder,
    ) -> Result<Self> {
        let layer = |name, shape| linear(&backend.exact(), weights.pp(name), shape, true, 1.0);
        let tags = config.tags.len();
        Ok(Self {
            backend: backend.clone(),
            tags,
            projection: layer("projection", (tags + 2 * (ARC + RELATION + VIEW + 1), width))?,
            lengths: weights.get_with_hints(2 * FAR + 1, "lengths", Init::Const(0.0))?,
            relations: layer("relations", (config.relations.len(), RELATION))?,
            edges: weights.get_with_hints((2, VIEW), "edges", Init::Const(0.0))?,
            slots: layer("slots", (config.slots.len(), VIEW))?,
        })
    }

    pub fn features(&self, states: &Tensor) -> Result<Features> {
        let all = self.projection.forward(states)?;
        let mut start = 0;
        let mut next = |width: usize| {
            start += width;
            all.narrow(1, start - width, width)?.contiguous()
        };
        Ok(Features {
            tags: next(self.tags)?,
            arcs: [next(ARC)?, next(ARC)?],
            relations: [next(RELATION)?, next(RELATION)?],
            views: [next(VIEW)?, next(VIEW)?],
            ends: [next(1)?, next(1)?],
        })
    }

    /// `dependents × heads`, for the words of `rows`. The root is its own head.
    pub fn arcs(&self, features: &Features, rows: &Range<usize>) -> Result<Tensor> {
        let count = rows.len();
        let [dependents, heads] = features.arcs.each_ref().map(|x| x.narrow(0, rows.start, count));
        let scores = self.backend.product(&(dependents? / (ARC as f64).sqrt())?, &heads?)?;
        let lengths = (0..count).flat_map(|word| {
            (0..count).map(move |head| (head + FAR).saturating_sub(word).min(2 * FAR) as u32)
        });
        let lengths = Tensor::from_iter(lengths, scores.device())?;
        scores
            + (&self.lengths * LENGTH_GAIN)?.index_select(&lengths, 0)?.reshape((count, count))?
    }

    /// `words × relations`, for the first words under the given heads.
    pub fn relations(&self, features: &Features, heads: &[usize]) -> Result<Tensor> {
        let [dependents, governors] = &features.relations;
        let joint = dependents.narrow(0, 0, heads.len())? + pick(governors, heads.iter().copied())?;
        self.relations.forward(&self.backend.gelu(&joint?)?)
    }

    /// A row for each slot of each of the `sentences`.
    pub fn views(&self, features: &Features, sentences: &[Range<usize>]) -> Result<Tensor> {
        let edge = features.tags.dim(0)?;
        let [before, after] = [0, 1]
            .map(|side| Tensor::cat(&[&features.views[side], &self.edges.narrow(0, side, 1)?], 0));
        let next = sentences.iter().flat_map(|words| words.clone().chain([edge]));
        let last = sentences.iter().flat_map(|words| [edge].into_iter().chain(words.clone()));
        (pick(&before?, next)? + pick(&after?, last)?)?.tanh()
    }

    /// `slots × strings of marks`.
    pub fn slots(&self, views: &Tensor) -> Result<Tensor> {
        self.slots.forward(views)
    }

    /// A column with the log-odds that a sentence starts at each of `words`.
    pub fn starts(&self, features: &Features, words: &[usize]) -> Result<Tensor> {
        let [before, after] = &features.ends;
        pick(before, words.iter().copied())?
            + pick(after, words.iter().map(|word| word.saturating_sub(1)))?
    }
}
