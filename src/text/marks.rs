//! What each mark does: end a sentence or a clause, or open or close a bracket or quote.

use unicode_categories::UnicodeCategories;

use super::layout::{is_blank, is_unspaced};

pub const APOSTROPHES: [char; 2] = ['\'', '’'];
/// Languages disagree on which of these open.
const DOUBLE_QUOTES: &str = "\"“”„«»";
const SINGLE_QUOTES: &str = "'‘’";
/// Markdown's, alone or in a run.
pub const EMPHASIS: &str = "*_`";
/// A mark that opens, and at the same place the one that closes it. Spanish questions end in a stop.
const OPENERS: &str = "([{<（《〈【『「“‘«„¿¡";
const CLOSERS: &str = ")]}>）》〉】』」”’»“?!";

pub fn is_stop(c: char) -> bool {
    ".!?…。！？।؟۔".contains(c)
}

pub fn is_clause_mark(c: char) -> bool {
    ",;:，、；：،؛".contains(c)
}

/// The comma and the full stop of the script that `text` ends in.
pub fn comma_and_stop(text: &str) -> [&'static str; 2] {
    if text.ends_with(is_unspaced) { ["，", "。"] } else { [",", "."] }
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

/// The quotes, brackets and Markdown emphasis that a text has left open.
#[derive(Clone, Default)]
pub struct Enclosures {
    /// What would close each, innermost last.
    open: Vec<String>,
    last: Option<char>,
    /// The marks that closed something that was not open.
    pub strays: usize,
}

/// Whether what it closes may have opened nothing, as in 'em, _init and *args.
fn is_optional(closer: &str) -> bool {
    ["'", "_", "*"].contains(&closer)
}

impl Enclosures {
    pub fn of(text: &str) -> Self {
        Self::default().after(text)
    }

    /// A mark is read by its neighbours, so the text so far must not end in one.
    pub fn after(mut self, mut text: &str) -> Self {
        while let Some(c) = text.chars().next() {
            let rest = if EMPHASIS.contains(c) {
                text.trim_start_matches(c)
            } else {
                &text[c.len_utf8()..]
            };
            let mark = &text[..text.len() - rest.len()];
            let may_open = self.last.is_none_or(|last| {
                is_blank(last) || is_unspaced(last) || opens(last) || "—–-:\"'*".contains(last)
            });
            let before_word = rest.starts_with(char::is_alphabetic);
            let closes_it = |closer: &String| match c {
                _ if DOUBLE_QUOTES.contains(c) => {
                    closer.starts_with(|own| DOUBLE_QUOTES.contains(own))
                }
                _ if SINGLE_QUOTES.contains(c) => closer == "'" && !before_word,
                _ => closer == mark,
            };
            let innermost =
                self.open.iter().rposition(|closer| closes_it(closer) || !is_optional(closer));
            if let Some(at) = innermost.filter(|&at| closes_it(&self.open[at])) {
                self.open.truncate(at);
            } else if DOUBLE_QUOTES.contains(c) {
                self.open.extend(may_open.then(|| closer_of(c).unwrap_or(c).into()));
                self.strays += usize::from(!may_open);
            } else if SINGLE_QUOTES.contains(c) {
                self.open.extend((may_open && before_word && c != '’').then(|| "'".into()));
            } else if EMPHASIS.contains(c) {
                self.open.extend((may_open && before_word).then(|| mark.into()));
            } else if opens(c) {
                // Straight after a colon, it is the mouth of a face.
                let is_face = self.last.is_some_and(|last| ":;-".contains(last)) && !before_word;
                self.open.extend(closer_of(c).filter(|_| !is_face).map(String::from));
            } else {
                self.strays += usize::from(closes(c));
            }
            (self.last, text) = (Some(c), rest);
        }
        self
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// A sentence with all these closed: quotes after its stop, and the others before it.
    pub fn close(&self, sentence: &str) -> String {
        let words = sentence.trim_end_matches(is_stop);
        let mut stop = &sentence[words.len()..];
        let mut closed = words.to_owned();
        for closer in self.open.iter().rev().filter(|closer| !is_optional(closer)) {
            if closer.starts_with(|c| DOUBLE_QUOTES.contains(c)) {
                closed += std::mem::take(&mut stop);
            } else if closer.starts_with(is_stop) {
                stop = "";
            }
            closed += closer;
        }
        closed + stop
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn quotes_and_brackets_are_counted_as_a_reader_would() {
        for (text, closed, strays) in [
            ("He said \"go (now.", "He said \"go (now).\"", 0),
            ("She wrote “so it goes!", "She wrote “so it goes!”", 0),
            ("Ya, ¿vienes.", "Ya, ¿vienes?", 0),
            ("It is **never on.", "It is **never on**.", 0),
            ("他说【注意。", "他说【注意】。", 0),
            ("Er sagte „geh“ und »lauf«.", "", 0),
            ("It's the dogs' bone, so tell 'em in the '90s.", "", 0),
            ("Sad :( but *so* true, 2 * 3 in a_b.", "", 0),
            ("\"Get 'em,\" he said (all of 'em), with *args and _init.", "", 0),
            ("if x < 5 or y > 3", "", 0),
            ("1) fine", "", 1),
        ] {
            let state = Enclosures::of(text);
            let closed = if closed.is_empty() { text } else { closed };
            assert_eq!((&state.close(text)[..], state.strays), (closed, strays));
        }
    }

    #[test]
    fn nested_pairs_close_with_their_last_mark() {
        let brackets: Vec<char> = "([{（《〈【『「¿¡".chars().collect();
        for seed in 0..200 {
            let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(seed);
            let openers: Vec<char> =
                (0..=seed % 6).map(|_| *brackets.choose(&mut random).unwrap()).collect();
            let mut text = String::from_iter(&openers);
            for (depth, &opener) in openers.iter().enumerate().rev() {
                text += &format!(" word{}", closer_of(opener).unwrap());
                let state = Enclosures::of(&text);
                assert_eq!((state.depth(), state.strays), (depth, 0), "{text}");
            }
        }
    }
}
