//! Approximate spacing for words whose marks stand apart.

use super::layout::is_unspaced;

/// Gives what goes before each word of a text, in order.
#[derive(Default)]
pub struct Spacer {
    wants_space: bool,
    in_quotes: bool,
}

impl Spacer {
    pub fn gap_before(&mut self, word: &str) -> &'static str {
        let quote = word == "\"";
        self.in_quotes ^= quote;
        let closes =
            word.chars().all(|c| ",.;:!?)]}%»”…".contains(c)) || (quote && !self.in_quotes);
        let opens = word.chars().all(|c| "([{«„¿¡".contains(c)) || (quote && self.in_quotes);
        let is_spaced = self.wants_space && !closes && !word.starts_with(is_unspaced);
        self.wants_space = !opens && !word.ends_with(is_unspaced);
        if is_spaced { " " } else { "" }
    }
}
