//! One round of the search: a small beam that the parser guides, and whose finished texts it verifies.

use anyhow::Result;
use futures::future::try_join_all;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::effort::{Effort, WIDTH};
use super::goal::Constraint;
use super::hypothesis::{CandidateGenerator, Hypothesis, Stage};
use super::select::{OPENING_STEPS, Selection};
use super::verdict::{Verified, belief};
use crate::decode::sentence::ends_here;
use crate::decode::{FinishReason, Next, Scorer, Settings};

/// The parser's weight is this times `alpha / tau`, against `1 - alpha`.
const WEIGHT: f32 = 0.2;
/// Each token earns this many nats until a text is ample, or the shortest would always win.
const REWARD: f32 = 1.5;
const AMPLE_TOKENS: f32 = 12.0;
/// A shorter token earns less, or a long number would be the best of all words.
const TOKEN_BYTES: f32 = 4.0;
/// The next tokens that a hypothesis offers, when the parser is content with it and when not.
const CHILDREN: usize = 6;
const CHILDREN_IN_DOUBT: usize = 16;
/// After the opening, the parser may not force a token whose log-probability is below this.
const UNLIKELY: f32 = -6.0;
/// From this step on, a beam may be given up.
const TELLING_STEP: usize = 2;
/// What chance adds to a hypothesis at each step, about. It is taken off, so that a sample ends in good time.
const LUCK: f32 = 2.1;

pub struct Sampler {
    pub temperature: f32,
    pub random: ChaCha8Rng,
}

pub struct Beam<'a, S: Scorer> {
    pub generator: &'a CandidateGenerator<'a, S>,
    pub settings: Settings,
    pub constraints: &'a [Constraint<'a>],
    pub effort: Effort,
    pub sampler: Option<&'a mut Sampler>,
    /// Texts that it may not finish with.
    pub taken: &'a [String],
}

/// What a step leaves.
struct Growth<S: Scorer> {
    candidates: Vec<Hypothesis<S>>,
    finished: Vec<Hypothesis<S>>,
    /// The best hypothesis that ran out of tokens.
    cut_short: Option<Hypothesis<S>>,
}

