//! Where a sentence may end. A model then says whether it does, so `Dr.` and `3.5` need no list.

use super::layout::{self, is_blank, is_unspaced};
use super::marks::{EMPHASIS, Enclosures, is_stop, may_close};
use super::spacing::leans_back;

/// What the writing says of a sentence's end at one place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// There is no stop.
    Unmarked,
    /// A stop, and then lower case.
    Doubtful,
    Likely,
}

pub fn ending(before: &str, after: &str) -> Ending {
    match last_mark(before).is_some_and(is_stop) {
        false => Ending::Unmarked,
        true if after.trim_start().starts_with(char::is_lowercase) => Ending::Doubtful,
        true => Ending::Likely,
    }
}

/// The last character before any closing quotes, brackets and emphasis.
pub fn last_mark(text: &str) -> Option<char> {
    text.trim_end().chars().rev().find(|&c| !may_close(c) && !EMPHASIS.contains(c))
}

/// Whether the word after `before` would be the first of a sentence.
pub fn opens_sentence(before: &str) -> bool {
    let is_new_paragraph = last_paragraph(&format!("{before}a")) == "a";
    is_new_paragraph || ending(before, "") == Ending::Likely
}

/// Whether a text ends in a stop, with its quotes and brackets closed.
pub fn looks_finished(text: &str) -> bool {
    ending(text, "") == Ending::Likely && Enclosures::of(text).close(text) == text
}

/// The bytes at which a sentence other than the first is [`Ending::Likely`] to start.
pub fn likely_starts(text: &str) -> impl Iterator<Item = usize> {
    let last_letter = text.rfind(char::is_alphanumeric);
    text.char_indices().filter_map(move |(at, c)| {
        let (before, after) = text.split_at(at);
        let is_apart = is_unspaced(c) || before.ends_with(|c| is_blank(c) || is_unspaced(c));
        let opens = is_apart && Some(at) <= last_letter && !is_blank(c) && !leans_back(after);
        (opens && ending(before, after) == Ending::Likely).then_some(at)
    })
}

/// The text from the start of its last paragraph.
pub fn last_paragraph(text: &str) -> &str {
    let opening = layout::words(text).into_iter().rfind(|word| word.opens_paragraph);
    &text[opening.map_or(0, |word| word.bytes.start)..]
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_start_needs_a_stop_a_space_and_no_lower_case() {
        for text in [
            "It cost 3.5 euros, e.g. at www.example.org today.",
            "\"Really?\" he asked. |We saw Dr. |Lee… |(He waved.) |5 came.",
            "下雨了。|他说：“走。”|我们走了。",
            "It rained. (",
        ] {
            let mut marked = text.replace('|', "");
            let starts: Vec<usize> = likely_starts(&marked).collect();
            starts.into_iter().rev().for_each(|at| marked.insert(at, '|'));
            assert_eq!(marked, text);
        }
    }

    #[test]
    fn finished_sentences_are_found_again_however_they_are_joined() {
        let all = ["We left.", "\"Why not?\"", "(It was 3.5 km!)", "¿Vienes?", "So it goes…"];
        assert!(all.into_iter().all(looks_finished) && !looks_finished("He said \"go."));
        let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(0);
        for _ in 0..200 {
            let mut text = String::new();
            let mut starts = Vec::new();
            for _ in 0..random.random_range(1..6) {
                starts.push(text.len());
                text += all.choose(&mut random).unwrap();
                text += [" ", "  ", "\r\n", "\u{a0}"].choose(&mut random).unwrap();
            }
            assert_eq!(likely_starts(&text).collect::<Vec<_>>(), starts[1..], "{text:?}");
        }
    }
}
