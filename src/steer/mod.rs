//! Steering strategies. Each is a future that asks a [`Scorer`] for scores, so it knows nothing of
//! models or batches.

pub mod compose;
mod echo;
pub mod paper;
mod scorer;
mod seams;
pub mod search;
pub mod sentence;
mod spacing;

use serde::Serialize;
use utoipa::ToSchema;

pub use scorer::{Boundary, Judgement, Next, Question, Scorer, Seam};
pub use spacing::Lead;

use crate::models::dmrst::argmax;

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

/// A relation to steer towards: one label, or all those of a class.
#[derive(Clone, Debug, PartialEq)]
pub struct Target(pub Vec<usize>);

impl Target {
    pub fn probability(&self, judgement: &Judgement) -> f32 {
        self.0.iter().map(|&label| judgement.probabilities[label]).sum::<f32>().min(1.0)
    }

    /// No relation holds where the parser had nothing to judge.
    pub fn holds(&self, judgement: Option<&Judgement>) -> bool {
        judgement.is_some_and(|judgement| self.0.contains(&argmax(&judgement.probabilities)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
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
}

#[derive(Clone, Debug)]
pub struct Completion {
    pub text: String,
    pub tokens: usize,
    pub finish_reason: FinishReason,
    pub steps: Vec<Step>,
}

/// One token of a completion, and the others that were weighed in its place.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Step {
    /// The place of the chosen one among the candidates.
    pub chosen: usize,
    /// Likeliest first.
    pub candidates: Vec<Weighed>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Candidate)]
pub struct Weighed {
    /// What it adds to the text.
    #[schema(example = " but")]
    pub text: String,
    /// The language model's.
    #[schema(example = -1.9)]
    pub log_probability: f32,
    /// The parser's probability of the relation with it; null if the parser was not asked.
    #[schema(required, example = 0.71)]
    pub probability: Option<f32>,
}
