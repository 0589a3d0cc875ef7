//! Keys and values of every live sequence, one row per token, shared between sequences that share
//! a beginning.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Device, Result, Tensor};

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
    pub(super) fn rows(&self) -> Vec<u32> {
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
    /// On first use, makes `layers` tensors with rows of `width`.
    pub(super) fn prepare(&mut self, layers: usize, width: usize, device: &Device) -> Result<()> {
        while self.layers.len() < layers {
            self.layers.push(Tensor::zeros((FIRST_ROWS, width), DType::F32, device)?);
        }
        Ok(())
    }

    /// Gives `prefix` rows for `count` more tokens.
    pub(super) fn extend(&mut self, prefix: &mut Prefix, count: usize) -> Result<()> {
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
        Ok(())
    }
}
