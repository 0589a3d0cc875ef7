//! What a parser file says about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Calibration;
use crate::models::{Description, Windows};
use crate::rst::Label;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    /// A hub name, with `@revision` or without, or a folder.
    pub encoder: String,
    /// Zero if the encoder has no adapters.
    pub adapter_rank: usize,
    /// The encoder's lowest layers, which get no adapters.
    #[serde(default)]
    pub frozen_layers: usize,
    /// Its highest layers, which are left out.
    #[serde(default)]
    pub dropped_layers: usize,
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
    #[serde(default)]
    pub senses: Vec<Sense>,
    /// Whether it finds the words that mark a relation.
    #[serde(default)]
    pub signals: bool,
    /// Without one, a node's probability is the classifier's for its label.
    #[serde(default)]
    pub calibration: Option<Calibration>,
    /// Whether it was trained on the incremental view.
    pub incremental: bool,
    /// Each label's F1 on the pairs of the dev sets, in percent.
    pub label_f1: BTreeMap<Label, f64>,
    #[serde(skip)]
    pub(super) dialect: Dialect,
}

/// A fine relation, inside one class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sense {
    pub name: String,
    /// The labels that it was seen under.
    pub labels: Vec<Label>,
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

impl Config {
    pub fn new(architecture: Architecture, labels: Vec<Label>) -> Self {
        Self {
            architecture,
            labels,
            senses: Vec::new(),
            signals: false,
            calibration: None,
            incremental: false,
            label_f1: BTreeMap::new(),
            dialect: Dialect::default(),
        }
    }

    /// The places of the senses that were seen under `label`, or failing that in its class.
    pub fn senses_of(&self, label: &Label) -> Vec<usize> {
        let with = |fits: &dyn Fn(&Label) -> bool| -> Vec<usize> {
            (0..self.senses.len()).filter(|&at| self.senses[at].labels.iter().any(fits)).collect()
        };
        let seen = with(&|own| own == label);
        if seen.is_empty() { with(&|own| own.class == label.class) } else { seen }
    }
}

impl Description for Config {
    const KIND: &'static str = "parser";
    const FORMAT: u32 = 2;
}
