//! Cutting running text into sentences.

use super::{Mark, Sentence, Token, marks};
use crate::text::sentences::{Ending, ending};

impl Sentence {
    /// What a slot's marks add to the log-odds that a sentence starts after it; `None` if it has none.
    pub fn evidence_of_start(&self, slot: usize) -> Option<f32> {
        let closing: String = self.kinds(slot).take(marks::closing(self.kinds(slot))).collect();
        match (ending(&closing, &self.words[slot].token.form), self.anchor(slot)) {
            (Ending::Likely, _) => Some(5.0),
            (Ending::Doubtful, _) => Some(3.0),
            _ if !self.kinds(slot).all(marks::opens) => Some(f32::NEG_INFINITY),
            (_, Some(_)) => Some(0.0),
            _ => None,
        }
    }

    /// Cuts running text before each of the ascending words `starts`.
    pub fn split(self, starts: &[usize]) -> Vec<Self> {
        let mut sentences = Vec::new();
        let mut open = Self::default();
        let mut words = self.words.into_iter();
        for (slot, mut marks) in self.slots.into_iter().enumerate() {
            if starts.binary_search(&slot).is_ok() {
                let opening = marks.split_off(marks::closing(marks.iter().map(Mark::kind)));
                open.slots[open.words.len()] = std::mem::replace(&mut marks, opening);
                sentences.push(std::mem::take(&mut open));
            }
            open.slots[open.words.len()] = marks;
            words.next().into_iter().for_each(|word| open.push_word(word));
        }
        sentences.push(open);
        sentences
    }

    /// Undoes [`Self::split`].
    pub fn followed_by(mut self, next: Self) -> Self {
        let mut slots = next.slots.into_iter();
        self.slots[self.words.len()].extend(slots.next().unwrap_or_default());
        self.slots.extend(slots);
        self.words.extend(next.words);
        self
    }

    /// A dot after a word, with more of the sentence to come, is an abbreviation's.
    pub fn absorb_dots(&mut self) {
        for slot in 1..self.words.len() {
            if self.slots[slot].first().is_some_and(|mark| mark.token == Token::new("", ".")) {
                self.slots[slot].remove(0);
                self.words[slot - 1].token.form.push('.');
            }
        }
    }
}
