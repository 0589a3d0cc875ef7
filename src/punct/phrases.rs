//! A dependency tree as phrases, each a run of words.

use std::ops::Range;

/// A word's phrase has the word's number. Slot `i` lies before word `i`, so a phrase's range of
/// words is also its two outer slots.
pub struct Phrases {
    pub heads: Vec<Option<usize>>,
    pub spans: Vec<Range<usize>>,
    /// In the sentence's order.
    pub children: Vec<Vec<usize>>,
    /// Each after its children, and so the root last.
    pub bottom_up: Vec<usize>,
}

impl Phrases {
    /// `heads` make one tree. A word that would leave a gap in its head's phrase is lifted to the
    /// nearest ancestor in whose phrase it leaves none.
    pub fn new(heads: &[Option<usize>]) -> Self {
        let count = heads.len();
        let top_down = preorder(heads);
        // In preorder, a word's descendants follow it without a gap.
        let mut family = vec![0..0; count];
        top_down.iter().enumerate().for_each(|(at, &word)| family[word] = at..at + 1);
        let mut phrases = Self {
            heads: vec![None; count],
            spans: vec![0..0; count],
            children: vec![Vec::new(); count],
            bottom_up: top_down.into_iter().rev().collect(),
        };
        // The outermost finished phrase that ends, and that starts, at each slot.
        let mut ending = vec![None; count + 1];
        let mut starting = vec![None; count + 1];
        for &word in &phrases.bottom_up {
            let mut span = word..word + 1;
            let children = &mut phrases.children[word];
            let descends = |other: &usize| family[word].contains(&family[*other].start);
            while let Some(child) = ending[span.start].filter(descends) {
                span.start = phrases.spans[child].start;
                children.push(child);
            }
            children.reverse();
            while let Some(child) = starting[span.end].filter(descends) {
                span.end = phrases.spans[child].end;
                children.push(child);
            }
            children.iter().for_each(|&child| phrases.heads[child] = Some(word));
            (starting[span.start], ending[span.end]) = (Some(word), Some(word));
            phrases.spans[word] = span;
            if let Some(head) = heads[word] {
                family[head].end = family[head].end.max(family[word].end);
            }
        }
        phrases
    }

    pub fn root(&self) -> usize {
        self.bottom_up[self.bottom_up.len() - 1]
    }

    /// The children before a word, and those after it.
    pub fn sides(&self, word: usize) -> (&[usize], &[usize]) {
        let children = &self.children[word];
        children.split_at(children.partition_point(|&child| child < word))
    }

    /// The slots that part a word and its children from each other.
    pub fn inner_slots(&self, word: usize) -> impl Iterator<Item = usize> {
        let (left, right) = self.sides(word);
        let ends = left.iter().map(|&child| self.spans[child].end);
        ends.chain(right.iter().map(|&child| self.spans[child].start))
    }

    /// The phrases whose marks make up a slot, in order, each with its side there: those that end
    /// (1), innermost first, and then those that start (0), outermost first.
    pub fn meeting_at(&self, slot: usize) -> Vec<(usize, usize)> {
        let edged = |word: Option<usize>, side: usize| {
            let edge = move |span: &Range<usize>| if side == 0 { span.start } else { span.end };
            std::iter::successors(word, |&word| self.heads[word])
                .take_while(move |&word| edge(&self.spans[word]) == slot)
                .map(move |word| (word, side))
        };
        let starting: Vec<_> = edged(Some(slot).filter(|&at| at < self.heads.len()), 0).collect();
        edged(slot.checked_sub(1), 1).chain(starting.into_iter().rev()).collect()
    }
}

/// Depth first from every root. Words whose heads run in a circle are left out.
pub fn preorder(heads: &[Option<usize>]) -> Vec<usize> {
    let mut children = vec![Vec::new(); heads.len()];
    let mut stack = Vec::new();
    for (word, head) in heads.iter().enumerate() {
        head.map_or(&mut stack, |head| &mut children[head]).push(word);
    }
    let mut order = Vec::with_capacity(heads.len());
    while let Some(word) = stack.pop() {
        order.push(word);
        stack.extend(&children[word]);
    }
    order
}
