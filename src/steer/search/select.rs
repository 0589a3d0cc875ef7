//! One step's choice among its candidates, with as little as will do asked of the parser.

use std::rc::Rc;

use anyhow::Result;

use super::effort::Effort;
use super::goal::{Demand, Place};
use super::line::{Line, Stage};
use super::verdict::belief_in;
use crate::steer::{Scorer, Step};

/// Steps in which the relation is still being decided.
pub const OPENING_STEPS: usize = 4;
/// Candidates that the parser may be asked about for each line after those steps.
const LATE_CANDIDATES: usize = 2;
/// A line this many nats behind the best is dropped.
const MARGIN: f32 = 4.0;
/// One token seldom raises the parser's belief by more than this, in those steps and after them.
/// Later rounds allow for more.
const EARLY_LEAP: f32 = 1.0;
const LATE_LEAP: f32 = 0.2;
/// The same, from the guess at an opening to the parser's view of it after the prompt.
const GUESS_LEAP: f32 = 1.5;
/// Openings that the parser may be asked about for each line. Later rounds allow more.
const OPENINGS: f32 = 5.0;
/// So many times as many, where there is no guess to choose them by.
const UNGUESSED: usize = 5;
/// The openings that the parser is asked about first.
const FIRST_OPENINGS: usize = 16;
/// How much of the full view's last correction still counts a step later.
const CORRECTION_KEPT: f32 = 0.7;
/// Lines that end in a mark and go on from a step, beside the others.
const MARKED: usize = 2;

pub struct Selection<'a, S> {
    pub scorer: &'a S,
    pub demands: &'a [Demand<'a>],
    pub effort: Effort,
    pub step: usize,
    pub width: usize,
    /// The parser's, against the language model's 1.
    pub weight: f32,
    pub trace: bool,
}

