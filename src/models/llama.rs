//! Llama-family decoders. One pass serves sequences of any lengths.

use anyhow::{Result, ensure};
use candle_core::Tensor;
use candle_nn::VarBuilder;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::checkpoint::Table;
use super::{KvCache, Prefix, Source};
use crate::ops::{Backend, Heads, Linear, Norm, Sequence};

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    hidden_act: String,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    #[serde(default)]
    tie_word_embeddings: bool,
    rope_theta: Option<f32>,
    rope_scaling: Option<Rope>,
    /// Where transformers 5 keeps the two fields above.
    rope_parameters: Option<Rope>,
    /// One id or a list.
    #[serde(default)]
    eos_token_id: Value,
}

#[derive(Deserialize)]
struct Rope {
    rope_theta: Option<f32>,
    rope_type: Option<String>,
    r#type: Option<String>,
}

impl Config {
    fn heads(&self) -> Heads {
        let query = self.num_attention_heads;
        let size = self.head_dim.unwrap_or(self.hidden_size / query);
        Heads { query, key_value: self.num_key_value_heads.unwrap_or(query), size }
    }

    fn norm(&self, weights: &VarBuilder, name: &str) -> Result<Norm> {
        let weight = weights.pp(name).get(self.hidden_size, "weight")?;
        Ok(Norm { weight, bias: None, epsilon: self.rms_norm_eps })
    }

    fn frequencies(&self, source: &Source) -> Result<Vec<f32>> {
        let rope = self.rope_parameters.as_ref().or(self.rope_scaling.as_ref());
        let kind = rope
            .and_then(|rope| rope.rope_type.as_deref().or(rope.r#type.as_deref()))
            .unwrap_or("default");
        ensure!(kind == "default", "{source} uses {kind} rope scaling, which is not supported");
        let theta = rope.and_then(|rope| rope.rope_theta).or(self.rope_theta).unwrap_or(10_000.0);
        let size = self.heads().size;
        Ok((0..size).step_by(2).map(|at| theta.powf(at as f32 / size as f32).recip()).collect())
    }
}

struct Layer {
    attention_norm: Norm,
    qkv: Linear,
    mix: Linear,
    feed_norm: Norm,
    gate_and_up: Linear,
    down: Linear,
}

impl Layer {
    fn load(backend: &Backend, config: &Config, weights: &VarBuilder) -> Result<Self> {
        // The stored maps `parts`, each with its own number of outputs, side by side.
        let linear = |parts: &[(&str, usize)], inputs: usize, biased: bool| -> Result<Linear> {
            let joined = |kind, tail: &[usize]| {
                let parts = parts.iter().map(|(part, outputs)| {
                    weights.pp(part).get([&[*outputs], tail].concat(), kind)
                });
                Tensor::cat(&parts.collect::<Result<Vec<_>, _>>()?, 0)
            };
            Ok(backend.linear(
                joined("weight", &[inputs])?,
                biased.then(|| joined("bias", &[])).transpose()?,
                None,
            )?)
        };
        let (width, inner, heads) = (config.hidden_size, config.intermediate_size, config.heads());
        let (queries, keys) = (heads.query * heads.size, heads.key_value * heads.size);
        let qkv =
            [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
        Ok(Self {
            attention_norm: config.norm(weights, "input_layernorm")?,
            qkv: linear(&qkv, width, config.attention_bias)?,
            mix: linear(&[("self_attn.o_proj", width)], queries, config.attention_bias)?,
            feed_norm: config.norm(weights, "post_attention_layernorm")?,
            gate_and_up: linear(
                &[("mlp.gate_proj", inner), ("mlp.up_proj", inner)],
                width,
                config.mlp_bias,
            )?,
            down: linear(&[("mlp.down_proj", width)], inner, config.mlp_bias)?,
        })
    }
}

pub struct Llama {
    backend: Backend,
    heads: Heads,
    frequencies: Vec<f32>,
    words: Table,
    layers: Vec<Layer>,
    norm: Norm,
    head: Linear,
    /// The most tokens in one sequence.
    pub max_length: usize,
    pub end_tokens: Vec<u32>,
}

impl Llama {
    pub fn load(backend: &Backend, source: &Source) -> Result<Self> {
        const WORDS: &str = "model.embed_tokens.weight";
        let config: Config = source.config(&["llama"])?;
        ensure!(
            config.hidden_act == "silu",
            "{source} uses {}; only silu is supported",
            config.hidden_act
        );
        let frequencies = config.frequencies(source)?;
        let checkpoint = source.checkpoint()?;
        let weights = checkpoint.weights(backend.device());
        let shape = [config.vocab_size, config.hidden_size];
        let head = if config.tie_word_embeddings { WORDS } else { "lm_head.weight" };
        let head = backend.linear(weights.get(&shape, head)?, None, None)?;
        let layers = (0..config.num_hidden_layers).into_par_iter();
        let layers = layers
            .map(|index| Layer::load(backend, &config, &weights.pp("model.layers").pp(index)));
        let ends = config
            .eos_token_id
            .as_array()
            .map_or(std::slice::from_ref(&config.eos_token_id), Vec::as_slice);
        Ok(Self {
            backend: backend.clone(),
            heads: config.heads(),
            frequencies,
            words: checkpoint.table(backend, WORDS, shape)?,
            layers: layers.collect::<Result<_>>()?,
            norm: config.norm(&weights, "model.norm")?,
            head,
            max_length: config.max_position_embeddings,
            end_tokens: ends.iter().filter_map(|id| Some(id.as_u64()? as u32)).collect(),
        })
    }

    /// Reads each sequence's new tokens, extending its prefix, and returns one state per token.
    pub fn read(&self, cache: &mut KvCache, batch: &mut [(&mut Prefix, &[u32])]) -> Result<Tensor> {
        let backend = &self.backend;
        cache.prepare(self.layers.len(), self.heads.cache_width(), backend.device())?;
        let (mut ids, mut angles, mut sequences) = (Vec::new(), Vec::new(), Vec::new());
        for (prefix, tokens) in batch {
            cache.extend(prefix, tokens.len())?;
            let keys = prefix.rows();
            for position in keys.len() - tokens.len()..keys.len() {
                angles.extend(self.frequencies.iter().map(|frequency| position as f32 * frequency));
            }
            sequences.push(Sequence { rows: ids.len()..ids.len() + tokens.len(), keys, open: 0 });
            ids.extend_from_slice(tokens);
        }
        let angles =
            Tensor::from_vec(angles, (ids.len(), self.frequencies.len()), backend.device())?;
        let (cos, sin) = (angles.cos()?, angles.sin()?);
        let plan = backend.plan_attention(self.heads, sequences)?;

        let mut x = self.words.rows(&ids)?;
        for (layer, memory) in self.layers.iter().zip(&cache.layers) {
            let qkv = layer.qkv.forward(&backend.norm(&x, None, &layer.attention_norm)?)?;
            let attended = backend.attention(
                &backend.rotary(&qkv, self.heads, &cos, &sin)?,
                Some(memory),
                &plan,
            )?;
            x = (x + layer.mix.forward(&attended)?)?;
            let gated = backend.gated_silu(&layer.gate_and_up.forward(&backend.norm(
                &x,
                None,
                &layer.feed_norm,
            )?)?)?;
            x = (x + layer.down.forward(&gated)?)?;
        }
        Ok(x)
    }

    /// `states × vocabulary`: the logits of the token after each state.
    pub fn logits(&self, states: &Tensor) -> Result<Tensor> {
        Ok(self.head.forward(&self.backend.norm(states, None, &self.norm)?)?)
    }
}
