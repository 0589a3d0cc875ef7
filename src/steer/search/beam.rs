//! One round of the search: a small beam that the parser's cheap view guides, and whose finished
//! texts its full view verifies.

use std::rc::Rc;

use anyhow::Result;
use futures::future::try_join_all;
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::goal::{Demand, Place};
use super::knob;
use super::line::{Line, Page, Stage};
use crate::steer::sentence::{ends_here, is_stop};
use crate::steer::{Completion, FinishReason, Judgement, Scorer, Settings, Step};

/// The lines that go on from each step.
pub const WIDTH: usize = 4;

/// How hard a round tries.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The parser's weight, as a multiple of what the settings give.
    pub weight: f32,
    /// The candidates in a step, as a multiple of the usual.
    pub reach: usize,
    /// The lines that go on from each of the opening steps.
    pub width: usize,
    /// Whether the full view guides, at a cost that grows with the prompt.
    pub careful: bool,
    /// The probability at which a text that holds is taken without looking further.
    pub sure: f32,
}

pub struct Sampler {
    pub temperature: f32,
    pub random: ChaCha8Rng,
}

/// A finished text, or one that ran out of tokens, as the full view sees it.
pub struct Verified {
    pub completion: Completion,
    /// Its first token.
    pub opening: u32,
    pub misses: usize,
    pub is_sure: bool,
    pub score: f32,
}

pub struct Beam<'a, S: Scorer> {
    pub page: &'a Page<'a, S>,
    pub settings: Settings,
    pub demands: &'a [Demand<'a>],
    pub effort: Effort,
    pub sampler: Option<&'a mut Sampler>,
    /// Texts that are already taken.
    pub taken: &'a [String],
}

