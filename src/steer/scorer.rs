//! What a strategy may ask of the models.

use std::rc::Rc;

use anyhow::Result;

/// Tokens with their log-probabilities, likeliest first.
pub type Next = Rc<[(u32, f32)]>;

/// A text as two EDUs, which meet at the byte `cut`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    pub text: String,
    pub cut: usize,
    pub seam: Seam,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Seam {
    /// The sides are tokenised apart, as given EDUs are.
    Apart,
    /// The text is tokenised whole, and the first EDU has as many tokens as it has alone.
    Joined,
    /// The second EDU is not written yet, and hidden tokens stand for it.
    Unwritten,
}

impl Question {
    pub fn new(left: &str, right: &str, seam: Seam) -> Self {
        Self { text: [left, right].concat(), cut: left.len(), seam }
    }
}

/// The parser's answer to a [`Question`].
#[derive(Clone, Debug)]
pub struct Judgement {
    /// One for each label.
    pub probabilities: Vec<f32>,
    /// Where the segmenter would start each EDU but the first.
    pub boundaries: Vec<Boundary>,
}

#[derive(Clone, Copy, Debug)]
pub struct Boundary {
    /// Parser tokens between the cut and here; zero before the cut.
    pub tokens_in: usize,
    /// In the question's text.
    pub byte: usize,
}

/// The language model and the parser, as one request sees them.
#[expect(
    async_fn_in_trait,
    reason = "strategies run on one thread, so their futures need not be Send"
)]
pub trait Scorer {
    /// What the language model has read. Clone it to fork a line of text.
    type Prefix: Clone + Default;
    /// What the parser has read, which makes a similar question cheap.
    type Memo: Clone + Default;

    /// Reads `tokens` after `prefix`, and returns the `count` likeliest next ones.
    async fn read(
        &self,
        prefix: &Self::Prefix,
        tokens: &[u32],
        count: usize,
    ) -> Result<(Self::Prefix, Next)>;

    /// The parser's full view of each question; `None` where a side has no parser token.
    async fn judge(&self, questions: &[Question]) -> Result<Vec<Option<Judgement>>>;

    /// A cheaper and rougher [`Self::judge`], which finds no boundaries.
    async fn propose(
        &self,
        questions: &[(Question, &Self::Memo)],
    ) -> Result<Vec<(Option<Judgement>, Self::Memo)>>;

    /// Rougher still, and free once made: a judgement that sees only the last mark of the first EDU.
    async fn guess(&self, questions: &[Question]) -> Result<Vec<Option<Judgement>>>;

    /// The byte at which each EDU of `text` but the first starts; `None` without a segmenter.
    async fn segment(&self, text: &str) -> Result<Option<Vec<usize>>>;

    /// At least one token, with which the language model starts a document.
    fn encode(&self, text: &str) -> Result<Vec<u32>>;

    /// The text of tokens that follow other text, less any unfinished character.
    fn decode(&self, tokens: &[u32]) -> Result<String>;

    fn ends_sequence(&self, token: u32) -> bool;

    /// The parser tokens that cost about the same to read as one.
    fn free_tokens(&self) -> usize;
}
