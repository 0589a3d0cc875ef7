//! CoNLL-U as sentences with their trees.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::marks;
use super::{Sentence, Token, Word};
use crate::text::conllu::{Row, documents, has_spacing};

fn is_mark(row: &Row) -> bool {
    row.columns[3].eq_ignore_ascii_case("PUNCT") || row.columns[7].eq_ignore_ascii_case("punct")
}

/// The sentences of all documents, under the relations of UD version 2.
pub fn sentences(conllu: &str) -> Result<Vec<Sentence>> {
    let documents = documents(conllu)?;
    let blocks =
        documents.iter().flat_map(|(_, rows)| rows.chunk_by(|row, next| next.continues(row)));
    let mut sentences: Vec<Sentence> = blocks.map(sentence).collect::<Result<_>>()?;
    if !has_spacing(conllu) {
        sentences.iter_mut().for_each(Sentence::respace);
    }
    Ok(sentences)
}

fn sentence(rows: &[Row]) -> Result<Sentence> {
    let heads = heads(rows)?;
    let has_words = !rows.iter().all(is_mark);
    let is_mark = |row: usize| has_words && is_mark(&rows[row]);
    let kinds =
        marks::kinds(rows.iter().enumerate().filter(|(at, _)| is_mark(*at)).map(|(_, row)| {
            let opens = ["''", "``"].iter().position(|tag| *tag == row.columns[4]);
            (row.form(), opens.map(|place| place == 1))
        }));
    // Each row's own word, or the nearest above it if it is a mark.
    let mut places = vec![None; rows.len()];
    let mut count = 0;
    for row in (0..rows.len()).filter(|&row| !is_mark(row)) {
        (places[row], count) = (Some(count), count + 1);
    }
    for row in top_down(rows, &heads)?.into_iter().filter(|&row| is_mark(row)) {
        places[row] = heads[row].and_then(|head| places[head]);
    }
    let mut sentence = Sentence::default();
    let mut kinds = kinds.into_iter();
    sentence.is_irregular = !has_words || heads.iter().flatten().any(|&head| is_mark(head));
    for (at, row) in rows.iter().enumerate() {
        let token = Token::new(row.gap, row.form());
        match is_mark(at).then(|| kinds.next()).flatten() {
            Some(kind) => sentence.push_mark(token, kind),
            None => sentence.push_word(Word {
                tag: row.columns[3].to_uppercase(),
                relation: row.columns[7].to_lowercase(),
                head: heads[at].and_then(|head| places[head]),
                contraction: row.contraction.map(str::to_owned),
                contracted: row.contracted,
                token,
            }),
        }
    }
    modernise(&mut sentence.words);
    Ok(sentence)
}

fn heads(rows: &[Row]) -> Result<Vec<Option<usize>>> {
    let places: HashMap<&str, usize> =
        rows.iter().enumerate().map(|(at, row)| (row.columns[0].trim(), at)).collect();
    let head = |row: &Row| match row.columns[6].trim() {
        "0" => Ok(None),
        id => places.get(id).copied().map(Some).with_context(|| {
            format!("the head on line {} is no word of its sentence; give a whole tree", row.line)
        }),
    };
    rows.iter().map(head).collect()
}

/// Every row after its head.
fn top_down(rows: &[Row], heads: &[Option<usize>]) -> Result<Vec<usize>> {
    let order = super::phrases::preorder(heads);
    ensure!(
        order.len() == rows.len(),
        "the heads of the sentence on line {} run in a circle; give a tree",
        rows[0].line
    );
    Ok(order)
}

/// Gives a tree one root and the labels of UD version 2. Those that have them do not change.
fn modernise(words: &mut [Word]) {
    const RENAMED: [(&str, &str); 8] = [
        ("dobj", "obj"),
        ("nsubjpass", "nsubj:pass"),
        ("csubjpass", "csubj:pass"),
        ("auxpass", "aux:pass"),
        ("neg", "advmod"),
        ("mwe", "fixed"),
        ("name", "flat"),
        ("foreign", "flat"),
    ];
    let root = words.iter().position(|word| word.head.is_none());
    // For each word, its nearest conjunct after the word in hand.
    let mut conjuncts = vec![None; words.len()];
    for at in (0..words.len()).rev() {
        let under_verb = words[at].head.is_some_and(|head| words[head].tag == "VERB");
        let word = &mut words[at];
        if word.tag == "CONJ" {
            word.tag = "CCONJ".to_owned();
        }
        let renamed = RENAMED.iter().find(|(old, _)| *old == word.relation).map(|(_, new)| *new);
        let relation = match (word.relation.as_str(), word.head) {
            (_, None) if Some(at) == root => Some("root"),
            (_, None) => {
                word.head = root;
                Some("parataxis")
            }
            ("nmod", _) if under_verb => Some("obl"),
            ("conj", Some(head)) => {
                conjuncts[head] = Some(at);
                None
            }
            ("cc", Some(head)) if head < at => {
                word.head = conjuncts[head].or(word.head);
                None
            }
            _ => renamed,
        };
        if let Some(relation) = relation {
            relation.clone_into(&mut word.relation);
        }
    }
}
