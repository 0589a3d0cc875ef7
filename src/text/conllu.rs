//! CoNLL-U, as rows and as the text that they spell.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::spacing::Spacer;
use super::{Break, Outline, Role, offset};

pub struct Row<'a> {
    pub line: usize,
    pub columns: [&'a str; 10],
    /// What goes between this word and the one before.
    pub gap: &'static str,
    pub sentence: usize,
    /// The spelling of the multiword token that it opens.
    pub contraction: Option<&'a str>,
    /// Whether it goes on with a multiword token.
    pub contracted: bool,
}

impl<'a> Row<'a> {
    pub fn form(&self) -> &'a str {
        self.columns[1]
    }

    /// The tenth column.
    pub fn notes(&self) -> &'a str {
        self.columns[9]
    }

    /// Whether it is in the sentence of the row before it.
    pub fn continues(&self, before: &Self) -> bool {
        self.sentence == before.sentence && self.columns[0] != "1"
    }
}

/// Each document's id and words.
pub fn documents(conllu: &str) -> Result<Vec<(&str, Vec<Row<'_>>)>> {
    let mut documents = vec![("", Vec::new())];
    let mut gap = "";
    let mut sentence = 0;
    // The last word of the multiword token in progress, and the gap that follows it.
    let mut token = None;
    let mut contraction = None;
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
            let contracted = token.is_some() && contraction.is_none();
            let contraction = contraction.take();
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

/// Whether the file says where its spaces are.
pub fn has_spacing(conllu: &str) -> bool {
    conllu.contains("SpaceAfter=No")
}

/// One document of a file, to be parsed and written back.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Document {
    /// Its share of the file. The shares, end to end, are the file.
    pub source: String,
    pub text: String,
    /// A sentence is a subtree, and no EDU starts inside a token.
    pub outline: Outline,
    pub words: Vec<Word>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Word {
    /// Its token's bytes in the text, which the words of a multiword token share.
    pub bytes: Range<usize>,
    /// Its tenth column's bytes in the source.
    pub notes: Range<usize>,
}

impl Document {
    /// The documents of a file, which has at least one.
    pub fn read_all(conllu: &str) -> Result<Vec<Self>> {
        let documents = documents(conllu)?;
        ensure!(!documents.is_empty(), "it has no words");
        let inner = documents[1..].iter().map(|(_, rows)| offset(conllu, rows[0].columns[0]));
        let cuts: Vec<usize> = [0].into_iter().chain(inner).chain([conllu.len()]).collect();
        let has_spacing = has_spacing(conllu);
        let read = |((_, rows), cut): (&(_, Vec<Row>), &[usize])| {
            Self::new(&conllu[cut[0]..cut[1]], rows, has_spacing)
        };
        Ok(documents.iter().zip(cuts.windows(2)).map(read).collect())
    }

    fn new(source: &str, rows: &[Row], has_spacing: bool) -> Self {
        let mut own = Self { source: source.to_owned(), ..Self::default() };
        let mut spacer = Spacer::default();
        let mut bytes = 0..0;
        for (at, row) in rows.iter().enumerate() {
            if !row.contracted {
                let token = row.contraction.unwrap_or(row.form()).trim();
                let usual = spacer.gap_before(token);
                if at > 0 {
                    own.text += if has_spacing || row.gap != " " { row.gap } else { usual };
                }
                if at > 0 && !row.continues(&rows[at - 1]) {
                    own.outline.breaks.push(Break {
                        byte: own.text.len(),
                        depth: 0,
                        role: Role::Free,
                    });
                }
                bytes = own.text.len()..own.text.len() + token.len();
                own.text += token;
                own.outline.whole.push(bytes.clone());
            }
            let notes = offset(source, row.notes());
            own.words.push(Word {
                bytes: bytes.clone(),
                notes: notes..notes + row.notes().trim_end().len(),
            });
        }
        own
    }
}
