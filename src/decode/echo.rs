//! What it costs a text to repeat itself or its prompt. Small models love to.

use std::collections::HashSet;

use unicode_segmentation::UnicodeSegmentation;

/// Words are compared by this many letters, so that an inflection hides no echo.
const STEM: usize = 4;
/// The prompt's last words, which a reader still has in the ear.
const NEAR: usize = 40;
/// In nats.
const WORD_COST: f32 = 1.5;
const PAIR_COST: f32 = 1.5;

type Stem = [char; STEM];

pub struct Echo {
    near: Vec<Stem>,
    runs: HashSet<Vec<Stem>>,
}

impl Echo {
    pub fn new(prompt: &str) -> Self {
        let words: Vec<Stem> = stems(prompt).collect();
        let runs = words.windows(5).map(<[Stem]>::to_vec).collect();
        Self { near: words[words.len().saturating_sub(NEAR)..].to_vec(), runs }
    }

    /// `None` if `text` says two words twice running, or repeats three near words in a row or five from anywhere in the prompt.
    pub fn cost(&self, text: &str) -> Option<f32> {
        let words: Vec<Stem> = self.near.iter().copied().chain(stems(text)).collect();
        let mut cost = 0.0;
        for end in self.near.len() + 1..=words.len() {
            let repeats = |count: usize| {
                end > count
                    && words[..end - 1].windows(count).any(|run| *run == words[end - count..end])
            };
            let stutters = end >= 4 && words[end - 4..end - 2] == words[end - 2..end];
            if stutters || repeats(3) || self.runs.contains(&words[end.saturating_sub(5)..end]) {
                return None;
            }
            // Short words recur in any prose.
            let counts =
                words[end - 1][STEM - 1] != ' ' || words[..end - 1].last() == Some(&words[end - 1]);
            cost += f32::from(counts && repeats(1)) * WORD_COST + f32::from(repeats(2)) * PAIR_COST;
        }
        Some(cost)
    }
}

fn stems(text: &str) -> impl Iterator<Item = Stem> {
    text.unicode_words().map(|word| {
        let mut letters = word.chars().flat_map(char::to_lowercase);
        std::array::from_fn(|_| letters.next().unwrap_or(' '))
    })
}
