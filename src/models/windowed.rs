//! An encoder under its adapter, reading texts of any length in windows.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use candle_nn::{Init, VarBuilder};
use serde::{Deserialize, Serialize};
use tokenizers::Tokenizer;

use super::{Encoder, EncoderBatch};
use crate::ops::{pick, tile};
use crate::text::Tokens;

/// A text is encoded `stride` tokens at a time, with `context` more on either side. The first and
/// last windows take both shares on their one inner side.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Windows {
    pub stride: usize,
    pub context: usize,
}

/// The tokens that a window reads, and those whose states it keeps.
pub(super) struct Bounds {
    pub read: Range<usize>,
    pub keep: Range<usize>,
}

impl Windows {
    /// Windows of `size` tokens, each of which reads `context` of the last one's again.
    pub(super) fn overlapping(self, tokens: usize, size: usize) -> impl Iterator<Item = Bounds> {
        let first = Bounds { read: 0..tokens.min(size), keep: 0..tokens.min(size) };
        std::iter::successors(Some(first), move |last| {
            let start = (last.keep.end < tokens).then(|| last.keep.end - self.context)?;
            let end = tokens.min(start + size);
            Some(Bounds { read: start..end, keep: last.keep.end..end })
        })
    }

    pub(super) fn over(self, tokens: usize) -> impl Iterator<Item = Bounds> {
        (0..tokens).step_by(self.stride).map(move |start| {
            let keep = start..tokens.min(start + self.stride);
            let (before, after) = match (start == 0, keep.end == tokens) {
                (true, _) => (0, 2 * self.context),
                (_, true) => (2 * self.context, 0),
                _ => (self.context, self.context),
            };
            Bounds { read: start.saturating_sub(before)..tokens.min(keep.end + after), keep }
        })
    }
}

/// One window of a text, as the encoder takes it.
pub struct Window {
    ids: Vec<u32>,
    marks: Vec<usize>,
    keep: Range<usize>,
    /// In the incremental view, each token sees only this many first ones and all up to itself.
    open: Option<usize>,
}

impl Window {
    /// `open` counts from the start of `tokens`.
    pub(super) fn new(tokens: &Tokens, Bounds { read, keep }: Bounds, open: Option<usize>) -> Self {
        Self {
            ids: tokens.ids[read.clone()].to_vec(),
            keep: keep.start - read.start..keep.end - read.start,
            open: open.filter(|open| *open < read.end).map(|open| open.saturating_sub(read.start)),
            marks: read.map(|token| tokens.paragraph_mark(token)).collect(),
        }
    }

    pub fn tokens(&self) -> usize {
        self.ids.len()
    }

    /// Each window's rows among the states of them all.
    pub(super) fn rows(windows: &[&Self]) -> Vec<Range<usize>> {
        tile(windows.iter().map(|window| window.keep.len()))
    }
}

pub(super) struct Windowed {
    pub encoder: Encoder,
    /// The tokens before and after each window, if it has any.
    pub frame: Option<(u32, u32)>,
    /// The token that hides another.
    pub mask: u32,
    /// Added to a token by whether a break lies before (1) and after (2) it.
    pub break_marks: Option<Tensor>,
}

impl Windowed {
    /// A window has up to `longest` tokens. If `framed`, it is read between `<s>` and `</s>`.
    /// `marks` names the weights that tell of breaks.
    pub fn new(
        encoder: Encoder,
        vocabulary: &Tokenizer,
        longest: usize,
        framed: bool,
        marks: Option<(&VarBuilder, &str)>,
    ) -> Result<Self> {
        let limit = encoder.max_length();
        ensure!(
            longest + 2 * usize::from(framed) <= limit,
            "the windows are too long: the encoder reads at most {limit} tokens"
        );
        let frame = framed.then(|| {
            let ids = vocabulary.token_to_id("<s>").zip(vocabulary.token_to_id("</s>"));
            ids.context("the encoder has no <s> or </s>")
        });
        let masks = vocabulary.get_added_tokens_decoder().into_iter();
        let masks =
            masks.filter(|(_, own)| own.special && own.content.to_lowercase().contains("mask"));
        let marks = marks.map(|(weights, name)| {
            weights.get_with_hints((4, encoder.width()), name, Init::Const(0.0))
        });
        Ok(Self {
            frame: frame.transpose()?,
            mask: masks.map(|(id, _)| id).min().context("tokenizer.json lists no mask token")?,
            break_marks: marks.transpose()?,
            encoder,
        })
    }

    /// A state for each kept token of each window, in order, from one pass.
    pub fn encode<'a>(&self, windows: impl IntoIterator<Item = &'a Window>) -> Result<Tensor> {
        let mut batch = EncoderBatch::default();
        let mut all_marks = Vec::new();
        let mut kept = Vec::new();
        let opening = usize::from(self.frame.is_some());
        for Window { ids, marks, keep, open } in windows {
            let framed = self
                .frame
                .map_or(ids.clone(), |(before, after)| [&[before], &ids[..], &[after]].concat());
            let first =
                batch.push(&framed, open.map_or(framed.len(), |open| opening + open)) + opening;
            kept.extend(first + keep.start..first + keep.end);
            all_marks.resize(first, 0);
            all_marks.extend(marks);
            all_marks.resize(all_marks.len() + opening, 0);
        }
        let marks = self.break_marks.as_ref().map(|table| pick(table, all_marks)).transpose()?;
        Ok(pick(&self.encoder.forward(batch, marks.as_ref())?, kept)?)
    }
}
