//! What a strategy may ask of the models.

#![expect(async_fn_in_trait, reason = "strategies run on one thread, so need not be Send")]

use std::sync::Arc;

use anyhow::Result;

use crate::models::ranker::Appeal;
use crate::rst::PairScores;
use crate::text::marks::leading_marks;

/// Tokens with their log-probabilities, likeliest first.
pub type Next = Arc<[(u32, f32)]>;

/// A text as two EDUs, which meet at the byte `cut`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PairText {
    pub text: String,
    pub cut: usize,
    pub encoding: PairEncoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PairEncoding {
    /// The sides are tokenised apart, as given EDUs are.
    Apart,
    /// The text is tokenised whole, and the first EDU has as many tokens as it has alone.
    Joined,
    /// The second EDU is not written yet, and hidden tokens stand for it.
    Unwritten,
}

impl PairText {
    pub fn new(left: &str, right: &str, encoding: PairEncoding) -> Self {
        Self { text: [left, right].concat(), cut: left.len(), encoding }
    }

    /// `right` as the second EDU, but for any marks at its start that close the first.
    pub fn continuing(left: &str, right: &str) -> Self {
        Self {
            cut: left.len() + leading_marks(right),
            ..Self::new(left, right, PairEncoding::Apart)
        }
    }
}

/// Both models, as one request sees them.
pub trait Scorer: Vocabulary + TokenScorer + PairScorer {}

impl<S: Vocabulary + TokenScorer + PairScorer> Scorer for S {}

/// The language model's tokens.
pub trait Vocabulary {
    /// At least one token, with which the language model starts a document.
    fn encode(&self, text: &str) -> Result<Vec<u32>>;

    /// The tokens of a text that follows other text.
    fn encode_after(&self, text: &str) -> Result<Vec<u32>>;

    /// The text of tokens that follow other text, less any unfinished character.
    fn decode(&self, tokens: &[u32]) -> Result<String>;

    fn ends_sequence(&self, token: u32) -> bool;

    /// What a chat model must read first, to write a text as its answer.
    fn preamble(&self) -> &str {
        ""
    }
}

/// The language model.
pub trait TokenScorer {
    /// What it has read. Clone it to fork a text.
    type Prefix: Clone + Default;

    /// Reads `tokens` after `prefix`, and returns the `count` likeliest next ones.
    async fn read(
        &self,
        prefix: &Self::Prefix,
        tokens: &[u32],
        count: usize,
    ) -> Result<(Self::Prefix, Next)>;

    /// The ranker's view of the last token that was read. Without a ranker it is zero.
    fn appeal(&self, _: &Self::Prefix) -> Appeal {
        Appeal::default()
    }
}

/// The parser.
pub trait PairScorer {
    /// The full view of each pair; `None` where a side has no parser token.
    async fn judge(&self, pairs: &[PairText]) -> Result<Vec<Option<PairScores>>>;

    /// A cheaper and rougher [`Self::judge`], which finds no boundaries.
    async fn propose(&self, pairs: &[PairText]) -> Result<Vec<Option<PairScores>>>;

    /// The byte at which each EDU of `text` but the first starts; `None` without a segmenter.
    async fn segment(&self, text: &str) -> Result<Option<Vec<usize>>>;

    /// The parser tokens that cost about the same to read as one.
    fn free_tokens(&self) -> usize;
}
