//! The raw text that the words of a CoNLL-U file came from.

use anyhow::{Result, ensure};

use super::Document;
use crate::rst::Tree;
use crate::text::conllu::{Row, documents};

/// A tree without nodes over runs of words, and the sentence of each run.
pub fn join<'a>(edus: impl Iterator<Item = &'a [Row<'a>]>) -> (Tree, Vec<usize>) {
    let mut tree = Tree::default();
    let mut sentences = Vec::new();
    for words in edus {
        let text: String = words.iter().flat_map(|word| [word.gap, word.form()]).skip(1).collect();
        tree.push_edu(words[0].gap, &text);
        sentences.push(words[0].sentence);
    }
    (tree, sentences)
}

/// Replaces a tree's space-tokenised text by the raw text of the same words.
pub fn restore_text(document: &mut Document, conllu: &str) -> Result<()> {
    let words: Vec<Row> = documents(conllu)?.into_iter().flat_map(|(_, words)| words).collect();
    let gold = &mut document.tree;
    let runs = crate::ops::tile((0..gold.edus.len()).map(|edu| gold.edu(edu).split(' ').count()));
    let count = runs.last().map_or(0, |run| run.end);
    ensure!(count == words.len(), "it has {} words, but its tree has {count}", words.len());
    let (raw, sentences) = join(runs.into_iter().map(|run| &words[run]));
    (gold.text, gold.edus, document.sentences) = (raw.text, raw.edus, Some(sentences));
    Ok(())
}
