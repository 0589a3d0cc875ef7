//! One layer of a decoder, and where each family stores its parts.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::VarBuilder;

use super::config::{Config, Family};
use crate::ops::{Backend, Heads, Linear, Norm};

pub struct Layer {
    attention_norm: Norm,
    qkv: Linear,
    /// Qwen3's norms on each head's query and key.
    head_norms: Option<[Norm; 2]>,
    o_proj: Linear,
    feed_norm: Norm,
    /// Gate and value side by side, if `gated`.
    up_proj: Linear,
    gated: bool,
    down_proj: Linear,
}

/// BLOOM has layer norms, and the others RMS norms.
pub fn norm(config: &Config, weights: &VarBuilder, name: &str, width: usize) -> Result<Norm> {
    let get = |part| weights.pp(name).get(width, part);
    let epsilon = config.epsilon;
    Ok(match config.family {
        Family::Bloom => Norm::Layer { weight: get("weight")?, bias: get("bias")?, epsilon },
        _ => Norm::Rms { weight: get("weight")?, epsilon },
    })
}

impl Layer {
    pub fn load(backend: &Backend, config: &Config, weights: &VarBuilder) -> Result<Self> {
        // The stored maps `parts`, each with its own number of outputs, side by side.
        let linear = |parts: &[(&str, usize)], inputs: usize, biased: bool| -> Result<Linear> {
            let joined = |kind, tail: &[usize]| {
                let parts = parts.iter().map(|(part, outputs)| {
                    weights.pp(part).get([&[*outputs], tail].concat(), kind)
                });
                Tensor::cat(&parts.collect::<Result<Vec<_>, _>>()?, 0)
            };
            let bias = biased.then(|| joined("bias", &[])).transpose()?;
            Ok(backend.linear(joined("weight", &[inputs])?, bias, None)?)
        };
        let norm = |name, width| norm(config, weights, name, width);
        let width = config.hidden_size;
        let inner = config.inner_size();
        let heads = config.heads();
        let attention_norm = norm("input_layernorm", width)?;
        let feed_norm = norm("post_attention_layernorm", width)?;
        if config.family == Family::Bloom {
            // BLOOM stores each head's query, key and value together.
            let regrouped = |kind, shape: &[usize]| {
                let stored = weights.pp("self_attention.query_key_value").get(shape, kind)?;
                stored.reshape((heads.query, 3, ()))?.transpose(0, 1)?.reshape(shape)
            };
            let bias = regrouped("bias", &[3 * width])?;
            return Ok(Self {
                attention_norm,
                qkv: backend.linear(regrouped("weight", &[3 * width, width])?, Some(bias), None)?,
                head_norms: None,
                o_proj: linear(&[("self_attention.dense", width)], width, true)?,
                feed_norm,
                up_proj: linear(&[("mlp.dense_h_to_4h", inner)], width, true)?,
                gated: false,
                down_proj: linear(&[("mlp.dense_4h_to_h", width)], inner, true)?,
            });
        }
        let queries = heads.query * heads.size;
        let keys = heads.key_value * heads.size;
        let qkv =
            [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
        let head_norms = || -> Result<_> {
            Ok([norm("self_attn.q_norm", heads.size)?, norm("self_attn.k_norm", heads.size)?])
        };
        let is_qwen2 = config.family == Family::Qwen2;
        Ok(Self {
            attention_norm,
            qkv: linear(&qkv, width, config.attention_bias || is_qwen2)?,
            head_norms: (config.family == Family::Qwen3).then(head_norms).transpose()?,
            o_proj: linear(
                &[("self_attn.o_proj", width)],
                queries,
                config.attention_bias && !is_qwen2,
            )?,
            feed_norm,
            up_proj: linear(
                &[("mlp.gate_proj", inner), ("mlp.up_proj", inner)],
                width,
                config.mlp_bias,
            )?,
            gated: true,
            down_proj: linear(&[("mlp.down_proj", width)], inner, config.mlp_bias)?,
        })
    }

    /// `attend` takes each row's queries, keys and values.
    pub fn forward(
        &self,
        backend: &Backend,
        heads: Heads,
        x: Tensor,
        attend: impl FnOnce(Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let mut qkv = self.qkv.forward(&backend.norm(&x, None, &self.attention_norm)?)?;
        if let Some([query_norm, key_norm]) = &self.head_norms {
            let rows = x.dim(0)?;
            let queries = heads.query * heads.size;
            let keys = heads.cache_width() / 2;
            let normed = |start, width, norm| {
                let split = qkv.narrow(1, start, width)?.reshape(((), heads.size))?;
                backend.norm(&split, None, norm)?.reshape((rows, width))
            };
            let values = qkv.narrow(1, queries + keys, keys)?;
            qkv = Tensor::cat(
                &[normed(0, queries, query_norm)?, normed(queries, keys, key_norm)?, values],
                1,
            )?
            .contiguous()?;
        }
        let x = (x + self.o_proj.forward(&attend(qkv)?)?)?;
        let expanded = self.up_proj.forward(&backend.norm(&x, None, &self.feed_norm)?)?;
        let inner =
            if self.gated { backend.gated_silu(&expanded) } else { backend.tanh_gelu(&expanded) };
        Ok((x + self.down_proj.forward(&inner?)?)?)
    }
}
