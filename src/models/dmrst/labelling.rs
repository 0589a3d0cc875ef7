//! Naming the relation across each split.

use anyhow::Result;
use candle_core::Tensor;

use super::splitting::Split;
use super::{Evidence, Parser, probabilities};
use crate::rst::{Label, Node, Nuclearity};
use crate::text::{Break, Role};

/// A heading's relation to what it heads, in the RST Discourse Treebank's classes and GUM's senses.
const HEADING: (&str, &str) = ("TextualOrganization", "organization-heading");

impl Parser {
    /// `breaks` are those before each row of `vectors`.
    pub(super) fn label(
        &self,
        vectors: &Tensor,
        splits: &[Split],
        breaks: &[Option<Break>],
    ) -> Result<Vec<(Node, Evidence)>> {
        let config = &self.config;
        let (left, right): (Vec<_>, Vec<_>) =
            splits.iter().map(|split| (split.left.clone(), split.right.clone())).unzip();
        let sides = self.heads.sides(vectors, &left, &right)?;
        let labels = probabilities(&self.heads.label_logits(&sides)?)?;
        let senses = self
            .heads
            .sense_logits(&sides)?
            .map_or(Ok(Vec::new()), |logits| logits.to_vec2::<f32>())?;
        let node = |(row, (split, scores)): (usize, (&Split, Vec<f32>))| {
            let role = breaks[split.right.start].map_or(Role::Free, |own| own.role);
            let allowed = preferred(0..scores.len(), |at| suits(&config.labels[at], role));
            let best = likeliest(&allowed, |at| scores[at]).unwrap_or_default();
            let total: f32 = allowed.iter().map(|&at| scores[at]).sum();
            let evidence = Evidence {
                label: scores[best] / total.max(f32::MIN_POSITIVE),
                splits: split.probabilities,
                edus: split.right.end - split.left.start,
            };
            let label = &config.labels[best];
            let is_heading =
                |at: usize| role == Role::Heading && config.senses[at].name == HEADING.1;
            let sense =
                likeliest(&preferred(config.senses_of(label), is_heading), |at| senses[row][at]);
            let node = Node {
                probability: config
                    .calibration
                    .map_or(evidence.label, |fitted| fitted.probability(evidence)),
                sense: sense.map(|at| config.senses[at].name.clone()),
                ..Node::new(split.left.clone(), split.right.clone(), label.clone())
            };
            (node, evidence)
        };
        Ok(splits.iter().zip(labels).enumerate().map(node).collect())
    }
}

fn suits(label: &Label, role: Role) -> bool {
    match role {
        Role::Free => true,
        Role::Heading => label.nuclearity == Nuclearity::SN && label.class == HEADING.0,
        Role::Sections => label.nuclearity == Nuclearity::NN && label.class != "Same-Unit",
        Role::Items => suits(label, Role::Sections) && label.class != "Topic-Change",
    }
}

/// Those that fit, or all if none does.
fn preferred(all: impl IntoIterator<Item = usize>, fits: impl Fn(usize) -> bool) -> Vec<usize> {
    let (fitting, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|&at| fits(at));
    if fitting.is_empty() { others } else { fitting }
}

fn likeliest(among: &[usize], score: impl Fn(usize) -> f32) -> Option<usize> {
    among.iter().copied().max_by(|&a, &b| score(a).total_cmp(&score(b)))
}
