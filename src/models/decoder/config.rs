//! A decoder's `config.json`, in the spellings of each family.

use std::f32::consts::TAU;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::models::Source;
use crate::ops::Heads;

/// BLOOM states no longest sequence, and was trained on this one.
const BLOOM_LENGTH: usize = 2048;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Bloom,
    Llama,
    Qwen2,
    Qwen3,
}

#[derive(Deserialize)]
pub struct Config {
    #[serde(rename = "model_type")]
    pub family: Family,
    pub vocab_size: usize,
    #[serde(alias = "n_embed")]
    pub hidden_size: usize,
    intermediate_size: Option<usize>,
    #[serde(alias = "n_layer")]
    pub num_hidden_layers: usize,
    #[serde(alias = "n_head")]
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: Option<usize>,
    #[serde(rename = "rms_norm_eps", alias = "layer_norm_epsilon")]
    pub epsilon: f32,
    hidden_act: Option<String>,
    #[serde(default)]
    pub attention_bias: bool,
    #[serde(default)]
    pub mlp_bias: bool,
    tie_word_embeddings: Option<bool>,
    #[serde(default)]
    use_sliding_window: bool,
    #[serde(default)]
    apply_residual_connection_post_layernorm: bool,
    quantization_config: Option<Value>,
    rope_theta: Option<f32>,
    rope_scaling: Option<Rope>,
    /// Where transformers 5 keeps the two fields above.
    rope_parameters: Option<Rope>,
    /// One id or a list.
    #[serde(default)]
    eos_token_id: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rope {
    rope_theta: Option<f32>,
    rope_type: Option<String>,
    r#type: Option<String>,
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

/// How attention learns where its tokens stand.
pub enum Positions {
    /// The angle that each pair of a head's columns turns by in one step.
    Rotary(Vec<f32>),
    /// ALiBi's slope for each head.
    Sloped(Vec<f32>),
}

impl Config {
    pub fn read(source: &Source) -> Result<Self> {
        let config: Self = source.config(&["bloom", "llama", "qwen2", "qwen3"])?;
        let activation = config.hidden_act.as_deref().unwrap_or("silu");
        let refused = [
            (activation != "silu", activation),
            (config.use_sliding_window, "sliding-window attention"),
            (config.apply_residual_connection_post_layernorm, "residuals after the norm"),
            (config.quantization_config.is_some(), "quantised weights"),
        ];
        if let Some((_, feature)) = refused.iter().find(|(used, _)| *used) {
            bail!("config.json of {source} asks for {feature}, which is not supported");
        }
        ensure!(config.num_attention_heads > 0, "config.json of {source} gives no attention heads");
        Ok(config)
    }

    pub fn heads(&self) -> Heads {
        let query = self.num_attention_heads;
        let size = self.head_dim.unwrap_or(self.hidden_size / query);
        Heads { query, key_value: self.num_key_value_heads.unwrap_or(query), size }
    }

    pub fn inner_size(&self) -> usize {
        self.intermediate_size.unwrap_or(4 * self.hidden_size)
    }

    pub fn max_length(&self) -> usize {
        self.max_position_embeddings.unwrap_or(BLOOM_LENGTH)
    }

    pub fn ties_embeddings(&self) -> bool {
        self.tie_word_embeddings.unwrap_or(self.family == Family::Bloom)
    }

    pub fn end_tokens(&self) -> Vec<u32> {
        let ids = &self.eos_token_id;
        let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
        ids.iter().filter_map(|id| Some(id.as_u64()? as u32)).collect()
    }

    pub fn positions(&self, source: &Source) -> Result<Positions> {
        if self.family == Family::Bloom {
            return Ok(Positions::Sloped(slopes(self.num_attention_heads)));
        }
        let plain = Rope::default();
        let rope = self.rope_parameters.as_ref().or(self.rope_scaling.as_ref()).unwrap_or(&plain);
        let theta = rope.rope_theta.or(self.rope_theta).unwrap_or(1e4);
        let size = self.heads().size;
        let frequencies =
            (0..size).step_by(2).map(|at| theta.powf(at as f32 / size as f32).recip());
        Ok(Positions::Rotary(match rope.rope_type.as_deref().or(rope.r#type.as_deref()) {
            None | Some("default") => frequencies.collect(),
            Some("llama3") => frequencies.map(|frequency| rope.slowed(frequency)).collect(),
            Some(kind) => bail!("{source} uses {kind} rope scaling, which is not supported"),
        }))
    }
}

impl Rope {
    /// Llama 3 slows the waves that were longer than its first context, and blends those near it.
    fn slowed(&self, frequency: f32) -> f32 {
        let turns = self.original_max_position_embeddings * frequency / TAU;
        let kept = (turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor);
        let kept = kept.clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / self.factor)
    }
}

/// A geometric series down to 2⁻⁸. Heads past a power of two take the steps between its terms.
fn slopes(heads: usize) -> Vec<f32> {
    let whole = 1 << heads.ilog2();
    let step =
        |head: usize| if head < whole { head as f32 + 1.0 } else { (head - whole) as f32 + 0.5 };
    (0..heads).map(|head| (-8.0 * step(head) / whole as f32).exp2()).collect()
}
