//! What a model knows of its treebank: marks, labels, and the pairs that each relation may take.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::marks::{self, ABBREVIATION, START, UNKNOWN};
use super::{Phrases, Sentence};

/// A kind of mark, by its place in the vocabulary.
pub type Kind = u8;
pub type Marks = SmallVec<Kind, 16>;
/// A bit for each kind.
pub type KindSet = u128;

const RESERVED: [&str; 3] = [UNKNOWN, START, ABBREVIATION];
pub const UNKNOWN_KIND: Kind = 0;
/// A rarer mark is unknown.
const LEAST_COUNT: usize = 5;
/// A slot with more marks is not explained by the model.
pub const LONGEST_SLOT: usize = 6;
/// Labels are numbered in so many bits of a feature's key.
pub const LABEL_BITS: u32 = 10;
/// A relation counts at most so many times among a phrase's ancestors, or its children.
const MOST_COUNTED: u8 = 4;

pub fn is_anchor(kind: Kind) -> bool {
    (1..RESERVED.len()).contains(&usize::from(kind))
}

pub fn set_of(kinds: &[Kind]) -> KindSet {
    kinds.iter().fold(0, |set, kind| set | 1 << kind)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Vocabulary {
    /// The commonest first, after the reserved ones.
    pub kinds: Vec<String>,
    tags: Vec<String>,
    relations: Vec<String>,
    /// The empty one first.
    pub punctemes: Vec<Vec<Kind>>,
    pub pairs: Vec<Pair>,
    /// The pairs that each relation may take, ascending. The last list is an unknown relation's.
    pub candidates: Vec<Vec<u32>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pair {
    /// The left and the right puncteme.
    pub sides: [u32; 2],
    pub is_symmetric: bool,
}

pub type Counted = SmallVec<(u16, u8), 8>;

/// A sentence in a vocabulary's numbers.
pub struct Coded<'a> {
    pub phrases: Phrases,
    pub tags: Vec<u16>,
    pub relations: Vec<u16>,
    /// The relations above each word, and those just below it.
    pub relatives: Vec<[Counted; 2]>,
    /// The earlier words with the same head and relation.
    pub ranks: Vec<u8>,
    pub anchors: Vec<Option<Kind>>,
    pub slots: Vec<Marks>,
    /// The encoder's view of each slot, or nothing.
    pub view: &'a [f32],
}

impl Coded<'_> {
    pub fn edges(&self, word: usize) -> [usize; 2] {
        [self.phrases.spans[word].start, self.phrases.spans[word].end]
    }

    /// The kinds of marks strictly inside each phrase.
    pub fn interiors(&self) -> Vec<KindSet> {
        let mut sets = vec![0; self.tags.len()];
        for &word in &self.phrases.bottom_up {
            sets[word] = self.interior(word, &sets, &self.slots);
        }
        sets
    }

    /// The same for one phrase, given its children's.
    pub fn interior(&self, word: usize, sets: &[KindSet], slots: &[Marks]) -> KindSet {
        let below = self.phrases.children[word].iter().map(|&child| sets[child]);
        below
            .chain(self.phrases.inner_slots(word).map(|slot| set_of(&slots[slot])))
            .fold(0, |a, b| a | b)
    }
}

impl Vocabulary {
    /// Also returns how often each of a relation's candidates flanked one of its phrases.
    pub fn new(sentences: &[Sentence]) -> (Self, Vec<Vec<u32>>) {
        let marks = sentences.iter().flat_map(|sentence| sentence.slots.iter().flatten());
        let marks = marks.map(|mark| &mark.kind).filter(|kind| !RESERVED.contains(&kind.as_str()));
        let kinds = commonest(marks, LEAST_COUNT, KindSet::BITS as usize - RESERVED.len());
        let words = || sentences.iter().flat_map(|sentence| &sentence.words);
        let most = (1 << LABEL_BITS) - 3;
        let mut vocabulary = Self {
            kinds: RESERVED.map(str::to_owned).into_iter().chain(kinds).collect(),
            tags: commonest(words().map(|word| &word.tag), 1, most),
            relations: commonest(words().map(|word| &word.relation), 1, most),
            punctemes: Vec::new(),
            pairs: Vec::new(),
            candidates: Vec::new(),
        };
        let bare = BTreeMap::from([([Marks::new(), Marks::new()], 0)]);
        let mut flanks = vec![bare; vocabulary.relations.len() + 1];
        for coded in sentences.iter().map(|sentence| vocabulary.code(sentence, &[])) {
            for (word, &relation) in coded.relations.iter().enumerate() {
                let pair = coded.edges(word).map(|slot| coded.slots[slot].clone());
                if pair.iter().all(|side| side.len() <= LONGEST_SLOT) {
                    let own = &mut flanks[usize::from(relation)];
                    // The channel may have swapped two marks, and their order beneath is not seen.
                    for side in (0..2).filter(|&side| pair[side].len() == 2) {
                        let mut swapped = pair.clone();
                        swapped[side].reverse();
                        own.entry(swapped).or_default();
                    }
                    *own.entry(pair).or_default() += 1;
                }
            }
        }
        let pairs = Vec::from_iter(BTreeSet::from_iter(flanks.iter().flat_map(BTreeMap::keys)));
        let punctemes = Vec::from_iter(BTreeSet::from_iter(pairs.iter().copied().flatten()));
        vocabulary.punctemes = punctemes.iter().map(|puncteme| puncteme.to_vec()).collect();
        let pair = |sides: &&[Marks; 2]| Pair {
            sides: sides.each_ref().map(|side| punctemes.partition_point(|p| *p < side) as u32),
            is_symmetric: !sides[0].is_empty()
                && marks::mirror(&sides.each_ref().map(|side| vocabulary.names(side)), |_| true),
        };
        vocabulary.pairs = pairs.iter().map(pair).collect();
        let place = |pair| pairs.partition_point(|other| *other < pair) as u32;
        vocabulary.candidates = flanks.iter().map(|own| own.keys().map(place).collect()).collect();
        (vocabulary, flanks.iter().map(|own| own.values().copied().collect()).collect())
    }

