//! Text as people save it: its words and paragraphs, its Markdown, and CoNLL-U.

pub mod conllu;
pub mod detokenise;
pub mod layout;
pub mod markdown;
mod outline;

pub use outline::{Break, Outline, Role};

/// The byte of `text` at which its slice `part` starts.
fn offset(text: &str, part: &str) -> usize {
    part.as_ptr() as usize - text.as_ptr() as usize
}
