//! One decoder for BLOOM, Llama, Qwen2 and Qwen3. A pass serves sequences of any lengths.

mod config;
mod layer;

use std::ops::Range;

use anyhow::Result;
use candle_core::{DType, Tensor};
use rayon::prelude::*;

use super::checkpoint::Table;
use super::ranker::{Appeal, Ranker};

use super::{KvCache, Prefix, Source};
use crate::ops::{Backend, Heads, Linear, Norm, Top, pick, tile};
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
    pub ranker: Option<Ranker>,
}

impl Decoder {
    pub fn load(backend: &Backend, source: &Source) -> Result<Self> {
        let config = Config::read(source)?;
        let positions = config.positions(source)?;
        let is_bloom = config.family == Family::Bloom;
        // A checkpoint may have been saved with its head or without.
        let checkpoint = source.checkpoint()?.renamed(|name| {
            Some(name.trim_start_matches("transformer.").trim_start_matches("model.").to_owned())
        });
        let (words, layers, last_norm) = match is_bloom {
            true => ("word_embeddings.weight", "h", "ln_f"),
            false => ("embed_tokens.weight", "layers", "norm"),
        };
        let weights = checkpoint.weights(backend.device());
        let width = config.hidden_size;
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
            ranker: None,
        })
    }

    pub fn layers(&self) -> usize {
        self.layers.len()
    }

    /// It tells one model's weights from another's, in any precision, by their first embeddings.
    pub fn fingerprint(&self) -> Result<u64> {
        let rows = self.words.rows(&[0, 1, 2, 3])?.to_dtype(DType::BF16)?.to_dtype(DType::F32)?;
        let values = rows.flatten_all()?.to_vec1::<f32>()?;
        Ok(values
            .iter()
            .fold(0, |hash: u64, value| hash.wrapping_mul(31).wrapping_add(value.to_bits().into())))
    }

    /// Reads each sequence's new tokens, extending its prefix, and returns one state per token.
    pub fn read(&self, cache: &mut KvCache, batch: &mut [(&mut Prefix, &[u32])]) -> Result<Tensor> {
        let [_, states] = self.read_layers(cache, batch, 0, self.layers())?;
        Ok(states)
    }

    /// As [`Self::read`], with the states after the first `tapped` layers and after the first `layers`, where it stops.
    pub fn read_layers(
        &self,
        cache: &mut KvCache,
        batch: &mut [(&mut Prefix, &[u32])],
        tapped: usize,
        layers: usize,
    ) -> Result<[Tensor; 2]> {
        let backend = &self.backend;
        let heads = self.heads;
        let row = (heads.cache_width(), backend.cache_type());
        cache.prepare(self.layers.iter().map(|_| row), backend.device())?;
        let mut ids = Vec::new();
        let mut places = Vec::new();
        let mut sequences = Vec::new();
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
        let mut tap = x.clone();
        for (depth, (layer, memory)) in (1..=layers).zip(self.layers.iter().zip(&cache.layers)) {
            x = layer.forward(backend, heads, x, |mut qkv| {
                if let Some((cos, sin)) = &turns {
                    qkv = backend.rotary(&qkv, heads, cos, sin)?;
                }
                Ok(backend.attention(&qkv, Some(memory), &plan)?)
            })?;
            if depth == tapped {
                tap = x.clone();
            }
        }
        Ok([tap, x])
    }

    /// As [`Self::read`], but returns the `counts[i]` likeliest tokens to follow each sequence, with
    /// their log-probabilities, and the ranker's view of its last token.
    pub fn next(
        &self,
        cache: &mut KvCache,
        batch: &mut [(&mut Prefix, &[u32])],
        counts: &[usize],
    ) -> Result<Vec<(Top, Appeal)>> {
        let lasts =
            tile(batch.iter().map(|(_, tokens)| tokens.len())).into_iter().map(|rows| rows.end - 1);
        let tapped = self.ranker.as_ref().map_or(0, |ranker| ranker.config.layers);
        let [tap, states] = self.read_layers(cache, batch, tapped, self.layers())?;
        let tops =
            self.backend.top(&self.log_probabilities(&pick(&states, lasts.clone())?)?, counts)?;
        let appeals = match &self.ranker {
            Some(ranker) => ranker.appeals(&pick(&tap, lasts)?)?,
            None => vec![Appeal::default(); tops.len()],
        };
        Ok(tops.into_iter().zip(appeals).collect())
    }

    /// Each text's mean negative log-likelihood, over all its tokens but the first.
    pub fn losses(&self, cache: &mut KvCache, texts: &[&[u32]]) -> Result<Vec<f32>> {
        let mut prefixes = vec![Prefix::default(); texts.len()];
        let inputs = texts.iter().map(|text| &text[..text.len() - 1]);
        let mut batch: Vec<_> = prefixes.iter_mut().zip(inputs.clone()).collect();
        let states = self.read(cache, &mut batch)?;
        let loss = |(text, rows): (&&[u32], Range<usize>)| {
            let scores = self.log_probabilities(&states.narrow(0, rows.start, rows.len())?)?;
            Ok(candle_nn::loss::nll(&scores, &Tensor::new(&text[1..], scores.device())?)?
                .to_scalar()?)
        };
        texts.iter().zip(tile(inputs.map(<[u32]>::len))).map(loss).collect()
    }

    /// `states × vocabulary`: the logits of the token after each state.
    pub fn logits(&self, states: &Tensor) -> Result<Tensor> {
        Ok(self.head.forward(&self.backend.norm(states, None, &self.norm)?)?)
    }

    pub fn log_probabilities(&self, states: &Tensor) -> Result<Tensor> {
        Ok(self.backend.log_softmax(&self.logits(states)?)?)
    }
}