    pub fn name(&self, kind: Kind) -> &str {
        &self.kinds[usize::from(kind)]
    }

    pub fn names(&self, kinds: &[Kind]) -> Vec<&str> {
        kinds.iter().map(|&kind| self.name(kind)).collect()
    }

    pub fn kind(&self, name: &str) -> Kind {
        let known = &self.kinds[RESERVED.len()..];
        let place = known
            .iter()
            .position(|kind| kind == name)
            .or_else(|| known.iter().position(|kind| marks::kin(name).contains(&kind.as_str())));
        place.map_or(UNKNOWN_KIND, |place| (RESERVED.len() + place) as Kind)
    }

    pub fn anchor(name: &str) -> Option<Kind> {
        RESERVED.iter().position(|own| *own == name).map(|place| place as Kind)
    }

    pub fn has_relation(&self, name: &str) -> bool {
        self.relations.iter().any(|known| known == name)
    }

    pub fn candidates(&self, relation: u16) -> impl Iterator<Item = (usize, Pair)> {
        let own = self.candidates[usize::from(relation)].iter();
        own.map(|&pair| (pair as usize, self.pairs[pair as usize]))
    }

    pub fn sides(&self, relation: u16, candidate: usize) -> [&[Kind]; 2] {
        let pair = self.pairs[self.candidates[usize::from(relation)][candidate] as usize];
        pair.sides.map(|side| &self.punctemes[side as usize][..])
    }

    pub fn code<'a>(&self, sentence: &Sentence, view: &'a [f32]) -> Coded<'a> {
        // An unknown subtype falls back on its type.
        let label = |known: &[String], name: &str| {
            let place = |name: &str| known.iter().position(|own| own == name);
            place(name).or_else(|| place(name.split_once(':')?.0)).unwrap_or(known.len()) as u16
        };
        let phrases = sentence.phrases();
        let words = &sentence.words;
        let slots = 0..sentence.slots.len();
        let relations: Vec<u16> =
            words.iter().map(|word| label(&self.relations, &word.relation)).collect();
        let mut relatives = vec![<[Counted; 2]>::default(); words.len()];
        let mut ranks = vec![0; words.len()];
        for &head in phrases.bottom_up.iter().rev() {
            for &word in &phrases.children[head] {
                relatives[word][0] = relatives[head][0].clone();
                count(&mut relatives[word][0], relations[head]);
                ranks[word] = count(&mut relatives[head][1], relations[word]);
            }
        }
        Coded {
            tags: words.iter().map(|word| label(&self.tags, &word.tag)).collect(),
            anchors: slots
                .clone()
                .map(|slot| sentence.anchor(slot).and_then(Self::anchor))
                .collect(),
            slots: slots
                .map(|slot| sentence.kinds(slot).map(|kind| self.kind(kind)).collect())
                .collect(),
            phrases,
            relations,
            relatives,
            ranks,
            view,
        }
    }

    /// Whether every number in it names something.
    pub fn is_sound(&self) -> bool {
        let kinds = self.kinds.len();
        let pairs = self.pairs.len();
        let mut sides = self.pairs.iter().flat_map(|pair| pair.sides);
        (RESERVED.len()..=KindSet::BITS as usize).contains(&kinds)
            && self.punctemes.first().is_some_and(Vec::is_empty)
            && self.punctemes.iter().flatten().all(|&kind| usize::from(kind) < kinds)
            && self.pairs.first().is_some_and(|pair| pair.sides == [0, 0])
            && sides.all(|side| (side as usize) < self.punctemes.len())
            && self.candidates.len() == self.relations.len() + 1
            && self.candidates.iter().all(|own| own.first() == Some(&0))
            && self.candidates.iter().flatten().all(|&pair| (pair as usize) < pairs)
    }
}

/// Returns the count before.
fn count(counted: &mut Counted, relation: u16) -> u8 {
    let Some((_, count)) = counted.iter_mut().find(|(own, _)| *own == relation) else {
        counted.push((relation, 1));
        return 0;
    };
    std::mem::replace(count, MOST_COUNTED.min(*count + 1))
}

fn commonest<'a>(
    names: impl Iterator<Item = &'a String>,
    least: usize,
    most: usize,
) -> Vec<String> {
    let mut counts = BTreeMap::new();
    names.for_each(|name| *counts.entry(name).or_insert(0) += 1);
    let mut counts = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count >= least));
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.into_iter().take(most).map(|(name, _)| name.clone()).collect()
}
