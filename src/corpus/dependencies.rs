//! Dependency treebanks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::{Split, read_text};
use crate::punct::{Sentence, conllu};

/// One split of the treebank in `folder`: the CoNLL-U files whose names end in the split's, or else
/// all those in a folder of that name. Sentences in which a mark heads anything are left out.
pub fn treebank(folder: &Path, split: Split) -> Result<Vec<Sentence>> {
    let name = split.name();
    let mut files = Vec::<PathBuf>::new();
    for entry in WalkDir::new(folder).max_depth(2).follow_links(true).sort_by_file_name() {
        let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
        let path = entry.path().strip_prefix(folder)?.to_string_lossy().to_lowercase();
        let belongs = match entry.depth() {
            1 => path.ends_with(&format!("{name}.conllu")),
            _ => Path::new(&path).starts_with(name) && path.ends_with(".conllu"),
        };
        files.extend(belongs.then(|| entry.into_path()));
    }
    let mut sentences = Vec::new();
    for path in files {
        let read = conllu::sentences(&read_text(&path)?);
        sentences.extend(read.with_context(|| format!("in {}", path.display()))?);
    }
    sentences.retain(|sentence| !sentence.is_irregular);
    ensure!(!sentences.is_empty(), "{} has no sentences in a {name}.conllu", folder.display());
    Ok(sentences)
}
