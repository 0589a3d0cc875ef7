//! Keeping `context + prompt + text` correctly spaced.

use crate::text::layout::is_unspaced;
use crate::text::spacing::gap;

/// What the language model reads before the completion: the context and prompt, less any closing
/// space, which a BPE model expects on the next token.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub text: String,
    /// Whether the completion must supply that space.
    owes_space: bool,
    /// The byte at which the prompt starts.
    start: usize,
}

impl Prompt {
    pub fn new(context: &str, prompt: &str) -> Self {
        let whole = [context, gap(context, prompt), prompt].concat();
        let text = whole.trim_end_matches([' ', '\t', '\u{a0}']).to_owned();
        let owes_space = text.len() < whole.len()
            && text.ends_with(|c: char| !(c.is_whitespace() || is_unspaced(c)));
        Self { start: text.len().min(whole.len() - prompt.len()), text, owes_space }
    }

    pub(super) fn without_context(&self) -> &str {
        &self.text[self.start..]
    }

    /// As [`Self::may_open`], if a `mark` or none comes first.
    pub(super) fn may_open_after(&self, mark: &str, opening: &str) -> bool {
        if mark.is_empty() { self.may_open(opening) } else { Self::new("", mark).may_open(opening) }
    }

    /// Whether a completion may open so. It may not run on into the prompt's last word or mark.
    pub(super) fn may_open(&self, opening: &str) -> bool {
        // After a hyphen or the like, the language model knows best whether the word goes on.
        let runs_on = opening.starts_with(char::is_alphanumeric)
            && !gap(&self.text, opening).is_empty()
            && !self.text.ends_with(['-', '/', '@']);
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
