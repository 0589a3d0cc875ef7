//! A binary discourse tree, kept flat so that no depth needs recursion.

use std::ops::Range;

use super::Label;

/// A relation between two adjacent runs of EDUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub left: Range<usize>,
    pub right: Range<usize>,
    pub label: Label,
    /// The parser's belief in the label; 1 in a treebank.
    pub probability: f32,
}

impl Node {
    pub fn span(&self) -> Range<usize> {
        self.left.start..self.right.end
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree {
    pub text: String,
    /// Byte ranges of `text`.
    pub edus: Vec<Range<usize>>,
    /// Root first and depth first.
    pub nodes: Vec<Node>,
}

impl Tree {
    pub fn edu(&self, index: usize) -> &str {
        &self.text[self.edus[index].clone()]
    }

    /// The bytes of `text` that a run of EDUs covers.
    pub fn extent(&self, edus: &Range<usize>) -> Range<usize> {
        self.edus[edus.start].start..self.edus[edus.end - 1].end
    }

    /// Appends an EDU, with `gap` before it unless it is the first.
    pub fn push_edu(&mut self, gap: &str, edu: &str) {
        if !self.edus.is_empty() {
            self.text.push_str(gap);
        }
        self.edus.push(self.text.len()..self.text.len() + edu.len());
        self.text.push_str(edu);
    }

    /// Whether the nodes join all the EDUs. Some corpora give only pairs.
    pub fn is_whole(&self) -> bool {
        let rooted = self.nodes.first().is_none_or(|root| root.span().len() == self.edus.len());
        rooted && self.nodes.len() + 1 == self.edus.len()
    }
}
