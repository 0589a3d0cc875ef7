//! The method of Zingale and Kalita (2024): at each step the parser re-ranks the nucleus.
//!
//! Two savings leave its choices unchanged. Relations share one hypothesis until their choices
//! part, and a candidate is not judged if even a perfect score could not make it win.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use super::prompt::may_follow;
use super::{
    Candidate, Completion, FinishReason, Next, PairEncoding, PairText, Prompt, Scorer, Settings,
    Step, Target,
};
use crate::rst::PairScores;

/// A full stop in a shorter text is taken for part of a word.
const SHORTEST_SENTENCE: usize = 6;
/// An EDU that ends sooner than this many parser tokens after the prompt is not the completion's.
const SHORTEST_EDU: usize = 2;
/// Tokens that are asked for beyond `top_k`, since some may not come next.
const SPARE_TOKENS: usize = 128;
/// Rough sizes, which only decide how candidates are batched.
const BYTES_PER_TOKEN: usize = 4;
const TYPICAL_COMPLETION: usize = 8;

impl Settings {
    fn score(&self, log_probability: f32, belief: f32) -> f32 {
        (1.0 - self.alpha) * log_probability + self.alpha / self.tau * belief
    }
}

fn belief(target: &Target, scores: &Option<PairScores>) -> f32 {
    scores.as_ref().map_or(0.0, |scores| target.probability(scores))
}

/// A text in progress, and the targets that have all chosen it so far.
struct Hypothesis<P> {
    prefix: P,
    tokens: Vec<u32>,
    text: String,
    /// Each with the steps that it has taken, if they are traced.
    targets: Vec<(usize, Vec<Step>)>,
}

struct Extension {
    token: u32,
    log_probability: f32,
    /// The hypothesis's text with this token.
    text: String,
}

pub struct Paper<'a, S> {
    pub scorer: &'a S,
    pub settings: Settings,
    /// What the language model has before it.
    pub prompt: &'a Prompt,
    /// The parser's first EDU.
    pub left: &'a str,
    /// `None` is unsteered.
    pub targets: &'a [Option<Target>],
}

