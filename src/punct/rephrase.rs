//! Moving and deleting phrases together with their underlying marks, and mending the surface.

use anyhow::{Result, ensure};

use super::vocabulary::{Marks, UNKNOWN_KIND, Vocabulary};
use super::{Analysis, Mark, Model, Sentence, Underlying, Word, case, marks};
use crate::text::spacing;

/// More marks than this in one slot are left as they are.
const LONGEST_MENDED: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Before,
    After,
}

/// A sentence whose phrases are being rearranged. Words keep their first numbers.
pub struct Arrangement<'a> {
    model: &'a Model,
    sentence: &'a Sentence,
    analysis: Analysis,
    heads: Vec<Option<usize>>,
    /// Each phrase's children and its own word, in order.
    parts: Vec<Vec<usize>>,
    is_deleted: Vec<bool>,
}

impl<'a> Arrangement<'a> {
    pub fn new(model: &'a Model, sentence: &'a Sentence) -> Self {
        let analysis = model.analyse(sentence);
        let count = sentence.words.len();
        let parts = (0..count).map(|word| {
            let (before, after) = analysis.phrases.sides(word);
            [before, &[word], after].concat()
        });
        let parts = parts.collect();
        let heads = analysis.phrases.heads.clone();
        Self { model, sentence, analysis, heads, parts, is_deleted: vec![false; count] }
    }

    pub fn delete(&mut self, phrase: usize) {
        self.is_deleted[phrase] = true;
    }

    /// Puts a phrase next to the word `landmark`, outside any smaller phrase that has that word at its edge.
    pub fn shift(&mut self, phrase: usize, side: Side, landmark: usize) -> Result<()> {
        let mut above = std::iter::successors(Some(landmark), |&word| self.heads[word]);
        ensure!(
            above.all(|word| word != phrase),
            "that word is inside the phrase; name one outside it"
        );
        let Some(home) = self.heads[phrase] else { return Ok(()) };
        self.parts[home].retain(|&part| part != phrase);
        let mut owner = landmark;
        let mut part = landmark;
        while let Some(head) = self.heads[owner].filter(|_| owner != home) {
            let parts = &self.parts[owner];
            if Some(&part) != if side == Side::Before { parts.first() } else { parts.last() } {
                break;
            }
            (owner, part) = (head, owner);
        }
        let place = self.parts[owner].iter().take_while(|&&other| other != part).count();
        self.parts[owner].insert(place + usize::from(side == Side::After), phrase);
        self.heads[phrase] = Some(owner);
        Ok(())
    }

    /// The words that are left, and for each slot the phrases and sides that bring it marks.
    fn walk(&self) -> (Vec<usize>, Vec<Vec<(usize, usize)>>) {
        enum Visit {
            Phrase(usize),
            Word(usize),
            End(usize),
        }
        let mut words = Vec::new();
        let mut slots = vec![Vec::new()];
        let mut waiting = vec![Visit::Phrase(self.analysis.phrases.root())];
        while let Some(visit) = waiting.pop() {
            match visit {
                Visit::Phrase(word) if self.is_deleted[word] => {}
                Visit::Phrase(word) => {
                    slots[words.len()].push((word, 0));
                    waiting.push(Visit::End(word));
                    let visit =
                        |&part| if part == word { Visit::Word(part) } else { Visit::Phrase(part) };
                    waiting.extend(self.parts[word].iter().rev().map(visit));
                }
                Visit::Word(word) => {
                    words.push(word);
                    slots.push(Vec::new());
                }
                Visit::End(word) => slots[words.len()].push((word, 1)),
            }
        }
        (words, slots)
    }

