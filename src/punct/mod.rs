//! The punctuation model of Li, Wang and Eisner (2019). Each phrase puts a pair of underlying
//! strings of marks, its punctemes, around itself, and a channel rewrites those that meet.

mod analysis;
mod attach;
mod automaton;
pub mod case;
mod channel;
mod chart;
pub mod conllu;
mod inside;
pub mod marks;
mod model;
mod phrases;
mod rephrase;
mod restore;
mod sentence;
mod splitting;
pub mod text;
pub mod training;
mod vocabulary;

pub use analysis::{Analysis, SlotAnalysis, Underlying};
pub use channel::{Direction, Rule};
pub use model::{Attachment, Model};
pub use phrases::Phrases;
pub use rephrase::{Arrangement, Side};
pub use restore::Restoring;
pub use sentence::{Mark, Sentence, Token, Word};

/// The width of the encoder's view of a slot.
pub const VIEW: usize = 32;
/// The most words in a sentence.
pub const LONGEST_SENTENCE: usize = 512;
