//! Safetensors files as sources of `f32` tensors. Every error names the file.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use safetensors::SafeTensors;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::ops::{Backend, Precision, with_values};

/// A matrix stored as bytes is `(byte - 128) · scale`, with a scale per row under this suffix.
const SCALE: &str = ".scale";

struct Shard {
    name: String,
    path: Option<PathBuf>,
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    data_start: usize,
    header: Metadata,
}

impl Shard {
    fn new(
        name: String,
        path: Option<PathBuf>,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (length, header) =
            SafeTensors::read_metadata(bytes.as_ref()).with_context(|| damaged(&name))?;
        Ok(Self {
            name,
            path,
            bytes: Box::new(bytes),
            data_start: size_of::<u64>() + length,
            header,
        })
    }

    fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let map = File::open(path).and_then(|file| crate::ops::map_file(&file));
        Self::new(
            name.clone(),
            Some(path.to_owned()),
            map.with_context(|| format!("cannot open {name}"))?,
        )
    }

    fn data(&self, info: &TensorInfo) -> &[u8] {
        &(*self.bytes).as_ref()[self.data_start..][info.data_offsets.0..info.data_offsets.1]
    }
}

fn damaged(file: &str) -> String {
    format!("{file} is damaged or is not the expected model; delete it and get it again")
}

#[derive(Clone)]
pub struct Checkpoint(Arc<[Shard]>);

impl Checkpoint {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        ensure!(!paths.is_empty(), "the model lists no weight files");
        Ok(Self(paths.iter().map(|path| Shard::open(path)).collect::<Result<_>>()?))
    }

    pub fn embedded(name: &str, bytes: &'static [u8]) -> Result<Self> {
        Ok(Self(Arc::new([Shard::new(name.to_owned(), None, bytes)?])))
    }

    /// The bytes of a file of `tensors` and one metadata entry. Under `compact`, large matrices
    /// take a byte a weight.
    pub fn serialize(
        tensors: Vec<(String, Tensor)>,
        metadata: (&str, String),
        compact: bool,
    ) -> Result<Vec<u8>> {
        let mut stored = Vec::new();
        for (name, tensor) in tensors {
            if compact && tensor.rank() > 1 && tensor.elem_count() >= 16_384 {
                let scale =
                    (tensor.abs()?.max_keepdim(tensor.rank() - 1)?.maximum(1e-12)? / 127.0)?;
                let bytes =
                    (tensor.broadcast_div(&scale)?.round()? + 128.0)?.to_dtype(DType::U8)?;
                stored.extend([(format!("{name}{SCALE}"), scale), (name, bytes)]);
            } else {
                stored.push((name, tensor));
            }
        }
        Ok(safetensors::serialize(
            stored,
            Some(HashMap::from([(metadata.0.to_owned(), metadata.1)])),
        )?)
    }

    pub fn name(&self) -> &str {
        &self.0[0].name
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.0[0].header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    pub fn weights(&self, device: &Device) -> VarBuilder<'static> {
        VarBuilder::from_backend(Box::new(self.clone()), DType::F32, device.clone())
    }

    fn locate(&self, name: &str) -> Result<(&Shard, &TensorInfo)> {
        let found = self.0.iter().find_map(|shard| Some((shard, shard.header.info(name)?)));
        found
            .with_context(|| format!("it has no tensor {name}"))
            .with_context(|| damaged(self.name()))
    }

    fn read(&self, name: &str, expected: Option<&[usize]>) -> Result<Tensor> {
        let (shard, info) = self.locate(name)?;
        let read = || {
            check_shape(name, info, expected.unwrap_or(&info.shape))?;
            let stored = Tensor::from_raw_buffer(
                shard.data(info),
                info.dtype.try_into()?,
                &info.shape,
                &Device::Cpu,
            )?;
            let mut tensor = stored.to_dtype(DType::F32)?;
            if stored.dtype() == DType::U8 {
                tensor = (tensor - 128.0)?
                    .broadcast_mul(&self.read(&format!("{name}{SCALE}"), None)?)?;
            }
            // A fold, unlike `all`, has no early exit to keep it from being vectorised.
            let finite = with_values(&tensor, |values| {
                values.iter().fold(true, |all, value| all & value.is_finite())
            })?;
            ensure!(finite, "the tensor {name} holds values that are not finite");
            Ok(tensor)
        };
        read().with_context(|| damaged(&shard.name))
    }

    pub fn table(&self, backend: &Backend, name: &str, shape: [usize; 2]) -> Result<Table> {
        if !backend.device().is_cpu() {
            let dtype =
                if backend.precision() == Precision::Bf16 { DType::BF16 } else { DType::F32 };
            return Ok(Table(Rows::Resident(
                self.weights(backend.device()).get(&shape, name)?.to_dtype(dtype)?,
            )));
        }
        let (shard, info) = self.locate(name)?;
        check_shape(name, info, &shape).with_context(|| damaged(&shard.name))?;
        // A mapping of its own, so that the pages read while loading are let go with `self`.
        let own = Shard::open(shard.path.as_ref().context("a table needs a file")?)?;
        Ok(Table(Rows::Mapped(Box::new(own), info.clone())))
    }
}

fn check_shape(name: &str, info: &TensorInfo, expected: &[usize]) -> Result<()> {
    ensure!(
        info.shape == expected,
        "the tensor {name} has shape {:?}, not {expected:?}",
        info.shape
    );
    Ok(())
}

impl SimpleBackend for Checkpoint {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        _: Init,
        _: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        self.read(name, Some(shape.dims())).map_err(flatten)?.to_device(device)
    }

    fn get_unchecked(&self, name: &str, _: DType, device: &Device) -> candle_core::Result<Tensor> {
        self.read(name, None).map_err(flatten)?.to_device(device)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0.iter().any(|shard| shard.header.info(name).is_some())
    }
}

fn flatten(error: anyhow::Error) -> candle_core::Error {
    candle_core::Error::Msg(format!("{error:#}"))
}

/// An embedding table. On a CPU it stays in its file, and only the rows in use are ever read.
pub struct Table(Rows);

enum Rows {
    Mapped(Box<Shard>, TensorInfo),
    Resident(Tensor),
}

impl Table {
    pub fn rows(&self, ids: &[u32]) -> Result<Tensor> {
        let rows = match &self.0 {
            Rows::Resident(table) => table.index_select(&Tensor::new(ids, table.device())?, 0)?,
            Rows::Mapped(shard, info) => {
                let data = shard.data(info);
                let length = data.len() / info.shape[0];
                let mut bytes = Vec::with_capacity(ids.len() * length);
                for &id in ids {
                    let row = data.chunks_exact(length).nth(id as usize);
                    bytes.extend_from_slice(
                        row.with_context(|| format!("{} has no row for a token", shard.name))?,
                    );
                }
                Tensor::from_raw_buffer(
                    &bytes,
                    info.dtype.try_into()?,
                    &[ids.len(), info.shape[1]],
                    &Device::Cpu,
                )?
            }
        };
        Ok(rows.to_dtype(DType::F32)?)
    }
}

/// Whenever this is interrupted, `path` holds either all its old bytes or all the new ones.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let write = || {
        let mut file = File::create(&partial)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        std::fs::rename(&partial, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
