//! The resident models as a strategy sees them.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::Result;

use super::Error;
use super::resident::Resident;
use crate::models::dmrst::{Pair, Reader, Tokens};
use crate::models::{LanguageModel, Prefix};
use crate::steer::{Boundary, Judgement, Scorer};

const PASSES_PER_TURN: usize = 2;
/// In parser tokens.
const TYPICAL_CONTINUATION: usize = 8;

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

    fn texts_per_pass(&self) -> usize {
        (self.resident.models.parser.pass_tokens() / (self.prompt_length() + TYPICAL_CONTINUATION))
            .max(1)
    }

    async fn judge_fresh(&self, texts: &[&str]) -> Result<()> {
        let (split, mut asked, mut pairs) = (self.prompt_length(), Vec::new(), Vec::new());
        for &text in texts {
            let tokens = self.reader.borrow_mut().read(&[self.prompt, text].concat(), &[])?;
            if tokens.len() > split {
                asked.push((text, tokens.starts[split..].to_vec()));
                pairs.push(Pair { tokens, split, incremental: false });
            }
        }
        for ((text, starts), verdict) in asked.into_iter().zip(self.resident.judge(pairs).await?) {
            let boundaries = verdict.edu_starts.iter().map(|token| {
                let start =
                    token.checked_sub(split).and_then(|inside| starts[inside]).unwrap_or_default();
                Boundary {
                    tokens_in: token.saturating_sub(split),
                    bytes_in: start.saturating_sub(self.prompt.len()),
                }
            });
            let judgement = Judgement {
                boundaries: boundaries.collect(),
                probabilities: verdict.probabilities,
            };
            self.judged.borrow_mut().insert(text.to_owned(), judgement);
        }
        Ok(())
    }
}

impl Scorer for Session<'_> {
    type Prefix = Prefix;

    async fn read(&self, prefix: Prefix, tokens: &[u32]) -> Result<(Prefix, Vec<f32>)> {
        self.resident.read(prefix, tokens.to_vec()).await
    }

    async fn judge(&self, texts: &[&str]) -> Result<Vec<Option<Judgement>>> {
        let fresh: Vec<&str> = texts
            .iter()
            .copied()
            .filter(|text| !self.judged.borrow().contains_key(*text))
            .collect();
        // However many candidates there are, other requests wait for no more than a few passes.
        for (index, slice) in fresh.chunks(PASSES_PER_TURN * self.texts_per_pass()).enumerate() {
            if index > 0 {
                self.resident.take_turn().await?;
            }
            self.judge_fresh(slice).await?;
        }
        let judged = self.judged.borrow();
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
        (self.texts_per_pass() / 8).max(1)
    }
}
