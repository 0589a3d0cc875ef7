//! XLM-R and RoBERTa, on packed batches without padding.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::{Init, VarBuilder};
use rayon::prelude::*;
use serde::Deserialize;

use super::checkpoint::Table;
use super::{Checkpoint, KvCache, Prefix, Source};
use crate::ops::{Adapter, AttentionPlan, Backend, Heads, Linear, Norm, Sequence};

/// A layer's states are roughly this many times as large as embeddings.
const STATE_SCALE: f64 = 16.0;

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    pad_token_id: usize,
    layer_norm_eps: f32,
    hidden_act: String,
}

impl Config {
    fn norm(&self, weights: &VarBuilder) -> Result<Norm> {
        let get = |name| weights.get(self.hidden_size, name);
        Ok(Norm::Layer {
            weight: get("LayerNorm.weight")?,
            bias: get("LayerNorm.bias")?,
            epsilon: self.layer_norm_eps,
        })
    }
}

struct Layer {
    qkv: Linear,
    o_proj: Linear,
    attention_norm: Norm,
    up_proj: Linear,
    down_proj: Linear,
    output_norm: Norm,
}

impl Layer {
    fn load(
        backend: &Backend,
        config: &Config,
        weights: &VarBuilder,
        adapters: Option<(VarBuilder, usize)>,
    ) -> Result<Self> {
        // The stored maps `parts`, each `inputs → outputs`, side by side under the adapter
        // that parser files call `name`.
        let linear =
            |name: &str, parts: &[&str], inputs: usize, outputs: usize| -> Result<Linear> {
                let joined = |shape: &[usize], kind| {
                    let parts = parts.iter().map(|part| weights.pp(part).get(shape, kind));
                    Tensor::cat(&parts.collect::<Result<Vec<_>, _>>()?, 0)
                };
                let adapter = adapters.as_ref().map(|(adapters, rank)| {
                    let own = adapters.pp(name);
                    let bound = (inputs as f64).sqrt().recip();
                    Ok::<_, candle_core::Error>(Adapter {
                        down: own.get_with_hints(
                            (*rank, inputs),
                            "down",
                            Init::Uniform { lo: -bound, up: bound },
                        )?,
                        up: own.get_with_hints(
                            (*rank, parts.len() * outputs),
                            "up",
                            Init::Const(0.0),
                        )?,
                    })
                });
                Ok(backend.linear(
                    joined(&[outputs, inputs], "weight")?,
                    Some(joined(&[outputs], "bias")?),
                    adapter.transpose()?,
                )?)
            };
        let width = config.hidden_size;
        let inner = config.intermediate_size;
        let qkv = ["attention.self.query", "attention.self.key", "attention.self.value"];
        Ok(Self {
            qkv: linear("qkv", &qkv, width, width)?,
            o_proj: linear("mix", &["attention.output.dense"], width, width)?,
            attention_norm: config.norm(&weights.pp("attention.output"))?,
            up_proj: linear("expand", &["intermediate.dense"], width, inner)?,
            down_proj: linear("contract", &["output.dense"], inner, width)?,
            output_norm: config.norm(&weights.pp("output"))?,
        })
    }

    fn forward(
        &self,
        backend: &Backend,
        x: &Tensor,
        cache: Option<&Tensor>,
        plan: &AttentionPlan,
    ) -> Result<Tensor> {
        let attended =
            self.o_proj.forward(&backend.attention(&self.qkv.forward(x)?, cache, plan)?)?;
        let x = backend.norm(&attended, Some(x), &self.attention_norm)?;
        let fed = self.down_proj.forward(&backend.gelu(&self.up_proj.forward(&x)?)?)?;
        Ok(backend.norm(&fed, Some(&x), &self.output_norm)?)
    }
}

/// Token sequences laid end to end.
#[derive(Default)]
pub struct EncoderBatch {
    ids: Vec<u32>,
    positions: Vec<u32>,
    sequences: Vec<Sequence>,
}

impl EncoderBatch {
    /// Every token sees the first `open` tokens and all up to itself. Returns the first row.
    pub fn push(&mut self, ids: &[u32], open: usize) -> usize {
        let first = self.ids.len();
        self.ids.extend(ids);
        self.positions.extend(0..ids.len() as u32);
        self.sequences.push(Sequence::uncached(first..self.ids.len(), open));
        first
    }
}

/// An encoder's tensors, named as in a bare `XLMRobertaModel`.
pub struct Backbone {
    /// The word embeddings are read from here, and all else from `weights`.
    pub checkpoint: Checkpoint,
    pub weights: VarBuilder<'static>,
}

impl Backbone {
    fn open(source: &Source) -> Result<Self> {
        let checkpoint = source
            .checkpoint()?
            .renamed(|name| Some(name.trim_start_matches("roberta.").to_owned()));
        Ok(Self { weights: checkpoint.weights(&Device::Cpu), checkpoint })
    }
}

/// Low-rank adapters, and the layers that have them.
pub struct Adapters {
    pub weights: VarBuilder<'static>,
    pub rank: usize,
    /// The lowest layers, which have no adapters and so need no backward pass.
    pub frozen_layers: usize,
    /// The highest layers, which are left out.
    pub dropped_layers: usize,
}

