//! Scoring texts that are given as two EDUs, which is all that steering asks of the parser.

use std::ops::Range;

use anyhow::{Result, ensure};
use candle_core::Tensor;

use super::{EduTokens, Parser, Sides, Stretch, Tokens, pick, probabilities, tile};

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
            verdicts.extend(self.verdicts(
                &states,
                &Vec::from_iter(0..states.dim(0)? as u32),
                pairs,
            )?);
        }
        Ok(verdicts)
    }

    /// `rows` are those of the pairs' tokens in `states`. The incremental view finds no boundaries.
    pub(super) fn verdicts(
        &self,
        states: &Tensor,
        rows: &[u32],
        pairs: &[&Pair],
    ) -> Result<Vec<Verdict>> {
        let edus = self.heads.edu_tokens_at(states, rows, &edus(pairs)?)?;
        let labels = probabilities(&self.heads.label_logits(&self.sides(&edus, pairs.len())?)?)?;
        let lengths = tile(pairs.iter().map(|pair| pair.tokens.len())).into_iter().zip(pairs);
        let full = lengths.filter(|(_, pair)| !pair.incremental).flat_map(|(own, _)| &rows[own]);
        let full: Vec<usize> = full.map(|&row| row as usize).collect();
        let scores = match full.is_empty() {
            true => Vec::new(),
            false => {
                self.segmenter.scores(&pick(states, full)?)?.flatten_all()?.to_vec1::<f32>()?
            }
        };
        let mut scores = &scores[..];
        let verdicts =
            pairs.iter().zip(labels).map(|(Pair { tokens, incremental, .. }, probabilities)| {
                let own = (!incremental)
                    .then(|| scores.split_off(..self.segmenter.columns() * tokens.len()));
                let starts = own
                    .flatten()
                    .map(|own| self.segmenter.starts(tokens, own, 0..tokens.len(), |_| None));
                Verdict { probabilities, edu_starts: starts.unwrap_or_default() }
            });
        Ok(verdicts.collect())
    }

    pub fn pair_stretches<'a>(&'a self, pairs: &'a [&Pair]) -> impl Iterator<Item = Stretch<'a>> {
        pairs.iter().flat_map(|pair| {
            self.stretches(
                &pair.tokens,
                if pair.incremental { pair.split } else { pair.tokens.len() },
            )
        })
    }

    /// From the states of the pairs' tokens.
    pub fn pair_sides(&self, states: &Tensor, pairs: &[&Pair]) -> Result<Sides> {
        self.sides(&self.heads.edu_tokens(states, &edus(pairs)?)?, pairs.len())
    }

    fn sides(&self, edus: &EduTokens, pairs: usize) -> Result<Sides> {
        let texts = tile(std::iter::repeat_n(2, pairs));
        let vectors = self.heads.edu_vectors(edus, &texts)?.vectors;
        let side = |at: usize| -> Vec<_> {
            texts.iter().map(|text| text.start + at..text.start + at + 1).collect()
        };
        Ok(self.heads.sides(&vectors, &side(0), &side(1))?)
    }
}

/// Each side's tokens, among those of all the pairs.
fn edus(pairs: &[&Pair]) -> Result<Vec<Range<usize>>> {
    ensure!(
        pairs.iter().all(|pair| (1..pair.tokens.len()).contains(&pair.split)),
        "a pair has an empty side"
    );
    Ok(tile(pairs.iter().flat_map(|pair| [pair.split, pair.tokens.len() - pair.split])))
}
