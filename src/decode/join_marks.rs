//! Mending the marks where the pieces of a passage meet.

use crate::punct::text::edge_marks;
use crate::punct::{Mark, Model, marks};
use crate::rst::Tree;
use crate::text::layout::is_blank;
use crate::text::spacing::gap;

/// The same EDUs, with the channel run over the marks between two where the second opens with some.
pub fn mend(tree: &Tree, model: &Model) -> Tree {
    let mut mended = Tree::default();
    let mut piece = ("", tree.edu(0).to_owned());
    for edu in 1..tree.edus.len() {
        let given =
            (&tree.text[tree.edus[edu - 1].end..tree.edus[edu].start], tree.edu(edu).to_owned());
        let next = join(model, &mut piece.1, tree.edu(edu)).unwrap_or(given);
        mended.push_edu(piece.0, &piece.1);
        piece = next;
    }
    mended.push_edu(piece.0, &piece.1);
    mended
}

/// If the channel changes anything, mends `own`, and returns the gap and what becomes of `next`.
fn join(model: &Model, own: &mut String, next: &str) -> Option<(&'static str, String)> {
    let (_, words, closing) = edge_marks(own);
    let (opening, ..) = edge_marks(next);
    if words.is_empty() || opening.is_empty() {
        return None;
    }
    let left = &own[..own.len() - spell(&closing).len()];
    let right = &next[spell(&opening).len()..];
    let met = [closing, opening].concat();
    let mut mended = Some(model.mend(left, &met)).filter(|mended| *mended != met)?;
    // A piece that is only marks keeps them all, so that no EDU is left empty.
    let is_only_marks = right.is_empty();
    let kept = if is_only_marks { 0 } else { marks::closing(mended.iter().map(Mark::kind)) };
    let right =
        [&spell(&mended.split_off(kept)), right].concat().trim_start_matches(is_blank).to_owned();
    *own = [left.trim_end_matches(is_blank), &spell(&mended)].concat();
    Some((if is_only_marks { "" } else { gap(own, &right) }, right))
}

fn spell(marks: &[Mark]) -> String {
    marks.iter().map(|mark| &*mark.token.form).collect()
}
