//! Scoring texts that are given as two EDUs, which is all that steering asks of the parser.

use std::ops::Range;

use anyhow::{Result, ensure};
use candle_core::Tensor;

use super::{EduTokens, Parser, Sides, Window, probabilities};
use crate::ops::{batches, pick, tile};
use crate::rst::{Boundary, Nuclearity, PairScores};
use crate::text::Tokens;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pair {
    pub tokens: Tokens,
    /// The number of tokens in the first EDU.
    pub split: usize,
    /// The first EDU sees only itself, and the second only what precedes each token.
    pub incremental: bool,
}

impl Pair {
    /// In the full view, with the second EDU from the byte `cut`. `None` if a side has no token.
    pub fn at(tokens: Tokens, cut: usize) -> Option<Self> {
        Self::new(tokens.at([cut])[0], tokens)
    }

    pub fn new(split: usize, tokens: Tokens) -> Option<Self> {
        (1..tokens.len()).contains(&split).then_some(Self { tokens, split, incremental: false })
    }
}

impl Parser {
    pub fn judge(&self, pairs: &[&Pair]) -> Result<Vec<PairScores>> {
        let mut all = Vec::with_capacity(pairs.len());
        let budget = self.backend.pass_tokens();
        for pairs in batches(pairs.iter().copied(), budget, |pair| pair.tokens.len()) {
            let states = self.encode_pairs(&pairs)?;
            all.extend(self.score(&states, &Vec::from_iter(0..states.dim(0)? as u32), &pairs)?);
        }
        Ok(all)
    }

    /// `rows` are those of the pairs' tokens in `states`. The incremental view finds no boundaries.
    pub(super) fn score(
        &self,
        states: &Tensor,
        rows: &[u32],
        pairs: &[&Pair],
    ) -> Result<Vec<PairScores>> {
        let edus = self.heads.edu_tokens_at(states, rows, &edus(pairs)?)?;
        let sides = self.sides(&edus, pairs.len())?;
        let labels = probabilities(&self.heads.label_logits(&sides)?)?;
        let labels = labels.into_iter().zip(self.senses(&sides, pairs.len())?);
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
        let score = |(Pair { tokens, split, incremental }, (probabilities, senses)): (&Pair, _)| {
            let own =
                (!incremental).then(|| scores.split_off(..self.segmenter.columns() * tokens.len()));
            let starts = match own.flatten() {
                None => Vec::new(),
                // Without a segmenter, the given boundary is the only one.
                Some(_) if !self.segmenter.exists() => vec![*split],
                Some(own) => self.segmenter.starts(tokens, own, 0..tokens.len(), |_| None),
            };
            let boundaries = starts.into_iter().filter_map(|token| {
                Some(Boundary {
                    tokens_in: token.saturating_sub(*split),
                    byte: tokens.starts[token]?,
                })
            });
            PairScores { probabilities, senses, boundaries: boundaries.collect() }
        };
        Ok(pairs.iter().copied().zip(labels).map(score).collect())
    }

    /// For each pair and label, the probabilities of that label's senses.
    fn senses(&self, sides: &Sides, pairs: usize) -> Result<Vec<Vec<Vec<f32>>>> {
        let labels = &self.config.labels;
        let mut logits = Vec::new();
        for nuclearity in [Nuclearity::NS, Nuclearity::SN] {
            let own = self.heads.sense_logits(sides, std::iter::repeat_n(nuclearity, pairs))?;
            let Some(own) = own else { return Ok(vec![Vec::new(); pairs]) };
            logits.push(own.to_vec2::<f32>()?);
        }
        let rivals: Vec<_> = labels.iter().map(|label| self.config.senses_of(label)).collect();
        let of_label = |pair: usize, label: usize| {
            let logits = &logits[usize::from(labels[label].nuclearity == Nuclearity::SN)][pair];
            let rivals = rivals[label].iter().map(|&sense| logits[sense]);
            rivals
                .clone()
                .map(|own| rivals.clone().map(|other| (other - own).exp()).sum::<f32>().recip())
                .collect()
        };
        Ok((0..pairs)
            .map(|pair| (0..labels.len()).map(|label| of_label(pair, label)).collect())
            .collect())
    }

    /// A state for each token, from one pass.
    pub fn encode_pairs(&self, pairs: &[&Pair]) -> Result<Tensor> {
        let windows = pairs.iter().flat_map(|Pair { tokens, split, incremental }| {
            let bounds = self.bounds(tokens.len()).into_iter();
            bounds.map(|bounds| Window::new(tokens, bounds, incremental.then_some(*split)))
        });
        self.encode(&windows.collect::<Vec<_>>())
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
