//! Reducing a text's token states to EDUs, as its windows are encoded.

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;

use super::signals::Markers;
use super::{EduTokens, Parser};
use crate::ops::tile;
use crate::text::{Break, Outline, Tokens, layout};

/// Windows that an EDU may span before its inner states are summed to save memory.
const OPEN_WINDOWS: usize = 8;

pub struct Text {
    pub text: String,
    /// Not empty.
    pub tokens: Tokens,
    /// The bytes of each EDU, if the EDUs are given. Each has a token of its own.
    pub given: Option<Vec<Range<usize>>>,
    pub outline: Outline,
}

impl Text {
    /// With no EDUs given, and no markup.
    pub fn plain(text: String, tokens: Tokens) -> Self {
        Self { text, tokens, given: None, outline: Outline::default() }
    }
}

/// What the networks make of each of a run of tokens.
#[derive(Clone)]
pub struct Encoded {
    pub(super) states: Tensor,
    pub(super) boundaries: Vec<f32>,
    /// Empty if the parser finds no signals.
    pub(super) signals: Vec<Vec<f32>>,
}

/// Token states are dropped as EDUs close, so memory follows the number of EDUs.
pub(super) struct Reading {
    pub text: Text,
    /// The first token of each EDU so far; the last EDU is still open.
    pub firsts: Vec<usize>,
    pub markers: Markers,
    tokens_read: usize,
    scores: Vec<f32>,
    open_states: Vec<Tensor>,
    /// The sum and number of the open EDU's states that are no longer in `open_states`.
    folded: Option<(Tensor, usize)>,
    /// The first token of every EDU, if they are given.
    given: Option<Vec<usize>>,
    /// The outline's breaks, by the token that follows them.
    breaks: Vec<(usize, Break)>,
}

impl Reading {
    pub fn new(text: Text) -> Self {
        let Text { tokens, given, outline, .. } = &text;
        let after = tokens.at(outline.breaks.iter().map(|own| own.byte));
        let mut breaks: Vec<_> = after.into_iter().zip(outline.breaks.iter().copied()).collect();
        // A block of invisible characters has no token, and leaves two breaks in one place.
        breaks.sort_by_key(|(token, own)| (*token, own.depth));
        breaks.dedup_by_key(|(token, _)| *token);
        Self {
            given: given.as_ref().map(|edus| tokens.at(edus.iter().map(|edu| edu.start))),
            breaks,
            text,
            firsts: vec![0],
            markers: Markers::default(),
            tokens_read: 0,
            scores: Vec::new(),
            open_states: Vec::new(),
            folded: None,
        }
    }

    pub fn break_before(&self, token: usize) -> Option<Break> {
        let place = self.breaks.binary_search_by_key(&token, |(token, _)| *token).ok()?;
        Some(self.breaks[place].1)
    }

    /// The bytes of each EDU, once all is read.
    pub fn edus(&self) -> Vec<Range<usize>> {
        let Text { text, tokens, given, .. } = &self.text;
        match given {
            Some(edus) => edus.iter().map(|edu| layout::trim(text, edu.clone())).collect(),
            None => tokens.edus(text, &self.firsts),
        }
    }

    /// Whether an EDU starts with this token, where the outline settles it.
    fn ruling(&self, token: usize) -> Option<bool> {
        let is_inside = self.text.tokens.starts[token]
            .is_some_and(|byte| self.text.outline.run_around(byte).is_some());
        self.break_before(token).map(|_| true).or(is_inside.then_some(false))
    }

    pub fn is_done(&self) -> bool {
        self.tokens_read == self.text.tokens.len()
    }

    /// Takes the next tokens, and returns the EDUs that they close.
    pub fn absorb(&mut self, parser: &Parser, encoded: Encoded) -> Result<Option<EduTokens>> {
        let Encoded { states, boundaries, signals } = encoded;
        let fresh = self.tokens_read..self.tokens_read + states.dim(0)?;
        self.tokens_read = fresh.end;
        self.scores.extend(boundaries);
        self.markers.extend(&self.text.text, &self.text.tokens, fresh.start, signals);
        self.open_states.push(states);
        let open = self.firsts.len() - 1;
        match &self.given {
            Some(given) => self
                .firsts
                .extend(given[open + 1..].iter().take_while(|first| fresh.contains(first))),
            None => {
                let ruling = |token| self.ruling(token);
                let starts =
                    parser.segmenter.starts(&self.text.tokens, &self.scores, fresh.clone(), ruling);
                self.firsts.extend(starts);
            }
        }
        let last = self.is_done().then_some(fresh.end);
        let cuts: Vec<usize> = self.firsts[open..].iter().copied().chain(last).collect();
        if cuts.len() == 1 {
            if self.open_states.len() > OPEN_WINDOWS
                && (self.given.is_some() || parser.segmenter.decides_as_it_reads())
            {
                self.fold()?;
            }
            return Ok(None);
        }
        let folded = self.folded.take();
        let mut lengths: Vec<usize> = cuts.windows(2).map(|cut| cut[1] - cut[0]).collect();
        lengths[0] -= folded.as_ref().map_or(0, |(_, count)| *count);
        let used = lengths.iter().sum();
        let kept = lengths[0];
        let states = Tensor::cat(&std::mem::take(&mut self.open_states), 0)?;
        if last.is_none() {
            self.open_states.push(states.narrow(0, used, states.dim(0)? - used)?);
        }
        let edus = parser.heads.edu_tokens(&states, &tile(lengths))?;
        if let Some((sum, count)) = folded {
            let mean =
                (((edus.means.narrow(0, 0, 1)? * kept as f64)? + sum)? / (kept + count) as f64)?;
            edus.means.slice_set(&mean, 0, 0)?;
        }
        Ok(Some(edus))
    }

    /// Sums all the open EDU's states but those of its first and last window.
    fn fold(&mut self) -> Result<()> {
        let inner: Vec<Tensor> = self.open_states.drain(1..self.open_states.len() - 1).collect();
        let inner = Tensor::cat(&inner, 0)?;
        let sum = inner.sum_keepdim(0)?;
        let count = inner.dim(0)?;
        self.folded = Some(match self.folded.take() {
            Some((earlier, before)) => ((earlier + sum)?, before + count),
            None => (sum, count),
        });
        Ok(())
    }
}
