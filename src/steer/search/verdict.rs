//! What the parser's probabilities are worth to a line, and its full view of a finished one.

use std::rc::Rc;

use anyhow::Result;

use super::effort::Effort;
use super::goal::Demand;
use super::line::Line;
use crate::steer::{Completion, FinishReason, Judgement, Scorer, Target};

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

pub fn belief_in(target: &Target, judgement: Option<&Judgement>) -> f32 {
    belief(judgement.map_or(UNKNOWN, |judgement| target.probability(judgement)))
}

pub struct Verified {
    pub completion: Completion,
    pub opening: usize,
    /// The demands that do not hold.
    pub misses: usize,
    /// The belief in the relation that it opens; far below zero if it is not an EDU of its own.
    clarity: f32,
    pub score: f32,
}

impl Verified {
    pub async fn new<S: Scorer>(
        scorer: &S,
        demands: &[Demand<'_>],
        line: Line<S>,
        finish_reason: FinishReason,
    ) -> Result<Self> {
        let text = line.text.trim_end().to_owned();
        let questions: Vec<_> = demands.iter().map(|demand| demand.question(&text)).collect();
        let (mut misses, mut total, mut clarity) = (0, 0.0, 0.0);
        for (demand, judgement) in demands.iter().zip(scorer.judge(&questions).await?) {
            let own = belief_in(demand.target, judgement.as_ref());
            let holds = demand.target.holds(judgement.as_ref());
            let is_one_unit =
                judgement.is_some_and(|judgement| demand.is_one_unit(&text, &judgement));
            if demand.opens_right() {
                clarity = if is_one_unit { own } else { belief(0.0) };
            }
            misses += usize::from(!holds);
            total += own - f32::from(!is_one_unit);
        }
        let score =
            line.hope() + total * if misses == 0 { WEIGHT_IF_HELD } else { WEIGHT_IF_MISSED };
        let steps = line.steps.into_iter().map(Rc::unwrap_or_clone).collect();
        let completion = Completion { text, tokens: line.tokens.len(), finish_reason, steps };
        Ok(Self { completion, opening: line.opening, misses, clarity, score })
    }

    /// Whether a round with this effort need look no further.
    pub fn is_sure(&self, effort: Effort) -> bool {
        self.is_finished() && self.misses == 0 && self.clarity >= belief(effort.sure)
    }

    pub fn is_finished(&self) -> bool {
        self.completion.finish_reason == FinishReason::Sentence
    }
}
