//! The `search` and `sample` strategies. The parser chooses widely among openings and then only
//! keeps watch, while the language model leads to the sentence's end. A round that fails is followed
//! by one that tries harder.

mod beam;
mod goal;
mod line;

use anyhow::Result;
use futures::{StreamExt, stream};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub use beam::WIDTH;
pub use goal::{Demand, Marks, Place, Shape, leading_marks};

use super::{Completion, FinishReason, Lead, Scorer, Settings};
use beam::{Beam, Effort, Sampler, Verified};
use line::{Line, Page};

pub fn knob(name: &str, default: f32) -> f32 {
    static ALL: std::sync::LazyLock<Vec<(String, f32)>> = std::sync::LazyLock::new(|| {
        std::env::vars()
            .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_owned(), v.parse().ok()?)))
            .collect()
    });
    ALL.iter().find(|(k, _)| k == name).map_or(default, |(_, v)| *v)
}

const WIDEST_REACH: usize = 6;
/// When nothing else has finished, the language model writes alone.
const LAST_RESORT: Effort =
    Effort { weight: 0.0, reach: 1, width: WIDTH, careful: false, sure: 0.0 };

/// What makes one sampled text differ from another.
#[derive(Clone, Copy)]
pub struct Chance {
    /// Above zero.
    pub temperature: f32,
    pub seed: u64,
    /// Draws with one seed are told apart by this.
    pub draw: u64,
}

/// A lead and its openings, which any number of searches share.
pub struct Search<'a, S: Scorer> {
    page: Page<'a, S>,
    settings: Settings,
    openings: Vec<Line<S>>,
}

impl<'a, S: Scorer> Search<'a, S> {
    pub async fn new(
        scorer: &'a S,
        settings: Settings,
        lead: &'a Lead,
        shape: Shape,
    ) -> Result<Self> {
        let page = Page::new(scorer, lead, shape);
        Ok(Self { openings: page.openings(WIDEST_REACH * settings.top_k).await?, page, settings })
    }

    /// Hands `count` different texts to `deliver`, in order. Up to `at_once` samples are drawn together.
    pub async fn find_several(
        &self,
        demands: &[Demand<'_>],
        chance: Option<Chance>,
        count: usize,
        at_once: usize,
        deliver: impl AsyncFn(usize, Completion) -> Result<()>,
    ) -> Result<()> {
        let chance = |draw: usize| chance.map(|chance| Chance { draw: draw as u64, ..chance });
        let sample = async |draw| match chance(draw) {
            Some(chance) => self.find(demands, Some(chance), &[]).await.map(Some),
            None => Ok(None),
        };
        let (mut samples, mut taken) =
            (std::pin::pin!(stream::iter(0..count).map(sample).buffered(at_once)), Vec::new());
        while let Some(sample) = samples.next().await {
            let completion = match sample?.filter(|sample| !taken.contains(&sample.text)) {
                Some(sample) => sample,
                None => self.find(demands, chance(taken.len()), &taken).await?,
            };
            taken.push(completion.text.clone());
            deliver(taken.len() - 1, completion).await?;
        }
        Ok(())
    }

    /// The best text that is not `taken`: one that meets all the demands if any is found.
    pub async fn find(
        &self,
        demands: &[Demand<'_>],
        chance: Option<Chance>,
        taken: &[String],
    ) -> Result<Completion> {
        let mut sampler = chance.map(|Chance { temperature, seed, draw }| {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            random.set_stream(draw);
            Sampler { temperature, random }
        });
        let rounds = [
            Effort {
                weight: 1.0,
                reach: 1,
                width: knob("B1", 4.0) as usize,
                careful: false,
                sure: knob("SURE", 0.5),
            },
            Effort {
                weight: knob("W2", 1.5),
                reach: knob("R2", 3.0) as usize,
                width: knob("B2", 12.0) as usize,
                careful: false,
                sure: knob("SURE2", 0.4),
            },
            Effort {
                weight: knob("W3", 2.0),
                reach: knob("R3", 3.0) as usize,
                width: knob("B3", 12.0) as usize,
                careful: knob("C3", 1.0) > 0.0,
                sure: 0.0,
            },
            Effort {
                weight: knob("W4", 3.0),
                reach: knob("R4", 6.0) as usize,
                width: knob("B4", 24.0) as usize,
                careful: true,
                sure: 0.0,
            },
        ];
        let rounds = if demands.is_empty() { &[] } else { &rounds[..knob("ROUNDS", 4.0) as usize] };
        let is_finished = |text: &Verified| text.completion.finish_reason == FinishReason::Sentence;
        let mut found: Vec<Verified> = Vec::new();
        for &effort in rounds.iter().chain([&LAST_RESORT]) {
            let suffices = |text: &Verified| match effort.weight {
                0.0 => is_finished(text),
                _ => text.is_sure || (effort.careful && text.misses == 0 && is_finished(text)),
            };
            if found.iter().any(suffices) {
                break;
            }
            // Unless it samples, a further text differs from its first word on.
            let is_spent = |line: &Line<S>| {
                let missed = found.iter().filter(|text| {
                    text.opening == line.tokens[0] && line.tokens.len() == 1 && text.misses > 0
                });
                missed.count() >= knob("SPENT", 2.0) as usize
                    || (chance.is_none() && taken.iter().any(|text| text.starts_with(&line.text)))
            };
            let openings = self
                .openings
                .iter()
                .filter(|line| effort.weight == 0.0 && taken.is_empty() || !is_spent(line));
            let openings = openings.take(effort.reach * self.settings.top_k).cloned().collect();
            let (page, settings, sampler) = (&self.page, self.settings, sampler.as_mut());
            found.extend(
                Beam { page, settings, demands, effort, sampler, taken }.run(openings).await?,
            );
        }
        let rank = |text: &Verified| (!is_finished(text), !text.is_sure, text.misses);
        let best = found
            .into_iter()
            .min_by(|a, b| rank(a).cmp(&rank(b)).then(b.score.total_cmp(&a.score)));
        let nothing = Completion {
            text: String::new(),
            tokens: 0,
            finish_reason: FinishReason::Eos,
            steps: Vec::new(),
        };
        Ok(best.map_or(nothing, |best| best.completion))
    }
}
