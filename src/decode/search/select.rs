//! One step's choice among its candidates, with as little as will do asked of the parser.

use std::rc::Rc;

use anyhow::Result;

use super::effort::Effort;
use super::goal::{Constraint, SpanPosition};
use super::hypothesis::{Hypothesis, Stage};
use super::verdict::belief_in;
use crate::decode::{Scorer, Step};

/// Steps in which the relation is still being decided.
pub const OPENING_STEPS: usize = 4;
/// Candidates that the parser may be asked about for each hypothesis after those steps.
const LATE_CANDIDATES: usize = 2;
/// A hypothesis this many nats behind the best is dropped.
const MARGIN: f32 = 4.0;
/// One token seldom raises the parser's belief by more than this, in those steps and after them.
/// Later rounds allow for more.
const EARLY_LEAP: f32 = 1.0;
const LATE_LEAP: f32 = 0.2;
/// The same, from the guess at an opening to the parser's view of it after the prompt.
const GUESS_LEAP: f32 = 1.5;
/// Openings that the parser may be asked about for each hypothesis. Later rounds allow more.
const OPENINGS: f32 = 5.0;
/// So many times as many, where there is no guess to choose them by.
const UNGUESSED: usize = 5;
/// The openings that the parser is asked about first.
const FIRST_OPENINGS: usize = 16;
/// How much of the full view's last correction still counts a step later.
const CORRECTION_KEPT: f32 = 0.7;
/// Hypotheses that end in a mark and go on from a step, beside the others.
const MARKED: usize = 2;

pub struct Selection<'a, S> {
    pub scorer: &'a S,
    pub constraints: &'a [Constraint<'a>],
    pub effort: Effort,
    pub step: usize,
    pub width: usize,
    /// The parser's, against the language model's 1.
    pub weight: f32,
    pub trace: bool,
}

