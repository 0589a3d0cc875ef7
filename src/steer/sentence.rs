//! Where sentences end. Marks say where one may, and the models whether it does, so `Dr.` and `3.5`
//! need no list.

use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

use super::{Next, Scorer};
pub use crate::punct::marks::is_stop;
use crate::text::layout::{self, is_unspaced};

const PAUSES: &str = ",;:，、；：،؛";
const BRACKETS: [(char, char); 8] = [
    ('(', ')'),
    ('[', ']'),
    ('{', '}'),
    ('（', '）'),
    ('「', '」'),
    ('《', '》'),
    ('¿', '?'),
    ('¡', '!'),
];
/// Languages disagree on which of these open.
const DOUBLE_QUOTES: &str = "\"“”„«»";
const SINGLE_QUOTES: &str = "'‘’";
/// Next tokens that are asked whether a sentence goes on.
const WITNESSES: usize = 16;
/// Full stops in a row that may turn out to end no sentence.
const FALSE_STOPS: usize = 4;

pub fn is_pause(c: char) -> bool {
    PAUSES.contains(c)
}

fn is_closer(c: char) -> bool {
    let is_bracket = BRACKETS.iter().any(|(_, closer)| *closer == c) && !is_stop(c);
    is_bracket || DOUBLE_QUOTES.contains(c) || SINGLE_QUOTES.contains(c)
}

/// The last character before any closing quotes and brackets.
pub fn last_mark(text: &str) -> Option<char> {
    text.trim_end().chars().rev().find(|c| !is_closer(*c))
}

/// Whether a text ends in a sentence's mark, with its quotes and brackets closed.
pub fn looks_finished(text: &str) -> bool {
    last_mark(text).is_some_and(is_stop) && Enclosures::default().after(text).is_closed()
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
        let (mut state, mut chars) =
            (Self { has_stray: false, ..self.clone() }, text.chars().peekable());
        while let Some(c) = chars.next() {
            let may_open = state.last.is_none_or(|last| {
                last.is_whitespace() || is_unspaced(last) || "([{—–-:\"“'‘".contains(last)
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
                let ends_prompt =
                    chars.peek().is_none() && state.last.is_some_and(char::is_whitespace);
                if may_open && (before_word || ends_prompt) && c != '’' {
                    state.open.push('\'');
                } else if innermost == Some('\'') && !before_word {
                    state.open.pop();
                }
            } else if let Some((_, closer)) = BRACKETS.iter().find(|(opener, _)| *opener == c) {
                state.open.push(*closer);
            } else if innermost == Some(c) {
                state.open.pop();
            } else {
                state.has_stray |= is_closer(c);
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

/// Whether the mark that `text` ends in is the end of its sentence or clause. `next` is what
/// may come after it.
pub async fn ends_here(scorer: &impl Scorer, text: &str, next: &Next) -> Result<bool> {
    let after_stop = last_mark(text).is_some_and(is_stop);
    let (mut breaks, mut runs_on, mut likeliest) = (0.0, 0.0, None);
    for &(token, log_probability) in next.iter().take(WITNESSES) {
        let piece = scorer.decode(&[token])?;
        let joins =
            piece.starts_with(|c: char| (c.is_alphanumeric() && !is_unspaced(c)) || is_pause(c));
        if scorer.ends_sequence(token) || piece.contains('\n') {
            breaks += log_probability.exp();
        } else if joins || (after_stop && piece.trim_start().starts_with(char::is_lowercase)) {
            runs_on += log_probability.exp();
        } else if piece.contains(char::is_alphabetic) {
            likeliest.get_or_insert(piece);
        }
    }
    match likeliest {
        _ if runs_on > 0.4 => Ok(false),
        Some(word) if after_stop && breaks < 0.05 => {
            let tail = text.unicode_word_indices().rev().take(8).last().map_or(0, |(at, _)| at);
            starts_edu(scorer, &[&text[tail..], &word].concat(), text.len() - tail).await
        }
        _ => Ok(true),
    }
}

/// Whether the segmenter starts an EDU at the first word from the byte `at`.
async fn starts_edu(scorer: &impl Scorer, text: &str, at: usize) -> Result<bool> {
    let word = layout::trim(text, at..text.len()).start;
    Ok(scorer.segment(text).await?.is_none_or(|starts| starts.contains(&word)))
}

/// The text from the start of its last paragraph.
pub fn last_paragraph(text: &str) -> &str {
    let opening = layout::words(text).into_iter().rfind(|word| word.opens_paragraph);
    &text[opening.map_or(0, |word| word.bytes.start)..]
}

/// The text from the start of its last sentence.
pub async fn last_sentence<'a>(scorer: &impl Scorer, text: &'a str) -> Result<&'a str> {
    let text = last_paragraph(text);
    // Unicode's rules would end a sentence at every line of wrapped prose.
    let flat = text.replace(['\n', '\r'], " ");
    let starts: Vec<usize> = flat
        .unicode_sentences()
        .map(|sentence| sentence.as_ptr() as usize - flat.as_ptr() as usize)
        .collect();
    let mut earliest = 0;
    for pair in starts.windows(2).rev().take(FALSE_STOPS) {
        if starts_edu(scorer, &flat[pair[0]..], pair[1] - pair[0]).await? {
            return Ok(&text[pair[1]..]);
        }
        earliest = pair[0];
    }
    Ok(&text[earliest..])
}
