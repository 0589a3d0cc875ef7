//! The `paper` strategy on made-up scores, against the method done the slow way.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use futures::executor::block_on;
use rand::prelude::*;
use rhetor::decode::paper::Paper;
use rhetor::decode::{
    Completion, FinishReason, Next, PairScorer, PairText, Prompt, Settings, Target, TokenScorer,
    Vocabulary,
};
use rhetor::rst::{Boundary, PairScores};

use crate::support::{likeliest, seeded};

const WORDS: [&str; 12] =
    ["", " a", " big", " cat", " ran", " so", " but", "s", ",", ".", " x\n", " |"];
const PROMPT: &str = "It rained,";
const LABELS: usize = 4;

/// Scores that are a seeded function of the text. An EDU starts at each `|`.
struct World {
    seed: u64,
    judged: Cell<usize>,
}

impl World {
    fn draws(&self, key: impl Hash, count: usize) -> Vec<f32> {
        let mut hasher = DefaultHasher::new();
        (self.seed, key).hash(&mut hasher);
        let mut random = seeded(hasher.finish());
        (0..count).map(|_| random.random_range(0.0..5.0)).collect()
    }

    fn scores(&self, text: &str) -> Option<PairScores> {
        let boundary = |(at, _)| Boundary {
            tokens_in: text[..at].split_whitespace().count(),
            byte: PROMPT.len() + at,
        };
        let probabilities = softmax(&self.draws(text, LABELS));
        (!text.is_empty()).then(|| PairScores {
            probabilities,
            senses: Vec::new(),
            boundaries: text.match_indices('|').map(boundary).collect(),
        })
    }
}

fn softmax(logits: &[f32]) -> Vec<f32> {
    let total: f32 = logits.iter().map(|logit| logit.exp()).sum();
    logits.iter().map(|logit| logit.exp() / total).collect()
}

impl TokenScorer for World {
    type Prefix = Vec<u32>;

    async fn read(
        &self,
        prefix: &Vec<u32>,
        tokens: &[u32],
        count: usize,
    ) -> Result<(Vec<u32>, Next)> {
        let prefix = [prefix, tokens].concat();
        let odds = softmax(&self.draws(&prefix, WORDS.len()));
        Ok((prefix, likeliest(&odds, count)))
    }
}

impl PairScorer for World {
    async fn judge(&self, pairs: &[PairText]) -> Result<Vec<Option<PairScores>>> {
        self.judged.set(self.judged.get() + pairs.len());
        Ok(pairs.iter().map(|PairText { text, cut, .. }| self.scores(&text[*cut..])).collect())
    }

    async fn propose(&self, _: &[PairText]) -> Result<Vec<Option<PairScores>>> {
        unreachable!("the paper's method has one view")
    }

    async fn segment(&self, _: &str) -> Result<Option<Vec<usize>>> {
        Ok(Some(Vec::new()))
    }

    fn free_tokens(&self) -> usize {
        1
    }
}

impl Vocabulary for World {
    fn encode(&self, _: &str) -> Result<Vec<u32>> {
        Ok(vec![99])
    }

    fn encode_after(&self, _: &str) -> Result<Vec<u32>> {
        unreachable!("the paper's method has no openings")
    }

    fn decode(&self, tokens: &[u32]) -> Result<String> {
        Ok(tokens.iter().map(|&token| WORDS[token as usize]).collect())
    }

    fn ends_sequence(&self, token: u32) -> bool {
        token == 0
    }
}

/// A completion for each target, in order.
fn complete(
    scorer: &World,
    settings: Settings,
    prompt: &str,
    targets: &[Option<Target>],
) -> Vec<Completion> {
    let lead = &Prompt::new("", prompt);
    let delivered = RefCell::new(BTreeMap::new());
    let deliver = async |index, completion| {
        assert!(delivered.borrow_mut().insert(index, completion).is_none());
        Ok(())
    };
    block_on(Paper { scorer, settings, prompt: lead, left: prompt, targets }.complete(&deliver))
        .unwrap();
    assert_eq!(delivered.borrow().len(), targets.len());
    delivered.take().into_values().collect()
}

