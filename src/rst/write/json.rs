//! The JSON form of a tree, whose offsets are in code points.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use crate::rst::Tree;

#[derive(Debug, Serialize)]
pub struct JsonTree {
    pub edus: Vec<JsonEdu>,
    pub nodes: Vec<JsonNode>,
}

#[derive(Debug, Serialize)]
pub struct JsonEdu {
    pub text: String,
    pub start: usize,
    pub end: usize,
}

#[derive(Debug, Serialize)]
pub struct JsonNode {
    #[serde(flatten)]
    pub join: JsonJoin,
    pub sense: Option<String>,
    pub signals: Vec<JsonSignal>,
}

#[derive(Debug, Serialize)]
pub struct JsonSignal {
    pub start: usize,
    pub end: usize,
}

#[derive(Debug, Serialize)]
pub struct JsonJoin {
    /// The first and last EDU of each child.
    pub left: [usize; 2],
    pub right: [usize; 2],
    pub relation: String,
    pub probability: f32,
}

impl JsonJoin {
    pub fn new(
        left: &Range<usize>,
        right: &Range<usize>,
        relation: String,
        probability: f32,
    ) -> Self {
        Self {
            left: [left.start, left.end - 1],
            right: [right.start, right.end - 1],
            relation,
            probability,
        }
    }
}

impl From<&Tree> for JsonTree {
    fn from(tree: &Tree) -> Self {
        let ranges = tree.edus.iter().chain(tree.nodes.iter().flat_map(|node| &node.signals));
        let mut chars: BTreeMap<usize, usize> =
            ranges.flat_map(|bytes| [(bytes.start, 0), (bytes.end, 0)]).collect();
        let mut reached = (0, 0);
        for (&byte, count) in &mut chars {
            *count = reached.1 + tree.text[reached.0..byte].chars().count();
            reached = (byte, *count);
        }
        let edus = tree.edus.iter().map(|edu| JsonEdu {
            text: tree.text[edu.clone()].to_owned(),
            start: chars[&edu.start],
            end: chars[&edu.end],
        });
        let signal = |bytes: &Range<usize>| JsonSignal {
            start: chars[&bytes.start],
            end: chars[&bytes.end],
        };
        let nodes = tree.nodes.iter().map(|node| JsonNode {
            join: JsonJoin::new(&node.left, &node.right, node.label.to_string(), node.probability),
            sense: node.sense.clone(),
            signals: node.signals.iter().map(signal).collect(),
        });
        Self { edus: edus.collect(), nodes: nodes.collect() }
    }
}
