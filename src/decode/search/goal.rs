//! What a text must achieve: each relation that it takes part in, and how it begins and ends.

use crate::decode::{PairEncoding, PairText, Target};
use crate::rst::PairScores;
use crate::text::marks::{is_clause_mark, is_stop, leading_marks};

/// A relation over a pair of spans, one of which holds the text being written.
#[derive(Clone)]
pub struct Constraint<'a> {
    pub target: &'a Target,
    /// The pair's text before the new one.
    pub before: &'a str,
    pub position: SpanPosition<'a>,
}

#[derive(Clone, Copy)]
pub enum SpanPosition<'a> {
    /// It opens the second span, and any marks that it starts with close the first.
    OpensRight,
    /// It continues the second span, which starts at this byte.
    ContinuesRight(usize),
    /// It continues the first span. The second is this, if it is known.
    Left(Option<&'a str>),
}

impl Constraint<'_> {
    pub fn pair(&self, text: &str) -> PairText {
        let whole = [self.before, text].concat();
        match self.position {
            SpanPosition::OpensRight => PairText::continuing(self.before, text),
            SpanPosition::ContinuesRight(cut) => {
                PairText { text: whole, cut, encoding: PairEncoding::Apart }
            }
            SpanPosition::Left(right) => {
                let left = whole[leading_marks(&whole)..].trim_start();
                let encoding =
                    if right.is_some() { PairEncoding::Apart } else { PairEncoding::Unwritten };
                PairText::new(left, right.unwrap_or_default(), encoding)
            }
        }
    }

    pub fn opens_right(&self) -> bool {
        matches!(self.position, SpanPosition::OpensRight)
    }

    /// Whether the segmenter, left to itself, starts an EDU with `text` and no sentence inside it.
    pub fn is_one_unit(&self, text: &str, scores: &PairScores) -> bool {
        let first_word = text.find(char::is_alphanumeric).unwrap_or(text.len());
        let starts = scores
            .boundaries
            .iter()
            .filter_map(|boundary| boundary.byte.checked_sub(self.before.len()));
        let follows_stop = |start| {
            text.get(first_word..start).is_some_and(|part: &str| part.trim_end().ends_with(is_stop))
        };
        !self.opens_right()
            || (starts.clone().any(|start| start <= first_word)
                && !starts.clone().any(follows_stop))
    }
}

/// The marks that may stand at one edge of a text.
#[derive(Clone, Copy, PartialEq)]
pub enum Marks {
    None,
    ClauseMark,
    Stop,
    Any,
}

impl Marks {
    pub fn admit(self, c: char) -> bool {
        (is_clause_mark(c) && matches!(self, Self::ClauseMark | Self::Any))
            || (is_stop(c) && matches!(self, Self::Stop | Self::Any))
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub opens_with: Marks,
    pub ends_with: Marks,
    pub least_words: usize,
}

impl Shape {
    /// The rest of a sentence, or the next one.
    pub const SENTENCE: Self =
        Self { opens_with: Marks::ClauseMark, ends_with: Marks::Stop, least_words: 3 };
}
