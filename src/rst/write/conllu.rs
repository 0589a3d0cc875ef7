//! CoNLL-U in which the first word of each EDU has a `Discourse=` mark, as in GUM.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::one_line;
use super::rsd::{Dependency, dependencies};
use crate::rst::{Nuclearity, Tree};
use crate::text::conllu::{Document, Word};
use crate::text::layout::{self, is_blank};

const KEY: &str = "Discourse=";

/// The document that the tree came from, or else one of its bare words, with no other marks of this kind.
pub fn write(tree: &Tree) -> String {
    let made;
    let Document { source, words, .. } = match &tree.conllu {
        Some(document) => document,
        None => {
            made = bare_words(tree);
            &made
        }
    };
    let mut marks = vec![None; words.len()];
    for (edu, dependency) in dependencies(tree).into_iter().enumerate() {
        marks[numbers(words, &tree.edus[edu]).start] = Some(mark(tree, words, edu + 1, dependency));
    }
    let mut out = String::new();
    let mut copied = 0;
    for (Word { notes, .. }, mark) in words.iter().zip(&marks) {
        let old = &source[notes.clone()];
        if mark.is_none() && !old.contains(KEY) {
            continue;
        }
        let is_kept = |note: &&str| !note.starts_with(KEY) && !matches!(*note, "" | "_");
        let mut new: Vec<&str> = old.split('|').filter(is_kept).collect();
        if let Some(mark) = mark {
            new.insert(new.iter().take_while(|note| **note < KEY).count(), mark);
        }
        out += &source[copied..notes.start];
        out += &if new.is_empty() { "_".to_owned() } else { new.join("|") };
        copied = notes.end;
    }
    out + &source[copied..]
}

/// The places of the words that these bytes of the text touch.
fn numbers(words: &[Word], bytes: &Range<usize>) -> Range<usize> {
    words.partition_point(|word| word.bytes.end <= bytes.start)
        ..words.partition_point(|word| word.bytes.start < bytes.end)
}

/// `relation:edu->head:height:signals`, where words count from 1 through the document.
fn mark(tree: &Tree, words: &[Word], edu: usize, dependency: Option<Dependency>) -> String {
    let Some(Dependency { node, head, height }) = dependency else {
        return format!("{KEY}ROOT:{edu}:0");
    };
    let signal = |bytes: &Range<usize>| {
        // Marks part the fields, so the name has none.
        let name = tree.text[bytes.clone()].to_lowercase();
        let name: Vec<&str> = name
            .split(|c: char| is_blank(c) || c.is_ascii_punctuation())
            .filter(|word| !word.is_empty())
            .collect();
        let Range { start, end } = numbers(words, bytes);
        let last = if end > start + 1 { format!("-{end}") } else { String::new() };
        format!("dm-{}-{}{last}-_", name.join(" "), start + 1)
    };
    let signals: Vec<String> = node.signals.iter().map(signal).collect();
    let signals = if signals.is_empty() { "_".to_owned() } else { signals.join("+") };
    let kind = if node.label.nuclearity == Nuclearity::NN { "_m" } else { "" };
    format!("{KEY}{}{kind}:{edu}->{head}:{height}:{signals}", node.label.class)
}

/// Words and sentences by Unicode's rules, with a sentence starting only where an EDU does.
fn bare_words(tree: &Tree) -> Document {
    let runs = layout::words(&tree.text);
    let run_at = |byte: usize| &runs[runs.partition_point(|run| run.bytes.end <= byte)];
    let opens_paragraph = |edu: usize| {
        let run = run_at(tree.edus[edu].start);
        run.opens_paragraph && run.bytes.start == tree.edus[edu].start
    };
    let ends_sentence = |edu: usize| {
        let left = one_line(tree.edu(edu)) + " ";
        let both = left.clone() + &one_line(tree.edu(edu + 1));
        both.split_sentence_bound_indices().any(|(at, _)| at == left.len())
    };
    let edus: Vec<usize> = (0..tree.edus.len()).collect();
    let sentences = edus.chunk_by(|&edu, &next| !opens_paragraph(next) && !ends_sentence(edu));
    let Document { mut source, mut words, .. } = Document::default();
    source += "# newdoc\n";
    for (number, edus) in (1..).zip(sentences) {
        if opens_paragraph(edus[0]) {
            source += "# newpar\n";
        }
        let text = one_line(&tree.text[tree.extent(&(edus[0]..edus[0] + edus.len()))]);
        source += &format!("# sent_id = {number}\n# text = {text}\n");
        let pieces = edus.iter().flat_map(|&edu| {
            let start = tree.edus[edu].start;
            let pieces = tree.edu(edu).split_word_bound_indices();
            pieces.map(move |(at, piece)| {
                layout::trim(&tree.text, start + at..start + at + piece.len())
            })
        });
        for (id, bytes) in (1..).zip(pieces.filter(|bytes| !bytes.is_empty())) {
            let is_touched = run_at(bytes.start).bytes.end > bytes.end;
            let notes = if is_touched { "SpaceAfter=No" } else { "_" };
            source +=
                &format!("{id}\t{}\t_\t_\t_\t_\t_\t_\t_\t", one_line(&tree.text[bytes.clone()]));
            words.push(Word { bytes, notes: source.len()..source.len() + notes.len() });
            source.extend([notes, "\n"]);
        }
        source.push('\n');
    }
    Document { source, words, ..Document::default() }
}