impl<S: Scorer> Beam<'_, S> {
    /// What it verified, in order. Only the last can be sure.
    pub async fn run(&mut self, mut candidates: Vec<Line<S>>) -> Result<Vec<Verified>> {
        let (mut finished, mut verified) = (Vec::new(), Vec::<Verified>::new());
        self.credit(&mut candidates, true);
        for step in 0.. {
            let lines = self.select(candidates, step).await?;
            let live = lines.iter().map(|line| self.score(line, step)).fold(f32::MIN, f32::max);
            finished
                .sort_by(|a, b| self.score(a, usize::MAX).total_cmp(&self.score(b, usize::MAX)));
            while let Some(line) = finished.pop_if(|line| self.score(line, usize::MAX) >= live) {
                verified.push(self.verify(line, FinishReason::Sentence).await?);
                if verified.last().is_some_and(|last| last.is_sure)
                    || verified.len() >= knob("VERIFY", 3.0) as usize
                {
                    return Ok(verified);
                }
            }
            let is_lost = step >= knob("LOST_AT", 6.0) as usize
                && lines.iter().all(|line| line.belief < knob("LOST", -2.0));
            if lines.is_empty() || (is_lost && self.effort.weight > 0.0 && finished.is_empty()) {
                break;
            }
            candidates = Vec::new();
            let reads = try_join_all(lines.iter().map(|line| self.read(line))).await?;
            let mut cut_short = None;
            for (parent, (line, (prefix, next, ends))) in lines.into_iter().zip(reads).enumerate() {
                if ends {
                    finished.extend((!self.taken.contains(&line.text)).then_some(line));
                } else if line.tokens.len() >= self.settings.max_tokens {
                    cut_short.get_or_insert(line);
                } else {
                    let doubted = line.belief < 0.0 || line.stage == Stage::Closing;
                    let count = if doubted {
                        knob("DOUBTED", 16.0) as usize
                    } else {
                        knob("CHILDREN", 6.0) as usize
                    };
                    let mut children = self.page.children(&line, prefix, &next, count.max(6))?;
                    let top = children.first().map_or(0.0, |child| child.weighed.log_probability);
                    children.retain(|child| {
                        child.weighed.log_probability >= top.min(knob("FLOOR", -6.0))
                    });
                    children.iter_mut().for_each(|child| child.parent = parent);
                    self.credit(&mut children, false);
                    candidates.extend(children);
                }
            }
            if let Some(line) = cut_short.filter(|_| candidates.is_empty() && finished.is_empty()) {
                verified.push(self.verify(line, FinishReason::Length).await?);
            }
        }
        Ok(verified)
    }

    /// The language model's next step, and whether the line has ended.
    async fn read(&self, line: &Line<S>) -> Result<(S::Prefix, Rc<[f32]>, bool)> {
        let (prefix, next) = self.page.read(line).await?;
        let ends =
            line.stage == Stage::Marked && ends_here(self.page.scorer, &line.text, &next).await?;
        Ok((prefix, next, ends))
    }

    /// Adds the last token's worth to the fluency of lines that share a parent.
    fn credit(&mut self, lines: &mut [Line<S>], is_opening: bool) {
        let (top, mut mass) = (lines.first().map_or(0.0, |line| line.weighed.log_probability), 0.0);
        let ample = knob("AMPLE", 12.0).min(self.settings.max_tokens as f32 / 2.0);
        for line in lines {
            // Each token is worth something until the text is ample, or the shortest would always win.
            let reward = knob("REWARD", 1.2) * (2.0 - line.tokens.len() as f32 / ample).min(1.0);
            let log_probability = line.weighed.log_probability;
            line.fluency += match &mut self.sampler {
                None => log_probability + reward,
                Some(Sampler { temperature, random }) => {
                    // The largest of scores with Gumbel noise is a draw from their softmax.
                    let noise = -(-random.random_range(f32::MIN_POSITIVE..1.0).ln()).ln();
                    let in_nucleus = is_opening || mass < self.settings.top_p;
                    (log_probability - top) / *temperature
                        + if in_nucleus { noise } else { -2.0 }
                        + reward
                        - knob("DRIFT", 1.8)
                }
            };
            mass += log_probability.exp();
        }
    }

    /// The parser counts for less at first, when a word or two cannot yet show the relation.
    fn weight(&self, step: usize) -> f32 {
        let Settings { alpha, tau, .. } = self.settings;
        let full =
            (knob("WEIGHT", 0.2) * alpha / tau / (1.0 - alpha)).min(1e3) * self.effort.weight;
        full * (knob("RAMP0", 0.5) + knob("RAMP", 0.2) * step as f32).min(1.0)
    }

    fn score(&self, line: &Line<S>, step: usize) -> f32 {
        line.fluency - line.echo + self.weight(step) * line.belief
    }

    fn width(&self, step: usize) -> usize {
        let width = if step < knob("OPENING", 3.0) as usize {
            self.effort.width
        } else {
            knob("WIDTH", WIDTH as f32) as usize
        };
        if self.sampler.is_some() { width.div_ceil(2) } else { width }
    }

    /// The most candidates that the parser is asked about in a step.
    fn budget(&self, step: usize) -> usize {
        let usual = match step {
            0 => return usize::MAX,
            1..=4 => knob("EARLY", 32.0),
            _ => knob("LATE", 12.0),
        };
        usual as usize * self.effort.reach
    }

    /// The best few candidates. They are judged likeliest first, until none of the rest could win.
    async fn select(&self, candidates: Vec<Line<S>>, step: usize) -> Result<Vec<Line<S>>> {
        let hope = |line: &Line<S>| line.fluency - line.echo;
        let (marked, mut waiting): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|line| line.stage != Stage::Open);
        // After the opening, one token seldom moves the parser far.
        let bound = |line: &Line<S>| {
            hope(line) + self.weight(step) * (line.belief + knob("LEAP", 2.0)).min(0.0)
        };
        waiting.sort_by(|a, b| bound(a).total_cmp(&bound(b)));
        let (width, margin) = (self.width(step), knob("MARGIN", 4.0) * self.effort.weight.max(1.0));
        let mut judged: Vec<Line<S>> = Vec::new();
        let to_beat = |judged: &[Line<S>]| {
            let score =
                |place: usize| judged.get(place).map_or(f32::MIN, |line| self.score(line, step));
            score(width - 1).max(score(0) - margin)
        };
        loop {
            let (floor, room) = (to_beat(&judged), self.budget(step) - judged.len());
            let size = judged.len().max(width).max(self.page.scorer.free_tokens() / 16).min(room);
            let floor = floor.max(
                waiting
                    .last()
                    .filter(|_| judged.is_empty())
                    .map_or(floor, |line| bound(line) - margin),
            );
            let hopeful = std::iter::from_fn(|| waiting.pop_if(|line| bound(line) > floor));
            let mut batch: Vec<_> = hopeful.take(size).collect();
            if batch.is_empty() {
                break;
            }
            self.weigh(&mut batch).await?;
            judged.extend(batch);
            judged.sort_by(|a, b| self.score(b, step).total_cmp(&self.score(a, step)));
        }
        // A final mark changes no relation, and competes with other marks alone.
        let best = judged.first().map_or(f32::MIN, |line| self.score(line, step));
        let (open, mut marked) = (judged.len(), marked);
        marked.sort_by(|a, b| self.score(b, step).total_cmp(&self.score(a, step)));
        judged.extend(marked);
        let siblings = |place: usize| {
            judged[..place].iter().filter(|line| line.parent == judged[place].parent).count()
        };
        let varied = (0..open)
            .filter(|&place| step == 0 || siblings(place) < knob("SIBLINGS", 3.0) as usize);
        let places = varied.take(width).chain((open..judged.len()).take(2));
        let kept = places.filter(|&place| self.score(&judged[place], step) >= best - margin);
        Ok(kept.map(|place| self.keep(&judged, place)).collect())
    }

    fn keep(&self, judged: &[Line<S>], place: usize) -> Line<S> {
        let mut line = judged[place].clone();
        if self.settings.trace {
            let mut rivals: Vec<usize> =
                (0..judged.len()).filter(|&at| judged[at].parent == line.parent).collect();
            rivals.sort_by(|&a, &b| {
                judged[b].weighed.log_probability.total_cmp(&judged[a].weighed.log_probability)
            });
            line.steps.push(Rc::new(Step {
                chosen: rivals.iter().position(|&at| at == place).unwrap_or_default(),
                candidates: rivals.into_iter().map(|at| judged[at].weighed.clone()).collect(),
            }));
        }
        line
    }

    /// Sets each line's belief, from the demands that its opening decides.
    async fn weigh(&self, lines: &mut [Line<S>]) -> Result<()> {
        lines.iter_mut().for_each(|line| line.belief = 0.0);
        let guides = |demand: &&Demand| {
            self.effort.careful || !matches!(demand.place, Place::ContinuesRight(_))
        };
        for demand in self.demands.iter().filter(guides).filter(|_| self.effort.weight > 0.0) {
            let questions = lines.iter().map(|line| demand.question(&line.text));
            let judgements = if demand.opens_right() && !self.effort.careful {
                let questions: Vec<_> =
                    questions.zip(lines.iter().map(|line| &line.memo)).collect();
                let (judgements, memos): (_, Vec<_>) =
                    self.page.scorer.propose(&questions).await?.into_iter().unzip();
                lines.iter_mut().zip(memos).for_each(|(line, memo)| line.memo = memo);
                judgements
            } else {
                self.page.scorer.judge(&questions.collect::<Vec<_>>()).await?
            };
            for (line, judgement) in lines.iter_mut().zip(judgements) {
                let probability = judgement.map(|judgement| demand.target.probability(&judgement));
                line.belief += belief(probability);
                line.weighed.probability = line.weighed.probability.or(probability);
            }
        }
        Ok(())
    }

    async fn verify(&self, mut line: Line<S>, finish_reason: FinishReason) -> Result<Verified> {
        line.text.truncate(line.text.trim_end().len());
        let questions: Vec<_> =
            self.demands.iter().map(|demand| demand.question(&line.text)).collect();
        let (mut misses, mut is_sure) = (0, finish_reason == FinishReason::Sentence);
        line.belief = 0.0;
        for (demand, judgement) in
            self.demands.iter().zip(self.page.scorer.judge(&questions).await?)
        {
            let probability =
                judgement.as_ref().map(|judgement| demand.target.probability(judgement));
            let holds = judgement.as_ref().is_some_and(|judgement| demand.target.holds(judgement));
            let is_one_unit =
                judgement.is_some_and(|judgement| is_one_unit(demand, &line.text, &judgement));
            misses += usize::from(!holds);
            is_sure &= holds
                && probability >= Some(self.effort.sure)
                && (is_one_unit || self.effort.careful);
            line.belief += belief(probability) - f32::from(!is_one_unit);
        }
        let (opening, tokens) = (line.tokens[0], line.tokens.len());
        let score = line.fluency - line.echo
            + if misses == 0 { knob("FINAL", 5.0) } else { 1.0 } * line.belief;
        if knob("DEBUG", 0.0) > 0.0 {
            eprintln!(
                "  w{} {:?} miss {misses} sure {is_sure} flu {:.1} echo {:.1} p {:.2}",
                self.effort.weight,
                line.text,
                line.fluency,
                line.echo,
                line.belief.exp() * knob("CAP", 0.8)
            );
        }
        let steps = line.steps.into_iter().map(Rc::unwrap_or_clone).collect();
        let completion = Completion { text: line.text, tokens, finish_reason, steps };
        Ok(Verified { completion, opening, misses, is_sure, score })
    }
}

/// Past a point the parser has no say, or it would be flattered with nonsense.
fn belief(probability: Option<f32>) -> f32 {
    (probability.unwrap_or(0.1).max(1e-4) / knob("CAP", 0.8)).min(1.0).ln()
}

/// Whether the segmenter starts an EDU with `text`, and no second sentence inside it.
fn is_one_unit(demand: &Demand, text: &str, judgement: &Judgement) -> bool {
    let first_word = text.find(char::is_alphanumeric).unwrap_or_default();
    let mut inner = judgement.boundaries.iter().filter_map(|boundary| {
        text.get(first_word..boundary.byte.checked_sub(demand.before.len())?)
    });
    demand.finds_edu(text, judgement)
        && !(demand.opens_right() && inner.any(|part| part.trim_end().ends_with(is_stop)))
}
