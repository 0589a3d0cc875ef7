//! A tree drawn for a terminal.

use super::{one_line, units};
use crate::rst::Tree;

/// Only a line's innermost branches are drawn.
const MOST_BRANCHES: usize = 24;

pub fn outline(tree: &Tree) -> String {
    let (mut out, units) = (String::new(), units(tree));
    // For each ancestor below the root, whether its branch goes on downwards.
    let mut continuing: Vec<bool> = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        if let Some(link) = &unit.link {
            continuing.truncate(unit.depth - 1);
            let hidden = continuing.len().saturating_sub(MOST_BRANCHES);
            if hidden > 0 {
                out += &format!("+{hidden} ");
            }
            out.extend(continuing[hidden..].iter().map(|&on| if on { "│ " } else { "  " }));
            let is_left = link.parent + 1 == index;
            out += &format!("{}{} ", if is_left { '├' } else { '└' }, &link.role()[..1]);
            continuing.push(is_left);
        }
        out += &match unit.node {
            Some(node) => format!("{} {:.2}\n", node.label, node.probability),
            None => format!("[{}] {}\n", unit.span.end, one_line(tree.edu(unit.span.start))),
        };
    }
    out
}
