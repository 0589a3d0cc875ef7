//! A binary discourse tree, kept flat so that no depth needs recursion.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Label;
use crate::text::conllu;
use crate::text::layout::{is_blank, trim};
use crate::text::markdown::Prose;

/// A relation between two adjacent runs of EDUs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub left: Range<usize>,
    pub right: Range<usize>,
    pub label: Label,
    /// The parser's belief in the label; 1 in a treebank.
    pub probability: f32,
    /// A finer relation, inside the label's class.
    pub sense: Option<String>,
    /// The bytes of the words that mark the relation, in order.
    pub signals: Vec<Range<usize>>,
}

impl Node {
    /// A certain relation, with no sense and no signals.
    pub fn new(left: Range<usize>, right: Range<usize>, label: Label) -> Self {
        Self { left, right, label, probability: 1.0, sense: None, signals: Vec::new() }
    }

    pub fn span(&self) -> Range<usize> {
        self.left.start..self.right.end
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    pub text: String,
    /// Byte ranges of `text`.
    pub edus: Vec<Range<usize>>,
    /// Root first and depth first.
    pub nodes: Vec<Node>,
    /// The document that `text` was put together from, if it came as CoNLL-U.
    pub conllu: Option<Arc<conllu::Document>>,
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

    /// Gives a node one more word, after any that it has. Neighbouring words make one signal.
    pub fn add_signal(&mut self, node: usize, word: Range<usize>) {
        let signals = &mut self.nodes[node].signals;
        match signals.last_mut() {
            Some(last) if self.text[last.end..word.start].chars().all(is_blank) => {
                last.end = word.end
            }
            _ => signals.push(word),
        }
    }

    /// Moves a tree over `prose` to the Markdown that it came from. The EDUs take in all the markup.
    pub fn move_to_source(&mut self, prose: &Prose, source: String) {
        let inner = self.edus[1..].iter().map(|edu| prose.opening(edu.start));
        let cuts: Vec<usize> = [0].into_iter().chain(inner).chain([source.len()]).collect();
        self.edus = cuts.windows(2).map(|cut| trim(&source, cut[0]..cut[1])).collect();
        for node in &mut self.nodes {
            node.signals = node.signals.iter().filter_map(|signal| prose.source(signal)).collect();
        }
        self.text = source;
    }

    /// Whether the nodes join all the EDUs. Some corpora give only pairs.
    pub fn is_whole(&self) -> bool {
        let rooted = self.nodes.first().is_none_or(|root| root.span().len() == self.edus.len());
        rooted && self.nodes.len() + 1 == self.edus.len()
    }
}
