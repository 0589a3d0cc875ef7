//! What the drafts that are written together know of each other.

use std::cell::RefCell;

pub struct Round {
    /// The tokens of each draft's mark and opening, which no other draft may follow.
    pub openings: Vec<Vec<u32>>,
    /// The words that a draft needs after its opening.
    pub least_words: usize,
    /// Once so many have finished, longer ones are given up. They are no better, and cost most of the time.
    pub enough: usize,
    /// The tokens in each finished draft, fewest first.
    pub lengths: RefCell<Vec<usize>>,
}

impl Round {
    pub fn finish(&self, tokens: usize) {
        let mut lengths = self.lengths.borrow_mut();
        lengths.push(tokens);
        lengths.sort_unstable();
    }

    /// The most promising draft is never given up. Lengths decide and not times, so that the
    /// outcome does not depend on which draft had a pass first.
    pub fn drops(&self, place: usize, tokens: usize) -> bool {
        place > 0 && self.lengths.borrow().get(self.enough - 1).is_some_and(|&most| tokens > most)
    }
}
