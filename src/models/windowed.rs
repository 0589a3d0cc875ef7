//! An encoder under its adapter, reading texts of any length in windows.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use candle_nn::{Init, VarBuilder};
use serde::{Deserialize, Serialize};
use tokenizers::Tokenizer;

use super::dmrst::{Tokens, pick};
use super::{Encoder, EncoderBatch};

/// A text is encoded `stride` tokens at a time, with `context` more on either side. The first and
/// last windows take both shares on their one inner side.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Windows {
    pub stride: usize,
    pub context: usize,
}

pub struct Window {
    pub read: Range<usize>,
    pub keep: Range<usize>,
}

impl Windows {
    /// Windows of `size` tokens, each of which reads `context` of the last one's again.
    pub(super) fn overlapping(self, tokens: usize, size: usize) -> impl Iterator<Item = Window> {
        let first = Window { read: 0..tokens.min(size), keep: 0..tokens.min(size) };
        std::iter::successors(Some(first), move |last| {
            let start = (last.keep.end < tokens).then(|| last.keep.end - self.context)?;
            let end = tokens.min(start + size);
            Some(Window { read: start..end, keep: last.keep.end..end })
        })
    }

    pub(super) fn over(self, tokens: usize) -> impl Iterator<Item = Window> {
        (0..tokens).step_by(self.stride).map(move |start| {
            let keep = start..tokens.min(start + self.stride);
            let (before, after) = match (start == 0, keep.end == tokens) {
                (true, _) => (0, 2 * self.context),
                (_, true) => (2 * self.context, 0),
                _ => (self.context, self.context),
            };
            Window { read: start.saturating_sub(before)..tokens.min(keep.end + after), keep }
        })
    }
}

/// One window of a text.
pub struct Stretch<'a> {
    pub tokens: &'a Tokens,
    pub window: Window,
    /// Each token sees the text's first `open` tokens and all up to itself. Less than the text's
    /// length gives the incremental view.
    pub open: usize,
}

pub(super) struct Windowed {
    pub encoder: Encoder,
    /// The tokens before and after each window, if it has any.
    pub frame: Option<(u32, u32)>,
    /// Added to a token by whether a break lies before (1) and after (2) it.
    pub break_marks: Option<Tensor>,
}

impl Windowed {
    /// A window has up to `longest` tokens. With `framing`, it is read between `<s>` and `</s>`.
    /// `marks` names the weights that tell of breaks.
    pub fn new(
        encoder: Encoder,
        longest: usize,
        framing: Option<&Tokenizer>,
        marks: Option<(&VarBuilder, &str)>,
    ) -> Result<Self> {
        let limit = encoder.max_length();
        ensure!(
            longest + 2 * usize::from(framing.is_some()) <= limit,
            "the windows are too long: the encoder reads at most {limit} tokens"
        );
        let frame = framing.map(|tokenizer| {
            let ids = tokenizer.token_to_id("<s>").zip(tokenizer.token_to_id("</s>"));
            ids.context("the encoder has no <s> or </s>")
        });
        let marks = marks.map(|(weights, name)| {
            weights.get_with_hints((4, encoder.width()), name, Init::Const(0.0))
        });
        Ok(Self { frame: frame.transpose()?, break_marks: marks.transpose()?, encoder })
    }

    /// A state for each kept token of each stretch, in order.
    pub fn encode<'a>(&self, stretches: impl IntoIterator<Item = Stretch<'a>>) -> Result<Tensor> {
        let (mut batch, mut marks, mut kept) = (EncoderBatch::default(), Vec::new(), Vec::new());
        for Stretch { tokens, window: Window { read, keep }, open } in stretches {
            let ids = &tokens.ids[read.clone()];
            let opening = usize::from(self.frame.is_some());
            let framed = self
                .frame
                .map_or(ids.to_vec(), |(before, after)| [&[before], ids, &[after]].concat());
            let open = if open >= read.end {
                framed.len()
            } else {
                opening + open.saturating_sub(read.start)
            };
            let first = batch.push(&framed, open) + opening;
            kept.extend(keep.map(|token| first + token - read.start));
            marks.resize(first, 0);
            marks.extend(read.map(|token| tokens.paragraph_mark(token)));
            marks.resize(marks.len() + opening, 0);
        }
        let marks = self.break_marks.as_ref().map(|table| pick(table, marks)).transpose()?;
        Ok(pick(&self.encoder.forward(batch, marks.as_ref())?, kept)?)
    }
}
