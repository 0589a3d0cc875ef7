//! The JSON form of a tree.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;
use utoipa::ToSchema;

use crate::rst::Tree;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Tree)]
pub struct JsonTree {
    /// They cover all the text that is not white space, once.
    pub edus: Vec<JsonEdu>,
    /// Root first and depth first. One EDU gives none.
    pub nodes: Vec<JsonNode>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Edu)]
pub struct JsonEdu {
    #[schema(example = "We stayed in,")]
    pub text: String,
    /// In Unicode code points of the caller's text.
    pub start: usize,
    /// Exclusive.
    #[schema(example = 13)]
    pub end: usize,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Node)]
pub struct JsonNode {
    #[serde(flatten)]
    pub join: JsonJoin,
    /// A finer relation, inside the class of `relation`. Null where the parser knows none there.
    #[schema(example = "causal-cause", required)]
    pub sense: Option<String>,
    /// The words that mark the relation, in order. An unmarked relation has none.
    pub signals: Vec<JsonSignal>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Signal)]
pub struct JsonSignal {
    /// In Unicode code points of the caller's text.
    #[schema(example = 14)]
    pub start: usize,
    /// Exclusive.
    #[schema(example = 21)]
    pub end: usize,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Join)]
pub struct JsonJoin {
    /// The first and last EDU of the left child.
    #[schema(min_items = 2, max_items = 2, example = json!([0, 0]))]
    pub left: [usize; 2],
    #[schema(min_items = 2, max_items = 2, example = json!([1, 1]))]
    pub right: [usize; 2],
    #[schema(example = "Cause_NS")]
    pub relation: String,
    #[schema(example = 0.98)]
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
