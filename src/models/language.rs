//! A causal language model with its tokenizer.

use anyhow::{Result, anyhow};
use tokenizers::Tokenizer;

use super::{Decoder, Source};
use crate::ops::Backend;

pub struct LanguageModel {
    pub name: String,
    pub network: Decoder,
    tokenizer: Tokenizer,
    /// Tokens and their text, decoded before others. Some decoders drop a first token's space.
    anchor: (Vec<u32>, String),
}

impl LanguageModel {
    /// `spec` is a folder, or a hub name with `@revision` or without.
    pub fn load(backend: &Backend, spec: &str) -> Result<Self> {
        let source = Source::new(spec)?;
        let (network, tokenizer) =
            rayon::join(|| Decoder::load(backend, &source), || source.tokenizer());
        let mut network = network?;
        let tokenizer = tokenizer?;
        let special =
            tokenizer.get_added_tokens_decoder().into_iter().filter(|(_, token)| token.special);
        network.end_tokens.extend(special.map(|(id, _)| id));
        let tokens =
            tokenizer.encode_fast("a", false).map_err(|error| anyhow!(error))?.get_ids().to_vec();
        let text = tokenizer.decode(&tokens, true).map_err(|error| anyhow!(error))?;
        Ok(Self { name: source.to_string(), network, tokenizer, anchor: (tokens, text) })
    }

    /// With the opening token, if the model has one.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self
            .tokenizer
            .encode_fast(text, true)
            .map_err(|error| anyhow!(error))?
            .get_ids()
            .to_vec())
    }

    /// The text of tokens that follow other text, less any unfinished character.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        let text = self
            .tokenizer
            .decode(&[&self.anchor.0, tokens].concat(), true)
            .map_err(|error| anyhow!(error))?;
        Ok(text
            .strip_prefix(&self.anchor.1)
            .unwrap_or(&text)
            .trim_end_matches(char::REPLACEMENT_CHARACTER)
            .to_owned())
    }
}
