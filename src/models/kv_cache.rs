//! Keys and values of every live sequence, one row per token, shared between sequences that share
//! a beginning.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Device, Result, Tensor};

use crate::ops::Sequence;

const FIRST_ROWS: usize = 256;

#[derive(Clone, Default)]
struct FreeRows(Arc<Mutex<Vec<u32>>>);

impl FreeRows {
    fn lock(&self) -> MutexGuard<'_, Vec<u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A row of the cache, which is freed with its last holder.
struct Slot {
    row: u32,
    free: FreeRows,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.free.lock().push(self.row);
    }
}

/// The tokens that the model has read of one sequence. Clone it to fork the sequence.
#[derive(Clone, Default)]
pub struct Prefix(Vec<Arc<Slot>>);

impl Prefix {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its first `count` tokens.
    pub fn first(&self, count: usize) -> Self {
        Self(self.0[..count].to_vec())
    }

    /// Where its tokens lie in the cache.
    pub fn rows(&self) -> Vec<u32> {
        self.0.iter().map(|slot| slot.row).collect()
    }
}

/// It serves one model, and grows as needed.
#[derive(Default)]
pub struct KvCache {
    pub(super) layers: Vec<Tensor>,
    capacity: usize,
    free: FreeRows,
}

impl KvCache {
    /// On first use, makes a tensor with rows of each width and type.
    pub(super) fn prepare(
        &mut self,
        rows: impl Iterator<Item = (usize, DType)>,
        device: &Device,
    ) -> Result<()> {
        for (width, dtype) in rows.skip(self.layers.len()) {
            self.layers.push(Tensor::zeros((FIRST_ROWS, width), dtype, device)?);
        }
        Ok(())
    }

    /// Gives back what a burst of work made it grow by, if no sequence is left in it.
    pub fn release(&mut self) {
        if self.capacity > 4 * FIRST_ROWS && self.free.lock().len() == self.capacity {
            *self = Self::default();
        }
    }

    /// Gives `prefix` rows for the tokens that are `rows` of a batch. `open` is as in [`Sequence`].
    pub(super) fn extend(
        &mut self,
        prefix: &mut Prefix,
        rows: Range<usize>,
        open: usize,
    ) -> Result<Sequence> {
        let count = rows.len();
        let mut free = self.free.lock();
        if free.len() < count {
            let capacity =
                self.capacity + (count - free.len()).max(self.capacity / 2).max(FIRST_ROWS);
            for layer in &mut self.layers {
                *layer = layer.pad_with_zeros(0, 0, capacity - layer.dim(0)?)?;
            }
            free.extend((self.capacity as u32..capacity as u32).rev());
            self.capacity = capacity;
        }
        let kept = free.len() - count;
        prefix.0.extend(
            free.drain(kept..).rev().map(|row| Arc::new(Slot { row, free: self.free.clone() })),
        );
        Ok(Sequence { rows, keys: prefix.rows(), open })
    }
}
