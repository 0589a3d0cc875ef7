//! What a text's markup settles about its tree, before any model reads it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// In order. An EDU starts at each.
    pub breaks: Vec<Break>,
    /// Runs of bytes that no EDU starts inside, in order and apart.
    pub whole: Vec<Range<usize>>,
}

/// A span splits only at the shallowest of its breaks, so what lies between two is a subtree.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Break {
    pub byte: usize,
    pub depth: usize,
    pub role: Role,
}

/// What a break says of the relation across it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Free,
    /// The left side is the heading of the right.
    Heading,
    /// Both sides are sections, and so nuclei.
    Sections,
    /// Both sides are items or rows, and so nuclei on one topic.
    Items,
}

impl Outline {
    /// The whole run that this byte lies inside, past its start.
    pub fn run_around(&self, byte: usize) -> Option<&Range<usize>> {
        let next = self.whole.partition_point(|run| run.end <= byte);
        self.whole.get(next).filter(|run| run.start < byte)
    }
}
