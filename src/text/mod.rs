//! Text as people save it: its marks, spaces, sentences and tokens, its Markdown, and CoNLL-U.

pub mod conllu;
pub mod file;
pub mod layout;
pub mod markdown;
pub mod marks;
mod outline;
pub mod sentences;
pub mod spacing;
mod tokens;

pub use outline::{Break, Outline, Role};
pub use tokens::{TokenRules, Tokens, WordTokenizer};

/// The byte of `text` at which its slice `part` starts.
fn offset(text: &str, part: &str) -> usize {
    part.as_ptr() as usize - text.as_ptr() as usize
}
