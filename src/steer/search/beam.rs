//! One round of the search: a small beam that the parser guides, and whose finished texts it verifies.

use anyhow::Result;
use futures::future::try_join_all;
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::effort::{Effort, WIDTH};
use super::goal::Demand;
use super::line::{Line, Page, Stage};
use super::select::{OPENING_STEPS, Selection};
use super::verdict::{Verified, belief};
use crate::steer::sentence::ends_here;
use crate::steer::{FinishReason, Next, Scorer, Settings};

/// The parser's weight is this times `alpha / tau`, against `1 - alpha`.
const WEIGHT: f32 = 0.2;
/// Each token earns this many nats until a text is ample, or the shortest would always win.
const REWARD: f32 = 1.5;
const AMPLE_TOKENS: f32 = 12.0;
/// A shorter token earns less, or a long number would be the best of all words.
const TOKEN_BYTES: f32 = 4.0;
/// The next tokens that a line offers, when the parser is content with it and when not.
const CHILDREN: usize = 6;
const CHILDREN_IN_DOUBT: usize = 16;
/// After the opening, the parser may not force a token whose log-probability is below this.
const UNLIKELY: f32 = -6.0;
/// From this step on, a beam may be given up.
const TELLING_STEP: usize = 2;
/// What chance adds to a line at each step, about. It is taken off, so that a sample ends in good time.
const LUCK: f32 = 2.1;

pub struct Sampler {
    pub temperature: f32,
    pub random: ChaCha8Rng,
}

pub struct Beam<'a, S: Scorer> {
    pub page: &'a Page<'a, S>,
    pub settings: Settings,
    pub demands: &'a [Demand<'a>],
    pub effort: Effort,
    pub sampler: Option<&'a mut Sampler>,
    /// Texts that it may not finish with.
    pub taken: &'a [String],
}

/// What a step leaves.
struct Growth<S: Scorer> {
    candidates: Vec<Line<S>>,
    finished: Vec<Line<S>>,
    /// The best line that ran out of tokens.
    cut_short: Option<Line<S>>,
}

impl<S: Scorer> Beam<'_, S> {
    /// What it verified, in order. Only the last can be sure.
    pub async fn run(&mut self, mut openings: Vec<Line<S>>) -> Result<Vec<Verified>> {
        let (scorer, demands, effort) = (self.page.scorer, self.demands, self.effort);
        self.credit(&mut openings, true);
        let (mut growth, mut verified) =
            (Growth { candidates: openings, finished: Vec::new(), cut_short: None }, Vec::new());
        for step in 0.. {
            let (weight, full_weight) = (self.weight(step), self.weight(OPENING_STEPS));
            let selection = Selection {
                scorer,
                demands,
                effort,
                step,
                width: self.width(step),
                weight,
                trace: self.settings.trace,
            };
            let mut lines = selection.best(std::mem::take(&mut growth.candidates)).await?;
            if step >= TELLING_STEP
                && effort.weight > 0.0
                && lines
                    .iter()
                    .all(|line| line.belief < belief(effort.hopeless) * demands.len() as f32)
            {
                lines.clear();
            }
            growth.finished.sort_by(|a, b| a.score(full_weight).total_cmp(&b.score(full_weight)));
            while let Some(line) = growth.finished.pop_if(|best| {
                lines.iter().all(|line| line.score(weight) <= best.score(full_weight))
            }) {
                let text = Verified::new(scorer, demands, line, FinishReason::Sentence).await?;
                // Its kin would fare much the same, which matters unless any hit will do.
                if effort.sure > 0.0 {
                    growth.finished.retain(|line| line.opening != text.opening);
                    lines.retain(|line| line.opening != text.opening);
                }
                let is_sure = text.is_sure(effort);
                verified.push(text);
                if is_sure || verified.len() == effort.verdicts {
                    return Ok(verified);
                }
            }
            if lines.is_empty() {
                break;
            }
            self.grow(lines, &mut growth).await?;
        }
        if let Some(line) = growth.cut_short {
            verified.push(Verified::new(scorer, demands, line, FinishReason::Length).await?);
        }
        Ok(verified)
    }

    async fn grow(&mut self, lines: Vec<Line<S>>, growth: &mut Growth<S>) -> Result<()> {
        let reads = try_join_all(lines.iter().map(|line| self.read(line))).await?;
        for (parent, (mut line, (prefix, next, ends))) in lines.into_iter().zip(reads).enumerate() {
            line.stage = if ends { line.stage } else { Stage::Open };
            let (is_full, is_free) =
                (line.tokens.len() >= self.settings.max_tokens, !self.taken.contains(&line.text));
            match line.stage {
                Stage::Early => {}
                Stage::Marked => growth.finished.extend(is_free.then_some(line)),
                _ if is_full => {
                    growth.cut_short = growth.cut_short.take().or(is_free.then_some(line))
                }
                _ => {
                    let in_doubt = line.belief < 0.0 || line.stage == Stage::Closing;
                    let mut children = self.page.children(
                        &line,
                        prefix,
                        &next,
                        if in_doubt { CHILDREN_IN_DOUBT } else { CHILDREN },
                    )?;
                    let least = children
                        .first()
                        .map_or(0.0, |child| child.weighed.log_probability)
                        .min(UNLIKELY);
                    children.retain(|child| child.weighed.log_probability >= least);
                    children.iter_mut().for_each(|child| child.parent = parent);
                    self.credit(&mut children, false);
                    growth.candidates.extend(children);
                }
            }
        }
        Ok(())
    }

    /// The language model's next step, and whether the line's last mark ends it.
    async fn read(&self, line: &Line<S>) -> Result<(S::Prefix, Next, bool)> {
        let (prefix, next) = self.page.read(line, CHILDREN_IN_DOUBT).await?;
        let ends =
            line.stage != Stage::Open && ends_here(self.page.scorer, &line.text, &next).await?;
        Ok((prefix, next, ends))
    }

    /// Adds the last token's worth to the fluency of lines that share a parent.
    fn credit(&mut self, lines: &mut [Line<S>], are_openings: bool) {
        let (top, mut mass) = (lines.first().map_or(0.0, |line| line.weighed.log_probability), 0.0);
        let ample = AMPLE_TOKENS.min(self.settings.max_tokens as f32 / 2.0);
        for line in lines {
            let log_probability = line.weighed.log_probability;
            let reward = REWARD * (2.0 - line.tokens.len() as f32 / ample).min(1.0);
            line.fluency += reward.min(reward * line.weighed.text.len() as f32 / TOKEN_BYTES);
            line.fluency += match &mut self.sampler {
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
