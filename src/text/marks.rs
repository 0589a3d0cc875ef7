//! What each mark does: end a sentence or a clause, or open or close a bracket or quote.

use unicode_categories::UnicodeCategories;

use super::layout::{is_blank, is_unspaced};

pub const APOSTROPHES: [char; 2] = ['\'', '’'];
/// Languages disagree on which of these open.
const DOUBLE_QUOTES: &str = "\"“”„«»";
const SINGLE_QUOTES: &str = "'‘’";
/// A mark that opens, and at the same place the one that closes it. Spanish questions end in a stop.
const OPENERS: &str = "([{<（《〈【『「“‘«„¿¡";
const CLOSERS: &str = ")]}>）》〉】』」”’»“?!";

pub fn is_stop(c: char) -> bool {
    ".!?…。！？।؟۔".contains(c)
}

pub fn is_clause_mark(c: char) -> bool {
    ",;:，、；：،؛".contains(c)
}

pub fn closer_of(opener: char) -> Option<char> {
    OPENERS.chars().zip(CLOSERS.chars()).find(|(own, _)| *own == opener).map(|(_, closer)| closer)
}

/// Whether it is one side of a pair of brackets or quotes.
pub fn encloses(c: char) -> bool {
    !is_stop(closer_of(c).unwrap_or(c)) && (OPENERS.contains(c) || CLOSERS.contains(c))
}

/// In running text, where `<` is a sign.
pub fn opens(c: char) -> bool {
    c.is_punctuation() && OPENERS.contains(c)
}

/// In running text, where `>` is a sign.
pub fn closes(c: char) -> bool {
    c.is_punctuation() && encloses(c) && !opens(c)
}

/// It closes a bracket, or is a quote that could close in some language.
pub fn may_close(c: char) -> bool {
    closes(c) || DOUBLE_QUOTES.contains(c) || SINGLE_QUOTES.contains(c)
}

/// The bytes of the marks at the start of `text` that end the clause before it.
pub fn leading_marks(text: &str) -> usize {
    text.len() - text.trim_start_matches(|c| is_stop(c) || is_clause_mark(c)).len()
}

/// The quotes and brackets that a text has left open.
#[derive(Clone, Default)]
pub struct Enclosures {
    /// What would close each, innermost last. A straight quote stands for all of its kind.
    open: Vec<char>,
    last: Option<char>,
    /// Whether the latest text closed something that was not open.
    pub has_stray: bool,
}

impl Enclosures {
    pub fn after(&self, text: &str) -> Self {
        let mut state = Self { has_stray: false, ..self.clone() };
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            let may_open = state.last.is_none_or(|last| {
                is_blank(last) || is_unspaced(last) || opens(last) || "—–-:\"'".contains(last)
            });
            let before_word = chars.peek().is_some_and(|next| next.is_alphabetic());
            let innermost = state.open.last().copied();
            if DOUBLE_QUOTES.contains(c) {
                match innermost {
                    Some('"') => drop(state.open.pop()),
                    _ if may_open => state.open.push('"'),
                    _ => state.has_stray = true,
                }
            } else if SINGLE_QUOTES.contains(c) {
                // Any other is an apostrophe.
                let ends_text = chars.peek().is_none() && state.last.is_some_and(is_blank);
                if may_open && (before_word || ends_text) && c != '’' {
                    state.open.push('\'');
                } else if innermost == Some('\'') && !before_word {
                    state.open.pop();
                }
            } else if opens(c) {
                state.open.extend(closer_of(c));
            } else if innermost == Some(c) {
                state.open.pop();
            } else {
                state.has_stray |= closes(c);
            }
            state.last = Some(c);
        }
        state
    }

    pub fn is_closed(&self) -> bool {
        self.open.is_empty()
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn quotes_and_brackets_are_counted_as_a_reader_would() {
        for (text, depth, has_stray) in [
            ("He said \"go (now", 2, false),
            ("Er sagte „geh“ und »lauf«.", 0, false),
            ("It's the dogs' bone", 0, false),
            ("She wrote 'so it goes", 1, false),
            ("¿Vienes? ¡Ya", 1, false),
            ("if x < 5 or y > 3", 0, false),
            ("他说【注意", 1, false),
            ("fine)", 0, true),
        ] {
            let state = Enclosures::default().after(text);
            assert_eq!((state.depth(), state.has_stray), (depth, has_stray), "{text}");
        }
    }

    #[test]
    fn nested_pairs_close_with_their_last_mark() {
        let brackets: Vec<char> = "([{（《〈【『「¿¡".chars().collect();
        for seed in 0..200 {
            let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(seed);
            let openers: Vec<char> =
                (0..=seed % 6).map(|_| *brackets.choose(&mut random).unwrap()).collect();
            let mut state = Enclosures::default().after(&String::from_iter(&openers));
            for (depth, &opener) in openers.iter().enumerate().rev() {
                state = state.after(&format!(" word{}", closer_of(opener).unwrap()));
                assert_eq!((state.depth(), state.has_stray), (depth, false), "{openers:?}");
            }
        }
    }
}