    /// `None` if no word is left. Slots that the changes did not touch stay as they were written.
    pub fn finish(&self) -> Option<Sentence> {
        let old = self.sentence;
        let (order, meetings) = self.walk();
        let first = *order.first()?;
        let mut new = Sentence::default();
        let mut places = vec![None; old.words.len()];
        order.iter().enumerate().for_each(|(place, &word)| places[word] = Some(place));
        for &word in &order {
            new.push_word(Word {
                head: self.heads[word].and_then(|head| places[head]),
                ..old.words[word].clone()
            });
        }
        let has_marks =
            |(word, side): &(usize, usize)| !self.analysis.punctemes[*word][*side].is_empty();
        for (slot, mut meeting) in meetings.into_iter().enumerate() {
            meeting.retain(has_marks);
            let was = slot.checked_sub(1).map_or(0, |at| order[at] + 1);
            let next = order.get(slot);
            let is_unbroken = was == next.copied().unwrap_or(old.words.len());
            let before = self.analysis.phrases.meeting_at(was).into_iter().filter(has_marks);
            if is_unbroken && before.eq(meeting.iter().copied()) {
                new.slots[slot].clone_from(&old.slots[was]);
                continue;
            }
            if !is_unbroken {
                let splits = old.words.get(was).is_some_and(|word| word.contracted);
                part_words(&mut new, slot, splits, old.leading_gap());
            }
            let brought =
                meeting.iter().flat_map(|&(word, side)| &self.analysis.punctemes[word][side]);
            let mended = self.model.surface(new.anchor(slot), brought.collect());
            new.set_slot(slot, mended);
        }
        if first != 0 && old.words[0].token.form.starts_with(char::is_uppercase) {
            case::capitalise(&mut new.words[0]);
            if let Some(place) = places[0] {
                case::uncapitalise(&mut new.words[place]);
            }
        }
        Some(new)
    }
}

/// Spaces two words that have just become neighbours. With `splits`, the first has lost the rest of
/// its contraction, and is spelled out.
fn part_words(sentence: &mut Sentence, slot: usize, splits: bool, leading_gap: &str) {
    let (before, after) = sentence.words.split_at_mut(slot);
    if let Some(opener) = before.iter_mut().rfind(|word| !word.contracted).filter(|_| splits) {
        opener.contraction = None;
    }
    let Some(next) = after.first_mut() else { return };
    let usual = before.last().map(|last| spacing::gap(&last.token.form, &next.token.form));
    next.token.gap = usual.unwrap_or(leading_gap).to_owned();
    next.contracted = false;
}

impl Model {
    /// The likeliest surface of one slot. No bracket, quote or unknown mark appears or disappears.
    fn surface(&self, anchor: Option<&str>, mut brought: Vec<&Underlying>) -> Vec<Mark> {
        let is_precious =
            |own: &Underlying| own.kind == UNKNOWN_KIND || marks::encloses(&own.mark.kind);
        let is_too_long = brought.len() > LONGEST_MENDED;
        brought.retain(|own| own.is_visible || !(is_precious(own) || is_too_long));
        let anchor = anchor.and_then(Vocabulary::anchor);
        let kinds: Marks = anchor.into_iter().chain(brought.iter().map(|own| own.kind)).collect();
        let at = |place: usize| place.checked_sub(anchor.iter().len()).map(|place| brought[place]);
        let best =
            || self.plain.channel.best(&kinds, None, |place| at(place).is_some_and(is_precious));
        let way = (!is_too_long).then(best).flatten();
        let places = way.map_or_else(|| (0..kinds.len()).collect(), |way| way.surface);
        places.into_iter().filter_map(|place| Some(at(place)?.mark.clone())).collect()
    }

    /// What the channel makes of marks that have come to stand together after `word`.
    pub fn mend(&self, word: &str, marks: &[Mark]) -> Vec<Mark> {
        let underlying = |mark: &Mark| Underlying {
            mark: mark.clone(),
            is_visible: true,
            kind: self.vocabulary.kind(&mark.kind),
        };
        self.surface(
            marks::abbreviation(word),
            marks.iter().map(underlying).collect::<Vec<_>>().iter().collect(),
        )
    }
}
