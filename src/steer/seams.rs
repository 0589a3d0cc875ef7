//! Mending the marks where the pieces of a passage meet.

use super::spacing::gap;
use crate::punct::text::edge_marks;
use crate::punct::{Mark, Model, marks};
use crate::rst::Tree;
use crate::text::layout::is_blank;

/// The same EDUs, with the channel run over the marks between each two. A piece's own closing marks
/// are left alone unless others have joined them: `has_grown` tells whether an EDU took some on.
pub fn mend(tree: &Tree, model: &Model, has_grown: impl Fn(usize) -> bool) -> Tree {
    let gap_before = |edu: usize| {
        let start = tree.edus[edu].start;
        tree.text[edu.checked_sub(1).map_or(start, |last| tree.edus[last].end)..start].to_owned()
    };
    let mut pieces: Vec<(String, String)> =
        (0..tree.edus.len()).map(|edu| (gap_before(edu), tree.edu(edu).to_owned())).collect();
    for edu in 0..pieces.len() {
        let next = pieces.get(edu + 1).map_or("", |(_, text)| text);
        let (own, (_, words, closing), (opening, ..)) =
            (&pieces[edu].1, edge_marks(&pieces[edu].1), edge_marks(next));
        let (left, right) =
            (&own[..own.len() - spell(&closing).len()], &next[spell(&opening).len()..]);
        let met = [&closing[..], &opening].concat();
        let mut mended = model.mend(left, &met);
        if words.is_empty() || mended == met || (opening.is_empty() && !has_grown(edu)) {
            continue;
        }
        // A piece that is only marks keeps them all, so that no EDU is left empty.
        let is_only_marks = !next.is_empty() && right.is_empty();
        let leaning = mended.split_off(if is_only_marks { 0 } else { marks::closing(&mended) });
        let left = [left.trim_end_matches(is_blank), &spell(&mended)].concat();
        let right = [&spell(&leaning), right].concat().trim_start_matches(is_blank).to_owned();
        if let Some(next) = pieces.get_mut(edu + 1) {
            *next = (if is_only_marks { "" } else { gap(&left, &right) }.to_owned(), right);
            pieces[edu].1 = left;
        } else {
            pieces[edu].1 = left + &right;
        }
    }
    let mut mended = Tree::default();
    pieces.iter().for_each(|(gap, text)| mended.push_edu(gap, text));
    mended
}

fn spell(marks: &[Mark]) -> String {
    marks.iter().map(|mark| &*mark.token.form).collect()
}
