//! A causal language model with its tokenizer.

use anyhow::{Result, anyhow};
use tokenizers::Tokenizer;

use super::{Decoder, Source};
use crate::ops::Backend;

/// The token that ends a turn in ChatML, which a chat model in that format ends its sequences with.
const END_OF_TURN: &str = "<|im_end|>";
/// After it, such a model writes the text as its answer.
const PREAMBLE: &str = "<|im_start|>user\nWrite two sentences of good, plain prose.<|im_end|>\n<|im_start|>assistant\n";

pub struct LanguageModel {
    pub name: String,
    pub network: Decoder,
    /// What it reads before a text that it is to write well. Empty for a base model.
    pub preamble: &'static str,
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
        let is_chat =
            tokenizer.token_to_id(END_OF_TURN).is_some_and(|id| network.end_tokens == [id]);
        let preamble = if is_chat { PREAMBLE } else { "" };

        let special =
            tokenizer.get_added_tokens_decoder().into_iter().filter(|(_, token)| token.special);
        network.end_tokens.extend(special.map(|(id, _)| id));
        let tokens =
            tokenizer.encode_fast("a", false).map_err(|error| anyhow!(error))?.get_ids().to_vec();
        let text = tokenizer.decode(&tokens, true).map_err(|error| anyhow!(error))?;
        Ok(Self { name: source.to_string(), network, preamble, tokenizer, anchor: (tokens, text) })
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

    /// The tokens of a text that follows other text. Some tokenizers add a space to one that does not.
    pub fn encode_after(&self, text: &str) -> Result<Vec<u32>> {
        let encode =
            |text: &str| self.tokenizer.encode_fast(text, false).map_err(|error| anyhow!(error));
        let (line_break, whole) = (encode("\n")?, encode(&format!("\n{text}"))?);
        match whole.get_ids().strip_prefix(line_break.get_ids()) {
            Some(own) => Ok(own.to_vec()),
            None => Ok(encode(text)?.get_ids().to_vec()),
        }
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
