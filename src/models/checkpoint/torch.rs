//! Finding the tensors in a file from `torch.save`. candle reads the pickle as inert data, so
//! nothing that it names is ever run.

use std::collections::HashMap;
use std::io::Cursor;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::pickle::{Object, Stack, TensorInfo};
use serde_json::Value;
use zip::{CompressionMethod, ZipArchive};

use super::{Entry, Index};

/// Where a training checkpoint keeps its weights. A bare state dictionary has them at the top.
const WEIGHTS: &str = "model_state_dict";

/// `None` if this is not such a file.
pub fn index(bytes: &[u8]) -> Option<Result<Index>> {
    match bytes {
        [b'P', b'K', 3, 4, ..] => Some(zipped(bytes)),
        // The format before PyTorch 1.6 opens with a pickled ten-byte number.
        [0x80, 2, 0x8a, 10, ..] => Some(flat(bytes)),
        _ => None,
    }
}

fn zipped(bytes: &[u8]) -> Result<Index> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut members = HashMap::new();
    for place in 0..archive.len() {
        let member = archive.by_index_raw(place)?;
        ensure!(member.compression() == CompressionMethod::Stored, "it has been compressed");
        let start = member.data_start().context("a member has no data")? as usize;
        let name = String::from_utf8_lossy(member.name_raw());
        let name = name.split_once('/').map_or("", |(_, inner)| inner).to_owned();
        members.insert(name, start..start.saturating_add(member.size() as usize));
    }
    let pickle = members.get("data.pkl").and_then(|range| bytes.get(range.clone()));
    let (tensors, metadata) = contents(unpickle(&mut pickle.context("it has no data.pkl")?)?)?;
    place(tensors, metadata, &members, bytes.len())
}

/// Pickles of the magic number, version, platform, object and storage keys, and then each storage
/// after its length.
fn flat(bytes: &[u8]) -> Result<Index> {
    const MAGIC: usize = 15;
    let mut rest = bytes.get(MAGIC..).context("it is cut short")?;
    unpickle(&mut rest)?;
    unpickle(&mut rest)?;
    let (tensors, metadata) = contents(unpickle(&mut rest)?)?;
    let keys: Vec<String> = serde_json::from_value(json(&unpickle(&mut rest)?, 0))?;
    let mut members = HashMap::new();
    let mut start = bytes.len() - rest.len();
    for name in keys.iter().map(|key| format!("data/{key}")) {
        let user = tensors
            .iter()
            .find(|tensor| tensor.path == name)
            .context("it holds more than weights")?;
        start = start.saturating_add(size_of::<u64>());
        let end =
            start.saturating_add(user.storage_size.saturating_mul(user.dtype.size_in_bytes()));
        members.insert(name, std::mem::replace(&mut start, end)..end);
    }
    place(tensors, metadata, &members, bytes.len())
}

fn unpickle(bytes: &mut &[u8]) -> Result<Object> {
    let mut stack = Stack::empty();
    stack.read_loop(bytes)?;
    Ok(stack.finalize()?)
}

fn contents(root: Object) -> Result<(Vec<TensorInfo>, HashMap<String, String>)> {
    let mut entries = root.dict().ok().context("it does not hold a dictionary")?;
    let mut metadata = HashMap::new();
    if let Some(place) =
        entries.iter().position(|(key, _)| *key == Object::Unicode(WEIGHTS.to_owned()))
    {
        let weights =
            entries.remove(place).1.dict().ok().context("its weights are not a dictionary")?;
        let others = std::mem::replace(&mut entries, weights).into_iter();
        metadata.extend(
            others.filter_map(|(key, value)| {
                Some((key.unicode().ok()?, json(&value, 0).to_string()))
            }),
        );
    }
    let tensors = entries
        .into_iter()
        .filter_map(|(name, value)| value.into_tensor_info(name, Path::new("data")).transpose());
    Ok((tensors.collect::<Result<_, _>>()?, metadata))
}

fn place(
    tensors: Vec<TensorInfo>,
    metadata: HashMap<String, String>,
    members: &HashMap<String, Range<usize>>,
    length: usize,
) -> Result<Index> {
    let entry = |TensorInfo { name, dtype, layout, path, .. }| {
        // candle counts this offset in bytes.
        let size = layout
            .dims()
            .iter()
            .try_fold(dtype.size_in_bytes(), |size, &dim| size.checked_mul(dim));
        let bytes = members.get(&path).zip(size).and_then(|(storage, size)| {
            let start = storage.start.checked_add(layout.start_offset())?;
            Some(start..start.checked_add(size)?)
                .filter(|bytes| bytes.end <= storage.end.min(length))
        });
        let bytes = bytes.with_context(|| format!("{name} is cut short"))?;
        Ok((name, Entry { dtype, shape: layout.dims().to_vec(), bytes }))
    };
    // Only buffers that no model here reads, such as position ids, are ever stored with gaps.
    let tensors = tensors.into_iter().filter(|tensor| tensor.layout.is_contiguous());
    Ok(Index { tensors: tensors.map(entry).collect::<Result<_>>()?, metadata })
}

/// Plain data as JSON, and all else as null.
fn json(object: &Object, depth: usize) -> Value {
    match object {
        _ if depth > 8 => Value::Null,
        Object::Int(value) => (*value).into(),
        Object::Long(value) => (*value).into(),
        Object::Float(value) => (*value).into(),
        Object::Bool(value) => (*value).into(),
        Object::Unicode(value) => value.as_str().into(),
        Object::Tuple(items) | Object::List(items) => {
            items.iter().map(|item| json(item, depth + 1)).collect()
        }
        Object::Dict(entries) => {
            let named = entries.iter().filter_map(|(key, value)| {
                Some((key.clone().unicode().ok()?, json(value, depth + 1)))
            });
            Value::Object(named.collect())
        }
        _ => Value::Null,
    }
}
