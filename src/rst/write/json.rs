//! The JSON form of a tree.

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

impl JsonNode {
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
        let (mut bytes, mut chars) = (0, 0);
        let mut advance = |to: usize| {
            chars += tree.text[bytes..to].chars().count();
            bytes = to;
            chars
        };
        let edus = tree.edus.iter().map(|edu| JsonEdu {
            text: tree.text[edu.clone()].to_owned(),
            start: advance(edu.start),
            end: advance(edu.end),
        });
        let nodes = tree.nodes.iter().map(|node| {
            JsonNode::new(&node.left, &node.right, node.label.to_string(), node.probability)
        });
        Self { edus: edus.collect(), nodes: nodes.collect() }
    }
}
