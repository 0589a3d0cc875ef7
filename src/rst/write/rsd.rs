//! Discourse dependencies in GUM's ten columns. Each EDU depends on the head of its nucleus, or of
//! the first nucleus (Li et al. 2014). The third column orders one head's dependents from the
//! inside out, which keeps the tree recoverable.

use super::{one_line, units};
use crate::rst::{Nuclearity, Tree};

pub fn write(tree: &Tree) -> String {
    let units = units(tree);
    let mut rows = vec![(0, 0, "ROOT".to_owned()); tree.edus.len()];
    // Each unit's head EDU, and how many dependents that has inside the unit.
    let mut heads: Vec<(usize, usize)> = units.iter().map(|unit| (unit.span.start, 0)).collect();
    for (index, unit) in units.iter().enumerate().rev() {
        let (Some(node), Some((nucleus, other))) = (unit.node, unit.head_and_other()) else {
            continue;
        };
        let (head, height) = heads[nucleus];
        let kind = if node.label.nuclearity == Nuclearity::NN { 'm' } else { 'r' };
        rows[heads[other].0] = (height, head + 1, format!("{}_{kind}", node.label.class));
        heads[index] = (head, height + 1);
    }
    let line = |(edu, (height, head, relation))| {
        format!(
            "{}\t{}\t{height}\t_\t_\t_\t{head}\t{relation}\t_\t_\n",
            edu + 1,
            one_line(tree.edu(edu))
        )
    };
    rows.into_iter().enumerate().map(line).collect()
}