pub struct Encoder {
    backend: Backend,
    heads: Heads,
    words: Table,
    /// Position and token-type embeddings, summed.
    positions: Tensor,
    norm: Norm,
    layers: Vec<Layer>,
    frozen_layers: usize,
}

impl Encoder {
    /// The model that `source` describes, with its own weights unless `backbone` has others, and
    /// under `adapters` if there are any.
    pub fn load(
        backend: &Backend,
        source: &Source,
        backbone: Option<Backbone>,
        adapters: Option<Adapters>,
    ) -> Result<Self> {
        let config: Config = source.config(&["xlm-roberta", "roberta"])?;
        ensure!(
            config.hidden_act == "gelu",
            "{source} uses {}; only gelu is supported",
            config.hidden_act
        );
        let Backbone { checkpoint, weights } =
            backbone.map_or_else(|| Backbone::open(source), Ok)?;
        let weights = weights.set_device(backend.device().clone());
        let width = config.hidden_size;
        let count = config.num_attention_heads;
        let embeddings = weights.pp("embeddings");
        let positions = embeddings
            .get((config.max_position_embeddings, width), "position_embeddings.weight")?;
        let kinds =
            embeddings.get((config.type_vocab_size, width), "token_type_embeddings.weight")?;
        // RoBERTa numbers positions from one past its padding token.
        let first = config.pad_token_id + 1;
        let positions = positions.narrow(0, first, config.max_position_embeddings - first)?;
        let frozen_layers = adapters.as_ref().map_or(0, |adapters| adapters.frozen_layers);
        let dropped_layers = adapters.as_ref().map_or(0, |adapters| adapters.dropped_layers);
        let depth = config.num_hidden_layers.saturating_sub(dropped_layers);
        ensure!(
            frozen_layers < depth,
            "{source} has {} layers; freeze or drop fewer",
            config.num_hidden_layers
        );
        let layers = (0..depth).into_par_iter().map(|index| {
            let adapters = adapters.as_ref().filter(|_| index >= frozen_layers);
            let adapters = adapters.map(|adapters| (adapters.weights.pp(index), adapters.rank));
            Layer::load(backend, &config, &weights.pp("encoder.layer").pp(index), adapters)
        });
        Ok(Self {
            backend: backend.clone(),
            heads: Heads { query: count, key_value: count, size: width / count },
            words: checkpoint.table(
                backend,
                "embeddings.word_embeddings.weight",
                [config.vocab_size, width],
            )?,
            positions: positions.broadcast_add(&kinds.get(0)?)?,
            norm: config.norm(&embeddings)?,
            layers: layers.collect::<Result<_>>()?,
            frozen_layers,
        })
    }

    pub fn width(&self) -> usize {
        self.heads.query * self.heads.size
    }

    /// The most tokens in one sequence.
    pub fn max_length(&self) -> usize {
        self.positions.dims()[0]
    }

    /// `tokens × width`. `extra`, of that shape, is added to the embeddings, or else to what the
    /// frozen layers make of them.
    pub fn forward(&self, batch: EncoderBatch, extra: Option<&Tensor>) -> Result<Tensor> {
        Ok(self.run(batch, extra, &[])?.0)
    }

    /// Reads each sequence's new tokens, extending its prefix, and returns the states of all rows
    /// of `cache`, which are kept as `finish` leaves them. Beside each sequence is
    /// the number of first tokens that see each other, which must be read at once.
    pub fn read<'a>(
        &self,
        cache: &'a mut KvCache,
        sequences: &mut [(&mut Prefix, &[u32], usize)],
        extra: Option<&Tensor>,
        finish: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<&'a Tensor> {
        let row = (self.heads.cache_width(), self.backend.cache_type());
        let rows = self.layers.iter().map(|_| row).chain([(self.width(), DType::F32)]);
        cache.prepare(rows, self.backend.device())?;
        let mut batch = EncoderBatch::default();
        for (prefix, ids, open) in sequences {
            let rows = batch.ids.len()..batch.ids.len() + ids.len();
            batch.positions.extend((prefix.len() as u32..).take(ids.len()));
            batch.ids.extend(*ids);
            batch.sequences.push(cache.extend(prefix, rows, *open)?);
        }
        let (x, plan) = self.run(batch, extra, &cache.layers)?;
        let states = &cache.layers[self.layers.len()];
        self.backend.remember(states, &finish(&x)?, &plan)?;
        Ok(states)
    }

    fn run(
        &self,
        batch: EncoderBatch,
        extra: Option<&Tensor>,
        cache: &[Tensor],
    ) -> Result<(Tensor, AttentionPlan)> {
        let backend = &self.backend;
        let mut placed =
            self.positions.index_select(&Tensor::new(batch.positions, backend.device())?, 0)?;
        if let Some(extra) = extra.filter(|_| self.frozen_layers == 0) {
            placed = (placed + extra)?;
        }
        let plan = backend.plan_attention(self.heads, batch.sequences)?;
        let mut x = backend.norm(&self.words.rows(&batch.ids)?, Some(&placed), &self.norm)?;
        for (index, layer) in self.layers.iter().enumerate() {
            x = layer.forward(backend, &x, cache.get(index), &plan)?;
            if let Some(extra) = extra.filter(|_| index + 1 == self.frozen_layers) {
                x = (x + extra * STATE_SCALE)?;
            }
        }
        Ok((x, plan))
    }
}
