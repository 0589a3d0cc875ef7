//! Scores for parsers and for steering.

pub mod parser;
