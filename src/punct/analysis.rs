//! The underlying marks of a punctuated sentence, and how they came to the surface.

use super::channel::Rule;
use super::inside::Inside;
use super::marks;
use super::vocabulary::{Kind, Marks};
use super::{Mark, Model, Phrases, Sentence};

pub struct Analysis {
    pub phrases: Phrases,
    /// Each phrase's left and right marks.
    pub punctemes: Vec<[Vec<Underlying>; 2]>,
    pub slots: Vec<SlotAnalysis>,
    /// Of the surface marks, given the tree.
    pub log_probability: f64,
}

#[derive(Clone)]
pub struct Underlying {
    /// As it was written, if it is visible.
    pub mark: Mark,
    pub is_visible: bool,
    pub(super) kind: Kind,
}

pub struct SlotAnalysis {
    /// Each mark's spelling, after any anchor's.
    pub underlying: Vec<String>,
    pub steps: Vec<Rule<String>>,
    /// If not, the model cannot make these marks here, and they are given to the phrases beside them.
    pub is_explained: bool,
}

impl Model {
    pub fn analyse(&self, sentence: &Sentence) -> Analysis {
        let vocabulary = &self.vocabulary;
        let coded = self.vocabulary.code(sentence, &[]);
        let inside = Inside::new(vocabulary, &self.plain, &coded, &[]);
        let best = inside.best();
        let mut punctemes = vec![<[Vec<_>; 2]>::default(); sentence.words.len()];
        let mut analyse = |slot: usize| {
            let meeting = coded.phrases.meeting_at(slot);
            let anchor = coded.anchors[slot];
            let brought = meeting.iter().flat_map(|&(word, side)| {
                let marks = vocabulary.sides(coded.relations[word], best[word])[side];
                marks.iter().map(move |&kind| (kind, (word, side)))
            });
            let (kinds, owners): (Marks, Vec<_>) = brought.unzip();
            let anchored = |marks: &Marks| Marks::from_iter(anchor.iter().chain(marks).copied());
            let written = &sentence.slots[slot];
            let first = anchor.iter().len();
            let mut underlying = Vec::from_iter(sentence.anchor(slot).map(str::to_owned));
            let surface = anchored(&coded.slots[slot]);
            let Some(way) = self.plain.channel.best(&anchored(&kinds), Some(&surface), |_| false)
            else {
                for (mark, &kind) in written.iter().zip(&coded.slots[slot]) {
                    let (word, side) = nearest(&meeting, marks::opens(&mark.kind));
                    punctemes[word][side].push(Underlying {
                        mark: mark.clone(),
                        is_visible: true,
                        kind,
                    });
                    underlying.push(mark.token.form.clone());
                }
                return SlotAnalysis { underlying, steps: Vec::new(), is_explained: false };
            };
            for (place, (kind, (word, side))) in (first..).zip(kinds.into_iter().zip(owners)) {
                let shown = way.surface.iter().position(|&own| own == place);
                let mark = shown
                    .map_or_else(|| self.spell(kind, sentence), |at| written[at - first].clone());
                underlying.push(mark.token.form.clone());
                punctemes[word][side].push(Underlying { mark, is_visible: shown.is_some(), kind });
            }
            let steps = way.steps.into_iter().map(|step| step.map(|at| underlying[at].clone()));
            SlotAnalysis { steps: steps.collect(), underlying, is_explained: true }
        };
        let slots = (0..sentence.slots.len()).map(&mut analyse).collect();
        Analysis {
            phrases: coded.phrases,
            punctemes,
            slots,
            log_probability: inside.log_probability,
        }
    }
}

/// The outermost phrase that starts at a slot, for a mark that `opens`, or else that ends there.
fn nearest(meeting: &[(usize, usize)], opens: bool) -> (usize, usize) {
    let ending = meeting.partition_point(|(_, side)| *side == 1);
    meeting[if opens { ending.min(meeting.len() - 1) } else { ending.saturating_sub(1) }]
}

impl Analysis {
    /// The words, with brackets around each phrase that has marks: `the king [, Arthur ,] left .`
    pub fn bracketed(&self, sentence: &Sentence) -> String {
        let mut pieces = Vec::new();
        for slot in 0..self.slots.len() {
            for (word, side) in self.phrases.meeting_at(slot) {
                let own = self.punctemes[word][side].iter().map(|own| own.mark.token.form.as_str());
                let own = own.collect::<Vec<_>>().join(" ");
                let is_bare = self.punctemes[word].iter().all(Vec::is_empty);
                pieces.push(match side {
                    _ if is_bare || word == self.phrases.root() => own,
                    0 => format!("[{own}"),
                    _ => format!("{own}]"),
                });
            }
            pieces.extend(sentence.words.get(slot).map(|word| word.token.form.clone()));
        }
        pieces.retain(|piece| !piece.is_empty());
        pieces.join(" ")
    }
}
