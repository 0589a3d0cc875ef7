//! What a text must achieve: each relation that it takes part in, and how it begins and ends.

use crate::steer::sentence::{is_pause, is_stop};
use crate::steer::{Judgement, Question, Seam, Target};

/// A relation over a pair of spans, one of which holds the text being written.
#[derive(Clone)]
pub struct Demand<'a> {
    pub target: &'a Target,
    /// The pair's text before the new one.
    pub before: &'a str,
    pub place: Place<'a>,
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// It is all of the second span.
    Right,
    /// It opens the second span, and any marks that it starts with close the first.
    OpensRight,
    /// It continues the second span, which starts at this byte.
    ContinuesRight(usize),
    /// It continues the first span. The second is this, if it is known.
    Left(Option<&'a str>),
}

impl Demand<'_> {
    pub fn question(&self, text: &str) -> Question {
        let whole = [self.before, text].concat();
        let cut = match self.place {
            Place::Right => self.before.len(),
            Place::OpensRight => self.before.len() + leading_marks(text),
            Place::ContinuesRight(cut) => cut,
            Place::Left(right) => {
                let left = whole[leading_marks(&whole)..].trim_start();
                let seam = if right.is_some() { Seam::Apart } else { Seam::Unwritten };
                return Question::new(left, right.unwrap_or_default(), seam);
            }
        };
        Question { text: whole, cut, seam: Seam::Apart }
    }

    pub fn opens_right(&self) -> bool {
        matches!(self.place, Place::Right | Place::OpensRight)
    }

    /// Whether the segmenter, left to itself, starts an EDU with `text` and no sentence inside it.
    pub fn is_one_unit(&self, text: &str, judgement: &Judgement) -> bool {
        let first_word = text.find(char::is_alphanumeric).unwrap_or(text.len());
        let starts = judgement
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

/// The bytes of the marks at the start of `text`, which belong to the clause before it.
pub fn leading_marks(text: &str) -> usize {
    text.len() - text.trim_start_matches(|c| is_stop(c) || is_pause(c)).len()
}

/// The marks that may stand at one edge of a text.
#[derive(Clone, Copy, PartialEq)]
pub enum Marks {
    None,
    Pause,
    Stop,
    Any,
}

impl Marks {
    pub fn admit(self, c: char) -> bool {
        (is_pause(c) && matches!(self, Self::Pause | Self::Any))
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
        Self { opens_with: Marks::Pause, ends_with: Marks::Stop, least_words: 3 };
}
