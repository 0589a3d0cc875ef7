//! The `search` and `sample` strategies: choose openings, let the language model finish each, and
//! let the parser read the finished texts in one batch.

mod goal;
mod join;
mod objective;
mod round;
mod starts;
mod writer;

use anyhow::Result;
use futures::future::try_join_all;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tokio::sync::Semaphore;

pub use goal::{Constraint, Gap, Side};

use super::echo::Echo;
use super::{Completion, FinishReason, Prompt, Scorer, Settings};
use crate::text::marks::Enclosures;
use crate::text::sentences::last_paragraph;
use round::Round;

use writer::{Draft, Reading, log_probability};

/// The texts that are written in a round, and two more for each further choice.
pub const WIDTH: usize = 8;
/// Those of a round that may be given up for their length.
const SPARE: usize = 3;
/// The budget. A round follows another only if a choice does not hold.
const ROUNDS: usize = 2;
/// The texts that one request writes at once, so that it lengthens no one else's step by much.
pub const AT_ONCE: usize = 16;
/// What an opening loses, in nats, each time that it is used again.
const REUSE: f32 = 2.0;
/// The next tokens among which an opening's first is looked up.
const DEPTH: usize = 4096;
/// A mark with a lower log-probability is not tried before an opening.
const LIKELY_MARK: f32 = -5.0;

/// What makes one sampled text differ from another.
#[derive(Clone, Copy)]
pub struct Chance {
    /// Above zero.
    pub temperature: f32,
    pub seed: i64,
    /// Draws with one seed are told apart by this.
    pub draw: u32,
}

/// Gumbel noise. The best of some scores with it added is a draw from their softmax.
struct Noise(Option<(f32, ChaCha8Rng)>);

impl Noise {
    fn is_on(&self) -> bool {
        self.0.is_some()
    }

    fn new(chance: Option<Chance>, stream: usize) -> Self {
        Self(chance.map(|Chance { temperature, seed, draw }| {
            let mut random = ChaCha8Rng::seed_from_u64(seed.cast_unsigned());
            random.set_stream(u64::from(draw) << 32 | stream as u64);
            (temperature, random)
        }))
    }

    fn draw(&mut self) -> f32 {
        self.0.as_mut().map_or(0.0, |(temperature, random)| {
            -*temperature * (-random.random_range(f32::MIN_POSITIVE..1.0).ln()).ln()
        })
    }
}

/// A draft that the parser has read.
struct Judged {
    start: usize,
    draft: Draft,
    score: f32,
    holds: bool,
}

/// A prompt as the language model has read it, which any number of searches share.
pub struct Search<'a, S: Scorer> {
    scorer: &'a S,
    settings: Settings,
    prompt: &'a Prompt,
    /// What the prompt's last paragraph leaves open before its last word, and that word.
    enclosed: (Enclosures, &'a str),
    gap: Gap<'a>,
    echo: Echo,
    /// The prompt with each mark that an opening may follow, or with none.
    roots: Vec<Reading<S>>,
    writers: Semaphore,
}

impl<'a, S: Scorer> Search<'a, S> {
    pub async fn new(
        scorer: &'a S,
        settings: Settings,
        prompt: &'a Prompt,
        gap: Gap<'a>,
    ) -> Result<Self> {
        // On a blank page, a chat model would answer the preamble and not write.
        let preamble = if prompt.text.is_empty() { "" } else { scorer.preamble() };
        // Line breaks are split into other tokens at the end of a text than before a word.
        let word = if prompt.text.ends_with('\n') { "A" } else { "" };
        let mut tokens = scorer.encode(&[preamble, &prompt.text, word].concat())?;
        tokens.truncate((tokens.len() - word.len()).max(1));
        let (prefix, next) = scorer.read(&S::Prefix::default(), &tokens, DEPTH).await?;
        let (tokens, text) = Default::default();
        let blank = Reading { prefix, next, tokens, text, log_probability: 0.0, appeal: 0.0 };
        let mut marks = Vec::new();
        for mark in gap.marks.iter().filter(|mark| prompt.may_open(mark)) {
            let tokens = scorer.encode_after(mark)?;
            let is_likely = |&token: &u32| log_probability(&blank.next, token) > LIKELY_MARK;
            let fits = tokens.first().is_some_and(is_likely) && tokens.len() < settings.max_tokens;
            marks.extend(fits.then_some(tokens));
        }
        let mut roots =
            try_join_all(marks.iter().map(|mark| blank.then(scorer, mark, DEPTH))).await?;
        roots.push(blank);
        let paragraph = last_paragraph(prompt.without_context());
        let (head, last_word) = paragraph.split_at(paragraph.rfind(' ').map_or(0, |at| at + 1));
        Ok(Self {
            scorer,
            settings,
            prompt,
            enclosed: (Enclosures::of(head), last_word),
            gap,
            echo: Echo::new(&prompt.text),
            roots,
            writers: Semaphore::new(AT_ONCE),
        })
    }

