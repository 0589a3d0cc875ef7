//! Approximate raw text for corpora that have only tokenised text.

use crate::rst::Tree;
use crate::text::spacing::Spacer;

pub fn respace(tree: &mut Tree) {
    let mut raw = Tree::default();
    let mut spacer = Spacer::default();
    for (index, bytes) in tree.edus.iter().enumerate() {
        let words = tree.edu(index).split(' ');
        let parts: Vec<&str> = words.flat_map(|word| [spacer.gap_before(word), word]).collect();
        let lead = if tree.text[..bytes.start].ends_with('\n') { "\n\n" } else { parts[0] };
        raw.push_edu(lead, &parts[1..].concat());
    }
    (tree.text, tree.edus) = (raw.text, raw.edus);
}
