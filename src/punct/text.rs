//! Plain text as words and marks. Every character keeps its place.

use unicode_categories::UnicodeCategories;

use super::{Mark, Sentence, Token, Word, marks};
use crate::text::layout::{self, is_blank};
use crate::text::marks::APOSTROPHES;

/// Unicode calls these punctuation, but they are read out as words or belong to one.
const SPOKEN: &str = "#%&@*/\\_§‰¶†";

/// These part two words even without spaces.
const PARTING: [&str; 4] = ["—", "--", "...", "…"];

fn is_mark(c: char) -> bool {
    c.is_punctuation() && !SPOKEN.contains(c)
}

/// A token, and if it is a mark, whether it leans on a word after it or before it.
type Piece<'a> = (&'a str, &'a str, Option<Option<bool>>);

fn assemble(pieces: &[Piece]) -> Sentence {
    let leanings = pieces.iter().filter_map(|&(_, form, leaning)| Some((form, leaning?)));
    let mut sentence = Sentence::default();
    let mut kinds = marks::kinds(leanings).into_iter();
    for &(gap, form, leaning) in pieces {
        match leaning.and_then(|_| kinds.next()) {
            Some(kind) => sentence.push_mark(Token::new(gap, form), kind),
            None => sentence.push_word(Word { token: Token::new(gap, form), ..Word::default() }),
        }
    }
    sentence
}

/// One sentence, from its words and any marks among them.
pub fn from_words(words: &[String]) -> Sentence {
    let mut pieces = Vec::new();
    for form in words {
        // A word keeps its last dot and its apostrophes, as in "Dr." and "'s".
        let [before, word, after] = peel(form, &mut false);
        match word {
            "" => pieces.push(("", &form[..], Some(None))),
            _ if ["", "'", "’"].contains(&before) && ["", "."].contains(&after) => {
                pieces.push(("", form, None))
            }
            _ => push_parts(&mut pieces, "", [before, word, after]),
        }
    }
    // An apostrophe alone, with no partner, is a possessive.
    if let [only] = &mut pieces.iter_mut().filter(|piece| piece.1 == "'").collect::<Vec<_>>()[..] {
        only.2 = None;
    }
    let mut sentence = assemble(&pieces);
    sentence.respace();
    sentence
}

/// Each paragraph as one sentence without a tree, and the white space after the last. Marks with no
/// word in their paragraph go with a neighbour.
pub fn paragraphs(text: &str) -> (Vec<Sentence>, &str) {
    let mut blocks = Vec::<Vec<Piece>>::new();
    let mut block = Vec::new();
    let mut end = 0;
    let mut has_word = false;
    let mut in_quote = false;
    for chunk in layout::words(text) {
        if chunk.opens_paragraph && has_word {
            blocks.push(std::mem::take(&mut block));
            (has_word, in_quote) = (false, false);
        }
        let mut gap = &text[end..chunk.bytes.start];
        end = chunk.bytes.end;
        for peeled in parts(&text[chunk.bytes]).map(|part| peel(part, &mut in_quote)) {
            has_word |= !peeled[1].is_empty();
            push_parts(&mut block, std::mem::take(&mut gap), peeled);
        }
    }
    match blocks.last_mut() {
        Some(last) if !has_word => last.append(&mut block),
        _ => blocks.extend(has_word.then_some(block)),
    }
    (blocks.iter().map(|block| assemble(block)).collect(), &text[end..])
}

fn push_parts<'a>(
    pieces: &mut Vec<Piece<'a>>,
    mut gap: &'a str,
    [before, word, after]: [&'a str; 3],
) {
    let marks =
        |edge, opens| runs(edge).map(move |run| (run, Some((!word.is_empty()).then_some(opens))));
    let own = marks(before, true).chain((!word.is_empty()).then_some((word, None)));
    pieces.extend(
        own.chain(marks(after, false))
            .map(|(form, leaning)| (std::mem::take(&mut gap), form, leaning)),
    );
}

/// Cuts after each dash or ellipsis that stands between two words.
fn parts(chunk: &str) -> impl Iterator<Item = &str> {
    let is_address = chunk.contains("://");
    let starts = chunk.char_indices().filter(move |&(at, _)| {
        !is_address
            && chunk[at..]
                .strip_prefix(['"', '“', '('])
                .unwrap_or(&chunk[at..])
                .starts_with(char::is_alphanumeric)
            && PARTING.iter().any(|mark| chunk[..at].ends_with(mark))
            && chunk.starts_with(|c: char| c != '-')
    });
    let mut start = 0;
    starts
        .map(|(at, _)| at)
        .chain([chunk.len()])
        .map(move |end| &chunk[std::mem::replace(&mut start, end)..end])
}

/// The marks before a word, the word, and the marks after it.
fn peel<'a>(part: &'a str, in_quote: &mut bool) -> [&'a str; 3] {
    let mut start = part.len() - part.trim_start_matches(is_mark).len();
    let mut end = part.trim_end_matches(is_mark).len().max(start);
    let before = &part[..start];
    let word = &part[start..end];
    if !word.is_empty() {
        // A sign and a decimal point belong to the word, and so does the elision in '90s.
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        if before.ends_with('-') && !before.ends_with("--") && is_number
            || before == "."
            || (before == "'" && is_number)
        {
            start -= 1;
        }
        *in_quote |= part[..start].contains(['\'', '‘']);
        // Outside single quotes, an apostrophe belongs to the word. So does a bracket that it opened.
        let next = part[end..].chars().next();
        let closes_own = next == Some(')') && word.matches('(').count() > word.matches(')').count();
        if closes_own || next.is_some_and(|c| APOSTROPHES.contains(&c) && !*in_quote) {
            end += next.map_or(0, char::len_utf8);
        }
        // As in "U.S." and "e.g."
        let initials = part[start..end].rsplit_once('.').map(|(_, last)| last);
        if initials
            .is_some_and(|last| last.chars().count() == 1 && last.starts_with(char::is_alphabetic))
            && runs(&part[end..]).next() == Some(".")
        {
            end += 1;
        }
    }
    *in_quote &= !part[end..].contains(APOSTROPHES);
    [&part[..start], &part[start..end], &part[end..]]
}

/// "..." and "!!" are one mark each.
fn runs(mut marks: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = marks.chars().next()?;
        let rest = if ".!?-".contains(first) {
            marks.trim_start_matches(first)
        } else {
            &marks[first.len_utf8()..]
        };
        let run = &marks[..marks.len() - rest.len()];
        marks = rest;
        Some(run)
    })
}

/// A text as the marks before its first word, the rest, and the marks after its last word. Marks
/// with no word count as before.
pub fn edge_marks(text: &str) -> (Vec<Mark>, &str, Vec<Mark>) {
    let peeled = |chunk| peel(chunk, &mut false);
    let first = text.split(is_blank).next().map_or([""; 3], peeled);
    let [_, _, after] = text.rsplit(is_blank).next().map_or([""; 3], peeled);
    let marks = |edge, opens| {
        let pieces: Vec<Piece> = runs(edge).map(|run| ("", run, Some(Some(opens)))).collect();
        assemble(&pieces).slots.swap_remove(0)
    };
    let rest = &text[first[0].len()..text.len() - after.len()];
    (marks(first[0], !first[1].is_empty()), rest, marks(after, false))
}