    /// The `count` best texts that differ, best first.
    pub async fn find(
        &self,
        constraints: &[Constraint<'_>],
        chance: Option<Chance>,
        count: usize,
    ) -> Result<Vec<Completion>> {
        let starts = self.starts(constraints).await?;
        let width = WIDTH + 2 * (count - 1);
        let mut noise = Noise::new(chance, 0);
        let mut queue = Vec::new();
        for (at, start) in starts.iter().enumerate() {
            let promise = objective::promise(self.settings, start) + noise.draw();
            queue.extend((0..width).map(|variant| (promise - REUSE * variant as f32, at, variant)));
        }
        queue.sort_by(|a, b| b.0.total_cmp(&a.0));

        let mut judged = Vec::new();
        let mut chosen = Vec::new();
        for tries in queue.chunks(width).take(ROUNDS) {
            let round = Round {
                openings: tries.iter().map(|own| self.tokens_of(&starts[own.1])).collect(),
                // An opening alone says nothing, but one word may finish a sentence.
                least_words: if constraints.iter().any(|own| own.target.is_none()) { 0 } else { 2 },
                enough: width - SPARE,
                lengths: Default::default(),
            };
            let drafts = tries.iter().enumerate().map(async |(place, &(_, at, variant))| {
                let _turn = self.writers.acquire().await?;
                let noise = &mut Noise::new(chance, 1 + at * width + variant);
                let draft = self.write(&starts[at], variant, &round, place, noise).await?;
                anyhow::Ok(draft.map(|draft| (place, at, draft)))
            });
            let drafts = try_join_all(drafts).await?.into_iter().flatten();
            let drafts = drafts.filter(|(place, _, draft)| !round.drops(*place, draft.tokens));
            let verdicts = drafts.map(|(_, at, draft)| self.judge(constraints, at, draft));
            judged.extend(try_join_all(verdicts).await?);
            chosen = choose(&judged, count);
            let is_good =
                |own: &Judged| own.holds && own.draft.finish_reason == FinishReason::Sentence;
            if chosen.len() == count && chosen.iter().all(|&at| is_good(&judged[at])) {
                break;
            }
        }
        let completion = |place: usize| match chosen.get(place).map(|&at| &judged[at]) {
            None => Completion::exhausted(),
            Some(Judged { start, draft, .. }) => {
                let opened = draft.text.get(..draft.opened).unwrap_or(&draft.text);
                let first = self.settings.trace.then(|| self.step(&starts, *start, opened));
                Completion {
                    text: draft.text.clone(),
                    opening: Some(starts::opening_in(&draft.text, opened)),
                    tokens: draft.tokens,
                    finish_reason: draft.finish_reason,
                    steps: first.into_iter().chain(draft.steps.iter().cloned()).collect(),
                }
            }
        };
        Ok((0..count).map(completion).collect())
    }

    async fn judge(
        &self,
        constraints: &[Constraint<'_>],
        start: usize,
        draft: Draft,
    ) -> Result<Judged> {
        let steered =
            constraints.iter().filter_map(|own| Some((own.target?, own.pair(&draft.text))));
        let (targets, pairs): (Vec<_>, Vec<_>) = steered.unzip();
        let mut verdicts = Vec::new();
        for (target, scores) in targets.into_iter().zip(self.scorer.judge(&pairs).await?) {
            let probability = scores.as_ref().map_or(0.0, |scores| target.probability(scores));
            verdicts.push((probability, target.holds(scores.as_ref())));
        }
        let score = objective::score(self.settings, &draft, &verdicts);
        Ok(Judged { start, draft, score, holds: verdicts.iter().all(|verdict| verdict.1) })
    }
}

/// The places of the best drafts. Each loses score for what it shares with those before it.
fn choose(judged: &[Judged], count: usize) -> Vec<usize> {
    let mut chosen: Vec<usize> = Vec::new();
    for _ in 0..count {
        let earlier: Vec<&Judged> = chosen.iter().map(|&at| &judged[at]).collect();
        let rank = |own: &Judged| {
            let likeness =
                earlier.iter().map(|other| objective::likeness(&own.draft.text, &other.draft.text));
            let reuses = earlier.iter().filter(|other| other.start == own.start).count();

            let is_finished = own.draft.finish_reason == FinishReason::Sentence;
            (is_finished, own.score - likeness.fold(0.0, f32::max) - REUSE * reuses as f32)
        };
        let is_new = |own: &Judged| earlier.iter().all(|other| other.draft.text != own.draft.text);
        let ranked = judged
            .iter()
            .enumerate()
            .filter(|(_, own)| is_new(own))
            .map(|(at, own)| (rank(own), at));
        let best = ranked.reduce(|best, own| if own.0 > best.0 { own } else { best });
        chosen.extend(best.map(|(_, at)| at));
    }
    chosen
}