impl<S: Scorer> Paper<'_, S> {
    /// Hands each target's completion to `deliver`, with its place among the targets, as it ends.
    pub async fn complete(
        &self,
        deliver: &impl AsyncFn(usize, Completion) -> Result<()>,
    ) -> Result<()> {
        let prompt_edus =
            1 + self.scorer.segment(self.left).await?.map_or(0, |starts| starts.len());
        let prompt_tokens = self.scorer.encode(&self.prompt.text)?;
        let targets = (0..self.targets.len()).map(|target| (target, Vec::new())).collect();
        let mut hypotheses = vec![Hypothesis {
            prefix: S::Prefix::default(),
            tokens: Vec::new(),
            text: String::new(),
            targets,
        }];
        while !hypotheses.is_empty() {
            let steps = try_join_all(
                hypotheses.drain(..).map(|hypothesis| self.step(hypothesis, &prompt_tokens)),
            )
            .await?;
            let mut finished = Vec::new();
            for (mut hypothesis, scores, added_stop) in steps.into_iter().flatten() {
                let Some(finish_reason) =
                    self.finish(&mut hypothesis, scores.as_ref(), prompt_edus, added_stop)
                else {
                    hypotheses.push(hypothesis);
                    continue;
                };
                for (target, steps) in hypothesis.targets {
                    let text = hypothesis.text.trim_end().to_owned();
                    finished.push(deliver(
                        target,
                        Completion {
                            text,
                            opening: None,
                            tokens: hypothesis.tokens.len(),
                            finish_reason,
                            steps,
                        },
                    ));
                }
            }
            try_join_all(finished).await?;
        }
        Ok(())
    }

    fn pair(&self, text: &str) -> PairText {
        PairText::new(self.left, text, PairEncoding::Joined)
    }

    /// Extends a hypothesis by one token: a new hypothesis for each token that some target chose, with its
    /// scores and whether that token holds a full stop.
    async fn step(
        &self,
        hypothesis: Hypothesis<S::Prefix>,
        prompt_tokens: &[u32],
    ) -> Result<Vec<(Hypothesis<S::Prefix>, Option<PairScores>, bool)>> {
        let unread = hypothesis.tokens.last().map_or(prompt_tokens, std::slice::from_ref);
        let (prefix, candidates) = self.nucleus(&hypothesis, unread).await?;
        let targets: Vec<usize> = hypothesis.targets.iter().map(|(target, _)| *target).collect();
        let (winners, pair_scores) = self.choose(&targets, &candidates).await?;
        let mut branches = BTreeMap::<usize, Vec<_>>::new();
        for ((target, mut steps), chosen) in hypothesis.targets.into_iter().zip(winners) {
            let weigh = |(candidate, scores): (&Extension, &Option<PairScores>)| Candidate {
                text: candidate.text.strip_prefix(&hypothesis.text).unwrap_or_default().to_owned(),
                log_probability: candidate.log_probability,
                probability: self.targets[target].as_ref().map(|target| belief(target, scores)),
            };
            if self.settings.trace {
                steps.push(Step {
                    chosen,
                    candidates: candidates.iter().zip(&pair_scores).map(weigh).collect(),
                });
            }
            branches.entry(chosen).or_default().push((target, steps));
        }
        let branches = branches.into_iter().map(|(chosen, targets)| {
            let Extension { token, text, .. } = &candidates[chosen];
            let added_stop = text.matches('.').count() > hypothesis.text.matches('.').count();
            let tokens = [&hypothesis.tokens[..], &[*token]].concat();
            (
                Hypothesis { prefix: prefix.clone(), tokens, text: text.clone(), targets },
                pair_scores[chosen].clone(),
                added_stop,
            )
        });
        Ok(branches.collect())
    }

    /// Reads on, and returns the nucleus, likeliest first.
    async fn nucleus(
        &self,
        hypothesis: &Hypothesis<S::Prefix>,
        unread: &[u32],
    ) -> Result<(S::Prefix, Vec<Extension>)> {
        let mut count = self.settings.top_k + SPARE_TOKENS;
        loop {
            let (prefix, next) = self.scorer.read(&hypothesis.prefix, unread, count).await?;
            let (candidates, is_whole) = self.candidates(hypothesis, &next)?;
            if is_whole || next.len() < count {
                ensure!(
                    !candidates.is_empty(),
                    "the language model has no token that may come next"
                );
                return Ok((prefix, candidates));
            }
            count *= 16;
        }
    }

    /// Tokens that may not come next are dropped without renormalising. Also says whether `next` was
    /// enough to fill the nucleus.
    fn candidates(
        &self,
        hypothesis: &Hypothesis<S::Prefix>,
        next: &Next,
    ) -> Result<(Vec<Extension>, bool)> {
        let mut candidates = Vec::new();
        let mut mass = 0.0;
        for &(token, log_probability) in next.iter() {
            let text = self.scorer.decode(&[&hypothesis.tokens[..], &[token]].concat())?;
            let added = text.strip_prefix(&hypothesis.text).unwrap_or_default();
            let fits = if hypothesis.tokens.is_empty() {
                self.prompt.may_open(added)
            } else {
                may_follow(&hypothesis.text, added)
            };
            if fits || self.scorer.ends_sequence(token) {
                candidates.push(Extension { token, log_probability, text });
                mass += log_probability.exp();
                if candidates.len() == self.settings.top_k || mass >= self.settings.top_p {
                    return Ok((candidates, true));
                }
            }
        }
        Ok((candidates, false))
    }

    /// Each target's best candidate, and the pair_scores of the first candidates, winners included.
    ///
    /// Candidates are judged in growing batches. A belief is at most 1 and candidates get less
    /// likely, so once one cannot win, none after it can. A trace has them all judged.
    async fn choose(
        &self,
        targets: &[usize],
        candidates: &[Extension],
    ) -> Result<(Vec<usize>, Vec<Option<PairScores>>)> {
        let mut best = vec![(0, f32::NEG_INFINITY); targets.len()];
        let mut pair_scores = Vec::new();
        let free = (self.scorer.free_tokens()
            / (self.left.len() / BYTES_PER_TOKEN + TYPICAL_COMPLETION))
            .max(1);
        loop {
            let steered =
                targets.iter().zip(&best).filter(|(target, _)| self.targets[**target].is_some());
            let to_beat = steered.map(|(_, (_, score))| *score).fold(f32::INFINITY, f32::min);
            let hopeful = candidates.iter().enumerate().skip(pair_scores.len()).take_while(
                |(index, candidate)| {
                    *index == 0
                        || self.settings.trace
                        || self.settings.score(candidate.log_probability, 1.0) > to_beat
                },
            );
            let batch: Vec<_> = hopeful.take(free.max(pair_scores.len())).collect();
            if batch.is_empty() {
                return Ok((best.into_iter().map(|(index, _)| index).collect(), pair_scores));
            }
            let pairs: Vec<_> =
                batch.iter().map(|(_, candidate)| self.pair(&candidate.text)).collect();
            for ((index, candidate), scores) in
                batch.into_iter().zip(self.scorer.judge(&pairs).await?)
            {
                for (&target, best) in targets.iter().zip(&mut best) {
                    let Some(target) = &self.targets[target] else { continue };
                    let score =
                        self.settings.score(candidate.log_probability, belief(target, &scores));
                    if score > best.1 {
                        *best = (index, score);
                    }
                }
                pair_scores.push(scores);
            }
        }
    }

    /// Why the hypothesis ends here, if it does. A hypothesis that has run into a further EDU is cut back.
    fn finish(
        &self,
        hypothesis: &mut Hypothesis<S::Prefix>,
        scores: Option<&PairScores>,
        prompt_edus: usize,
        added_stop: bool,
    ) -> Option<FinishReason> {
        let boundaries = scores.map_or(&[][..], |scores| &scores.boundaries);
        if hypothesis.tokens.last().is_some_and(|&token| self.scorer.ends_sequence(token)) {
            Some(FinishReason::Eos)
        } else if boundaries.len() > prompt_edus {
            if let Some(cut) = boundaries.iter().find(|boundary| boundary.tokens_in >= SHORTEST_EDU)
            {
                hypothesis.text.truncate(cut.byte.saturating_sub(self.left.len()));
            }
            Some(FinishReason::Edu)
        } else if added_stop && hypothesis.text.chars().count() >= SHORTEST_SENTENCE {
            Some(FinishReason::Sentence)
        } else {
            (hypothesis.tokens.len() == self.settings.max_tokens).then_some(FinishReason::Length)
        }
    }
}
