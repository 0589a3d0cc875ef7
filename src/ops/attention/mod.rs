//! Attention over a packed batch of sequences, with or without a cache of keys and values.

mod direct;
mod fused;
mod padded;
mod task;

use std::ops::Range;
use std::sync::Arc;

use candle_core::{Result, Tensor, bail};

use super::Backend;
use super::bridge::{differentiable, tensor, with_rows};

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
    padded: Option<padded::Layout>,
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
        if self.level.is_some() {
            super::matrix::stay_awake();
        }
        let padded =
            self.level.is_none().then(|| padded::Layout::new(&sequences, slopes, self.device()));
        Ok(AttentionPlan {
            heads,
            padded: padded.transpose()?,
            sequences: sequences.into(),
            slopes: slopes.to_vec(),
        })
    }

    /// Copies each row of `fresh` to the row of `cache` that the plan names.
    pub fn remember(&self, cache: &Tensor, fresh: &Tensor, plan: &AttentionPlan) -> Result<()> {
        match &plan.padded {
            Some(layout) => layout.store(cache, fresh),
            None => cache.inplace_op2(fresh, &fused::Store(&plan.sequences)),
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
        let Some(level) = self.level else {
            let Some(layout) = &plan.padded else { bail!("the plan is another backend's") };
            return layout.attend(heads, &queries, cache.unwrap_or(&fresh));
        };
        let values = with_rows([&queries, cache.unwrap_or(&fresh)], |[queries, memory]| {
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
