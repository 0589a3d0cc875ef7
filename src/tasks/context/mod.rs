//! The models as a strategy sees them.

mod pairs;

use std::cell::RefCell;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{Engine, Error};
use crate::decode::{Next, TokenScorer, Vocabulary};
use crate::engine::Caller;
use crate::engine::queries::NextTokens;
use crate::models::dmrst::{CachedPair, Pair, Parser};
use crate::models::ranker::Appeal;
use crate::models::{LanguageModel, Prefix};
use crate::rst::PairScores;
use crate::text::WordTokenizer;

/// A long prompt is read in parts of this many tokens, between which other requests take a step.
const READ_AT_ONCE: usize = 256;

/// One request's view of the models. It has each pair judged once.
pub struct RequestContext<'a> {
    caller: &'a Caller,
    parser: &'a Parser,
    language: &'a LanguageModel,

    tokenizer: RefCell<WordTokenizer<'a>>,
    /// By pair, so the two views are kept apart.
    answers: RefCell<FxHashMap<Pair, PairScores>>,
    /// The first EDUs that the incremental view has read.
    lefts: RefCell<Vec<CachedPair>>,
    /// The last text that the language model read from its start.
    prompt: RefCell<(Vec<u32>, Prefix)>,
}

impl<'a> RequestContext<'a> {
    pub fn new(engine: &'a Engine, caller: &'a Caller) -> Result<Self, Error> {
        let parser = engine.models().parser()?;
        Ok(Self {
            caller,
            parser,
            language: engine.models().language()?,

            tokenizer: parser.tokenizer().into(),
            answers: RefCell::default(),
            lefts: RefCell::default(),
            prompt: RefCell::default(),
        })
    }
}

impl Vocabulary for RequestContext<'_> {
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let tokens = self.language.encode(text)?;
        // To a model with no opening token, a document starts where another has ended.
        let ends = &self.language.network.end_tokens;
        Ok(if tokens.is_empty() {
            vec![ends.iter().min().copied().unwrap_or_default()]
        } else {
            tokens
        })
    }

    fn encode_after(&self, text: &str) -> Result<Vec<u32>> {
        self.language.encode_after(text)
    }

    fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.language.decode(tokens)
    }

    fn preamble(&self) -> &str {
        self.language.preamble
    }

    fn ends_sequence(&self, token: u32) -> bool {
        self.language.network.end_tokens.contains(&token)
    }
}

impl TokenScorer for RequestContext<'_> {
    type Prefix = (Prefix, Appeal);

    async fn read(
        &self,
        (prefix, _): &Self::Prefix,
        tokens: &[u32],
        count: usize,
    ) -> Result<(Self::Prefix, Next)> {
        let mut read = (prefix.clone(), Next::default(), Appeal::default());
        let mut shared = 0;
        if prefix.is_empty() {
            let (earlier, its_prefix) = &*self.prompt.borrow();
            shared =
                earlier.iter().zip(&tokens[..tokens.len() - 1]).take_while(|(a, b)| a == b).count();
            read.0 = its_prefix.first(shared);
        }
        for part in tokens[shared..].chunks(READ_AT_ONCE) {
            read = self
                .caller
                .ask_one(NextTokens { prefix: read.0, tokens: part.to_vec(), count })
                .await?;
        }
        if prefix.is_empty() {
            self.prompt.replace((tokens.to_vec(), read.0.clone()));
        }
        Ok(((read.0, read.2), read.1))
    }

    fn appeal(&self, (_, appeal): &Self::Prefix) -> Appeal {
        *appeal
    }
}
