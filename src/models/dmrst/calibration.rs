//! The probability that a node is right, by logistic regression on what the parser knew of it.

use serde::{Deserialize, Serialize};

const FEATURES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// The classifier's probability of the label.
    pub label: f32,
    /// The decoder's of the parent's split, and of the node's own.
    pub splits: [f32; 2],
    pub edus: usize,
}

impl Evidence {
    /// Beta calibration: each probability counts near zero and near one by weights of their own.
    /// A sure parser is still often wrong, through its EDUs, which one logit cannot say.
    fn features(self) -> [f32; FEATURES] {
        let [label, parent, own] =
            [self.label, self.splits[0], self.splits[1]].map(|probability| {
                let probability = probability.clamp(1e-3, 1.0 - 1e-3);
                [probability.ln(), -(1.0 - probability).ln()]
            });
        [1.0, (self.edus as f32).ln(), label[0], label[1], parent[0], parent[1], own[0], own[1]]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration([f32; FEATURES]);

impl Calibration {
    /// From held-out nodes, and whether each was right. `None` if there are none.
    pub fn fit(nodes: &[(Evidence, bool)]) -> Option<Self> {
        const SWEEPS: usize = 1000;
        let features: Vec<_> = nodes.iter().map(|(evidence, _)| evidence.features()).collect();
        let mut weights = [0.0; FEATURES];
        let mut logits = vec![0.0; nodes.len()];
        // Coordinate descent under a unit Gaussian prior. No node's curvature exceeds a quarter.
        for at in (0..FEATURES).cycle().take(SWEEPS * FEATURES) {
            let mut slope = -weights[at];
            let mut curvature = 1.0;
            for ((own, logit), (_, is_right)) in features.iter().zip(&logits).zip(nodes) {
                slope += (f32::from(*is_right) - sigmoid(*logit)) * own[at];
                curvature += own[at] * own[at] / 4.0;
            }
            let step = slope / curvature;
            weights[at] += step;
            logits.iter_mut().zip(&features).for_each(|(logit, own)| *logit += step * own[at]);
        }
        (!nodes.is_empty()).then_some(Self(weights))
    }

    pub fn probability(&self, evidence: Evidence) -> f32 {
        sigmoid(
            self.0.iter().zip(evidence.features()).map(|(weight, feature)| weight * feature).sum(),
        )
    }
}

fn sigmoid(logit: f32) -> f32 {
    (1.0 + (-logit).exp()).recip()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_finds_the_chance_of_a_parser_that_is_wrong_a_fifth_of_the_time_when_sure() {
        let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(0);
        let evidence = |label| Evidence { label, splits: [1.0; 2], edus: 2 };
        let labels = [0.3, 0.6, 0.9, 0.999];
        let draw = |label: f32| (evidence(label), random.random_bool(0.8 * f64::from(label)));
        let fitted =
            Calibration::fit(&Vec::from_iter(labels.repeat(400).into_iter().map(draw))).unwrap();
        for label in labels {
            assert!((fitted.probability(evidence(label)) - 0.8 * label).abs() < 0.05, "{label}");
        }
    }
}
