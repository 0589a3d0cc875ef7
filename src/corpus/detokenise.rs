//! Approximate raw text for corpora that have only tokenised text.

use crate::rst::Tree;
use crate::rst::layout::is_unspaced;

pub fn respace(tree: &mut Tree) {
    let mut raw = Tree::default();
    let (mut previous, mut previous_opens, mut in_quotes) = ("", true, false);
    for (index, bytes) in tree.edus.iter().enumerate() {
        let mut edu = String::new();
        let mut lead = "";
        for word in tree.edu(index).split(' ') {
            let quote = word == "\"";
            in_quotes ^= quote;
            let closes = word.chars().all(|c| ",.;:!?)]}%»”…".contains(c)) || (quote && !in_quotes);
            let joined = closes
                || previous_opens
                || previous.ends_with(is_unspaced)
                || word.starts_with(is_unspaced);
            let gap = if joined { "" } else { " " };
            if edu.is_empty() {
                lead = if tree.text[..bytes.start].ends_with('\n') { "\n\n" } else { gap };
            } else {
                edu.push_str(gap);
            }
            edu.push_str(word);
            (previous, previous_opens) =
                (word, word.chars().all(|c| "([{«„¿¡".contains(c)) || (quote && in_quotes));
        }
        raw.push_edu(lead, &edu);
    }
    (tree.text, tree.edus) = (raw.text, raw.edus);
}
