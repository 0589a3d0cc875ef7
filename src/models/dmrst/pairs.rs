//! Scoring texts that are given as two EDUs, which is all that steering asks of the parser.

use std::ops::Range;

use anyhow::{Result, ensure};
use candle_core::Tensor;

use super::{Parser, Stretch, Tokens, probabilities, tile};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pair {
    pub tokens: Tokens,
    /// The number of tokens in the first EDU.
    pub split: usize,
    /// The first EDU sees only itself, and the second only what precedes each token.
    pub incremental: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// One for each of the parser's labels.
    pub probabilities: Vec<f32>,
    /// The tokens, other than the first, at which the segmenter would start an EDU.
    pub edu_starts: Vec<usize>,
}

impl Parser {
    pub fn judge(&self, pairs: &[&Pair]) -> Result<Vec<Verdict>> {
        let total: usize = pairs.iter().map(|pair| pair.tokens.len()).sum();
        let passes = total.div_ceil(self.pass_tokens()).max(1);
        let mut verdicts = Vec::with_capacity(pairs.len());
        for pairs in pairs.chunks(pairs.len().div_ceil(passes).max(1)) {
            let states = self.encode(self.pair_stretches(pairs))?;
            let labels = probabilities(&self.pair_logits(&states, pairs)?)?;
            let scores = self.segmenter.scores(&states)?.flatten_all()?.to_vec1::<f32>()?;
            for ((pair, rows), probabilities) in pairs.iter().zip(rows(pairs)).zip(labels) {
                let edu_starts = self.segmenter.starts(
                    &pair.tokens,
                    &scores[self.segmenter.columns() * rows.start..],
                    0..rows.len(),
                );
                verdicts.push(Verdict { probabilities, edu_starts });
            }
        }
        Ok(verdicts)
    }

    pub fn pair_stretches<'a>(&'a self, pairs: &'a [&Pair]) -> impl Iterator<Item = Stretch<'a>> {
        pairs.iter().flat_map(|pair| {
            self.stretches(
                &pair.tokens,
                if pair.incremental { pair.split } else { pair.tokens.len() },
            )
        })
    }

    /// `pairs × labels`, from the states of their tokens.
    pub fn pair_logits(&self, states: &Tensor, pairs: &[&Pair]) -> Result<Tensor> {
        ensure!(
            pairs.iter().all(|pair| (1..pair.tokens.len()).contains(&pair.split)),
            "a pair has an empty side"
        );
        let edus = tile(pairs.iter().flat_map(|pair| [pair.split, pair.tokens.len() - pair.split]));
        let texts = tile(pairs.iter().map(|_| 2));
        let vectors =
            self.heads.edu_vectors(&self.heads.edu_tokens(states, &edus)?, &texts)?.vectors;
        let side = |at: usize| -> Vec<_> {
            texts.iter().map(|text| text.start + at..text.start + at + 1).collect()
        };
        Ok(self.heads.label_logits(&vectors, &side(0), &side(1))?)
    }
}

fn rows(pairs: &[&Pair]) -> Vec<Range<usize>> {
    tile(pairs.iter().map(|pair| pair.tokens.len()))
}