impl<S: Scorer> Selection<'_, S> {
    pub async fn best(&self, candidates: Vec<Hypothesis<S>>) -> Result<Vec<Hypothesis<S>>> {
        let (mut marked, open): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|hypothesis| hypothesis.stage != Stage::Open);
        let mut hypotheses = self.propose(open).await?;
        let eligible = if self.effort.checked_steps.contains(&self.step) {
            self.check(&mut hypotheses).await?
        } else {
            hypotheses.len()
        };
        let floor = hypotheses
            .first()
            .map_or(f32::MIN, |hypothesis| hypothesis.score(self.weight) - self.margin());
        // One opening may not fill the beam.
        let kin = |place: usize| {
            hypotheses[..place]
                .iter()
                .filter(|hypothesis| hypothesis.opening == hypotheses[place].opening)
                .count()
        };
        let mut places: Vec<usize> = (0..eligible)
            .filter(|&place| 4 * kin(place) < 3 * self.width)
            .take(self.width)
            .collect();
        // A final mark changes no relation, so the parser is not asked about it.
        self.rank(&mut marked);
        places.extend((hypotheses.len()..).take(marked.len().min(MARKED)));
        hypotheses.extend(marked);
        places.retain(|&place| hypotheses[place].score(self.weight) >= floor);
        Ok(places.into_iter().map(|place| self.keep(&hypotheses, place)).collect())
    }

    /// Candidates by their score in the cheap view. The likeliest go first, until no other could win.
    async fn propose(&self, mut waiting: Vec<Hypothesis<S>>) -> Result<Vec<Hypothesis<S>>> {
        let Effort { width, weight, patience, .. } = self.effort;
        // A guess says nothing of a relation that the text itself must show from the left.
        let shows_left = self
            .constraints
            .iter()
            .any(|constraint| matches!(constraint.position, SpanPosition::Left(_)));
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
        let bound = |hypothesis: &Hypothesis<S>| {
            hypothesis.hope() + self.weight * (hypothesis.belief + leap).min(0.0)
        };
        waiting.sort_by(|a, b| bound(a).total_cmp(&bound(b)));
        let mut judged = Vec::new();
        let free = self.scorer.free_tokens();
        let mut floor = waiting.last().map_or(0.0, |hypothesis| bound(hypothesis) - self.margin());
        loop {
            let size = judged.len().max(least).clamp(free / 16, free).min(budget - judged.len());
            let hopeful =
                std::iter::from_fn(|| waiting.pop_if(|hypothesis| bound(hypothesis) > floor));
            let mut batch: Vec<_> = hopeful.take(size).collect();
            if batch.is_empty() {
                return Ok(judged);
            }
            self.weigh(&mut batch, false).await?;
            judged.extend(batch);
            self.rank(&mut judged);
            floor = self.to_beat(&judged);
            // What the parser has read of a loser would only fill its cache.
            judged
                .iter_mut()
                .skip(2 * self.width)
                .for_each(|hypothesis| hypothesis.memo = S::Memo::default());
        }
    }

    /// Gives openings the belief that their words earn after any text, so that the parser is asked
    /// about those that could serve, however unlikely they are.
    async fn guess(&self, openings: &mut [Hypothesis<S>]) -> Result<()> {
        for constraint in self.constraints.iter().filter(|constraint| constraint.opens_right()) {
            let pairs: Vec<_> =
                openings.iter().map(|hypothesis| constraint.pair(&hypothesis.text)).collect();
            for (hypothesis, guess) in openings.iter_mut().zip(self.scorer.guess(&pairs).await?) {
                hypothesis.belief += belief_in(constraint.target, guess.as_ref());
            }
        }
        Ok(())
    }

    /// Ranks the first hypotheses again by the full view, and returns how many.
    async fn check(&self, hypotheses: &mut [Hypothesis<S>]) -> Result<usize> {
        let mut checked = 0;
        loop {
            let floor =
                self.to_beat(if checked == 0 { hypotheses } else { &hypotheses[..checked] });
            let hopeful = hypotheses[checked..]
                .iter()
                .take_while(|hypothesis| hypothesis.score(self.weight) >= floor);
            let count =
                hopeful.count().min(self.width).min(self.effort.patience * self.width - checked);
            if count == 0 {
                return Ok(checked);
            }
            self.weigh(&mut hypotheses[checked..checked + count], true).await?;
            checked += count;
            self.rank(&mut hypotheses[..checked]);
        }
    }

    /// Sets each hypothesis's belief. The cheap view is asked only about the constraints that an opening decides.
    async fn weigh(&self, hypotheses: &mut [Hypothesis<S>], in_full: bool) -> Result<()> {
        let mut beliefs = vec![0.0; hypotheses.len()];
        let guides = |constraint: &&Constraint| {
            self.effort.weight > 0.0
                && (in_full || !matches!(constraint.position, SpanPosition::ContinuesRight(_)))
        };
        for (index, constraint) in self.constraints.iter().filter(guides).enumerate() {
            let pairs = hypotheses.iter().map(|hypothesis| constraint.pair(&hypothesis.text));
            let pair_scores = if constraint.opens_right() && !in_full {
                let pairs: Vec<_> =
                    pairs.zip(hypotheses.iter().map(|hypothesis| &hypothesis.memo)).collect();
                let (pair_scores, memos): (_, Vec<_>) =
                    self.scorer.propose(&pairs).await?.into_iter().unzip();
                hypotheses
                    .iter_mut()
                    .zip(memos)
                    .for_each(|(hypothesis, memo)| hypothesis.memo = memo);
                pair_scores
            } else {
                self.scorer.judge(&pairs.collect::<Vec<_>>()).await?
            };
            for ((hypothesis, total), scores) in
                hypotheses.iter_mut().zip(&mut beliefs).zip(pair_scores)
            {
                *total += belief_in(constraint.target, scores.as_ref());
                if index == 0 {
                    hypothesis.candidate.probability =
                        scores.map(|scores| constraint.target.probability(&scores));
                }
            }
        }
        for (hypothesis, belief) in hypotheses.iter_mut().zip(beliefs) {
            if in_full {
                hypothesis.correction =
                    (hypothesis.correction + belief - hypothesis.belief).min(0.0);
            }
            hypothesis.belief =
                if in_full { belief } else { belief + CORRECTION_KEPT * hypothesis.correction };
        }
        Ok(())
    }

    fn margin(&self) -> f32 {
        MARGIN * self.effort.weight.max(1.0)
    }

    fn rank(&self, hypotheses: &mut [Hypothesis<S>]) {
        hypotheses.sort_by(|a, b| b.score(self.weight).total_cmp(&a.score(self.weight)));
    }

    /// The score that a hypothesis needs to join the best of `ranked`.
    fn to_beat(&self, ranked: &[Hypothesis<S>]) -> f32 {
        let score = |place: usize| {
            ranked.get(place).map_or(f32::MIN, |hypothesis| hypothesis.score(self.weight))
        };
        score(self.width - 1).max(score(0) - self.margin())
    }

    fn keep(&self, hypotheses: &[Hypothesis<S>], place: usize) -> Hypothesis<S> {
        let mut hypothesis = hypotheses[place].clone();
        if self.trace {
            let mut rivals: Vec<usize> = (0..hypotheses.len())
                .filter(|&at| hypotheses[at].parent == hypothesis.parent)
                .collect();
            rivals.sort_by(|&a, &b| {
                hypotheses[b]
                    .candidate
                    .log_probability
                    .total_cmp(&hypotheses[a].candidate.log_probability)
            });
            hypothesis.steps.push(Rc::new(Step {
                chosen: rivals.iter().position(|&at| at == place).unwrap_or_default(),
                candidates: rivals.into_iter().map(|at| hypotheses[at].candidate.clone()).collect(),
            }));
        }
        hypothesis
    }
}
