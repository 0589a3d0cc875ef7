//! A tree drawn for a terminal.

use super::{one_line, signal_words, units};
use crate::rst::Tree;

/// Only a line's innermost branches are drawn.
const MOST_BRANCHES: usize = 24;

pub fn outline(tree: &Tree) -> String {
    let mut out = String::new();
    let units = units(tree);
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
            Some(node) => {
                let sense = node.sense.as_ref().map_or(String::new(), |sense| format!(" {sense}"));
                let signals =
                    (!node.signals.is_empty()).then(|| format!(" “{}”", signal_words(tree, node)));
                format!(
                    "{} {:.2}{sense}{}\n",
                    node.label,
                    node.probability,
                    signals.unwrap_or_default()
                )
            }
            None => format!("[{}] {}\n", unit.span.end, one_line(tree.edu(unit.span.start))),
        };
    }
    out
}
