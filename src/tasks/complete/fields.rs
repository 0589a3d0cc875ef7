//! The fields of a completion request and of its answer.

use serde::{Deserialize, Serialize};

use crate::decode::{FinishReason, Step};
use crate::engine::metrics;
use crate::tasks::Strategy;

/// One relation, or a list of them.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(untagged, expecting = "expected a relation's name or a list of names")]
pub enum Relations {
    One(String),
    Several(Vec<String>),
}

/// A field that is absent or null takes its default. `/info` shows those that the operator can change.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "server", schema(example = json!({"prompt": "He came to my house,", "relation": "Contrast_NN"})))]
pub struct CompleteRequest {
    /// The text to continue.
    #[cfg_attr(feature = "server", schema(min_length = 1))]
    pub prompt: String,
    /// A plain name such as `result`, a sense, a class or a label such as `Cause_NS`, in any letter case. Absent means unsteered.
    pub relation: Option<Relations>,
    /// The completion starts with one of these, as written, in place of the learned openings. Not under `paper`.
    #[cfg_attr(feature = "server", schema(min_items = 1, max_items = 32))]
    pub openings: Option<Vec<String>>,
    /// Text before the prompt that only the language model sees.
    pub context: Option<String>,
    pub strategy: Option<Strategy>,
    /// The nucleus is the likeliest tokens that reach this probability together. `search` has none.
    #[cfg_attr(feature = "server", schema(exclusive_minimum = 0, maximum = 1))]
    pub top_p: Option<f32>,
    /// The most openings that are weighed, or under `paper` the most candidates in a step.
    #[cfg_attr(feature = "server", schema(minimum = 1, maximum = 1000))]
    pub top_k: Option<usize>,
    /// The parser's temperature: lower sharpens its preferences.
    #[cfg_attr(feature = "server", schema(minimum = 0.001, maximum = 1000))]
    pub tau: Option<f32>,
    /// The parser's weight against the language model's.
    #[cfg_attr(feature = "server", schema(minimum = 0, maximum = 1))]
    pub alpha: Option<f32>,
    /// The most tokens in a completion.
    #[cfg_attr(feature = "server", schema(minimum = 1, maximum = 128))]
    pub max_tokens: Option<usize>,
    /// Different choices for each relation. `paper` has only one.
    #[cfg_attr(feature = "server", schema(minimum = 1, maximum = 16))]
    pub n: Option<usize>,
    /// The language model's, under `sample`, where it is 0.8 unless given. It turns the default `search` into `sample`.
    #[cfg_attr(feature = "server", schema(minimum = 0, maximum = 2))]
    pub temperature: Option<f32>,
    /// Repeats a sample.
    pub seed: Option<i64>,
    /// Adds each step's candidates and both models' scores to every choice.
    pub trace: Option<bool>,
    /// Answers with server-sent events: a `delta` as each choice is final, then `done` or `error`.
    pub stream: Option<bool>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct CompleteResponse {
    /// By relation, then by `n`.
    pub choices: Vec<Choice>,
    pub usage: Usage,
    /// The seed, if it sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Choice {
    /// Null when unsteered.
    #[cfg_attr(feature = "server", schema(required, example = "Contrast_NN"))]
    pub relation: Option<String>,
    /// `prompt + text` is correctly spaced.
    #[cfg_attr(feature = "server", schema(example = " but I was out."))]
    pub text: String,
    /// The words that the search chose to start `text` with. Null under `paper`, and for an empty text.
    #[cfg_attr(feature = "server", schema(required, example = "but"))]
    pub opening: Option<String>,
    /// Whether the parser reads the relation there. Null when unsteered.
    #[cfg_attr(feature = "server", schema(required))]
    pub satisfied: Option<bool>,
    /// The parser's label for the prompt's last sentence (under `paper`, all of it) and the text as
    /// two EDUs. Null when the text is empty.
    #[cfg_attr(feature = "server", schema(required, example = "Contrast_NN"))]
    pub parsed_as: Option<String>,
    /// The parser's probability of the relation, or of `parsed_as` when unsteered.
    #[cfg_attr(feature = "server", schema(example = 0.93))]
    pub probability: f32,
    pub finish_reason: FinishReason,
    /// If asked for, a step for the opening and one for each further token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Vec<Step>>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Usage {
    /// The language model's tokens in the given text and its context.
    #[cfg_attr(feature = "server", schema(example = 6))]
    pub prompt_tokens: usize,
    /// Tokens in all that was written, including what `paper` cut, but not the drafts that lost.
    #[cfg_attr(feature = "server", schema(example = 5))]
    pub completion_tokens: usize,
    /// Distinct texts that the parser judged.
    #[cfg_attr(feature = "server", schema(example = 84))]
    pub candidates_scored: usize,
}

impl CompleteRequest {
    /// With one relation, and the defaults for all else.
    pub fn new(prompt: &str, relation: &str) -> Self {
        Self {
            prompt: prompt.into(),
            relation: Some(Relations::One(relation.into())),
            ..Self::default()
        }
    }
}

impl Usage {
    pub(crate) fn record(&self, satisfied: impl Iterator<Item = bool>) {
        metrics::tokens("prompt", self.prompt_tokens);
        metrics::tokens("completion", self.completion_tokens);
        satisfied.for_each(metrics::relation);
    }
}
