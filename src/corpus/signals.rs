//! Carrying signals from a `.rs4` file's tree to the same document's, as it was read and respaced.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use crate::rst::Tree;
use crate::text::layout::is_blank;

/// Nodes correspond by where they split, which does not depend on how a tree was made binary.
/// Characters correspond by their place in their EDU, blanks aside.
pub fn copy(from: &Tree, to: &mut Tree) -> Result<()> {
    ensure!(from.edus.len() == to.edus.len(), "it has other EDUs than the document's tree");
    let letters = |tree: &Tree, edu: usize| -> Vec<_> {
        let start = tree.edus[edu].start;
        let own = tree.edu(edu).char_indices().filter(|(_, c)| !is_blank(*c));
        own.map(|(at, c)| start + at..start + at + c.len_utf8()).collect()
    };
    let mut starts = HashMap::new();
    let mut ends = HashMap::new();
    for edu in 0..from.edus.len() {
        for (old, new) in letters(from, edu).into_iter().zip(letters(to, edu)) {
            starts.insert(old.start, new.start);
            ends.insert(old.end, new.end);
        }
    }
    let signals: HashMap<_, _> =
        from.nodes.iter().map(|node| (node.right.start, &node.signals)).collect();
    for node in &mut to.nodes {
        let own = signals.get(&node.right.start).into_iter().copied().flatten();
        node.signals =
            own.filter_map(|old| Some(*starts.get(&old.start)?..*ends.get(&old.end)?)).collect();
    }
    Ok(())
}