impl<S: Scorer> Selection<'_, S> {
    pub async fn best(&self, candidates: Vec<Line<S>>) -> Result<Vec<Line<S>>> {
        let (mut marked, open): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|line| line.stage != Stage::Open);
        let mut lines = self.propose(open).await?;
        let eligible = if self.effort.checked_steps.contains(&self.step) {
            self.check(&mut lines).await?
        } else {
            lines.len()
        };
        let floor = lines.first().map_or(f32::MIN, |line| line.score(self.weight) - self.margin());
        // One opening may not fill the beam.
        let kin = |place: usize| {
            lines[..place].iter().filter(|line| line.opening == lines[place].opening).count()
        };
        let mut places: Vec<usize> = (0..eligible)
            .filter(|&place| 4 * kin(place) < 3 * self.width)
            .take(self.width)
            .collect();
        // A final mark changes no relation, so the parser is not asked about it.
        self.rank(&mut marked);
        places.extend((lines.len()..).take(marked.len().min(MARKED)));
        lines.extend(marked);
        places.retain(|&place| lines[place].score(self.weight) >= floor);
        Ok(places.into_iter().map(|place| self.keep(&lines, place)).collect())
    }

    /// Candidates by their score in the cheap view. The likeliest go first, until no other could win.
    async fn propose(&self, mut waiting: Vec<Line<S>>) -> Result<Vec<Line<S>>> {
        let Effort { width, weight, patience, .. } = self.effort;
        // A guess says nothing of a relation that the text itself must show from the left.
        let shows_left = self.demands.iter().any(|demand| matches!(demand.place, Place::Left(_)));
        let guesses = self.step == 0 && weight > 0.0 && !shows_left;
        let openings = (OPENINGS * weight.max(1.0).powi(2)) as usize * width;
        let (leap, least, budget) = match self.step {
            0 => {
                (GUESS_LEAP, FIRST_OPENINGS, if guesses { openings } else { UNGUESSED * openings })
            }
            step @ 1..=OPENING_STEPS => {
                let leap = if step < OPENING_STEPS { EARLY_LEAP } else { LATE_LEAP };
                (leap, self.width + self.width / 2, 2 * patience * width)
            }
            _ => (LATE_LEAP, LATE_CANDIDATES * width, LATE_CANDIDATES * width),
        };
        if guesses {
            self.guess(&mut waiting).await?;
        }
        let leap = leap * weight.powi(2);
        let bound = |line: &Line<S>| line.hope() + self.weight * (line.belief + leap).min(0.0);
        waiting.sort_by(|a, b| bound(a).total_cmp(&bound(b)));
        let (mut judged, free) = (Vec::new(), self.scorer.free_tokens());
        let mut floor = waiting.last().map_or(0.0, |line| bound(line) - self.margin());
        loop {
            let size = judged.len().max(least).clamp(free / 16, free).min(budget - judged.len());
            let hopeful = std::iter::from_fn(|| waiting.pop_if(|line| bound(line) > floor));
            let mut batch: Vec<_> = hopeful.take(size).collect();
            if batch.is_empty() {
                return Ok(judged);
            }
            self.weigh(&mut batch, false).await?;
            judged.extend(batch);
            self.rank(&mut judged);
            floor = self.to_beat(&judged);
            // What the parser has read of a loser would only fill its cache.
            judged.iter_mut().skip(2 * self.width).for_each(|line| line.memo = S::Memo::default());
        }
    }

    /// Gives openings the belief that their words earn after any text, so that the parser is asked
    /// about those that could serve, however unlikely they are.
    async fn guess(&self, openings: &mut [Line<S>]) -> Result<()> {
        for demand in self.demands.iter().filter(|demand| demand.opens_right()) {
            let questions: Vec<_> =
                openings.iter().map(|line| demand.question(&line.text)).collect();
            for (line, guess) in openings.iter_mut().zip(self.scorer.guess(&questions).await?) {
                line.belief += belief_in(demand.target, guess.as_ref());
            }
        }
        Ok(())
    }

    /// Ranks the first lines again by the full view, and returns how many.
    async fn check(&self, lines: &mut [Line<S>]) -> Result<usize> {
        let mut checked = 0;
        loop {
            let floor = self.to_beat(if checked == 0 { lines } else { &lines[..checked] });
            let hopeful =
                lines[checked..].iter().take_while(|line| line.score(self.weight) >= floor);
            let count =
                hopeful.count().min(self.width).min(self.effort.patience * self.width - checked);
            if count == 0 {
                return Ok(checked);
            }
            self.weigh(&mut lines[checked..checked + count], true).await?;
            checked += count;
            self.rank(&mut lines[..checked]);
        }
    }

    /// Sets each line's belief. The cheap view is asked only about the demands that an opening decides.
    async fn weigh(&self, lines: &mut [Line<S>], in_full: bool) -> Result<()> {
        let mut beliefs = vec![0.0; lines.len()];
        let guides = |demand: &&Demand| {
            self.effort.weight > 0.0
                && (in_full || !matches!(demand.place, Place::ContinuesRight(_)))
        };
        for (index, demand) in self.demands.iter().filter(guides).enumerate() {
            let questions = lines.iter().map(|line| demand.question(&line.text));
            let judgements = if demand.opens_right() && !in_full {
                let questions: Vec<_> =
                    questions.zip(lines.iter().map(|line| &line.memo)).collect();
                let (judgements, memos): (_, Vec<_>) =
                    self.scorer.propose(&questions).await?.into_iter().unzip();
                lines.iter_mut().zip(memos).for_each(|(line, memo)| line.memo = memo);
                judgements
            } else {
                self.scorer.judge(&questions.collect::<Vec<_>>()).await?
            };
            for ((line, total), judgement) in lines.iter_mut().zip(&mut beliefs).zip(judgements) {
                *total += belief_in(demand.target, judgement.as_ref());
                if index == 0 {
                    line.weighed.probability =
                        judgement.map(|judgement| demand.target.probability(&judgement));
                }
            }
        }
        for (line, belief) in lines.iter_mut().zip(beliefs) {
            if in_full {
                line.correction = (line.correction + belief - line.belief).min(0.0);
            }
            line.belief = if in_full { belief } else { belief + CORRECTION_KEPT * line.correction };
        }
        Ok(())
    }

    fn margin(&self) -> f32 {
        MARGIN * self.effort.weight.max(1.0)
    }

    fn rank(&self, lines: &mut [Line<S>]) {
        lines.sort_by(|a, b| b.score(self.weight).total_cmp(&a.score(self.weight)));
    }

    /// The score that a line needs to join the best of `ranked`.
    fn to_beat(&self, ranked: &[Line<S>]) -> f32 {
        let score =
            |place: usize| ranked.get(place).map_or(f32::MIN, |line| line.score(self.weight));
        score(self.width - 1).max(score(0) - self.margin())
    }

    fn keep(&self, lines: &[Line<S>], place: usize) -> Line<S> {
        let mut line = lines[place].clone();
        if self.trace {
            let mut rivals: Vec<usize> =
                (0..lines.len()).filter(|&at| lines[at].parent == line.parent).collect();
            rivals.sort_by(|&a, &b| {
                lines[b].weighed.log_probability.total_cmp(&lines[a].weighed.log_probability)
            });
            line.steps.push(Rc::new(Step {
                chosen: rivals.iter().position(|&at| at == place).unwrap_or_default(),
                candidates: rivals.into_iter().map(|at| lines[at].weighed.clone()).collect(),
            }));
        }
        line
    }
}
