//! Embedding tables. On a CPU one stays in its file, and only the rows in use are ever read.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use memmap2::Mmap;

use super::{Checkpoint, Entry};
use crate::ops::{Backend, map_file};

pub struct Table(Rows);

enum Rows {
    Mapped(Mmap, Entry),
    Resident(Tensor),
}

impl Checkpoint {
    pub fn table(&self, backend: &Backend, name: &str, shape: [usize; 2]) -> Result<Table> {
        let (shard, entry) = self.locate(name, Some(&shape))?;
        if let Some(file) = shard.file.as_ref().filter(|_| backend.device().is_cpu()) {
            // A mapping of its own, so that the pages read while loading are let go with `self`.
            return Ok(Table(Rows::Mapped(map_file(file)?, entry.clone())));
        }
        let table = self.weights(backend.device()).get(&shape, name)?;
        Ok(Table(Rows::Resident(table.to_dtype(backend.weight_type())?)))
    }
}

impl Table {
    pub fn rows(&self, ids: &[u32]) -> Result<Tensor> {
        let count = match &self.0 {
            Rows::Resident(table) => table.dim(0)?,
            Rows::Mapped(_, entry) => entry.shape[0],
        };
        // On a GPU, a row beyond the table would end the device's work for everyone.
        ensure!(
            ids.iter().all(|&id| (id as usize) < count),
            "the tokenizer has tokens that the model lacks"
        );
        let rows = match &self.0 {
            Rows::Resident(table) => table.index_select(&Tensor::new(ids, table.device())?, 0)?,
            Rows::Mapped(file, Entry { dtype, shape, bytes }) => {
                let size = bytes.len() / count;
                let row = |&id: &u32| &file[bytes.start + id as usize * size..][..size];
                let picked = ids.iter().map(row).collect::<Vec<_>>().concat();
                Tensor::from_raw_buffer(&picked, *dtype, &[ids.len(), shape[1]], &Device::Cpu)?
            }
        };
        Ok(rows.to_dtype(DType::F32)?)
    }
}
