//! Keeping `context + prompt + text` correctly spaced.

use super::sentence::{is_pause, is_stop};
use crate::text::layout::is_unspaced;

/// What the language model reads before the completion: the context and prompt, less any closing
/// space, which a BPE model expects on the next token.
#[derive(Clone, Debug)]
pub struct Lead {
    pub text: String,
    /// Whether the completion must supply that space.
    owes_space: bool,
    /// The byte at which the prompt starts.
    prompt: usize,
}

impl Lead {
    pub fn new(context: &str, prompt: &str) -> Self {
        let whole = [context, gap(context, prompt), prompt].concat();
        let text = whole.trim_end_matches([' ', '\t', '\u{a0}']).to_owned();
        let owes_space = text.len() < whole.len()
            && text.ends_with(|c: char| !(c.is_whitespace() || is_unspaced(c)));
        Self { prompt: text.len().min(whole.len() - prompt.len()), text, owes_space }
    }

    /// The text without its context.
    pub(super) fn prompt(&self) -> &str {
        &self.text[self.prompt..]
    }

    /// Whether a completion may open so. It may not run on into the prompt's last word or mark.
    pub(super) fn may_open(&self, opening: &str) -> bool {
        let runs_on = wants_space(&self.text)
            && opening.starts_with(|c: char| c.is_alphanumeric() && !is_unspaced(c));
        // On a blank page, a lower-case start is the start of source code.
        let starts_badly =
            self.text.is_empty() && opening.starts_with(|c: char| c.is_lowercase() || c == ' ');
        !starts_badly
            && may_follow(&self.text, opening)
            && if self.owes_space { opening.starts_with(' ') } else { !runs_on }
    }
}

/// Whether `added` keeps a text on one line, singly spaced and in whole characters.
pub fn may_follow(before: &str, added: &str) -> bool {
    let doubles_space =
        added.contains("  ") || (before.ends_with(char::is_whitespace) && added.starts_with(' '));
    !added.contains(['\n', '\r', '\t', char::REPLACEMENT_CHARACTER]) && !doubles_space
}

/// What must stand between two texts.
pub fn gap(before: &str, after: &str) -> &'static str {
    if wants_space(before)
        && after.starts_with(|c: char| !(c.is_whitespace() || is_pause(c) || is_stop(c)))
    {
        " "
    } else {
        ""
    }
}

/// Whether a word after `text` needs a space before it.
fn wants_space(text: &str) -> bool {
    let mut last = text.chars().rev();
    match last.next() {
        Some('"' | '\'') => last.next().is_some_and(|inner| !inner.is_whitespace()),
        Some(c) => !(c.is_whitespace() || is_unspaced(c) || "([{“‘«„¿¡-—/$£€#@".contains(c)),
        None => false,
    }
}