impl<S: Scorer> Beam<'_, S> {
    /// What it verified, in order. Only the last can be sure.
    pub async fn run(&mut self, mut openings: Vec<Hypothesis<S>>) -> Result<Vec<Verified>> {
        let scorer = self.generator.scorer;
        let constraints = self.constraints;
        let effort = self.effort;
        self.credit(&mut openings, true);
        let mut growth = Growth { candidates: openings, finished: Vec::new(), cut_short: None };
        let mut verified = Vec::new();
        for step in 0.. {
            let weight = self.weight(step);
            let full_weight = self.weight(OPENING_STEPS);
            let selection = Selection {
                scorer,
                constraints,
                effort,
                step,
                width: self.width(step),
                weight,
                trace: self.settings.trace,
            };
            let mut hypotheses = selection.best(std::mem::take(&mut growth.candidates)).await?;
            if step >= TELLING_STEP
                && effort.weight > 0.0
                && hypotheses.iter().all(|hypothesis| {
                    hypothesis.belief < belief(effort.hopeless) * constraints.len() as f32
                })
            {
                hypotheses.clear();
            }
            growth.finished.sort_by(|a, b| a.score(full_weight).total_cmp(&b.score(full_weight)));
            while let Some(hypothesis) = growth.finished.pop_if(|best| {
                hypotheses
                    .iter()
                    .all(|hypothesis| hypothesis.score(weight) <= best.score(full_weight))
            }) {
                let text =
                    Verified::new(scorer, constraints, hypothesis, FinishReason::Sentence).await?;
                // Its kin would fare much the same, which matters unless any hit will do.
                if effort.sure > 0.0 {
                    growth.finished.retain(|hypothesis| hypothesis.opening != text.opening);
                    hypotheses.retain(|hypothesis| hypothesis.opening != text.opening);
                }
                let is_sure = text.is_sure(effort);
                verified.push(text);
                if is_sure || verified.len() == effort.verdicts {
                    return Ok(verified);
                }
            }
            if hypotheses.is_empty() {
                break;
            }
            self.grow(hypotheses, &mut growth).await?;
        }
        if let Some(hypothesis) = growth.cut_short {
            verified
                .push(Verified::new(scorer, constraints, hypothesis, FinishReason::Length).await?);
        }
        Ok(verified)
    }

    async fn grow(&mut self, hypotheses: Vec<Hypothesis<S>>, growth: &mut Growth<S>) -> Result<()> {
        let reads = try_join_all(hypotheses.iter().map(|hypothesis| self.read(hypothesis))).await?;
        for (parent, (mut hypothesis, (prefix, next, ends))) in
            hypotheses.into_iter().zip(reads).enumerate()
        {
            hypothesis.stage = if ends { hypothesis.stage } else { Stage::Open };
            let is_full = hypothesis.tokens.len() >= self.settings.max_tokens;
            let is_free = !self.taken.contains(&hypothesis.text);
            match hypothesis.stage {
                Stage::Early => {}
                Stage::Marked => growth.finished.extend(is_free.then_some(hypothesis)),
                _ if is_full => {
                    growth.cut_short = growth.cut_short.take().or(is_free.then_some(hypothesis))
                }
                _ => {
                    let in_doubt = hypothesis.belief < 0.0 || hypothesis.stage == Stage::Closing;
                    let mut children = self.generator.children(
                        &hypothesis,
                        prefix,
                        &next,
                        if in_doubt { CHILDREN_IN_DOUBT } else { CHILDREN },
                    )?;
                    let least = children
                        .first()
                        .map_or(0.0, |child| child.candidate.log_probability)
                        .min(UNLIKELY);
                    children.retain(|child| child.candidate.log_probability >= least);
                    children.iter_mut().for_each(|child| child.parent = parent);
                    self.credit(&mut children, false);
                    growth.candidates.extend(children);
                }
            }
        }
        Ok(())
    }

    /// The language model's next step, and whether the hypothesis's last mark ends it.
    async fn read(&self, hypothesis: &Hypothesis<S>) -> Result<(S::Prefix, Next, bool)> {
        let (prefix, next) = self.generator.read(hypothesis, CHILDREN_IN_DOUBT).await?;
        let ends = hypothesis.stage != Stage::Open
            && ends_here(self.generator.scorer, &hypothesis.text, &next).await?;
        Ok((prefix, next, ends))
    }

    /// Adds the last token's worth to the fluency of hypotheses that share a parent.
    fn credit(&mut self, hypotheses: &mut [Hypothesis<S>], are_openings: bool) {
        let top = hypotheses.first().map_or(0.0, |hypothesis| hypothesis.candidate.log_probability);
        let mut mass = 0.0;
        let ample = AMPLE_TOKENS.min(self.settings.max_tokens as f32 / 2.0);
        for hypothesis in hypotheses {
            let log_probability = hypothesis.candidate.log_probability;
            let reward = REWARD * (2.0 - hypothesis.tokens.len() as f32 / ample).min(1.0);
            hypothesis.fluency +=
                reward.min(reward * hypothesis.candidate.text.len() as f32 / TOKEN_BYTES);
            hypothesis.fluency += match &mut self.sampler {
                None => log_probability,
                Some(Sampler { temperature, random }) => {
                    // The largest of scores with Gumbel noise is a draw from their softmax.
                    let noise = -(-random.random_range(f32::MIN_POSITIVE..1.0).ln()).ln();
                    let in_nucleus = are_openings || mass < self.settings.top_p;
                    (log_probability - top) / *temperature - LUCK
                        + if in_nucleus { noise } else { -LUCK }
                }
            };
            mass += log_probability.exp();
        }
    }

    /// The parser counts for less at first, when a word or two cannot yet show the relation.
    fn weight(&self, step: usize) -> f32 {
        let Settings { alpha, tau, .. } = self.settings;
        let full = (WEIGHT * alpha / tau / (1.0 - alpha)).min(1e3) * self.effort.weight;
        full * (0.5 + 0.2 * step as f32).min(1.0)
    }

    /// A narrow beam leaves more to chance.
    fn width(&self, step: usize) -> usize {
        let width = if step + 1 < OPENING_STEPS { self.effort.width } else { WIDTH };
        if self.sampler.is_some() { width / 2 } else { width }
    }
}
