//! A sentence as words, and the marks in the slots around them.

use super::marks::{self, START};
use super::phrases::{Phrases, preorder};
use crate::text::layout::is_unspaced;
use crate::text::spacing;

/// A word or a mark, as it was written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Token {
    /// The white space before it.
    pub gap: String,
    pub form: String,
}

impl Token {
    pub fn new(gap: &str, form: &str) -> Self {
        Self { gap: gap.to_owned(), form: form.to_owned() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Word {
    pub token: Token,
    pub tag: String,
    pub relation: String,
    pub head: Option<usize>,
    /// The spelling of the multiword token that it opens, as "del" for "de" and "el".
    pub contraction: Option<String>,
    /// Whether it goes on with a multiword token.
    pub contracted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub token: Token,
    /// The same for all spellings of one mark, with quotes told apart by direction.
    pub kind: String,
}

impl Mark {
    pub fn kind(&self) -> &str {
        &self.kind
    }
}

#[derive(Clone, Debug)]
pub struct Sentence {
    pub words: Vec<Word>,
    /// One before each word, and one after the last.
    pub slots: Vec<Vec<Mark>>,
    /// A mark headed something in its treebank, or it had only marks.
    pub is_irregular: bool,
}

impl Default for Sentence {
    fn default() -> Self {
        Self { words: Vec::new(), slots: vec![Vec::new()], is_irregular: false }
    }
}

impl Sentence {
    pub fn push_word(&mut self, word: Word) {
        self.words.push(word);
        self.slots.push(Vec::new());
    }

    pub fn push_mark(&mut self, token: Token, kind: String) {
        self.slots[self.words.len()].push(Mark { token, kind });
    }

    pub fn heads(&self) -> Vec<Option<usize>> {
        self.words.iter().map(|word| word.head).collect()
    }

    pub fn phrases(&self) -> Phrases {
        Phrases::new(&self.heads())
    }

    pub fn kinds(&self, slot: usize) -> impl Iterator<Item = &str> {
        self.slots[slot].iter().map(Mark::kind)
    }

    /// What opens a slot whatever the phrases bring. It never moves or disappears.
    pub fn anchor(&self, slot: usize) -> Option<&'static str> {
        slot.checked_sub(1)
            .map_or(Some(START), |before| marks::abbreviation(&self.words[before].token.form))
    }

    /// Its words as white space parts them: "don't" and "well-known" become one each, which
    /// stands in the tree where the highest of its parts stood.
    pub fn as_written(&self) -> Self {
        let mut ranks = vec![0; self.words.len()];
        for word in preorder(&self.heads()) {
            ranks[word] = self.words[word].head.map_or(0, |head| ranks[head] + 1);
        }
        let joins = |word: usize| {
            let Token { gap, form } = &self.words[word].token;
            let inner =
                |mark: &Mark| mark.token.gap.is_empty() && ["-", "/"].contains(&&*mark.kind);
            gap.is_empty()
                && !form.contains(is_unspaced)
                && !self.words[word - 1].token.form.contains(is_unspaced)
                && self.slots[word].iter().all(inner)
        };
        let all: Vec<usize> = (0..self.words.len()).collect();
        let runs: Vec<&[usize]> = all.chunk_by(|_, &next| joins(next)).collect();
        let places: Vec<usize> = runs
            .iter()
            .enumerate()
            .flat_map(|(place, run)| run.iter().map(move |_| place))
            .collect();
        let merged = |run: &&[usize]| {
            let first = run[0];
            let last = run[run.len() - 1];
            let highest = run.iter().copied().min_by_key(|&word| ranks[word]).unwrap_or(first);
            let mut slots = self.slots[first..=last + 1].to_vec();
            (slots[0], slots[run.len()]) = (Vec::new(), Vec::new());
            let parts = Self { words: self.words[first..=last].to_vec(), slots, ..*self };
            Word {
                token: Token::new(&self.words[first].token.gap, parts.text().trim_start()),
                head: self.words[highest].head.map(|head| places[head]),
                contraction: None,
                contracted: false,
                ..self.words[highest].clone()
            }
        };
        let edges = runs.iter().map(|run| run[0]).chain([self.words.len()]);
        Self {
            words: runs.iter().map(merged).collect(),
            slots: edges.map(|slot| self.slots[slot].clone()).collect(),
            ..*self
        }
    }

    /// With the white space before it.
    pub fn text(&self) -> String {
        let mut text = String::new();
        let mut is_spelled = false;
        for (at, slot) in self.slots.iter().enumerate() {
            slot.iter().for_each(|Mark { token, .. }| text.extend([&*token.gap, &token.form]));
            let Some(word) = self.words.get(at) else { break };
            if !(word.contracted && is_spelled) {
                is_spelled = word.contraction.is_some();
                text.extend([
                    &*word.token.gap,
                    word.contraction.as_ref().unwrap_or(&word.token.form),
                ]);
            }
        }
        text
    }

    pub fn leading_gap(&self) -> &str {
        let first = self.slots[0].first().map(|mark| &mark.token);
        first.or(self.words.first().map(|word| &word.token)).map_or("", |token| &token.gap)
    }

    pub fn first_token(&mut self) -> &mut Token {
        self.slots[0].first_mut().map_or(&mut self.words[0].token, |mark| &mut mark.token)
    }

    /// Whether this mark alone in a slot would join two words, as a hyphen does a word and its head.
    pub fn would_join(&self, slot: usize, kind: &str) -> bool {
        let heads =
            |a: usize, b: usize| self.words[a].head == Some(b) || self.words[b].head == Some(a);
        (1..self.words.len()).contains(&slot)
            && (kind == "/" || (kind == "-" && heads(slot - 1, slot)))
    }

    /// Spaces tokens whose own spacing is not known.
    pub(super) fn respace(&mut self) {
        for slot in 0..self.slots.len() {
            if let Some([last, next]) =
                slot.checked_sub(1).and_then(|at| self.words.get_mut(at..=slot))
            {
                let usual = spacing::gap(&last.token.form, &next.token.form);
                next.token.gap = if next.contracted { "" } else { usual }.to_owned();
            }
            self.slots[slot]
                .iter_mut()
                .skip(usize::from(slot == 0))
                .for_each(|mark| mark.token.gap.clear());
            let marks = self.slots[slot].clone();
            self.set_slot(slot, marks);
        }
    }

    /// Puts `marks` in a slot, and spaces them. A line break that was there is kept.
    pub fn set_slot(&mut self, slot: usize, mut marks: Vec<Mark>) {
        let Some(next) = self.words.get(slot) else {
            marks.iter_mut().for_each(|mark| mark.token.gap.clear());
            return self.slots[slot] = marks;
        };
        let last = slot.checked_sub(1).map_or("", |before| &self.words[before].token.form);
        let gaps = self.slots[slot].iter().map(|mark| &mark.token.gap).chain([&next.token.gap]);
        let widest = gaps.max_by_key(|gap| (gap.contains('\n'), gap.len())).map_or("", |gap| gap);
        let is_bare = marks.is_empty() && self.slots[slot].is_empty();
        let would_fuse = last.ends_with(char::is_alphabetic)
            && next.token.form.starts_with(char::is_alphanumeric);
        let needs_none = slot == 0
            || spacing::gap(last, &next.token.form).is_empty()
            || (is_bare && (next.contracted || !would_fuse));
        let joins = matches!(&marks[..], [mark] if mark.token.gap.is_empty() && self.would_join(slot, &mark.kind));
        let space = match widest {
            _ if joins && !widest.contains('\n') => "",
            "" if !needs_none => " ",
            widest => widest,
        }
        .to_owned();
        // The space goes before the first mark that leans on the next word, and around a dash.
        let mut is_owed = true;
        let mut after_dash = false;
        for mark in &mut marks {
            let is_dash = marks::is_dash(&mark.kind);
            mark.token.gap = if is_dash && slot > 0 && !space.is_empty() {
                " ".to_owned()
            } else if is_owed && (slot == 0 || marks::opens(&mark.kind)) {
                is_owed = false;
                space.clone()
            } else {
                String::new()
            };
            after_dash = is_dash;
        }
        self.words[slot].token.gap =
            if is_owed { space } else { " ".repeat(usize::from(after_dash)) };
        self.slots[slot] = marks;
    }
}
