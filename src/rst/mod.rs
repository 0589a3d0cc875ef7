//! Rhetorical Structure Theory: labels, trees, their file formats and their scores.

mod label;
pub mod parseval;
pub mod read;
mod tree;
pub mod write;

pub use label::{Boundary, Label, Nuclearity, PairScores};
pub use tree::{Node, Tree};
