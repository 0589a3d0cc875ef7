//! Attention by the GPU's fused kernels, which read keys and values where they lie.

use candle_core::{DType, Device, Result, Tensor, bail};

use super::{Heads, Sequence};
use crate::ops::cuda;

const WARP: usize = 32;

pub struct Layout {
    /// For each row of the batch: its slot, where its keys begin among `keys`, and how many it sees.
    plan: Tensor,
    keys: Tensor,
    slopes: Tensor,
    kernel: &'static str,
}

impl Layout {
    pub fn new(
        heads: Heads,
        sequences: &[Sequence],
        slopes: &[f32],
        device: &Device,
    ) -> Result<Self> {
        let kernel = match (heads.size, heads.size % 4) {
            (..=64, 0) => "attend_64",
            (..=128, 0) => "attend_128",
            (..=256, 0) => "attend_256",
            (size, _) => bail!("heads of {size} values need --kernels candle on a GPU"),
        };
        let mut plan = Vec::new();
        let mut keys = Vec::new();
        for sequence in sequences {
            for (row, &slot) in sequence.rows.clone().zip(sequence.slots()) {
                plan.extend([slot, keys.len() as u32, sequence.visible(row) as u32]);
            }
            keys.extend_from_slice(&sequence.keys);
        }
        let slopes = (0..heads.query).map(|head| slopes.get(head).copied().unwrap_or(0.0));
        Ok(Self {
            plan: Tensor::from_vec(plan, ((), 3), device)?,
            keys: Tensor::new(keys, device)?,
            slopes: Tensor::from_iter(slopes, device)?,
            kernel,
        })
    }

    pub fn store(&self, cache: &Tensor, fresh: &Tensor) -> Result<()> {
        let operands = [cache, fresh, &self.plan];
        cuda::launch("store", cuda::grid(fresh.elem_count()), &operands, &[])
    }

    pub fn attend(&self, queries: &Tensor, memory: &Tensor, dtype: DType) -> Result<Tensor> {
        let shape = queries.dims2()?;
        let grid = cuda::grid(shape.0 * self.slopes.elem_count() * WARP);
        let operands = [queries, memory, &self.plan, &self.keys, &self.slopes];
        cuda::produce(self.kernel, grid, (shape, dtype), &operands, &[])
    }
}
