//! Where a space goes.

use unicode_categories::UnicodeCategories;

use super::layout::{is_blank, is_unspaced};
use super::marks::{APOSTROPHES, closes, is_clause_mark, is_stop, opens};

/// What stands between two words, marks or longer pieces of one text.
pub fn gap(before: &str, after: &str) -> &'static str {
    let is_spaced = |c: char| !(is_blank(c) || is_unspaced(c));
    let touch = leans_forward(before, after) || leans_back(after);
    if before.ends_with(is_spaced) && after.starts_with(is_spaced) && !touch { " " } else { "" }
}

/// Whether the end of `before` belongs to the word after it.
fn leans_forward(before: &str, after: &str) -> bool {
    let mut chars = before.chars();
    let Some(last) = chars.next_back() else { return false };
    let starts_word = chars.next_back().is_none_or(|c| is_blank(c) || opens(c));
    match last {
        // An apostrophe alone is a possessive.
        '"' | '\'' => starts_word && before != "'",
        '—' => !starts_word,
        _ if last == '#' || last.is_symbol_currency() => {
            starts_word && after.starts_with(char::is_numeric)
        }
        _ => opens(last),
    }
}

/// Whether the start of `after` belongs to the word before it.
pub(super) fn leans_back(after: &str) -> bool {
    let mut chars = after.chars();
    let Some(first) = chars.next() else { return false };
    let ends = is_stop(first) || is_clause_mark(first) || closes(first) || first == '%';
    // As in ".5" and "’tis".
    let opens_word = ".’»".contains(first) && chars.next().is_some_and(char::is_alphanumeric);
    let clitic = after.strip_prefix(['n', 'N']).unwrap_or(after).strip_prefix(APOSTROPHES);
    (ends && !opens_word)
        || clitic.is_some_and(|end| end.len() <= 2 && end.chars().all(char::is_alphabetic))
}

/// Gives what goes before each token of a text, in order. Straight quotes take turns to open and close.
#[derive(Default)]
pub struct Spacer<'a> {
    last: &'a str,
    in_quotes: bool,
}

impl<'a> Spacer<'a> {
    pub fn gap_before(&mut self, mut token: &'a str) -> &'static str {
        if token == "\"" {
            self.in_quotes = !self.in_quotes;
            token = if self.in_quotes { "“" } else { "”" };
        }
        gap(std::mem::replace(&mut self.last, token), token)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// Each text is cut at every `|`, and at every space.
    const TEXTS: [&str; 9] = [
        "I learned C# because it pays|.",
        "It cost 5 € or $|6|, up 7|% in all|.",
        "Use .NET (|or not|) today|!",
        "I do|n't know Anna|'s dog|.",
        "the dogs|' bone",
        "He said|, \"|go|.|\" She went|.",
        "¿|Vienes|? «|Sí|»|.",
        "pre- and post-war — so cheap—|but good",
        "下雨了|。|我们|用|Rust|写",
    ];

    #[test]
    fn tokens_are_spaced_as_they_were_written() {
        for text in TEXTS {
            let mut spacer = Spacer::default();
            let spaced = text.split([' ', '|']).flat_map(|token| [spacer.gap_before(token), token]);
            assert_eq!(spaced.collect::<String>(), text.replace('|', ""));
        }
    }

    #[test]
    fn a_straight_quote_leans_on_what_it_encloses() {
        assert_eq!(gap("He said: \"", "We left"), "");
        assert_eq!(gap("They call it \"home\"", "but"), " ");
        assert_eq!(gap("He said,", "\"Go.\""), " ");
    }

    #[test]
    fn a_gap_never_doubles_a_space_or_lets_two_words_fuse() {
        let pieces: Vec<&str> = TEXTS.iter().flat_map(|text| text.split([' ', '|'])).collect();
        let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(0);
        for _ in 0..2000 {
            let [a, b, c] = [(); 3].map(|()| *pieces.choose(&mut random).unwrap());
            let before = [a, gap(a, b), b].concat();
            let space = gap(&before, c);
            assert_eq!(gap(&format!("{before}{space}"), c), "");
            assert_eq!(gap(&before, &format!("{space}{c}")), "");
            let is_letter = |c: char| c.is_ascii_alphanumeric();
            let would_fuse = before.ends_with(is_letter) && c.starts_with(is_letter) && c != "n't";
            assert!(!would_fuse || space == " ", "{before:?} {c:?}");
        }
    }
}
