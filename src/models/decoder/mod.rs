//! One decoder for BLOOM, Llama, Qwen2 and Qwen3. A pass serves sequences of any lengths.

mod config;
mod layer;

use anyhow::Result;
use candle_core::Tensor;
use rayon::prelude::*;

use super::checkpoint::Table;
use super::dmrst::{pick, tile};
use super::{KvCache, Prefix, Source};
use crate::ops::{Backend, Heads, Linear, Norm, Top};
use config::{Config, Family, Positions};
use layer::{Layer, norm};

pub struct Decoder {
    backend: Backend,
    heads: Heads,
    positions: Positions,
    words: Table,
    word_norm: Option<Norm>,
    layers: Vec<Layer>,
    norm: Norm,
    head: Linear,
    /// The most tokens in one sequence.
    pub max_length: usize,
    pub end_tokens: Vec<u32>,
}

impl Decoder {
    pub fn load(backend: &Backend, source: &Source) -> Result<Self> {
        let config = Config::read(source)?;
        let (positions, is_bloom) = (config.positions(source)?, config.family == Family::Bloom);
        // A checkpoint may have been saved with its head or without.
        let checkpoint = source.checkpoint()?.renamed(|name| {
            Some(name.trim_start_matches("transformer.").trim_start_matches("model.").to_owned())
        });
        let (words, layers, last_norm) = match is_bloom {
            true => ("word_embeddings.weight", "h", "ln_f"),
            false => ("embed_tokens.weight", "layers", "norm"),
        };
        let (weights, width) = (checkpoint.weights(backend.device()), config.hidden_size);
        let shape = [config.vocab_size, width];
        let head = if config.ties_embeddings() { words } else { "lm_head.weight" };
        let head = backend.linear(weights.get(&shape, head)?, None, None)?;
        let layers = (0..config.num_hidden_layers)
            .into_par_iter()
            .map(|index| Layer::load(backend, &config, &weights.pp(layers).pp(index)));
        let word_norm =
            is_bloom.then(|| norm(&config, &weights, "word_embeddings_layernorm", width));
        Ok(Self {
            backend: backend.clone(),
            heads: config.heads(),
            positions,
            words: checkpoint.table(backend, words, shape)?,
            word_norm: word_norm.transpose()?,
            layers: layers.collect::<Result<_>>()?,
            norm: norm(&config, &weights, last_norm, width)?,
            head,
            max_length: config.max_length(),
            end_tokens: config.end_tokens(),
        })
    }

    /// Reads each sequence's new tokens, extending its prefix, and returns one state per token.
    pub fn read(&self, cache: &mut KvCache, batch: &mut [(&mut Prefix, &[u32])]) -> Result<Tensor> {
        let (backend, heads) = (&self.backend, self.heads);
        cache.prepare(self.layers.iter().map(|_| heads.cache_width()), backend.device())?;
        let (mut ids, mut places, mut sequences) = (Vec::new(), Vec::new(), Vec::new());
        for (prefix, tokens) in batch {
            places.extend((prefix.len()..).take(tokens.len()));
            sequences.push(cache.extend(prefix, ids.len()..ids.len() + tokens.len(), 0)?);
            ids.extend_from_slice(tokens);
        }
        let (turns, slopes) = match &self.positions {
            Positions::Sloped(slopes) => (None, &slopes[..]),
            Positions::Rotary(frequencies) => {
                let angles = places.iter().flat_map(|&place| {
                    frequencies.iter().map(move |frequency| place as f32 * frequency)
                });
                let angles =
                    Tensor::from_iter(angles, backend.device())?.reshape((ids.len(), ()))?;
                (Some((angles.cos()?, angles.sin()?)), &[][..])
            }
        };
        let plan = backend.plan_sloped_attention(heads, sequences, slopes)?;

        let mut x = self.words.rows(&ids)?;
        if let Some(norm) = &self.word_norm {
            x = backend.norm(&x, None, norm)?;
        }
        for (layer, memory) in self.layers.iter().zip(&cache.layers) {
            x = layer.forward(backend, heads, x, |mut qkv| {
                if let Some((cos, sin)) = &turns {
                    qkv = backend.rotary(&qkv, heads, cos, sin)?;
                }
                Ok(backend.attention(&qkv, Some(memory), &plan)?)
            })?;
        }
        Ok(x)
    }

    /// As [`Self::read`], but returns the `counts[i]` likeliest tokens to follow each sequence, with
    /// their log-probabilities.
    pub fn next(
        &self,
        cache: &mut KvCache,
        batch: &mut [(&mut Prefix, &[u32])],
        counts: &[usize],
    ) -> Result<Vec<Top>> {
        let lasts =
            tile(batch.iter().map(|(_, tokens)| tokens.len())).into_iter().map(|rows| rows.end - 1);
        let states = pick(&self.read(cache, batch)?, lasts)?;
        Ok(self.backend.top(&self.log_probabilities(&states)?, counts)?)
    }

    /// `states × vocabulary`: the logits of the token after each state.
    pub fn logits(&self, states: &Tensor) -> Result<Tensor> {
        Ok(self.head.forward(&self.backend.norm(states, None, &self.norm)?)?)
    }

    pub fn log_probabilities(&self, states: &Tensor) -> Result<Tensor> {
        Ok(self.backend.log_softmax(&self.logits(states)?)?)
    }
}
