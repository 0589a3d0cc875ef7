//! Weight files as sources of `f32` tensors. Every error names the file.

mod table;
mod torch;
mod write;

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use safetensors::SafeTensors;

pub use table::Table;
pub use write::{serialize, write_atomically};

use crate::ops::with_values;

/// A matrix stored as bytes is `(byte - 128) · scale`, with a scale per row under this suffix.
const SCALE: &str = ".scale";

type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Where a tensor lies in its file.
#[derive(Clone)]
struct Entry {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Range<usize>,
}

#[derive(Clone, Default)]
struct Index {
    tensors: HashMap<String, Entry>,
    metadata: HashMap<String, String>,
}

impl Index {
    fn of_safetensors(bytes: &[u8]) -> Result<Self> {
        let (length, header) = SafeTensors::read_metadata(bytes)?;
        let start = size_of::<u64>() + length;
        let tensors = header.tensors().into_iter().filter_map(|(name, info)| {
            let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
            Some((
                name,
                Entry { dtype: info.dtype.try_into().ok()?, shape: info.shape.clone(), bytes },
            ))
        });
        Ok(Self {
            tensors: tensors.collect(),
            metadata: header.metadata().clone().unwrap_or_default(),
        })
    }
}

#[derive(Clone)]
struct Shard {
    name: String,
    file: Option<Arc<File>>,
    bytes: Bytes,
    index: Index,
}

impl Shard {
    fn new(name: String, file: Option<Arc<File>>, bytes: Bytes) -> Result<Self> {
        let content = (*bytes).as_ref();
        let index = torch::index(content).unwrap_or_else(|| Index::of_safetensors(content));
        Ok(Self { index: index.with_context(|| damaged(&name))?, name, file, bytes })
    }

    fn open(path: &Path) -> Result<Self> {
        let mapped = File::open(path).and_then(|file| Ok((crate::ops::map_file(&file)?, file)));
        let (map, file) = mapped.with_context(|| format!("cannot open {}", path.display()))?;
        Self::new(path.display().to_string(), Some(Arc::new(file)), Arc::new(map))
    }
}

fn damaged(file: &str) -> String {
    format!("{file} is damaged or is not the expected model; get it again")
}

/// Safetensors files, or a file from `torch.save`.
#[derive(Clone)]
pub struct Checkpoint(Arc<[Shard]>);

impl Checkpoint {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        ensure!(!paths.is_empty(), "the model lists no weight files");
        Ok(Self(paths.iter().map(|path| Shard::open(path)).collect::<Result<_>>()?))
    }

    pub fn embedded(name: &str, bytes: &'static [u8]) -> Result<Self> {
        Ok(Self(Arc::new([Shard::new(name.to_owned(), None, Arc::new(bytes))?])))
    }

    pub fn name(&self) -> &str {
        &self.0[0].name
    }

    /// A safetensors header's entry, or a `torch.save` dictionary's as JSON.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.0[0].index.metadata.get(key).map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.0.iter().find_map(|shard| Some(&shard.index.tensors.get(name)?.shape[..]))
    }

    /// The tensors that `rename` gives a name, under those names.
    pub fn renamed(&self, rename: impl Fn(&str) -> Option<String>) -> Self {
        let shards = self.0.iter().cloned().map(|mut shard| {
            let tensors = shard.index.tensors.into_iter();
            shard.index.tensors =
                tensors.filter_map(|(name, entry)| Some((rename(&name)?, entry))).collect();
            shard
        });
        Self(shards.collect())
    }

    pub fn weights(&self, device: &Device) -> VarBuilder<'static> {
        VarBuilder::from_backend(Box::new(self.clone()), DType::F32, device.clone())
    }

    fn locate(&self, name: &str, shape: Option<&[usize]>) -> Result<(&Shard, &Entry)> {
        let found = self.0.iter().find_map(|shard| Some((shard, shard.index.tensors.get(name)?)));
        let (shard, entry) =
            found.with_context(|| format!("{}: it has no tensor {name}", damaged(self.name())))?;
        let expected = shape.unwrap_or(&entry.shape);
        ensure!(
            entry.shape == expected,
            "{}: {name} has shape {:?}, not {expected:?}",
            damaged(&shard.name),
            entry.shape
        );
        Ok((shard, entry))
    }

    fn read(&self, name: &str, shape: Option<&[usize]>) -> Result<Tensor> {
        let (shard, entry) = self.locate(name, shape)?;
        let data = &(*shard.bytes).as_ref()[entry.bytes.clone()];
        let mut tensor = Tensor::from_raw_buffer(data, entry.dtype, &entry.shape, &Device::Cpu)?
            .to_dtype(DType::F32)?;
        if entry.dtype == DType::U8 {
            tensor =
                (tensor - 128.0)?.broadcast_mul(&self.read(&format!("{name}{SCALE}"), None)?)?;
        }
        // A fold, unlike `all`, has no early exit to keep it from being vectorised.
        let finite = with_values(&tensor, |values| {
            values.iter().fold(true, |all, value| all & value.is_finite())
        })?;
        ensure!(finite, "{}: {name} holds values that are not finite", damaged(&shard.name));
        Ok(tensor)
    }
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
        self.shape(name).is_some()
    }
}

fn flatten(error: anyhow::Error) -> candle_core::Error {
    candle_core::Error::Msg(format!("{error:#}"))
}
