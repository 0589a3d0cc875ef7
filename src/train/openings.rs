//! Learning how relations open, by counting in what `rhetor parse` wrote.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use unicode_segmentation::UnicodeSegmentation;

use super::read_lines;
use crate::decode::openings::{FORMAT, Language, Opening, Openings, Position};
use crate::rst::{Label, Nuclearity};

use crate::text::marks::is_clause_mark;
use crate::text::sentences::{Ending, ending};

/// Words and marks.
const LONGEST: usize = 5;
/// An opening must occur in so many documents, so that no one text's subject gets in.
const FEWEST_DOCUMENTS: u32 = 4;
/// A longer opening is kept if it raises some relation's share by this much.
const GAIN: f32 = 0.2;
/// An opening gives way to a longer one that it is part of this often.
const BOUND: f32 = 0.6;
/// The words of each language by which a prompt's is told.
const COMMON_WORDS: usize = 1000;

#[derive(Deserialize)]
struct Parsed {
    edus: Vec<Edu>,
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Edu {
    text: String,
    start: usize,
}

#[derive(Deserialize)]
struct Node {
    left: [usize; 2],
    right: [usize; 2],
    relation: Label,
    sense: Option<String>,
    #[serde(default)]
    signals: Vec<Range<usize>>,
}

#[derive(Default)]
struct Counts {
    all: u32,
    documents: u32,
    last_document: Option<usize>,
    /// Sightings, and those with a signal.
    relations: BTreeMap<usize, (u32, u32)>,
    longer: BTreeMap<String, Counts>,
}

/// Each file holds one language, which its stem names. Files may share one, as `en.1.jsonl` and `en.2.jsonl` do.
pub fn learn(files: &[PathBuf]) -> Result<Openings> {
    let mut documents = BTreeMap::<String, Vec<Parsed>>::new();
    for path in files {
        let language = path.file_prefix().unwrap_or_default().to_string_lossy().to_lowercase();
        documents.entry(language).or_default().extend(read(path)?);
    }
    let mut table = Openings { format: FORMAT, ..Openings::default() };
    for (name, documents) in documents {
        let mut openings = Vec::new();
        for (position, counts) in count(&documents, &mut table.relations) {
            openings.push(counts.opening("", position, counts.all));
            for (word, first) in &counts.longer {
                first.keep(word, None, position, first.all, &mut openings);
            }
        }
        let learned = openings.iter().filter(|opening| !opening.text.is_empty()).count();
        ensure!(
            learned > 0,
            "no opening recurs in {FEWEST_DOCUMENTS} documents of {name}; parse more text"
        );
        tracing::info!("{name}: {learned} openings from {} documents", documents.len());
        table.languages.insert(name, Language { words: common_words(&documents), openings });
    }
    Ok(table)
}

fn read(path: &Path) -> Result<Vec<Parsed>> {
    let trees = read_lines::<Parsed>(path, "a tree from `rhetor parse`")?;
    let is_sound = |tree: &Parsed| tree.nodes.iter().all(|node| node.right[0] < tree.edus.len());
    ensure!(trees.iter().all(is_sound), "a node in {} has no EDUs", path.display());
    Ok(trees)
}

/// A trie of the EDUs' first words, for each position.
fn count(
    documents: &[Parsed],
    relations: &mut Vec<(Label, Option<String>)>,
) -> BTreeMap<Position, Counts> {
    let mut tries = BTreeMap::<Position, Counts>::new();
    for (document, Parsed { edus, nodes }) in documents.iter().enumerate() {
        let opens_sentence =
            |at: usize| at == 0 || ending(&edus[at - 1].text, &edus[at].text) == Ending::Likely;
        let mut preposed = HashMap::new();
        let mut sightings = Vec::new();
        for node in nodes {
            let at = node.right[0];
            let position = if opens_sentence(at) { Position::Sentence } else { Position::Clause };
            sightings.push((position, at, Some(node)));
            if node.relation.nuclearity == Nuclearity::SN && position == Position::Clause {
                preposed.insert(node.left[0], node);
            }
        }
        let sentences = (0..edus.len()).filter(|&at| opens_sentence(at));
        sightings.extend(sentences.map(|at| (Position::Preposed, at, preposed.get(&at).copied())));
        for (position, at, node) in sightings {
            let relation = node.map(|node| {
                let own = (node.relation.clone(), node.sense.clone());
                let known = relations.iter().position(|other| *other == own);
                let place = known.unwrap_or(relations.len());
                relations.extend(known.is_none().then_some(own));
                (place, node.signals.iter().any(|signal| signal.start == edus[at].start))
            });
            let mut counts = tries.entry(position).or_default();
            counts.add(document, relation);
            for prefix in prefixes(&edus[at].text) {
                counts = counts.longer.entry(prefix.to_owned()).or_default();
                counts.add(document, relation);
            }
        }
    }
    tries
}

/// The text up to each of its first words, and up to a comma after them.
fn prefixes(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split_word_bound_indices().filter(|(_, piece)| *piece != " ").take(LONGEST);
    pieces
        .take_while(|&(at, piece)| {
            let is_mark = at > 0 && piece.starts_with(is_clause_mark);
            (is_mark || piece.starts_with(char::is_alphabetic))
                && !text[..at].contains(is_clause_mark)
        })
        .map(|(at, piece)| &text[..at + piece.len()])
}

impl Counts {
    fn add(&mut self, document: usize, relation: Option<(usize, bool)>) {
        self.all += 1;
        self.documents += u32::from(self.last_document.replace(document) != Some(document));
        if let Some((relation, is_signalled)) = relation {
            let (count, signalled) = self.relations.entry(relation).or_default();
            *count += 1;
            *signalled += u32::from(is_signalled);
        }
    }

