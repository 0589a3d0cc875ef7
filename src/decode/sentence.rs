//! Asking the models whether a sentence ends where its marks say that it may.

use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

use super::{Next, PairScorer, Scorer};
use crate::text::layout::{self, is_unspaced};
use crate::text::marks::is_clause_mark;
use crate::text::sentences::{Ending, ending, last_paragraph, likely_starts};

/// Next tokens that are asked whether a sentence goes on.
const WITNESSES: usize = 16;
/// Full stops in a row that may turn out to end no sentence.
const FALSE_STOPS: usize = 4;

/// Whether the mark that `text` ends in is the end of its sentence or clause. `next` is what
/// may come after it.
pub async fn ends_here(scorer: &impl Scorer, text: &str, next: &Next) -> Result<bool> {
    let after_stop = ending(text, "") == Ending::Likely;
    let mut breaks = 0.0;
    let mut runs_on = 0.0;
    let mut all = 0.0;
    let mut likeliest = None;
    for &(token, log_probability) in next.iter().take(WITNESSES) {
        let piece = scorer.decode(&[token])?;
        all += log_probability.exp();
        let joins = piece
            .starts_with(|c: char| (c.is_alphanumeric() && !is_unspaced(c)) || is_clause_mark(c));
        if scorer.ends_sequence(token) || piece.contains('\n') {
            breaks += log_probability.exp();
        } else if joins || ending(text, &piece) == Ending::Doubtful {
            runs_on += log_probability.exp();
        } else if piece.contains(char::is_alphabetic) {
            likeliest.get_or_insert(piece);
        }
    }
    match likeliest {
        _ if runs_on > all / 2.0 => Ok(false),
        Some(word) if after_stop && breaks < 0.05 => {
            let tail = text.unicode_word_indices().rev().take(8).last().map_or(0, |(at, _)| at);
            starts_edu(scorer, &[&text[tail..], &word].concat(), text.len() - tail).await
        }
        _ => Ok(true),
    }
}

/// Whether the segmenter starts an EDU at the first word from the byte `at`.
async fn starts_edu(scorer: &impl PairScorer, text: &str, at: usize) -> Result<bool> {
    let word = layout::trim(text, at..text.len()).start;
    Ok(scorer.segment(text).await?.is_none_or(|starts| starts.contains(&word)))
}

/// The text from the start of its last sentence.
pub async fn last_sentence<'a>(scorer: &impl PairScorer, text: &'a str) -> Result<&'a str> {
    let text = last_paragraph(text);
    // A line break in wrapped prose is no sign of a new EDU.
    let flat = text.replace(['\n', '\r'], " ");
    let starts: Vec<usize> = [0].into_iter().chain(likely_starts(text)).collect();
    let mut earliest = 0;
    for pair in starts.windows(2).rev().take(FALSE_STOPS) {
        if starts_edu(scorer, &flat[pair[0]..], pair[1] - pair[0]).await? {
            return Ok(&text[pair[1]..]);
        }
        earliest = pair[0];
    }
    Ok(&text[earliest..])
}
