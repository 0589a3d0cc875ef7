//! What the parser's probabilities are worth to a hypothesis, and its full view of a finished one.

use std::rc::Rc;

use anyhow::Result;

use super::effort::Effort;
use super::goal::Constraint;
use super::hypothesis::Hypothesis;
use crate::decode::{Completion, FinishReason, Scorer, Target};
use crate::rst::PairScores;

/// Past this probability the parser has no say, or it would be flattered with nonsense.
const ENOUGH: f32 = 0.85;
/// Stands in where a text has no parser token yet.
const UNKNOWN: f32 = 0.1;
/// The worth of belief against fluency, between texts that hold and between texts that do not.
const WEIGHT_IF_HELD: f32 = 5.0;
const WEIGHT_IF_MISSED: f32 = 0.5;

/// Zero for a probability that is enough, and less below it.
pub fn belief(probability: f32) -> f32 {
    (probability / ENOUGH).clamp(1e-4, 1.0).ln()
}

pub fn belief_in(target: &Target, scores: Option<&PairScores>) -> f32 {
    belief(scores.map_or(UNKNOWN, |scores| target.probability(scores)))
}

pub struct Verified {
    pub completion: Completion,
    pub opening: usize,
    /// The constraints that do not hold.
    pub misses: usize,
    /// The belief in the relation that it opens; far below zero if it is not an EDU of its own.
    clarity: f32,
    pub score: f32,
}

impl Verified {
    pub async fn new<S: Scorer>(
        scorer: &S,
        constraints: &[Constraint<'_>],
        hypothesis: Hypothesis<S>,
        finish_reason: FinishReason,
    ) -> Result<Self> {
        let text = hypothesis.text.trim_end().to_owned();
        let pairs: Vec<_> = constraints.iter().map(|constraint| constraint.pair(&text)).collect();
        let mut misses = 0;
        let mut total = 0.0;
        let mut clarity = 0.0;
        for (constraint, scores) in constraints.iter().zip(scorer.judge(&pairs).await?) {
            let own = belief_in(constraint.target, scores.as_ref());
            let holds = constraint.target.holds(scores.as_ref());
            let is_one_unit = scores.is_some_and(|scores| constraint.is_one_unit(&text, &scores));
            if constraint.opens_right() {
                clarity = if is_one_unit { own } else { belief(0.0) };
            }
            misses += usize::from(!holds);
            total += own - f32::from(!is_one_unit);
        }
        let score =
            hypothesis.hope() + total * if misses == 0 { WEIGHT_IF_HELD } else { WEIGHT_IF_MISSED };
        let steps = hypothesis.steps.into_iter().map(Rc::unwrap_or_clone).collect();
        let completion = Completion { text, tokens: hypothesis.tokens.len(), finish_reason, steps };
        Ok(Self { completion, opening: hypothesis.opening, misses, clarity, score })
    }

    /// Whether a round with this effort need look no further.
    pub fn is_sure(&self, effort: Effort) -> bool {
        self.is_finished() && self.misses == 0 && self.clarity >= belief(effort.sure)
    }

    pub fn is_finished(&self) -> bool {
        self.completion.finish_reason == FinishReason::Sentence
    }
}
