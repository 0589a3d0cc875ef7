//! Discourse dependencies in GUM's ten columns. Each EDU depends on the head of its nucleus, or of
//! the first nucleus (Li et al. 2014). The third column orders one head's dependents from the
//! inside out, which keeps the tree recoverable.

use super::{one_line, units};
use crate::rst::{Node, Nuclearity, Tree};

#[derive(Clone, Copy)]
pub(super) struct Dependency<'a> {
    pub node: &'a Node,
    /// An EDU's number, from 1.
    pub head: usize,
    pub height: usize,
}

/// One for each EDU; `None` for the root.
pub(super) fn dependencies(tree: &Tree) -> Vec<Option<Dependency<'_>>> {
    let units = units(tree);
    let mut dependencies = vec![None; tree.edus.len()];
    // Each unit's head EDU, and how many dependents that has inside the unit.
    let mut heads: Vec<(usize, usize)> = units.iter().map(|unit| (unit.span.start, 0)).collect();
    for (index, unit) in units.iter().enumerate().rev() {
        let (Some(node), Some((nucleus, other))) = (unit.node, unit.head_and_other()) else {
            continue;
        };
        let (head, height) = heads[nucleus];
        dependencies[heads[other].0] = Some(Dependency { node, head: head + 1, height });
        heads[index] = (head, height + 1);
    }
    dependencies
}

pub fn write(tree: &Tree) -> String {
    let line = |(edu, dependency)| {
        let (height, head, relation) = match dependency {
            Some(Dependency { node, head, height }) => {
                let kind = if node.label.nuclearity == Nuclearity::NN { 'm' } else { 'r' };
                (height, head, format!("{}_{kind}", node.label.class))
            }
            None => (0, 0, "ROOT".to_owned()),
        };
        format!(
            "{}\t{}\t{height}\t_\t_\t_\t{head}\t{relation}\t_\t_\n",
            edu + 1,
            one_line(tree.edu(edu))
        )
    };
    dependencies(tree).into_iter().enumerate().map(line).collect()
}