/// The paper's own formula: `P^(1 - alpha) · softmax(s / tau)^alpha` over the whole nucleus.
/// Returns the text, why it ended, and how many candidates it took.
fn slowly(
    world: &World,
    settings: Settings,
    target: Option<&Target>,
) -> (String, FinishReason, usize) {
    let mut read = vec![99_u32];
    let mut text = String::new();
    let mut judged = 0;
    loop {
        let odds = softmax(&world.draws(&read, WORDS.len()));
        let mut tokens: Vec<usize> =
            (0..WORDS.len()).filter(|&token| !WORDS[token].contains('\n')).collect();
        tokens.retain(|&token| !(text.is_empty() && WORDS[token] == "s"));
        tokens.sort_by(|&left, &right| odds[right].total_cmp(&odds[left]));
        tokens.truncate(settings.top_k);
        let reaches = |count: &usize| {
            tokens[..*count].iter().map(|&token| odds[token]).sum::<f32>() >= settings.top_p
        };
        tokens.truncate((1..tokens.len()).find(reaches).unwrap_or(tokens.len()));
        judged += tokens.len();
        let belief = |token: &usize| {
            let scores = world.scores(&format!("{text}{}", WORDS[*token]));
            target.zip(scores).map_or(0.0, |(target, scores)| target.probability(&scores))
                / settings.tau
        };
        let beliefs = softmax(&tokens.iter().map(belief).collect::<Vec<_>>());
        let score = |at: usize| {
            odds[tokens[at]].powf(1.0 - settings.alpha) * beliefs[at].powf(settings.alpha)
        };
        let token = tokens[(0..tokens.len())
            .rev()
            .max_by(|&left, &right| score(left).total_cmp(&score(right)))
            .unwrap()];
        read.push(token as u32);
        text += WORDS[token];
        let reason = if token == 0 {
            FinishReason::Eos
        } else if text.matches('|').count() > 1 {
            let cut =
                text.match_indices('|').find(|(at, _)| text[..*at].split_whitespace().count() >= 2);
            text.truncate(cut.map_or(text.len(), |(at, _)| at));
            FinishReason::Edu
        } else if WORDS[token] == "." && text.len() >= 6 {
            FinishReason::Sentence
        } else if read.len() > settings.max_tokens {
            FinishReason::Length
        } else {
            continue;
        };
        return (text.trim_end().to_owned(), reason, judged);
    }
}

#[test]
fn sharing_and_pruning_change_no_choice() {
    let targets = [
        Some(Target::labels(&[0])),
        None,
        Some(Target::labels(&[1, 2])),
        Some(Target::labels(&[3])),
        Some(Target::labels(&[0])),
    ];
    let mut reasons = Vec::new();
    let mut fast_work = 0;
    let mut slow_work = 0;
    for seed in 0..300 {
        let world = World { seed, judged: Cell::new(0) };
        let mut random = seeded(seed);
        let settings = Settings {
            top_p: random.random_range(0.3..1.0),
            top_k: random.random_range(1..12),
            tau: random.random_range(0.05..1.0),
            alpha: *[0.0, 0.3, 0.7, 0.95].choose(&mut random).unwrap(),
            max_tokens: random.random_range(1..15),
            trace: false,
        };
        let completions = complete(&world, settings, PROMPT, &targets);
        fast_work += world.judged.get();
        let traced = complete(&world, Settings { trace: true, ..settings }, PROMPT, &targets);
        for ((completion, traced), target) in completions.iter().zip(traced).zip(&targets) {
            let (text, reason, judged) = slowly(&world, settings, target.as_ref());
            assert_eq!(
                (&completion.text, completion.finish_reason),
                (&text, reason),
                "seed {seed}"
            );
            assert_eq!(traced.text, text);
            assert_eq!(
                traced.steps.iter().map(|step| step.candidates.len()).sum::<usize>(),
                judged
            );
            reasons.push(reason);
            slow_work += judged;
        }
    }
    assert!(
        [FinishReason::Eos, FinishReason::Edu, FinishReason::Sentence, FinishReason::Length]
            .iter()
            .all(|reason| reasons.contains(reason))
    );
    assert!(2 * fast_work < slow_work, "{fast_work} against {slow_work}");
}

#[test]
fn after_a_closing_space_a_completion_opens_with_a_word() {
    let settings =
        Settings { top_p: 0.9, top_k: 12, tau: 0.1, alpha: 0.7, max_tokens: 1, trace: false };
    let openings = |prompt| -> Vec<String> {
        let opening = |seed| {
            complete(&World { seed, judged: Cell::new(0) }, settings, prompt, &[None])
                .remove(0)
                .text
        };
        (0..60).map(opening).collect()
    };
    assert!(openings("It rained").contains(&",".to_owned()));
    let spaced = openings("It rained ");
    assert!(spaced.iter().all(|text| text.is_empty() || text.starts_with(' ')));
    assert!(spaced.iter().filter(|text| text.contains(char::is_alphabetic)).count() > 30);
}

#[test]
fn context_is_joined_with_the_space_that_it_needs() {
    let join_context = |context, prompt| Prompt::new(context, prompt).text;
    assert_eq!(join_context("It was late.", "We left, "), "It was late. We left,");
    assert_eq!(join_context("I learned C#", "because it pays,"), "I learned C# because it pays,");
    assert_eq!(join_context("Title\n", "We left,"), "Title\nWe left,");
    assert_eq!(join_context("He said: \"", "We left,"), "He said: \"We left,");
    assert_eq!(join_context("下雨了。", "我们走了，"), "下雨了。我们走了，");
}
