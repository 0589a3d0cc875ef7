//! The probability that a node is right, by logistic regression on what the parser knew of it.

use serde::{Deserialize, Serialize};

const FEATURES: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// The classifier's probability of the label.
    pub label: f32,
    /// The decoder's of the parent's split, and of the node's own.
    pub splits: [f32; 2],
    pub edus: usize,
}

impl Evidence {
    fn features(self) -> [f32; FEATURES] {
        let logit = |probability: f32| {
            let probability = probability.clamp(1e-3, 1.0 - 1e-3);
            (probability / (1.0 - probability)).ln()
        };
        [
            1.0,
            logit(self.label),
            logit(self.splits[0]),
            logit(self.splits[1]),
            (self.edus as f32).ln(),
        ]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration([f32; FEATURES]);

impl Calibration {
    /// From held-out nodes, and whether each was right. `None` if there are none.
    pub fn fit(nodes: &[(Evidence, bool)]) -> Option<Self> {
        const STEPS: usize = 4000;
        /// Gradient descent is stable at this rate, since every feature is bounded.
        const RATE: f32 = 0.04;
        let nodes: Vec<_> = nodes
            .iter()
            .map(|(evidence, is_right)| (evidence.features(), f32::from(*is_right)))
            .collect();
        let mut fitted = Self([0.0; FEATURES]);
        for _ in 0..STEPS {
            let before = fitted;
            for (features, target) in &nodes {
                let step = RATE * (target - before.predict(features)) / nodes.len() as f32;
                fitted
                    .0
                    .iter_mut()
                    .zip(features)
                    .for_each(|(weight, feature)| *weight += step * feature);
            }
        }
        (!nodes.is_empty()).then_some(fitted)
    }

    pub fn probability(&self, evidence: Evidence) -> f32 {
        self.predict(&evidence.features())
    }

    fn predict(&self, features: &[f32; FEATURES]) -> f32 {
        let logit: f32 =
            self.0.iter().zip(features).map(|(weight, feature)| weight * feature).sum();
        (1.0 + (-logit).exp()).recip()
    }
}
