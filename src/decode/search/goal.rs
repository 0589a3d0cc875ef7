//! What a text must achieve: each relation that it takes part in, and how it meets its neighbours.

use crate::decode::openings::Cues;
use crate::decode::{PairEncoding, PairText, Target};
use crate::text::marks::leading_marks;

/// A relation over a pair of spans, one of which holds the text being written.
pub struct Constraint<'a> {
    /// `None` is unsteered.
    pub target: Option<&'a Target>,
    pub cues: &'a Cues,
    /// The pair's text before the new one.
    pub before: &'a str,
    pub side: Side<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side<'a> {
    /// It opens the second span, and any marks that it starts with close the first.
    Right,
    /// It opens a satellite that comes first, and must show the relation with no help from the nucleus.
    Preposed,
    /// It ends the first span, and this is the second.
    Left(&'a str),
}

impl Constraint<'_> {
    pub fn pair(&self, text: &str) -> PairText {
        let whole = [self.before, text].concat();
        let left = whole[leading_marks(&whole)..].trim_start();
        match self.side {
            Side::Right => PairText::continuing(self.before, text),
            Side::Preposed => PairText::new(left, "", PairEncoding::Unwritten),
            Side::Left(right) => PairText::new(left, right, PairEncoding::Apart),
        }
    }
}

/// The gap that a text fills. By default it is the rest of a sentence, or the next one.
#[derive(Clone, Copy, Default)]
pub struct Gap<'a> {
    /// The marks that may come before its first word.
    pub marks: &'a [&'a str],
    /// It is one clause, which its sentence goes on from.
    pub is_clause: bool,
    /// The given text after it, with the space that it needs.
    pub following: Option<&'a str>,
}
