//! The resident models as a strategy sees them.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::Result;

use super::Error;
use super::resident::Resident;
use crate::models::dmrst::{Pair, Reader, Tokens};
use crate::models::{LanguageModel, Prefix};
use crate::steer::{Boundary, Judgement, Scorer};

/// One request's view of the models. It judges each text once.
pub struct Session<'a> {
    resident: &'a Resident<'a>,
    language: &'a LanguageModel,
    prompt: &'a str,
    prompt_tokens: Tokens,
    reader: RefCell<Reader<'a>>,
    judged: RefCell<HashMap<String, Judgement>>,
}

impl<'a> Session<'a> {
    pub fn new(resident: &'a Resident<'a>, prompt: &'a str) -> Result<Self, Error> {
        let (language, mut reader) = (resident.models.language()?, resident.models.parser.reader());
        let prompt_tokens = reader.read(prompt, &[])?;
        Ok(Self {
            resident,
            language,
            prompt,
            prompt_tokens,
            reader: reader.into(),
            judged: RefCell::default(),
        })
    }

    /// In the parser's tokens.
    pub fn prompt_length(&self) -> usize {
        self.prompt_tokens.len()
    }

    pub fn texts_judged(&self) -> usize {
        self.judged.borrow().len()
    }
}

impl Scorer for Session<'_> {
    type Prefix = Prefix;

    async fn read(&self, prefix: Prefix, tokens: &[u32]) -> Result<(Prefix, Vec<f32>)> {
        self.resident.read(prefix, tokens.to_vec()).await
    }

    async fn judge(&self, texts: &[&str]) -> Result<Vec<Option<Judgement>>> {
        let split = self.prompt_tokens.len();
        let (mut fresh, mut pairs) = (Vec::new(), Vec::new());
        for &text in texts.iter().filter(|text| !self.judged.borrow().contains_key(**text)) {
            let tokens = self.reader.borrow_mut().read(&[self.prompt, text].concat(), &[])?;
            if tokens.len() > split {
                fresh.push((text, tokens.starts.clone()));
                pairs.push(Pair { tokens, split, incremental: false });
            }
        }
        let verdicts = self.resident.judge(pairs).await?;
        let mut judged = self.judged.borrow_mut();
        for ((text, starts), verdict) in fresh.into_iter().zip(verdicts) {
            let boundary = |&token: &usize| Boundary {
                tokens_in: token.saturating_sub(split),
                bytes_in: starts[token].unwrap_or_default().saturating_sub(self.prompt.len()),
            };
            let boundaries = verdict.edu_starts.iter().map(boundary).collect();
            judged.insert(
                text.to_owned(),
                Judgement { probabilities: verdict.probabilities, boundaries },
            );
        }
        Ok(texts.iter().map(|text| judged.get(*text).cloned()).collect())
    }

    async fn prompt_edus(&self) -> Result<usize> {
        // The segmenter does not look at where a pair is split.
        let pair = Pair { tokens: self.prompt_tokens.clone(), split: 1, incremental: false };
        let verdicts =
            self.resident.judge(Vec::from_iter((pair.tokens.len() > 1).then_some(pair))).await?;
        Ok(1 + verdicts.first().map_or(0, |verdict| verdict.edu_starts.len()))
    }

    fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.language.decode(tokens)
    }

    fn ends_sequence(&self, token: u32) -> bool {
        self.language.network.end_tokens.contains(&token)
    }

    fn free_batch(&self) -> usize {
        (self.resident.models.parser.pass_tokens() / 8 / (self.prompt_tokens.len() + 8)).max(1)
    }
}
