//! The words that mark a relation.
//!
//! Each word chooses one of the nodes above its EDU, or none. Its first token gives a score for
//! every feature that such a node could have, and a node's logit is the sum of its features' scores.
//! So a word is scored before the tree is known, and its state need not be kept.

use std::ops::Range;

use candle_core::{Result, Tensor};
use candle_nn::VarBuilder;

use super::Config;
use crate::models::layers::linear;
use crate::ops::{Backend, Linear};
use crate::rst::{Label, Nuclearity, Tree};
use crate::text::Tokens;
use crate::text::layout::{self, is_unspaced};

/// A word may mark only this many of the nearest nodes above it.
pub const REACH: usize = 8;
/// Nodes further up than this are not told apart by their distance.
const DISTANCES: usize = 4;
/// The features of an EDU's place under a node: its distance, and three that are true or false.
const PLACES: usize = DISTANCES * 8;
/// Every score starts here, since few words mark anything.
const PRIOR: f64 = -2.0;

/// A token's scores are one for any node, one for each place, and one for each side of each label.
pub struct SignalHead(Linear);

impl SignalHead {
    pub(super) fn load(
        backend: &Backend,
        config: &Config,
        width: usize,
        weights: &VarBuilder,
    ) -> Result<Option<Self>> {
        let shape = (1 + PLACES + 2 * config.labels.len(), width);
        let layer = || linear(&backend.exact(), weights.pp("signals"), shape, true, 0.1).map(Self);
        config.signals.then(layer).transpose()
    }

    /// A row for each token.
    pub fn scores(&self, states: &Tensor) -> Result<Tensor> {
        self.0.forward(states)? + PRIOR
    }
}

/// The bytes of the word that `token` opens, if it opens one.
pub fn word(text: &str, tokens: &Tokens, token: usize) -> Option<Range<usize>> {
    let is_letter = |c: char| c.is_alphanumeric() && !is_unspaced(c);
    let opening = |token: usize| {
        tokens.starts[token]
            .filter(|&at| !(text[..at].ends_with(is_letter) && text[at..].starts_with(is_letter)))
    };
    let start = opening(token)?;
    let end = (token + 1..tokens.len()).find_map(opening).unwrap_or(text.len());
    Some(layout::trim(text, start..end))
}

/// A node that a word could mark.
pub struct Candidate {
    pub node: usize,
    /// Columns of the word's scores.
    pub features: [usize; 3],
}

/// The candidates of the words of a whole tree.
pub struct Candidates<'a> {
    tree: &'a Tree,
    labels: &'a [Label],
    /// The node above each EDU, and then above each node.
    parents: Vec<Option<usize>>,
}

impl<'a> Candidates<'a> {
    pub fn new(tree: &'a Tree, labels: &'a [Label]) -> Self {
        let edus = tree.edus.len();
        let mut parents = vec![None; edus + tree.nodes.len()];
        for (index, node) in tree.nodes.iter().enumerate() {
            for (child, place) in [(&node.left, index + 1), (&node.right, index + node.left.len())]
            {
                parents[if child.len() == 1 { child.start } else { edus + place }] = Some(index);
            }
        }
        Self { tree, labels, parents }
    }

    /// For a word at this byte, from the nearest.
    pub fn at(&self, byte: usize) -> impl Iterator<Item = Candidate> {
        let edus = &self.tree.edus;
        let edu = edus.partition_point(|edu| edu.end <= byte).min(edus.len() - 1);
        let above =
            std::iter::successors(self.parents[edu], |node| self.parents[edus.len() + node]);
        let mut is_head = true;
        above.take(REACH).enumerate().filter_map(move |(distance, index)| {
            let node = &self.tree.nodes[index];
            let is_right = node.right.contains(&edu);
            let is_first = edu == node.left.start || edu == node.right.start;
            let is_dependent = is_right != (node.label.nuclearity == Nuclearity::SN);
            let flags = [is_first, is_head, is_dependent].map(usize::from);
            let place =
                flags.iter().fold(distance.min(DISTANCES - 1), |place, flag| 2 * place + flag);
            is_head &= !is_dependent;
            let label = self.labels.iter().position(|label| *label == node.label)?;
            let side = 2 * label + usize::from(is_right);
            Some(Candidate { node: index, features: [0, 1 + place, 1 + PLACES + side] })
        })
    }
}

/// The words of a text that could mark a node of some tree, with their scores.
#[derive(Default)]
pub struct Markers(Vec<(Range<usize>, Vec<f32>)>);

impl Markers {
    /// `scores` are those of the tokens from `first` on.
    pub(super) fn extend(
        &mut self,
        text: &str,
        tokens: &Tokens,
        first: usize,
        scores: Vec<Vec<f32>>,
    ) {
        let best = |scores: &[f32]| scores.iter().copied().fold(f32::MIN, f32::max);
        for (token, scores) in (first..).zip(scores) {
            if scores[0] + best(&scores[1..=PLACES]) + best(&scores[1 + PLACES..]) > 0.0 {
                self.0.extend(
                    word(text, tokens, token).filter(|word| !word.is_empty()).zip(Some(scores)),
                );
            }
        }
    }

    /// Replaces the signals of a whole tree over that text. `labels` are the parser's.
    pub fn mark(&self, tree: &mut Tree, labels: &[Label]) {
        let candidates = Candidates::new(tree, labels);
        let choice = |(word, scores): &(Range<usize>, Vec<f32>)| {
            let logits = candidates.at(word.start).map(|Candidate { node, features }| {
                (node, features.iter().map(|&feature| scores[feature]).sum::<f32>())
            });
            let (node, logit) = logits.max_by(|a, b| a.1.total_cmp(&b.1))?;
            (logit > 0.0).then(|| (node, word.clone()))
        };
        let chosen: Vec<_> = self.0.iter().filter_map(choice).collect();
        tree.nodes.iter_mut().for_each(|node| node.signals.clear());
        chosen.into_iter().for_each(|(node, word)| tree.add_signal(node, word));
    }
}
