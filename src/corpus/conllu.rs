//! The words of a CoNLL-U file, and the raw text that they came from.

use anyhow::{Context, Result, ensure};

use super::Document;
use crate::rst::Tree;

pub struct Word<'a> {
    pub form: &'a str,
    /// What goes between this word and the one before.
    pub gap: &'static str,
    pub sentence: usize,
    /// The tenth column.
    pub notes: &'a str,
}

/// Each document's id and words.
pub fn documents(conllu: &str) -> Result<Vec<(&str, Vec<Word<'_>>)>> {
    let mut documents = vec![("", Vec::new())];
    let (mut gap, mut sentence) = ("", 0);
    // The last word of the multiword token in progress, and the gap that follows it.
    let mut token = None;
    for (number, line) in conllu.lines().enumerate() {
        let columns: Vec<&str> = line.split('\t').collect();
        if line.trim().is_empty() {
            sentence += 1;
        } else if line.starts_with("# newdoc") {
            documents.push((line.split_once('=').map_or("", |(_, id)| id.trim()), Vec::new()));
        } else if line.starts_with("# newpar") {
            gap = "\n\n";
        } else if !line.starts_with('#') && !columns[0].contains('.') {
            ensure!(
                columns.len() == 10,
                "line {} has {} columns, not 10",
                number + 1,
                columns.len()
            );
            let after = if columns[9].contains("SpaceAfter=No") { "" } else { " " };
            if let Some((_, last)) = columns[0].split_once('-') {
                token = Some((last, after));
                continue;
            }
            let words = &mut documents.last_mut().context("there is always a document")?.1;
            words.push(Word { form: columns[1], gap, sentence, notes: columns[9] });
            gap = match token.take_if(|(last, _)| *last == columns[0]) {
                Some((_, after)) => after,
                None if token.is_some() => "",
                None => after,
            };
        }
    }
    documents.retain(|(_, words)| !words.is_empty());
    Ok(documents)
}

/// A tree without nodes over runs of words, and the sentence of each run.
pub fn join<'a>(edus: impl Iterator<Item = &'a [Word<'a>]>) -> (Tree, Vec<usize>) {
    let (mut tree, mut sentences) = (Tree::default(), Vec::new());
    for words in edus {
        let text: String = words.iter().flat_map(|word| [word.gap, word.form]).skip(1).collect();
        tree.push_edu(words[0].gap, &text);
        sentences.push(words[0].sentence);
    }
    (tree, sentences)
}

/// Replaces a tree's space-tokenised text by the raw text of the same words.
pub fn restore_text(document: &mut Document, conllu: &str) -> Result<()> {
    let words: Vec<Word> = documents(conllu)?.into_iter().flat_map(|(_, words)| words).collect();
    let gold = &mut document.tree;
    let runs = crate::models::dmrst::tile(
        (0..gold.edus.len()).map(|edu| gold.edu(edu).split(' ').count()),
    );
    let count = runs.last().map_or(0, |run| run.end);
    ensure!(count == words.len(), "it has {} words, but its tree has {count}", words.len());
    let (raw, sentences) = join(runs.into_iter().map(|run| &words[run]));
    (gold.text, gold.edus, document.sentences) = (raw.text, raw.edus, Some(sentences));
    Ok(())
}
