//! The `search` and `sample` strategies. The parser chooses widely among openings and then only
//! keeps watch, while the language model leads to the sentence's end. A round that fails is followed
//! by one that tries harder.

mod beam;
mod effort;
mod goal;
mod hypothesis;
mod select;
mod verdict;

use anyhow::Result;
use futures::{StreamExt, stream};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

pub use effort::WIDTH;
pub use goal::{Constraint, Marks, Shape, SpanPosition};

use super::{Completion, FinishReason, Prompt, Scorer, Settings};
use beam::{Beam, Sampler};
use effort::{ROUNDS, UNSTEERED};
use hypothesis::{CandidateGenerator, Hypothesis, MOST_OPENINGS};
use verdict::Verified;

/// The full view reads all the text before a candidate again, so it checks hypotheses only after this little.
const CHECKED_BYTES: usize = 500;
/// Even a `top_k` of 1 must find an opening that is a word and is not spent.
const FEWEST_OPENINGS: usize = 16;
/// An opening that has failed so often is not tried again.
const FAILURES: usize = 2;

/// What makes one sampled text differ from another.
#[derive(Clone, Copy)]
pub struct Chance {
    /// Above zero.
    pub temperature: f32,
    pub seed: i64,
    /// Draws with one seed are told apart by this.
    pub draw: u64,
}

/// A prompt as the language model has read it, which any number of searches share.
pub struct Search<'a, S: Scorer> {
    generator: CandidateGenerator<'a, S>,
    settings: Settings,
    rounds: usize,
}

impl<'a, S: Scorer> Search<'a, S> {
    pub async fn new(
        scorer: &'a S,
        settings: Settings,
        prompt: &'a Prompt,
        shape: Shape,
    ) -> Result<Self> {
        Ok(Self {
            generator: CandidateGenerator::new(scorer, prompt, shape, settings.max_tokens).await?,
            settings,
            rounds: ROUNDS.len(),
        })
    }

    /// Leaves out the last round, whose far-fetched openings a text that goes on could not live with.
    pub fn gentle(self) -> Self {
        Self { rounds: ROUNDS.len() - 1, ..self }
    }

    /// Hands `count` different texts to `deliver`, in order. Up to `at_once` samples are drawn together.
    pub async fn find_several(
        &self,
        constraints: &[Constraint<'_>],
        chance: Option<Chance>,
        count: usize,
        at_once: usize,
        deliver: impl AsyncFn(usize, Completion) -> Result<()>,
    ) -> Result<()> {
        let chance = |draw: usize| chance.map(|chance| Chance { draw: draw as u64, ..chance });
        let sample = async |draw| match chance(draw) {
            Some(chance) => self.find(constraints, Some(chance), &[]).await.map(Some),
            None => Ok(None),
        };
        let mut samples = std::pin::pin!(stream::iter(0..count).map(sample).buffered(at_once));
        let mut taken = Vec::new();
        while let Some(sample) = samples.next().await {
            let completion = match sample?.filter(|sample| !taken.contains(&sample.text)) {
                Some(sample) => sample,
                None => self.find(constraints, chance(count + taken.len()), &taken).await?,
            };
            taken.push(completion.text.clone());
            deliver(taken.len() - 1, completion).await?;
        }
        Ok(())
    }

    /// The best text that is not `taken`: one that meets all the constraints if any is found.
    pub async fn find(
        &self,
        constraints: &[Constraint<'_>],
        chance: Option<Chance>,
        taken: &[String],
    ) -> Result<Completion> {
        let mut sampler = chance.map(|Chance { temperature, seed, draw }| {
            let mut random = ChaCha8Rng::seed_from_u64(seed.cast_unsigned());
            random.set_stream(draw);
            Sampler { temperature, random }
        });
        let is_short = constraints.iter().map(|constraint| constraint.before.len()).sum::<usize>()
            <= CHECKED_BYTES;
        let can_finish = self.settings.max_tokens > self.generator.shape.least_words;
        let mut found: Vec<Verified> = Vec::new();
        for mut effort in ROUNDS
            .into_iter()
            .take(if constraints.is_empty() { 0 } else { self.rounds })
            .chain([UNSTEERED])
        {
            let is_steered = effort.weight > 0.0;
            if found.iter().any(|text| {
                text.is_sure(effort)
                    || (!is_steered && text.is_finished())
                    || (!can_finish && text.misses == 0)
            }) {
                break;
            }
            effort.checked_steps = if is_short { effort.checked_steps } else { &[] };
            let is_spent = |hypothesis: &Hypothesis<S>| {
                let failures = found
                    .iter()
                    .filter(|text| text.opening == hypothesis.opening && is_steered)
                    .count();
                // Unless it samples, a further text differs from its first word on.
                failures >= FAILURES
                    || (chance.is_none()
                        && taken.iter().any(|text| text.starts_with(&hypothesis.text)))
            };
            let count = MOST_OPENINGS.min(effort.openings * self.settings.top_k);
            let mut openings =
                self.generator.openings(count.max(FEWEST_OPENINGS) + 2 * taken.len())?;
            openings.retain(|hypothesis| !is_spent(hypothesis));
            openings.truncate(count);
            let generator = &self.generator;
            let settings = self.settings;
            let sampler = sampler.as_mut();
            found.extend(
                Beam { generator, settings, constraints, effort, sampler, taken }
                    .run(openings)
                    .await?,
            );
        }
        let rank = |text: &Verified| (!text.is_finished(), text.misses, !text.is_sure(ROUNDS[1]));
        let best = found
            .into_iter()
            .min_by(|a, b| rank(a).cmp(&rank(b)).then(b.score.total_cmp(&a.score)));
        let nothing = Completion {
            text: String::new(),
            tokens: 0,
            finish_reason: FinishReason::Exhausted,
            steps: Vec::new(),
        };
        Ok(best.map_or(nothing, |best| best.completion))
    }
}
