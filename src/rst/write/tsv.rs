//! A table for a spreadsheet, with a row for each node.

use std::ops::Range;

use super::{one_line, signal_words};
use crate::rst::Tree;

const HEADER: [&str; 11] = [
    "left_first",
    "left_last",
    "right_first",
    "right_last",
    "class",
    "nuclearity",
    "sense",
    "probability",
    "signals",
    "left_text",
    "right_text",
];
/// Excel's cells hold 32,767 characters.
const CELL_BYTES: usize = 32_000;
/// The cells of one column share this many bytes, since a deep tree repeats its text at every level.
const COLUMN_BYTES: usize = 64 << 20;

pub fn write(tree: &Tree) -> String {
    let mut line = Tree::default();
    for (index, edu) in tree.edus.iter().enumerate() {
        let is_touching = index > 0 && tree.edus[index - 1].end == edu.start;
        line.push_edu(if is_touching { "" } else { " " }, &one_line(tree.edu(index)));
    }
    let longest = CELL_BYTES.min(COLUMN_BYTES / tree.edus.len().max(1));
    let text = |edus: &Range<usize>| cell(&line.text[line.extent(edus)], longest);
    let rows = tree.nodes.iter().map(|node| {
        let edus = [node.left.start + 1, node.left.end, node.right.start + 1, node.right.end];
        let rest = [
            cell(&node.label.class, longest),
            format!("{:?}", node.label.nuclearity),
            cell(node.sense.as_deref().unwrap_or_default(), longest),
            format!("{:.3}", node.probability),
            cell(&signal_words(tree, node), longest),
            text(&node.left),
            text(&node.right),
        ];
        edus.iter().map(usize::to_string).chain(rest).collect::<Vec<_>>().join("\t") + "\n"
    });
    HEADER.join("\t") + "\n" + &rows.collect::<String>()
}

/// `text` is on one line. If it is too long, it loses its middle.
fn cell(text: &str, longest: usize) -> String {
    let mut cell = match text.len() > longest {
        true => {
            let head = &text[..text.floor_char_boundary(longest / 2)];
            [head, " […] ", &text[text.ceil_char_boundary(text.len() - longest / 2)..]].concat()
        }
        false => text.to_owned(),
    };
    if cell.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        cell.insert(0, '\'');
    }
    // Some spreadsheets part cells at these marks too, where a formula could then start.
    if cell.contains(['"', ',', ';']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
}
