//! What a parser file says about itself.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use serde::{Deserialize, Serialize};

use crate::models::Checkpoint;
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub architecture: Architecture,
    pub labels: Vec<Label>,
    /// Whether it was trained on the incremental view.
    pub incremental: bool,
    /// Each label's F1 on the pairs of the dev sets, in percent.
    pub label_f1: BTreeMap<Label, f64>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    parser: T,
}

impl Config {
    pub(super) fn read(file: &Checkpoint) -> Result<Self> {
        let name = file.name();
        let json = file
            .metadata(KEY)
            .with_context(|| format!("{name} is not a parser made by `rhetor train`"))?;
        let unreadable = || format!("the description inside {name} is damaged");
        let Stored { format, parser }: Stored<serde_json::Value> =
            serde_json::from_str(json).with_context(unreadable)?;
        ensure!(
            format == FORMAT,
            "{name} has format {format} and this rhetor reads {FORMAT}; upgrade rhetor"
        );
        serde_json::from_value(parser).with_context(unreadable)
    }

    /// The bytes of a parser file with these weights.
    pub fn serialize_with(&self, weights: Vec<(String, Tensor)>) -> Result<Vec<u8>> {
        Checkpoint::serialize(
            weights,
            (KEY, serde_json::to_string(&Stored { format: FORMAT, parser: self })?),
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
    pub fn over(self, tokens: usize) -> impl Iterator<Item = Window> {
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
