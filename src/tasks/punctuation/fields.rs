//! The fields of punctuation requests and of their answers.

use serde::{Deserialize, Serialize};

/// Give exactly one of `text`, `words` and `conllu`.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "server", schema(example = json!({"language": "en", "text": "if it rains we will stay at home"})))]
pub struct PunctuationRequest {
    /// One of those in `/info`. Letter case and a region, as in `en-GB`, are ignored.
    #[cfg_attr(feature = "server", schema(example = "en"))]
    pub language: String,
    /// Running text, in English, Spanish or Hindi.
    pub text: Option<String>,
    /// One sentence's words, and any marks as items of their own.
    pub words: Option<Vec<String>>,
    /// Sentences with their dependency trees.
    pub conllu: Option<String>,
}

/// Give exactly one of `text`, `words` and `conllu`. The moves are made in order, and then the deletions.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "server", schema(example = json!({"language": "en", "text": "But, if true, the caper failed.",
    "move": [{"phrase": "if true", "after": "failed"}]})))]
pub struct RephraseRequest {
    #[cfg_attr(feature = "server", schema(example = "en"))]
    pub language: String,
    pub text: Option<String>,
    pub words: Option<Vec<String>>,
    pub conllu: Option<String>,
    #[serde(rename = "move")]
    #[cfg_attr(feature = "server", schema(max_items = 256))]
    pub moves: Option<Vec<Move>>,
    #[cfg_attr(feature = "server", schema(max_items = 256))]
    pub delete: Option<Vec<Reference>>,
}

/// Give exactly one of `before` and `after`: words of the same sentence, outside the phrase.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Move {
    pub phrase: Reference,
    pub before: Option<Reference>,
    pub after: Option<Reference>,
}

/// Words that occur just once, or a word's place in the `words` of `/punctuation/analyze`. Where a
/// phrase is wanted, a place stands for the phrase that its word heads.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(untagged, expecting = "expected some of the text's words, or a word's place")]
pub enum Reference {
    Place(usize),
    Words(String),
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Restored {
    #[cfg_attr(feature = "server", schema(example = "If it rains, we will stay at home."))]
    pub text: String,
    /// As they were given.
    pub words: Vec<String>,
    /// The marks before each word, and after the last.
    pub slots: Vec<Vec<String>>,
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Analysed {
    pub words: Vec<String>,
    /// The surface marks before each word, and after the last.
    pub slots: Vec<Vec<String>>,
    /// The underlying marks, with brackets around each phrase that has any. A line for each sentence.
    #[cfg_attr(feature = "server", schema(example = "But [, if true ,] the caper failed ."))]
    pub underlying: String,
    /// The phrase that each word heads.
    pub phrases: Vec<Phrase>,
    /// The slots where the channel changed something.
    pub rewrites: Vec<Rewrite>,
    /// The slots whose marks the model cannot make. They are given to the phrases beside them.
    pub unexplained: Vec<usize>,
    /// Of the surface marks given the trees, in nats.
    #[cfg_attr(feature = "server", schema(example = -3.2))]
    pub log_probability: f64,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Phrase {
    /// Its first and last word.
    pub span: [usize; 2],
    /// The word that its own depends on; null for a whole sentence.
    #[cfg_attr(feature = "server", schema(required))]
    pub head: Option<usize>,
    #[cfg_attr(feature = "server", schema(example = "ADJ"))]
    pub tag: String,
    #[cfg_attr(feature = "server", schema(example = "advcl"))]
    pub relation: String,
    /// Its underlying marks.
    pub left: Vec<String>,
    pub right: Vec<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Rewrite {
    pub slot: usize,
    /// It may start with `^` for the sentence's start, or `․` for an abbreviation's dot.
    pub underlying: Vec<String>,
    pub surface: Vec<String>,
    pub steps: Vec<RewriteStep>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct RewriteStep {
    pub from: [String; 2],
    pub to: Vec<String>,
    #[cfg_attr(feature = "server", schema(example = 0.98))]
    pub probability: f32,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Rephrased {
    #[cfg_attr(feature = "server", schema(example = "But the caper failed, if true."))]
    pub text: String,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct PunctuationLanguage {
    #[cfg_attr(feature = "server", schema(example = "en"))]
    pub language: String,
    /// The model's treebank and its licence.
    pub source: String,
    /// Whether it takes `text`, beside `words` and `conllu`.
    pub text: bool,
}

impl PunctuationRequest {
    /// Running text.
    pub fn new(language: &str, text: &str) -> Self {
        Self { language: language.into(), text: Some(text.into()), ..Self::default() }
    }
}
