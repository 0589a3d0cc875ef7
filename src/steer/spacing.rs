//! Keeping `context + prompt + text` correctly spaced.

use crate::rst::layout::is_unspaced;

/// Whether `added` may follow `before`. At the prompt's end (`opening`) it may not run on into the
/// prompt's last word or mark.
pub fn may_follow(before: &str, added: &str, opening: bool) -> bool {
    let doubles_space =
        added.contains("  ") || (before.ends_with(char::is_whitespace) && added.starts_with(' '));
    let runs_on = opening
        && wants_space(before)
        && added.starts_with(|c: char| c.is_alphanumeric() && !is_unspaced(c));
    !added.contains(['\n', '\r', '\t']) && !doubles_space && !runs_on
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

/// What the language model reads. A closing space is dropped: a BPE model expects it on the next token.
pub fn join_context(context: &str, prompt: &str) -> String {
    let gap =
        if wants_space(context) && !prompt.starts_with(char::is_whitespace) { " " } else { "" };
    [context, gap, prompt.trim_end_matches([' ', '\t'])].concat()
}
