//! Attention over a packed batch of sequences, with or without a cache of keys and values.

mod direct;
mod fused;
mod gpu;
mod padded;
mod task;

use std::ops::Range;
use std::sync::Arc;

use candle_core::{Result, Tensor, bail};

use super::bridge::{differentiable, tensor, with_rows};
use super::{Backend, Kernels};

#[derive(Clone, Copy, Debug)]
pub struct Heads {
    pub query: usize,
    /// Divides `query`.
    pub key_value: usize,
    pub size: usize,
}

impl Heads {
    fn query_width(self) -> usize {
        self.query * self.size
    }

    /// The width of a row of the cache: all keys, then all values.
    pub fn cache_width(self) -> usize {
        2 * self.key_value * self.size
    }

    fn scale(self) -> f32 {
        (self.size as f32).sqrt().recip()
    }
}

/// One sequence of a batch.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// Its rows in the batch. They are its last positions.
    pub rows: Range<usize>,
    /// Where each position's key and value lie: a row of the cache, or of the batch if there is none.
    pub keys: Vec<u32>,
    /// Every position sees the first `open` positions, and all up to itself. Zero is causal.
    pub open: usize,
}

impl Sequence {
    /// A sequence that lies wholly in the batch.
    pub fn uncached(rows: Range<usize>, open: usize) -> Self {
        Self { keys: rows.clone().map(|row| row as u32).collect(), rows, open }
    }

    /// Where the keys of its `rows` lie.
    fn slots(&self) -> &[u32] {
        &self.keys[self.keys.len() - self.rows.len()..]
    }

    /// How many positions the batch's row `row` sees.
    fn visible(&self, row: usize) -> usize {
        (self.keys.len() + row + 1 - self.rows.end).max(self.open).min(self.keys.len())
    }
}

/// A batch's layout, worked out once for all layers.
pub struct AttentionPlan {
    heads: Heads,
    sequences: Arc<[Sequence]>,
    /// For each query head, what a step further back takes from a score (ALiBi). Empty for none.
    slopes: Vec<f32>,
    layout: Layout,
}

enum Layout {
    /// The CPU's fused kernels need only the sequences.
    Sequences,
    Gpu(gpu::Layout),
    Padded(padded::Layout),
}

impl Backend {
    /// The sequences' rows must tile the batch, in order.
    pub fn plan_attention(&self, heads: Heads, sequences: Vec<Sequence>) -> Result<AttentionPlan> {
        self.plan_sloped_attention(heads, sequences, &[])
    }

    /// With ALiBi: each query head's scores fall by its slope for every step back.
    pub fn plan_sloped_attention(
        &self,
        heads: Heads,
        sequences: Vec<Sequence>,
        slopes: &[f32],
    ) -> Result<AttentionPlan> {
        if heads.size == 0 || heads.query == 0 || !heads.query.is_multiple_of(heads.key_value) {
            bail!("{heads:?} do not share key-value heads evenly");
        }
        let mut next = 0;
        for Sequence { rows, keys, .. } in &sequences {
            if rows.start != next || rows.is_empty() || keys.len() < rows.len() {
                bail!("rows {rows:?} with {} keys do not continue the batch at {next}", keys.len());
            }
            next = rows.end;
        }
        let mut written: Vec<u32> = sequences.iter().flat_map(Sequence::slots).copied().collect();
        written.sort_unstable();
        if !written.is_sorted_by(|a, b| a < b) {
            bail!("two rows of the batch have one place for their keys");
        }
        let layout = match self.kernels() {
            Kernels::Cuda => {
                Layout::Gpu(gpu::Layout::new(heads, &sequences, slopes, self.device())?)
            }
            Kernels::Candle => {
                Layout::Padded(padded::Layout::new(&sequences, slopes, self.device())?)
            }
            _ => {
                super::matrix::stay_awake();
                Layout::Sequences
            }
        };
        Ok(AttentionPlan { heads, layout, sequences: sequences.into(), slopes: slopes.to_vec() })
    }

    /// Copies each row of `fresh` to the row of `cache` that the plan names.
    pub fn remember(&self, cache: &Tensor, fresh: &Tensor, plan: &AttentionPlan) -> Result<()> {
        match &plan.layout {
            Layout::Gpu(layout) => layout.store(cache, fresh),
            Layout::Padded(layout) => layout.store(cache, fresh),
            Layout::Sequences => cache.inplace_op2(fresh, &fused::Store(&plan.sequences)),
        }
    }

    /// Each row of `qkv` is its queries, keys and values. With a `cache`, the new keys and values
    /// are first stored at the rows that the plan names.
    pub fn attention(
        &self,
        qkv: &Tensor,
        cache: Option<&Tensor>,
        plan: &AttentionPlan,
    ) -> Result<Tensor> {
        let heads = plan.heads;
        let rows = plan.sequences.last().map_or(0, |last| last.rows.end);
        if qkv.dims() != [rows, heads.query_width() + heads.cache_width()] {
            bail!("attention was planned for {rows} rows of {heads:?}, not {:?}", qkv.dims());
        }
        if (cache.is_some() || !plan.slopes.is_empty()) && qkv.track_op() {
            bail!("attention through a cache or with slopes has no backward pass");
        }
        let queries = qkv.narrow(1, 0, heads.query_width())?;
        let fresh = qkv.narrow(1, heads.query_width(), heads.cache_width())?;
        if let Some(cache) = cache {
            self.remember(cache, &fresh, plan)?;
        }
        let memory = cache.unwrap_or(&fresh);
        let level = match (&plan.layout, self.level) {
            (Layout::Sequences, Some(level)) => level,
            (Layout::Sequences, None) => bail!("the plan is another backend's"),
            (Layout::Padded(layout), _) => return layout.attend(heads, &queries, memory),
            (Layout::Gpu(layout), _) if !qkv.track_op() => {
                return layout.attend(&queries, memory, self.weight_type());
            }
            (Layout::Gpu(_), _) => {
                let layout = padded::Layout::new(&plan.sequences, &[], self.device())?;
                return layout.attend(heads, &queries, memory);
            }
        };
        let values = with_rows([&queries, memory], |[queries, memory]| {
            fused::forward(level, plan, queries, memory)
        })?;
        let saved = [queries.detach(), fresh.detach()];
        let sequences = plan.sequences.clone();
        differentiable([qkv], values, heads.query_width(), move |dy| {
            let gradient = with_rows([&saved[0], &saved[1], dy], |[queries, memory, dy]| {
                fused::backward(level, heads, &sequences, queries, memory, dy)
            })?;
            Ok([tensor(gradient, heads.query_width() + heads.cache_width())?])
        })
    }
}
