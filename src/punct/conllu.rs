//! CoNLL-U, as rows and as sentences with their trees.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::marks;
use super::{Sentence, Token, Word};

pub struct Row<'a> {
    line: usize,
    columns: [&'a str; 10],
    /// What goes between this word and the one before.
    pub gap: &'static str,
    pub sentence: usize,
    /// The spelling of the multiword token that it opens.
    contraction: Option<&'a str>,
    /// Whether it goes on with a multiword token.
    contracted: bool,
}

impl<'a> Row<'a> {
    pub fn form(&self) -> &'a str {
        self.columns[1]
    }

    /// The tenth column.
    pub fn notes(&self) -> &'a str {
        self.columns[9]
    }

    fn is_mark(&self) -> bool {
        self.columns[3].eq_ignore_ascii_case("PUNCT")
            || self.columns[7].eq_ignore_ascii_case("punct")
    }
}

/// Each document's id and words.
pub fn documents(conllu: &str) -> Result<Vec<(&str, Vec<Row<'_>>)>> {
    let mut documents = vec![("", Vec::new())];
    let (mut gap, mut sentence) = ("", 0);
    // The last word of the multiword token in progress, and the gap that follows it.
    let (mut token, mut contraction) = (None, None);
    let lines = conllu.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    for (line, text) in (1..).zip(lines) {
        let columns: Vec<&str> = text.split('\t').collect();
        let is_empty_node = columns.len() == 10 && columns[0].contains('.');
        let is_over = text.trim().is_empty();
        ensure!(
            !is_over || token.is_none(),
            "the multiword token before line {line} lacks its last word"
        );
        if is_over {
            sentence += 1;
        } else if text.starts_with("# newdoc") {
            documents.push((text.split_once('=').map_or("", |(_, id)| id.trim()), Vec::new()));
        } else if text.starts_with("# newpar") {
            gap = "\n\n";
        } else if !text.starts_with('#') && !is_empty_node {
            let columns: [&str; 10] = columns.as_slice().try_into().ok().with_context(|| {
                format!("line {line} has {} columns, not 10; separate them by tabs", columns.len())
            })?;
            let after = if columns[9].contains("SpaceAfter=No") { "" } else { " " };
            if let Some((_, last)) = columns[0].split_once('-') {
                (token, contraction) = (Some((last, after)), Some(columns[1]));
                continue;
            }
            let rows = &mut documents.last_mut().context("there is always a document")?.1;
            let (contracted, contraction) =
                (token.is_some() && contraction.is_none(), contraction.take());
            rows.push(Row { line, columns, gap, sentence, contraction, contracted });
            gap = match token.take_if(|(last, _)| *last == columns[0]) {
                Some((_, after)) => after,
                None if token.is_some() => "",
                None => after,
            };
        }
    }
    ensure!(token.is_none(), "the last multiword token lacks its last word");
    documents.retain(|(_, rows)| !rows.is_empty());
    Ok(documents)
}

/// The sentences of all documents, under the relations of UD version 2.
pub fn sentences(conllu: &str) -> Result<Vec<Sentence>> {
    let documents = documents(conllu)?;
    let blocks = documents.iter().flat_map(|(_, rows)| {
        rows.chunk_by(|row, next| row.sentence == next.sentence && next.columns[0] != "1")
    });
    let mut sentences: Vec<Sentence> = blocks.map(sentence).collect::<Result<_>>()?;
    if !conllu.contains("SpaceAfter=No") {
        sentences.iter_mut().for_each(Sentence::respace);
    }
    Ok(sentences)
}

fn sentence(rows: &[Row]) -> Result<Sentence> {
    let heads = heads(rows)?;
    let has_words = !rows.iter().all(Row::is_mark);
    let is_mark = |row: usize| has_words && rows[row].is_mark();
    let kinds =
        marks::kinds(rows.iter().enumerate().filter(|(at, _)| is_mark(*at)).map(|(_, row)| {
            let opens = ["''", "``"].iter().position(|tag| *tag == row.columns[4]);
            (row.form(), opens.map(|place| place == 1))
        }));
    // Each row's own word, or the nearest above it if it is a mark.
    let (mut places, mut count) = (vec![None; rows.len()], 0);
    for row in (0..rows.len()).filter(|&row| !is_mark(row)) {
        (places[row], count) = (Some(count), count + 1);
    }
    for row in top_down(rows, &heads)?.into_iter().filter(|&row| is_mark(row)) {
        places[row] = heads[row].and_then(|head| places[head]);
    }
    let (mut sentence, mut kinds) = (Sentence::default(), kinds.into_iter());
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
