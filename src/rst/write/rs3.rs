//! RSTTool's and rstWeb's XML.

use std::collections::BTreeSet;

use super::{Unit, escape, one_line, units};
use crate::rst::{Nuclearity, Tree};

pub fn write(tree: &Tree) -> String {
    let units = units(tree);
    let is_multinuclear =
        |unit: &Unit| unit.node.is_some_and(|node| node.label.nuclearity == Nuclearity::NN);
    let declared: BTreeSet<_> = tree
        .nodes
        .iter()
        .map(|node| (node.label.nuclearity == Nuclearity::NN, node.label.class.as_str()))
        .collect();
    let mut next_id = tree.edus.len();
    let mut fresh_id = || {
        next_id += 1;
        next_id
    };
    let ids: Vec<usize> = units
        .iter()
        .map(|unit| if unit.node.is_some() { fresh_id() } else { unit.span.end })
        .collect();

    // Each unit's parent element and relation.
    let mut edges: Vec<Option<(usize, &str)>> = vec![None; units.len()];
    let mut segments = String::new();
    let mut groups = String::new();
    for (index, unit) in units.iter().enumerate() {
        let id = ids[index];
        let edge = edges[index].map_or(String::new(), |(parent, name)| {
            format!(" parent=\"{parent}\" relname=\"{}\"", escape(name))
        });
        let (Some(node), Some((head, other))) = (unit.node, unit.head_and_other()) else {
            segments += &format!(
                "    <segment id=\"{id}\"{edge}>{}</segment>\n",
                escape(&one_line(tree.edu(unit.span.start)))
            );
            continue;
        };
        let class = node.label.class.as_str();
        groups += &format!(
            "    <group id=\"{id}\" type=\"{}\"{edge}/>\n",
            if is_multinuclear(unit) { "multinuc" } else { "span" }
        );
        (edges[head], edges[other]) = if is_multinuclear(unit) {
            (Some((id, class)), Some((id, class)))
        } else if is_multinuclear(&units[head]) && declared.contains(&(true, class)) {
            // Attached to the group itself, this satellite would read as one more of its nuclei.
            let wrapper = fresh_id();
            groups += &format!(
                "    <group id=\"{wrapper}\" type=\"span\" parent=\"{id}\" relname=\"span\"/>\n"
            );
            (Some((wrapper, "span")), Some((wrapper, class)))
        } else {
            (Some((id, "span")), Some((ids[head], class)))
        };
    }
    let relations = declared.iter().map(|(multinuclear, name)| {
        format!(
            "      <rel name=\"{}\" type=\"{}\"/>\n",
            escape(name),
            if *multinuclear { "multinuc" } else { "rst" }
        )
    });
    let relations: String = relations.collect();
    format!(
        "<rst>\n  <header>\n    <relations>\n{relations}    </relations>\n  </header>\n  <body>\n{segments}{groups}  </body>\n</rst>\n"
    )
}
