//! Segmentation F1 and original Parseval (Morey et al. 2017), micro-averaged.

use std::collections::{HashMap, HashSet};
use std::iter::Sum;
use std::ops::AddAssign;

use serde::Serialize;

use super::{Node, Tree};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub matched: usize,
    pub predicted: usize,
    pub gold: usize,
}

impl Counts {
    /// In percent; `None` when there was nothing to find.
    pub fn f1(self) -> Option<f64> {
        (self.gold > 0).then(|| 200.0 * self.matched as f64 / (self.predicted + self.gold) as f64)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.matched += other.matched;
        self.predicted += other.predicted;
        self.gold += other.gold;
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Parseval {
    pub segmentation: Counts,
    pub span: Counts,
    pub nuclearity: Counts,
    pub relation: Counts,
    pub full: Counts,
    /// As `full`, with the sense for the class. It counts only where both trees have senses.
    pub sense: Counts,
}

impl Parseval {
    /// Both trees are over the same text. A gold tree that is not whole counts for segmentation only.
    /// Returns whether each predicted node is right, where that can be told.
    pub fn add(&mut self, predicted: &Tree, gold: &Tree) -> Vec<bool> {
        // The text's own end is no decision, so it is left out.
        let ends = |tree: &Tree| -> HashSet<usize> {
            tree.edus.iter().rev().skip(1).map(|edu| edu.end).collect()
        };
        let found = ends(predicted);
        let wanted = ends(gold);
        let matched = found.intersection(&wanted).count();
        self.segmentation += Counts { matched, predicted: found.len(), gold: wanted.len() };
        if !gold.is_whole() {
            return Vec::new();
        }
        let nodes: HashMap<_, _> =
            gold.nodes.iter().map(|node| (gold.extent(&node.span()), node)).collect();
        let mut matched = [0; 5];
        let mut are_right = vec![false; predicted.nodes.len()];
        for (node, is_right) in predicted.nodes.iter().zip(&mut are_right) {
            if let Some(Node { label, sense, .. }) = nodes.get(&predicted.extent(&node.span())) {
                let nuclearity = label.nuclearity == node.label.nuclearity;
                let relation = label.class == node.label.class;
                *is_right = nuclearity && relation;
                for (count, hit) in matched.iter_mut().zip([
                    true,
                    nuclearity,
                    relation,
                    nuclearity && relation,
                    nuclearity && *sense == node.sense,
                ]) {
                    *count += usize::from(hit);
                }
            }
        }
        let measures = [&mut self.span, &mut self.nuclearity, &mut self.relation, &mut self.full];
        let has_senses = |tree: &Tree| tree.nodes.iter().any(|node| node.sense.is_some());
        let sense = (has_senses(gold) && has_senses(predicted)).then_some(&mut self.sense);
        for (counts, matched) in measures.into_iter().chain(sense).zip(matched) {
            *counts += Counts { matched, predicted: predicted.nodes.len(), gold: gold.nodes.len() };
        }
        are_right
    }
}
