//! Bytes as text.

use std::path::Path;

use anyhow::{Context, Result, ensure};

/// A file's text, without its byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(anyhow::Error::from);
    bytes
        .and_then(|bytes| decode(&bytes))
        .with_context(|| format!("cannot read {}", path.display()))
}

/// UTF-8, or UTF-16 under a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!malformed, "it is not UTF-8; save it as UTF-8");
    Ok(text.into_owned())
}
