//! Unlabelled text, in passages of about the length of a treebank's documents.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lzma_rust2::XzReader;
use serde::Deserialize;
use walkdir::WalkDir;

use super::Corpus;
use crate::text::file::decode;
use crate::text::layout;
use crate::text::markdown::Prose;

/// A passage ends at the first paragraph break past this many bytes, and at the latest at twice as many.
const PASSAGE_BYTES: usize = 4000;

impl Corpus {
    /// A treebank has none.
    pub fn passages(&self, data: &Path) -> Result<Vec<String>> {
        let Some(root) = self.text.as_ref().map(|text| data.join(text)) else {
            return Ok(Vec::new());
        };
        let mut passages = Vec::new();
        for entry in WalkDir::new(&root).follow_links(true).sort_by_file_name() {
            let entry = entry.with_context(|| format!("cannot read {}", root.display()))?;
            let name = entry.file_name().to_string_lossy();
            if entry.file_type().is_file() && !name.starts_with('.') && self.wants(&name) {
                let texts = texts(entry.path(), &name.to_lowercase());
                let texts =
                    texts.with_context(|| format!("cannot read {}", entry.path().display()))?;
                passages.extend(texts.iter().flat_map(|text| cut(text)));
            }
        }
        ensure!(
            !passages.is_empty(),
            "{} has no text in .txt, .md, .jsonl or .jsonl.xz files",
            root.display()
        );
        Ok(passages)
    }
}

fn texts(path: &Path, name: &str) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Record {
        text: String,
    }
    let unpacked = name.strip_suffix(".xz");
    let read = || {
        let file = BufReader::new(File::open(path)?);
        let mut reader: Box<dyn Read> =
            if unpacked.is_some() { Box::new(XzReader::new(file, true)) } else { Box::new(file) };
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes)?;
        decode(&bytes)
    };
    Ok(match unpacked.unwrap_or(name).rsplit_once('.') {
        Some((_, "txt")) => vec![read()?],
        Some((_, "md")) => vec![Prose::read(&read()?).text],
        Some((_, "jsonl")) => {
            let lines = read()?;
            let records = serde_json::Deserializer::from_str(&lines).into_iter::<Record>();
            records.map(|record| record.map(|record| record.text)).collect::<Result<_, _>>()?
        }
        _ => Vec::new(),
    })
}

fn cut(text: &str) -> Vec<String> {
    let mut starts: Vec<usize> = Vec::new();
    for word in layout::words(text) {
        let longest = if word.opens_paragraph { PASSAGE_BYTES } else { 2 * PASSAGE_BYTES };
        if starts.last().is_none_or(|start| word.bytes.start - start > longest) {
            starts.push(word.bytes.start);
        }
    }
    starts.push(text.len());
    starts.windows(2).map(|cut| text[cut[0]..cut[1]].to_owned()).collect()
}
