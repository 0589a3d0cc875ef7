//! How much a text repeats itself or what came before it. Small models love to.

use unicode_segmentation::UnicodeSegmentation;

/// Words are compared by this many letters, so that an inflection hides no echo.
const STEM: usize = 4;
/// The last words, which a reader still has in the ear.
const NEAR: usize = 60;

type Stem = [char; STEM];

pub struct Echo(Vec<Stem>);

impl Echo {
    pub fn new(before: &str) -> Self {
        let words: Vec<Stem> = stems(before).collect();
        Self(words[words.len().saturating_sub(NEAR)..].to_vec())
    }

    /// One for each word of `text` that was said before, and one for each pair of words.
    pub fn repeats(&self, text: &str) -> f32 {
        let words: Vec<Stem> = self.0.iter().copied().chain(stems(text)).collect();
        let at_word = |end: usize| {
            let recurs = |count: usize| {
                end > count
                    && words[..end - 1].windows(count).any(|run| *run == words[end - count..end])
            };
            // Short words recur in any prose.
            f32::from(words[end - 1][STEM - 1] != ' ' && recurs(1)) + f32::from(recurs(2))
        };
        (self.0.len() + 1..=words.len()).map(at_word).sum()
    }

    /// [`Self::repeats`] for each word, but for those of its `opening`, which may finish a name.
    pub fn rate(&self, text: &str, opening: &str) -> f32 {
        (self.repeats(text) - self.repeats(opening)).max(0.0) / stems(text).count().max(1) as f32
    }
}

/// Whether it says the same two or more words twice running.
pub fn stutters(text: &str) -> bool {
    let words: Vec<&str> = text.unicode_words().collect();
    (2..=words.len() / 2)
        .any(|count| words.windows(2 * count).any(|run| run[..count] == run[count..]))
}

fn stems(text: &str) -> impl Iterator<Item = Stem> {
    text.unicode_words().map(|word| {
        let mut letters = word.chars().flat_map(char::to_lowercase);
        std::array::from_fn(|_| letters.next().unwrap_or(' '))
    })
}
