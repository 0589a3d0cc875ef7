//! The DISRPT shared tasks' files: EDUs from `.conllu`, and relations from `.rels`.
//!
//! Their relations link head units, not spans, so only those between adjacent EDUs become nodes.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Document, conllu, read_text};
use crate::ops::tile;
use crate::rst::{Label, Node, Nuclearity};
use crate::text::conllu::{Row, documents};

pub fn read(folder: &Path, split: &str, multinuclear: &[String]) -> Result<Vec<Document>> {
    let corpus = folder.file_name().unwrap_or_default().to_string_lossy();
    let [words, relations] =
        ["conllu", "rels"].map(|kind| folder.join(format!("{corpus}_{split}.{kind}")));
    let conllu = read_text(&words)?;
    let table = read_text(&relations)?;
    let links =
        links(&table, multinuclear).with_context(|| format!("in {}", relations.display()))?;
    let documents = documents(&conllu).with_context(|| format!("in {}", words.display()))?;
    let document = |(name, words): &(&str, Vec<Row>)| {
        let edus = || words.chunk_by(|_, next| !next.notes().contains("Seg=B-seg"));
        let (mut tree, sentences) = conllu::join(edus());
        for (index, pair) in tile(edus().map(<[_]>::len)).windows(2).enumerate() {
            if let Some(label) = links.get(&(*name, pair[0].clone(), pair[1].clone())) {
                let left = index..index + 1;
                let right = index + 1..index + 2;
                tree.nodes.push(Node::new(left, right, label.clone()));
            }
        }
        Document { name: (*name).to_owned(), tree, sentences: Some(sentences), has_signals: false }
    };
    Ok(documents.iter().map(document).collect())
}

/// A document and two runs of its words.
type Units<'a> = (&'a str, Range<usize>, Range<usize>);

fn links<'a>(table: &'a str, multinuclear: &[String]) -> Result<HashMap<Units<'a>, Label>> {
    let mut rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let header = rows.next().unwrap_or_default();
    let column = |name| {
        header
            .iter()
            .position(|own| *own == name)
            .with_context(|| format!("it has no column {name}"))
    };
    let columns = [
        column("doc")?,
        column("unit1_toks")?,
        column("unit2_toks")?,
        column("dir")?,
        column("orig_label")?,
    ];
    let link = |row: Vec<&'a str>| {
        let [document, first, second, direction, name] =
            columns.map(|column| row.get(column).copied());
        let nuclearity = match direction? {
            "1<2" | "1>2" if multinuclear.iter().any(|other| Some(other.as_str()) == name) => {
                Nuclearity::NN
            }
            "1<2" => Nuclearity::NS,
            "1>2" => Nuclearity::SN,
            _ => return None,
        };
        Some(((document?, words(first?)?, words(second?)?), Label::new(name?, nuclearity)))
    };
    Ok(rows.filter_map(link).collect())
}

/// `None` for a unit in several pieces.
fn words(range: &str) -> Option<Range<usize>> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    Some(first.parse::<usize>().ok()?.checked_sub(1)?..last.parse().ok()?)
}
