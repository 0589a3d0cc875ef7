//! The two bracketed formats. Both count EDUs from 1.

use super::{one_line, units};
use crate::rst::Tree;

/// Deeper lines are indented no further, so that the output grows only as the tree does.
const DEEPEST_INDENT: usize = 40;

pub fn dis(tree: &Tree) -> String {
    let mut out = String::new();
    let units = units(tree);
    let indent = |depth: usize| "  ".repeat(depth.min(DEEPEST_INDENT));
    for (index, unit) in units.iter().enumerate() {
        let first = unit.span.start + 1;
        let last = unit.span.end;
        let role = unit.link.as_ref().map_or("Root", |link| link.role());
        let extent =
            if first == last { format!("leaf {first}") } else { format!("span {first} {last}") };
        out += &format!("{}( {role} ({extent})", indent(unit.depth));
        if let Some(link) = &unit.link {
            out += &format!(" (rel2par {})", link.relation().unwrap_or("span"));
        }
        if unit.node.is_none() {
            // The format cannot escape its own quotation mark.
            out += &format!(" (text _!{}_!) )", one_line(tree.edu(first - 1)).replace("_!", "_ !"));
        }
        out.push('\n');
        for depth in (units.get(index + 1).map_or(0, |next| next.depth)..unit.depth).rev() {
            out += &format!("{})\n", indent(depth));
        }
    }
    out
}

pub fn dmrst(tree: &Tree) -> String {
    let units = units(tree);
    let side = |&child: &usize| {
        let span = &units[child].span;
        let link = units[child].link.as_ref()?;
        Some(format!(
            "{}:{}={}:{}",
            span.start + 1,
            link.role(),
            link.relation().unwrap_or("span"),
            span.end
        ))
    };
    let splits = units.iter().filter(|unit| unit.node.is_some());
    let splits: Vec<String> = splits
        .map(|unit| {
            format!("({})", unit.children.iter().filter_map(side).collect::<Vec<_>>().join(","))
        })
        .collect();
    if splits.is_empty() { "NONE\n".to_owned() } else { splits.join(" ") + "\n" }
}
