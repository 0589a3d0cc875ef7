//! What a parser file says about itself.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use serde::{Deserialize, Serialize};

use crate::models::{Checkpoint, serialize};
use crate::rst::Label;

const KEY: &str = "rhetor.parser";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    /// A hub name, with `@revision` or without, or a folder.
    pub encoder: String,
    /// Zero if the encoder has no adapters.
    pub adapter_rank: usize,
    /// The width of each side's vector in the label classifier.
    pub label_size: usize,
    pub windows: Windows,
    /// The encoder is told where paragraphs open and close, and an EDU never crosses them.
    pub paragraphs: bool,
    /// An EDU's end is judged on the token after it as well as the token before.
    pub lookahead: bool,
    /// Each window is read between `<s>` and `</s>`, as the encoder was pretrained. Without them
    /// it uses the first word as its resting place for attention.
    pub framed: bool,
    /// A split is scored on the EDU after it too, and a child labelled by its first and last EDU
    /// as well as its mean.
    pub edges: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub architecture: Architecture,
    pub labels: Vec<Label>,
    /// Whether it was trained on the incremental view.
    pub incremental: bool,
    /// Each label's F1 on the pairs of the dev sets, in percent.
    pub label_f1: BTreeMap<Label, f64>,
    #[serde(skip)]
    pub(super) dialect: Dialect,
}

/// How another implementation's parser differs from ours.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Dialect {
    pub segmentation: Segmentation,
    pub breaks_at_paragraphs: bool,
    /// Each window fills the encoder, and starts `context` tokens before the last one's end.
    pub full_windows: bool,
    pub biaffine_pointer: bool,
    /// A child is labelled by its last EDU, not by its mean.
    pub labels_from_last_edu: bool,
    /// A Chinese or Japanese token is split into its characters.
    pub single_cjk_characters: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Segmentation {
    /// A vote at each gap between whole characters.
    #[default]
    Votes,
    /// A vote after every token, a lone word-start marker included.
    Ends,
    Tags(Scheme),
    /// EDUs must be given.
    Absent,
}

/// The tags: Begin, Inside, End and Other.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Scheme {
    Bie,
    Bo,
    Eo,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    parser: T,
}

impl Config {
    pub fn new(architecture: Architecture, labels: Vec<Label>) -> Self {
        Self {
            architecture,
            labels,
            incremental: false,
            label_f1: BTreeMap::new(),
            dialect: Dialect::default(),
        }
    }

    /// `None` if the file is not from `rhetor train`.
    pub(super) fn read(file: &Checkpoint) -> Result<Option<Self>> {
        let (name, Some(json)) = (file.name(), file.metadata(KEY)) else { return Ok(None) };
        let unreadable = || format!("the description inside {name} is damaged");
        let Versioned { format, parser }: Versioned<serde_json::Value> =
            serde_json::from_str(json).with_context(unreadable)?;
        ensure!(
            format == FORMAT,
            "{name} has format {format} and this rhetor reads {FORMAT}; upgrade rhetor"
        );
        serde_json::from_value(parser).map(Some).with_context(unreadable)
    }

    /// The bytes of a parser file with these weights.
    pub fn serialize_with(&self, weights: Vec<(String, Tensor)>) -> Result<Vec<u8>> {
        serialize(
            weights,
            (KEY, serde_json::to_string(&Versioned { format: FORMAT, parser: self })?),
            true,
        )
    }
}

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
