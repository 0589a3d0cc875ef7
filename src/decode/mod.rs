//! Steering strategies. Each is a future that asks a [`Scorer`] for scores, so it knows nothing of
//! models or batches.

pub mod compose;
mod echo;
mod join_marks;
pub mod openings;
pub mod paper;
mod prompt;
mod scorer;
pub mod search;
pub mod sentence;

use serde::Serialize;

pub use prompt::Prompt;
pub use scorer::{Next, PairEncoding, PairScorer, PairText, Scorer, TokenScorer, Vocabulary};

use crate::ops::argmax;
use crate::rst::PairScores;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub top_p: f32,
    pub top_k: usize,
    pub tau: f32,
    pub alpha: f32,
    pub max_tokens: usize,
    /// Whether completions record their steps.
    pub trace: bool,
}

/// A relation to steer towards: some labels, each perhaps in only one sense, by its place among the label's.
#[derive(Clone, Debug, PartialEq)]
pub struct Target(pub Vec<(usize, Option<usize>)>);

impl Target {
    pub fn labels(labels: &[usize]) -> Self {
        Self(labels.iter().map(|&label| (label, None)).collect())
    }

    pub fn probability(&self, scores: &PairScores) -> f32 {
        let part = |&(label, sense): &(usize, Option<usize>)| {
            scores.probabilities[label] * sense.map_or(1.0, |sense| scores.senses[label][sense])
        };
        self.0.iter().map(part).sum::<f32>().min(1.0)
    }

    /// No relation holds where the parser had nothing to judge.
    pub fn holds(&self, scores: Option<&PairScores>) -> bool {
        let Some(scores) = scores else { return false };
        self.0.iter().any(|&(label, sense)| {
            label == scores.best()
                && sense.is_none_or(|sense| sense == argmax(&scores.senses[label]))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum FinishReason {
    /// The sentence ended.
    Sentence,
    /// The segmenter found that another EDU had begun.
    Edu,
    /// `max_tokens`.
    Length,
    /// The language model's end of sequence.
    Eos,
    /// The search had no text left to try, so the completion is empty.
    Exhausted,
}

#[derive(Clone, Debug)]
pub struct Completion {
    pub text: String,
    /// The words that a search chose to start with.
    pub opening: Option<String>,
    pub tokens: usize,
    pub finish_reason: FinishReason,
    pub steps: Vec<Step>,
}

impl Completion {
    fn exhausted() -> Self {
        let (text, opening, tokens, steps) = Default::default();
        Self { text, opening, tokens, finish_reason: FinishReason::Exhausted, steps }
    }
}

/// An opening or a token of a completion, and the others that were weighed in its place.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub chosen: usize,
    /// Likeliest first.
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    pub text: String,
    pub log_probability: f32,
    /// The parser's probability of the relation, if it was asked.
    pub probability: Option<f32>,
}
