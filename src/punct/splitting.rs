//! Cutting running text into sentences.

use super::{Sentence, Token, marks};

impl Sentence {
    /// What a slot's marks add to the log-odds that a sentence starts after it; `None` if it has none.
    pub fn evidence_of_start(&self, slot: usize) -> Option<f32> {
        let has_stop = self.kinds(slot).any(|kind| kind.contains(marks::is_stop));
        let is_lower = self.words[slot].token.form.starts_with(char::is_lowercase);
        match (has_stop, self.anchor(slot)) {
            (true, _) => Some(if is_lower { 3.0 } else { 5.0 }),
            _ if !self.kinds(slot).all(marks::opens) => Some(f32::NEG_INFINITY),
            (_, Some(_)) => Some(0.0),
            _ => None,
        }
    }

    /// Cuts running text before each of the ascending words `starts`.
    pub fn split(self, starts: &[usize]) -> Vec<Self> {
        let (mut sentences, mut open) = (Vec::new(), Self::default());
        let mut words = self.words.into_iter();
        for (slot, mut marks) in self.slots.into_iter().enumerate() {
            if starts.binary_search(&slot).is_ok() {
                let opening = marks.split_off(marks::closing(&marks));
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
