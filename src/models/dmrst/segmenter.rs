//! From token states to the tokens that start EDUs.

use std::ops::Range;

use candle_core::{Result, Tensor};
use candle_nn::VarBuilder;

use super::Config;
use super::config::{Scheme, Segmentation};
use crate::models::layers::linear;
use crate::ops::{Backend, Linear, argmax};
use crate::text::Tokens;

pub struct Segmenter {
    kind: Segmentation,
    breaks_at_paragraphs: bool,
    layer: Option<Linear>,
    lookahead: Option<Linear>,
    chain: Chain,
}

impl Segmenter {
    pub(super) fn load(
        backend: &Backend,
        config: &Config,
        width: usize,
        weights: &VarBuilder,
    ) -> Result<Self> {
        let kind = config.dialect.segmentation;
        let weights = weights.pp("segmenter");
        let layer =
            |name| linear(&backend.exact(), weights.pp(name), (kind.columns(), width), true, 0.4);
        Ok(Self {
            kind,
            breaks_at_paragraphs: config.architecture.paragraphs
                || config.dialect.breaks_at_paragraphs,
            layer: (kind != Segmentation::Absent).then(|| layer("linear")).transpose()?,
            lookahead: config.architecture.lookahead.then(|| layer("linear_start")).transpose()?,
            chain: if let Segmentation::Tags(scheme) = kind {
                Chain::load(scheme, &weights)?
            } else {
                Chain::default()
            },
        })
    }

    pub fn exists(&self) -> bool {
        self.layer.is_some()
    }

    /// Whether an EDU's start is settled before the text's end is read.
    pub(super) fn decides_as_it_reads(&self) -> bool {
        self.kind == Segmentation::Votes
    }

    /// The number of scores for each token.
    pub(super) fn columns(&self) -> usize {
        self.kind.columns()
    }

    /// A row for each token: its tags' logits, or else its log-odds for a boundary after it and for
    /// one before it. A boundary's log-odds are the sum of its two neighbours'.
    pub fn scores(&self, states: &Tensor) -> Result<Tensor> {
        let Some(layer) = &self.layer else {
            return states.narrow(1, 0, self.columns())?.zeros_like();
        };
        if let Segmentation::Tags(_) = self.kind {
            return layer.forward(states);
        }
        let odds = |layer: &Linear| {
            let logits = layer.forward(states)?;
            logits.narrow(1, 1, 1)? - logits.narrow(1, 0, 1)?
        };
        let after = odds(layer)?;
        let before = self.lookahead.as_ref().map_or_else(|| after.zeros_like(), odds)?;
        Tensor::cat(&[after, before], 1)
    }

    /// The EDU starts, past the text's first token, that are settled once the tokens `fresh` have
    /// been scored. `scores` run from the text's first token, and a `ruling` overrides them.
    pub(super) fn starts(
        &self,
        tokens: &Tokens,
        scores: &[f32],
        fresh: Range<usize>,
        ruling: impl Fn(usize) -> Option<bool>,
    ) -> Vec<usize> {
        let scores = &scores[..fresh.end * self.columns()];
        let voted = |token: usize| scores[2 * token - 2] + scores[2 * token + 1] > 0.0;
        let keep = |range: Range<usize>, chosen: &dyn Fn(usize) -> bool| -> Vec<usize> {
            let forced = |token: usize| self.breaks_at_paragraphs && tokens.after_break[token];
            (range.start.max(1)..range.end)
                .filter(|&token| tokens.starts[token].is_some())
                .filter(|&token| ruling(token).unwrap_or_else(|| forced(token) || chosen(token)))
                .collect()
        };
        let mut starts = match self.kind {
            Segmentation::Votes => return keep(fresh, &voted),
            _ if fresh.end < tokens.len() => return Vec::new(),
            Segmentation::Tags(scheme) => {
                let tags = self.chain.best_path(scores);
                keep(0..fresh.end, &|token| scheme.breaks_between(tags[token - 1], tags[token]))
            }
            Segmentation::Ends | Segmentation::Absent => keep(0..fresh.end, &voted),
        };
        // An EDU of nothing but a word-start marker joins the one before it.
        starts.retain(|&token| tokens.starts[token] != tokens.starts[0]);
        starts.reverse();
        starts.dedup_by_key(|token| tokens.starts[*token]);
        starts.reverse();
        starts
    }
}

impl Segmentation {
    fn columns(self) -> usize {
        if self == Self::Tags(Scheme::Bie) { 3 } else { 2 }
    }
}

impl Scheme {
    /// Tags are numbered in the order of the scheme's name.
    fn breaks_between(self, before: usize, after: usize) -> bool {
        match self {
            Self::Bie => before == 2,
            Self::Eo => before == 0,
            Self::Bo => after == 0,
        }
    }
}

/// A linear-chain model's scores for the first tag, the last, and each step from one to the next.
#[derive(Default)]
struct Chain {
    first: Vec<f32>,
    last: Vec<f32>,
    steps: Vec<f32>,
}

impl Chain {
    fn load(scheme: Scheme, weights: &VarBuilder) -> Result<Self> {
        let tags = Segmentation::Tags(scheme).columns();
        // A tagger trained without a CRF has only the scheme's rules.
        let read = |shape: &[usize], name: &str, forbidden: &[usize]| -> Result<Vec<f32>> {
            let mut scores = match weights.contains_tensor(name) {
                true => weights.get(shape, name)?.flatten_all()?.to_vec1()?,
                false => vec![0.0; shape.iter().product()],
            };
            forbidden.iter().for_each(|&place| scores[place] = f32::NEG_INFINITY);
            Ok(scores)
        };
        let [first, last, steps]: [&[usize]; 3] = match scheme {
            // B→B, I→B and E→I.
            Scheme::Bie => [&[1], &[0, 1], &[0, 3, 7]],
            Scheme::Bo => [&[1], &[], &[]],
            Scheme::Eo => [&[], &[1], &[]],
        };
        Ok(Self {
            first: read(&[tags], "start_transitions", first)?,
            last: read(&[tags], "end_transitions", last)?,
            steps: read(&[tags, tags], "transitions", steps)?,
        })
    }

    /// Viterbi.
    fn best_path(&self, logits: &[f32]) -> Vec<usize> {
        let tags = self.first.len();
        let plus = |left: &[f32], right: &[f32]| -> Vec<f32> {
            left.iter().zip(right).map(|(left, right)| left + right).collect()
        };
        let mut best = plus(&self.first, logits);
        let mut sources = Vec::new();
        for logits in logits.chunks(tags).skip(1) {
            let arrive = |to: usize| {
                let routes: Vec<f32> =
                    (0..tags).map(|from| best[from] + self.steps[from * tags + to]).collect();
                (argmax(&routes), routes[argmax(&routes)] + logits[to])
            };
            let (from, totals): (Vec<usize>, Vec<f32>) = (0..tags).map(arrive).unzip();
            sources.push(from);
            best = totals;
        }
        let mut path = vec![argmax(&plus(&best, &self.last))];
        for from in sources.iter().rev() {
            path.push(from[path[path.len() - 1]]);
        }
        path.reverse();
        path
    }
}
