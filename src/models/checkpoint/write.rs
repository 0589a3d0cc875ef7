//! Writing weight files.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use candle_core::{DType, Tensor};

use super::SCALE;

/// A safetensors file of `tensors` and one metadata entry. Under `compact`, large matrices take a
/// byte a weight.
pub fn serialize(
    tensors: Vec<(String, Tensor)>,
    metadata: (&str, String),
    compact: bool,
) -> Result<Vec<u8>> {
    let mut stored = Vec::new();
    for (name, tensor) in tensors {
        if compact && tensor.rank() > 1 && tensor.elem_count() >= 16_384 {
            let scale = (tensor.abs()?.max_keepdim(tensor.rank() - 1)?.maximum(1e-12)? / 127.0)?;
            let bytes = (tensor.broadcast_div(&scale)?.round()? + 128.0)?.to_dtype(DType::U8)?;
            stored.extend([(format!("{name}{SCALE}"), scale), (name, bytes)]);
        } else {
            stored.push((name, tensor));
        }
    }
    Ok(safetensors::serialize(stored, Some(HashMap::from([(metadata.0.to_owned(), metadata.1)])))?)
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
