//! Treebanks as raw text with labelled trees, for training and scoring.

mod conllu;
mod dependencies;
mod detokenise;
mod disrpt;
mod passages;
mod recipe;
mod signals;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use dependencies::treebank;
pub use recipe::{Corpus, PairSettings, Recipe, Settings, check_shares, overlaid};

use crate::rst::{Node, Tree, read};
use crate::text::Tokens;
use crate::text::WordTokenizer;
use crate::text::file::read_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumMessage, strum::VariantArray)]
pub enum Split {
    Train,
    Dev,
    Test,
}

impl Split {
    fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Dev => "dev",
            Self::Test => "test",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Document {
    pub name: String,
    pub tree: Tree,
    /// The sentence that each EDU starts in, where the corpus says.
    pub sentences: Option<Vec<usize>>,
    /// Whether a node without signals is known to have none.
    pub has_signals: bool,
}

impl Document {
    pub fn within_sentence(&self, node: &Node) -> Option<bool> {
        self.sentences
            .as_ref()
            .map(|sentences| sentences[node.left.start] == sentences[node.right.end - 1])
    }
}

/// A gold tree's tokens and the first of each EDU. The tokens are those of the bare text, except
/// in a word where one would cross an EDU's edge.
pub fn align(tokenizer: &mut WordTokenizer<'_>, tree: &Tree) -> Result<(Tokens, Vec<usize>)> {
    let mut cuts = Vec::new();
    loop {
        let tokens = tokenizer.tokenise(&tree.text, &cuts)?;
        let firsts = tokens.at(tree.edus.iter().map(|edu| edu.start));
        let starts = tree.edus.iter().map(|edu| edu.start).zip(&firsts);
        let crossed =
            starts.filter(|(start, first)| tokens.starts.get(**first) != Some(&Some(*start)));
        let crossed: Vec<usize> =
            crossed.map(|(start, _)| start).filter(|start| !cuts.contains(start)).collect();
        if crossed.is_empty() {
            let distinct = firsts.is_sorted_by(|a, b| a < b) && firsts.last() < Some(&tokens.len());
            ensure!(distinct, "an EDU has nothing that the tokenizer can read");
            return Ok((tokens, firsts));
        }
        cuts.extend(crossed);
        cuts.sort_unstable();
    }
}

impl Recipe {
    /// One split of a corpus under `data`, with its relations mapped to classes.
    pub fn documents(&self, corpus: &Corpus, data: &Path, split: Split) -> Result<Vec<Document>> {
        let mut documents = match (&corpus.trees, &corpus.disrpt, &corpus.text) {
            (None, None, Some(_)) => return Ok(Vec::new()),
            (Some(trees), None, None) => read_trees(&data.join(trees).join(split.name()))?,
            (None, Some(folder), None) => {
                disrpt::read(&data.join(folder), split.name(), &self.disrpt.multinuclear)?
            }
            _ => bail!(
                "the corpus {} needs exactly one of `trees`, `disrpt` and `text`",
                corpus.name
            ),
        };
        documents.retain(|document| corpus.wants(&document.name));
        for document in &mut documents {
            if let Some(words) = &corpus.words {
                let path =
                    data.join(words).join(split.name()).join(format!("{}.conllu", document.name));
                conllu::restore_text(document, &read_text(&path)?)
                    .with_context(|| format!("in {}", path.display()))?;
            } else if corpus.tokenised {
                detokenise::respace(&mut document.tree);
            }
            let marked = corpus.trees.as_ref().map(|trees| {
                data.join(trees).join(split.name()).join(format!("{}.rs4", document.name))
            });
            if let Some(path) = marked.filter(|path| !corpus.signals.is_empty() && path.exists()) {
                document.has_signals = true;
                read::rs4(&read_text(&path)?, &corpus.signals)
                    .and_then(|marked| signals::copy(&marked, &mut document.tree))
                    .with_context(|| format!("in {}", path.display()))?;
            }
            for node in &mut document.tree.nodes {
                node.sense = corpus
                    .senses
                    .then(|| node.label.class.to_lowercase())
                    .filter(|name| name != read::UNATTACHED);
                node.label = self
                    .label(corpus, &node.label)
                    .with_context(|| format!("in {} of {}", document.name, corpus.name))?;
            }
        }
        if !corpus.signals.is_empty() && !documents.iter().any(|document| document.has_signals) {
            tracing::warn!(
                "{} has no .rs4 files in {}, and so no signals",
                corpus.name,
                split.name()
            );
        }
        Ok(documents)
    }
}

/// One document per file stem. `.dis` is preferred, since it is already binary.
fn read_trees(folder: &Path) -> Result<Vec<Document>> {
    let mut files: BTreeMap<String, (String, PathBuf)> = BTreeMap::new();
    for entry in std::fs::read_dir(folder)
        .with_context(|| format!("cannot read the folder {}", folder.display()))?
    {
        let path = entry?.path();
        let kind = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if ["dis", "rs3", "rs4"].contains(&kind.as_str())
            && files.get(&name).is_none_or(|(other, _)| kind < *other)
        {
            files.insert(name, (kind, path));
        }
    }
    let mut documents = Vec::new();
    for (name, (kind, path)) in files {
        // Published treebanks hold a few files that are not trees, such as ones with crossing spans.
        match if kind == "dis" { read::dis } else { read::rs3 }(&read_text(&path)?) {
            Ok(tree) => {
                documents.push(Document { name, tree, sentences: None, has_signals: false })
            }
            Err(error) => tracing::warn!("leaving out {}: {error:#}", path.display()),
        }
    }
    ensure!(!documents.is_empty(), "{} has no readable .dis, .rs3 or .rs4 files", folder.display());
    Ok(documents)
}
