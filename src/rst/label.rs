//! A relation and which side of it is the nucleus.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::VariantArray,
)]
pub enum Nuclearity {
    NN,
    NS,
    SN,
}

/// Written `Class_NS`, as in DMRST.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Label {
    pub class: String,
    pub nuclearity: Nuclearity,
}

impl Label {
    pub fn new(class: &str, nuclearity: Nuclearity) -> Self {
        Self { class: class.to_owned(), nuclearity }
    }

    /// Whether `name` is this label or its bare class, in any letter case.
    pub fn answers_to(&self, name: &str) -> bool {
        self.class.eq_ignore_ascii_case(name) || self.to_string().eq_ignore_ascii_case(name)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}_{:?}", self.class, self.nuclearity)
    }
}

impl FromStr for Label {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        let upper = name.rsplit_once('_').map(|(class, tail)| (class, tail.to_ascii_uppercase()));
        match upper.as_ref().map(|(class, tail)| (class, tail.as_str())) {
            Some((class, "NN")) => Ok(Self::new(class, Nuclearity::NN)),
            Some((class, "NS")) => Ok(Self::new(class, Nuclearity::NS)),
            Some((class, "SN")) => Ok(Self::new(class, Nuclearity::SN)),
            _ => anyhow::bail!("the label {name:?} must end in _NN, _NS or _SN"),
        }
    }
}

impl From<Label> for String {
    fn from(label: Label) -> Self {
        label.to_string()
    }
}

impl TryFrom<String> for Label {
    type Error = anyhow::Error;

    fn try_from(name: String) -> anyhow::Result<Self> {
        name.parse()
    }
}

/// What a parser makes of a text that is given as two EDUs.
#[derive(Clone, Debug, PartialEq)]
pub struct PairScores {
    /// One for each of its labels.
    pub probabilities: Vec<f32>,
    /// For each label, the probability of each of its senses if it is the right one.
    pub senses: Vec<Vec<f32>>,
    /// Where its segmenter would start each EDU but the first.
    pub boundaries: Vec<Boundary>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Boundary {
    /// Parser tokens between the given cut and here; zero before the cut.
    pub tokens_in: usize,
    pub byte: usize,
}

impl PairScores {
    /// The place of the likeliest label.
    pub fn best(&self) -> usize {
        crate::ops::argmax(&self.probabilities)
    }
}
