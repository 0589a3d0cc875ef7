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
        let role = |split: &Split| breaks[split.right.start].map_or(Role::Free, |own| own.role);
        let node = |(split, scores): (&Split, Vec<f32>)| {
            let allowed = preferred(0..scores.len(), |at| suits(&config.labels[at], role(split)));
            let best = likeliest(&allowed, |at| scores[at]).unwrap_or_default();
            let total: f32 = allowed.iter().map(|&at| scores[at]).sum();
            let evidence = Evidence {
                label: scores[best] / total.max(f32::MIN_POSITIVE),
                splits: split.probabilities,
                edus: split.right.end - split.left.start,
            };
            let node = Node {
                probability: config
                    .calibration
                    .map_or(evidence.label, |fitted| fitted.probability(evidence)),
                ..Node::new(split.left.clone(), split.right.clone(), config.labels[best].clone())
            };
            (node, evidence)
        };
        let mut nodes: Vec<_> = splits
            .iter()
            .zip(probabilities(&self.heads.label_logits(&sides)?)?)
            .map(node)
            .collect();
        if let Some(logits) =
            self.heads.sense_logits(&sides, nodes.iter().map(|(node, _)| node.label.nuclearity))?
        {
            for (((node, _), split), logits) in
                nodes.iter_mut().zip(splits).zip(logits.to_vec2::<f32>()?)
            {
                let is_heading =
                    |at: usize| role(split) == Role::Heading && config.senses[at].name == HEADING.1;
                let sense =
                    likeliest(&preferred(config.senses_of(&node.label), is_heading), |at| {
                        logits[at]
                    });
                node.sense = sense.map(|at| config.senses[at].name.clone());
            }
        }
        Ok(nodes)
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
