//! Trees into the field's formats, JSON and pictures.

mod brackets;
mod conllu;
mod json;
mod outline;
mod rs3;
mod rsd;
mod svg;
mod tsv;

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, VariantArray};

pub use json::{JsonEdu, JsonJoin, JsonNode, JsonSignal, JsonTree};
pub use outline::outline;

use super::{Node, Nuclearity, Tree};
use crate::text::layout;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, EnumMessage, VariantArray,
)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// EDUs with offsets, and a flat list of nodes
    #[default]
    Json,
    /// RSTTool's and rstWeb's XML
    Rs3,
    /// The RST Discourse Treebank's brackets
    Dis,
    /// Discourse dependencies, as in GUM
    Rsd,
    /// DMRST's bracket string
    Dmrst,
    /// An RST diagram
    Svg,
    /// A row for each node, with both its texts
    Tsv,
    /// CoNLL-U with GUM's Discourse= marks
    Conllu,
}

/// What names a relation, in a format that has room for only one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumMessage, VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum Labels {
    /// Such as Contrast
    Class,
    /// Such as adversative-concession, or the class where a node has no sense
    Sense,
}

impl Format {
    /// With the format's usual labels: senses in CoNLL-U, as in GUM, and classes elsewhere.
    pub fn write(self, tree: &Tree) -> String {
        self.write_with(tree, None)
    }

    pub fn write_with(self, tree: &Tree, labels: Option<Labels>) -> String {
        let mut named = Cow::Borrowed(tree);
        if labels.map_or(self == Self::Conllu, |labels| labels == Labels::Sense) {
            for Node { label, sense, .. } in &mut named.to_mut().nodes {
                label.class = sense.take().unwrap_or(std::mem::take(&mut label.class));
            }
        }
        match self {
            Self::Json => serde_json::to_string(&JsonTree::from(tree)).expect("plain data") + "\n",
            Self::Tsv => tsv::write(tree),
            Self::Rs3 => rs3::write(&named),
            Self::Dis => brackets::dis(&named),
            Self::Rsd => rsd::write(&named),
            Self::Dmrst => brackets::dmrst(&named),
            Self::Svg => svg::write(&named),
            Self::Conllu => conllu::write(&named),
        }
    }
}

/// An EDU or a node, seen from its parent.
struct Unit<'a> {
    span: Range<usize>,
    depth: usize,
    /// `None` for an EDU.
    node: Option<&'a Node>,
    /// `None` for the root.
    link: Option<Link<'a>>,
    /// The places of its two children among the units.
    children: Vec<usize>,
}

struct Link<'a> {
    parent: usize,
    node: &'a Node,
    is_nucleus: bool,
}

impl Link<'_> {
    /// `None` for the nucleus of a satellite, which the formats call a span.
    fn relation(&self) -> Option<&str> {
        let label = &self.node.label;
        (!self.is_nucleus || label.nuclearity == Nuclearity::NN).then_some(&label.class)
    }

    fn role(&self) -> &'static str {
        if self.is_nucleus { "Nucleus" } else { "Satellite" }
    }
}

/// Every unit of a whole tree, root first and depth first.
fn units(tree: &Tree) -> Vec<Unit<'_>> {
    let mut units = Vec::<Unit>::new();
    let mut nodes = tree.nodes.iter();
    let mut stack: Vec<(Range<usize>, Option<Link>)> = vec![(0..tree.edus.len(), None)];
    while let Some((span, link)) = stack.pop() {
        let own = units.len();
        let node = if span.len() > 1 { nodes.next() } else { None };
        let depth = link.as_ref().map_or(0, |link| {
            units[link.parent].children.push(own);
            units[link.parent].depth + 1
        });
        if let Some(node) = node {
            for (side, satellite_under) in
                [(&node.right, Nuclearity::NS), (&node.left, Nuclearity::SN)]
            {
                stack.push((
                    side.clone(),
                    Some(Link {
                        parent: own,
                        node,
                        is_nucleus: node.label.nuclearity != satellite_under,
                    }),
                ));
            }
        }
        units.push(Unit { span, depth, node, link, children: Vec::new() });
    }
    units
}

impl Unit<'_> {
    /// The places of its first nucleus and of its other child.
    fn head_and_other(&self) -> Option<(usize, usize)> {
        let swapped = self.node?.label.nuclearity == Nuclearity::SN;
        Some((self.children[usize::from(swapped)], self.children[usize::from(!swapped)]))
    }
}

/// An EDU's words on one line, without the characters that XML forbids or a terminal obeys.
fn one_line(edu: &str) -> String {
    layout::unwrapped(edu)
        .replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

/// The words that mark a node's relation, on one line.
fn signal_words(tree: &Tree, node: &Node) -> String {
    let each = node.signals.iter().map(|signal| one_line(&tree.text[signal.clone()]));
    each.collect::<Vec<_>>().join(" … ")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
