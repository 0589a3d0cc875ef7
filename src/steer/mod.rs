//! Steering strategies. Each is a future that asks a [`Scorer`] for scores, so it knows nothing of
//! models or batches.

mod nucleus;
pub mod paper;
mod spacing;

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

pub use spacing::Lead;

/// The parser's reading of a prompt and a continuation as two EDUs.
#[derive(Clone, Debug)]
pub struct Judgement {
    /// One for each label.
    pub probabilities: Vec<f32>,
    /// Where the segmenter would start each EDU but the first.
    pub boundaries: Vec<Boundary>,
}

#[derive(Clone, Copy, Debug)]
pub struct Boundary {
    /// Parser tokens between the prompt's end and here; zero inside the prompt.
    pub tokens_in: usize,
    /// The same in bytes.
    pub bytes_in: usize,
}

/// A relation to steer towards: one label, or all those of a class.
#[derive(Clone, Debug, PartialEq)]
pub struct Target(pub Vec<usize>);

impl Target {
    pub fn probability(&self, judgement: &Judgement) -> f32 {
        self.0.iter().map(|&label| judgement.probabilities[label]).sum::<f32>().min(1.0)
    }
}

/// The language model and the parser, as one request sees them.
#[expect(
    async_fn_in_trait,
    reason = "strategies run on one thread, so their futures need not be Send"
)]
pub trait Scorer {
    /// What the language model has read. Clone it to fork a line of text.
    type Prefix: Clone + Default;

    /// Reads `tokens` after `prefix`, and returns the logits of the next token.
    async fn read(&self, prefix: Self::Prefix, tokens: &[u32]) -> Result<(Self::Prefix, Vec<f32>)>;

    /// Judges each text as the prompt's continuation; `None` if it adds no parser token.
    async fn judge(&self, texts: &[&str]) -> Result<Vec<Option<Judgement>>>;

    /// The number of EDUs in the prompt alone.
    async fn prompt_edus(&self) -> Result<usize>;

    /// The text of tokens that follow other text, less any unfinished character.
    fn decode(&self, tokens: &[u32]) -> Result<String>;

    fn ends_sequence(&self, token: u32) -> bool;

    /// How many candidates cost about the same to judge as one.
    fn free_batch(&self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum FinishReason {
    /// A full stop.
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
    pub judgement: Option<Judgement>,
}