    fn opening(&self, text: &str, position: Position, first_word: u32) -> Opening {
        let relations = self.relations.iter().map(|(&at, &(count, marked))| (at, count, marked));
        let relations = relations.collect();
        Opening { text: text.to_owned(), position, count: self.all, first_word, relations }
    }

    fn share(&self, relation: usize) -> f32 {
        self.relations.get(&relation).map_or(0.0, |own| own.0 as f32 / self.all as f32)
    }

    /// Adds this opening if it says more than the `shorter` one that was kept, and then the longer ones.
    fn keep(
        &self,
        text: &str,
        shorter: Option<&Self>,
        position: Position,
        first_word: u32,
        kept: &mut Vec<Opening>,
    ) {
        if self.documents < FEWEST_DOCUMENTS {
            return;
        }
        let gives_way = self.longer.values().any(|longer| {
            longer.documents >= FEWEST_DOCUMENTS && longer.all as f32 >= BOUND * self.all as f32
        });
        let says_more = shorter.is_none_or(|shorter| {
            self.relations.iter().any(|(&relation, &(count, _))| {
                count >= FEWEST_DOCUMENTS && self.share(relation) >= shorter.share(relation) + GAIN
            })
        });
        let is_kept = says_more && !gives_way;
        kept.extend(is_kept.then(|| self.opening(text, position, first_word)));
        for (text, longer) in &self.longer {
            longer.keep(
                text,
                if is_kept { Some(self) } else { shorter },
                position,
                first_word,
                kept,
            );
        }
    }
}

fn common_words(documents: &[Parsed]) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::<String, u64>::new();
    let edus = documents.iter().flat_map(|document| &document.edus);
    for word in edus.flat_map(|edu| edu.text.unicode_words()) {
        *counts.entry(word.to_lowercase()).or_default() += 1;
    }
    let total: u64 = counts.values().sum();
    let mut words = Vec::from_iter(counts);
    words.retain(|(word, _)| word.starts_with(char::is_alphabetic));
    words.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let per_million = |(word, count)| (word, u64::div_ceil(count * 1_000_000, total) as u32);
    words.into_iter().take(COMMON_WORDS).map(per_million).collect()
}
