//! Embedding tables. On a CPU one stays in its file, and only the rows in use are ever read.

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use memmap2::Mmap;

use super::{Checkpoint, Entry};
use crate::ops::{Backend, Precision, map_file};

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
        let dtype = if backend.precision() == Precision::Bf16 { DType::BF16 } else { DType::F32 };
        Ok(Table(Rows::Resident(
            self.weights(backend.device()).get(&shape, name)?.to_dtype(dtype)?,
        )))
    }
}

impl Table {
    pub fn rows(&self, ids: &[u32]) -> Result<Tensor> {
        let rows = match &self.0 {
            Rows::Resident(table) => table.index_select(&Tensor::new(ids, table.device())?, 0)?,
            Rows::Mapped(file, Entry { dtype, shape, bytes }) => {
                let rows = file[bytes.clone()].chunks_exact(bytes.len() / shape[0]);
                let picked: Option<Vec<&[u8]>> =
                    ids.iter().map(|&id| rows.clone().nth(id as usize)).collect();
                let picked =
                    picked.context("the tokenizer has tokens that the model lacks")?.concat();
                Tensor::from_raw_buffer(&picked, *dtype, &[ids.len(), shape[1]], &Device::Cpu)?
            }
        };
        Ok(rows.to_dtype(DType::F32)?)
    }
}
