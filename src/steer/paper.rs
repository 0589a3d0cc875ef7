//! The method of Zingale and Kalita (2024): at each step the parser re-ranks the nucleus.
//!
//! Two savings leave its choices unchanged. Relations share one line of text until their choices
//! part, and a candidate is not judged if even a perfect score could not make it win.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use super::spacing::may_follow;
use super::{
    Completion, FinishReason, Judgement, Lead, Next, Question, Scorer, Seam, Settings, Step,
    Target, Weighed,
};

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

fn belief(target: &Target, judgement: &Option<Judgement>) -> f32 {
    judgement.as_ref().map_or(0.0, |judgement| target.probability(judgement))
}

/// A text in progress, and the targets that have all chosen it so far.
struct Line<P> {
    prefix: P,
    tokens: Vec<u32>,
    text: String,
    /// Each with the steps that it has taken, if they are traced.
    targets: Vec<(usize, Vec<Step>)>,
}

struct Candidate {
    token: u32,
    log_probability: f32,
    /// The line's text with this token.
    text: String,
}

pub struct Paper<'a, S> {
    pub scorer: &'a S,
    pub settings: Settings,
    /// What the language model has before it.
    pub lead: &'a Lead,
    /// The parser's first EDU.
    pub prompt: &'a str,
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
            1 + self.scorer.segment(self.prompt).await?.map_or(0, |starts| starts.len());
        let lead_tokens = self.scorer.encode(&self.lead.text)?;
        let targets = (0..self.targets.len()).map(|target| (target, Vec::new())).collect();
        let mut lines = vec![Line {
            prefix: S::Prefix::default(),
            tokens: Vec::new(),
            text: String::new(),
            targets,
        }];
        while !lines.is_empty() {
            let steps =
                try_join_all(lines.drain(..).map(|line| self.step(line, &lead_tokens))).await?;
            let mut finished = Vec::new();
            for (mut line, judgement, added_stop) in steps.into_iter().flatten() {
                let Some(finish_reason) =
                    self.finish(&mut line, judgement.as_ref(), prompt_edus, added_stop)
                else {
                    lines.push(line);
                    continue;
                };
                for (target, steps) in line.targets {
                    let text = line.text.trim_end().to_owned();
                    finished.push(deliver(
                        target,
                        Completion { text, tokens: line.tokens.len(), finish_reason, steps },
                    ));
                }
            }
            try_join_all(finished).await?;
        }
        Ok(())
    }

    fn question(&self, text: &str) -> Question {
        Question::new(self.prompt, text, Seam::Joined)
    }

    /// Extends a line by one token: a new line for each token that some target chose, with its
    /// judgement and whether that token holds a full stop.
    async fn step(
        &self,
        line: Line<S::Prefix>,
        lead_tokens: &[u32],
    ) -> Result<Vec<(Line<S::Prefix>, Option<Judgement>, bool)>> {
        let unread = line.tokens.last().map_or(lead_tokens, std::slice::from_ref);
        let (prefix, candidates) = self.nucleus(&line, unread).await?;
        let targets: Vec<usize> = line.targets.iter().map(|(target, _)| *target).collect();
        let (winners, judgements) = self.choose(&targets, &candidates).await?;
        let mut branches = BTreeMap::<usize, Vec<_>>::new();
        for ((target, mut steps), chosen) in line.targets.into_iter().zip(winners) {
            let weigh = |(candidate, judgement): (&Candidate, &Option<Judgement>)| Weighed {
                text: candidate.text.strip_prefix(&line.text).unwrap_or_default().to_owned(),
                log_probability: candidate.log_probability,
                probability: self.targets[target].as_ref().map(|target| belief(target, judgement)),
            };
            if self.settings.trace {
                steps.push(Step {
                    chosen,
                    candidates: candidates.iter().zip(&judgements).map(weigh).collect(),
                });
            }
            branches.entry(chosen).or_default().push((target, steps));
        }
        let branches = branches.into_iter().map(|(chosen, targets)| {
            let Candidate { token, text, .. } = &candidates[chosen];
            let added_stop = text.matches('.').count() > line.text.matches('.').count();
            let tokens = [&line.tokens[..], &[*token]].concat();
            (
                Line { prefix: prefix.clone(), tokens, text: text.clone(), targets },
                judgements[chosen].clone(),
                added_stop,
            )
        });
        Ok(branches.collect())
    }

    /// Reads on, and returns the nucleus, likeliest first.
    async fn nucleus(
        &self,
        line: &Line<S::Prefix>,
        unread: &[u32],
    ) -> Result<(S::Prefix, Vec<Candidate>)> {
        let mut count = self.settings.top_k + SPARE_TOKENS;
        loop {
            let (prefix, next) = self.scorer.read(&line.prefix, unread, count).await?;
            let (candidates, is_whole) = self.candidates(line, &next)?;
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
    fn candidates(&self, line: &Line<S::Prefix>, next: &Next) -> Result<(Vec<Candidate>, bool)> {
        let (mut candidates, mut mass) = (Vec::new(), 0.0);
        for &(token, log_probability) in next.iter() {
            let text = self.scorer.decode(&[&line.tokens[..], &[token]].concat())?;
            let added = text.strip_prefix(&line.text).unwrap_or_default();
            let fits = if line.tokens.is_empty() {
                self.lead.may_open(added)
            } else {
                may_follow(&line.text, added)
            };
            if fits || self.scorer.ends_sequence(token) {
                candidates.push(Candidate { token, log_probability, text });
                mass += log_probability.exp();
                if candidates.len() == self.settings.top_k || mass >= self.settings.top_p {
                    return Ok((candidates, true));
                }
            }
        }
        Ok((candidates, false))
    }

    /// Each target's best candidate, and the judgements of the first candidates, winners included.
    ///
    /// Candidates are judged in growing batches. A belief is at most 1 and candidates get less
    /// likely, so once one cannot win, none after it can. A trace has them all judged.
    async fn choose(
        &self,
        targets: &[usize],
        candidates: &[Candidate],
    ) -> Result<(Vec<usize>, Vec<Option<Judgement>>)> {
        let mut best = vec![(0, f32::NEG_INFINITY); targets.len()];
        let mut judgements = Vec::new();
        let free = (self.scorer.free_tokens()
            / (self.prompt.len() / BYTES_PER_TOKEN + TYPICAL_COMPLETION))
            .max(1);
        loop {
            let steered =
                targets.iter().zip(&best).filter(|(target, _)| self.targets[**target].is_some());
            let to_beat = steered.map(|(_, (_, score))| *score).fold(f32::INFINITY, f32::min);
            let hopeful = candidates.iter().enumerate().skip(judgements.len()).take_while(
                |(index, candidate)| {
                    *index == 0
                        || self.settings.trace
                        || self.settings.score(candidate.log_probability, 1.0) > to_beat
                },
            );
            let batch: Vec<_> = hopeful.take(free.max(judgements.len())).collect();
            if batch.is_empty() {
                return Ok((best.into_iter().map(|(index, _)| index).collect(), judgements));
            }
            let questions: Vec<_> =
                batch.iter().map(|(_, candidate)| self.question(&candidate.text)).collect();
            for ((index, candidate), judgement) in
                batch.into_iter().zip(self.scorer.judge(&questions).await?)
            {
                for (&target, best) in targets.iter().zip(&mut best) {
                    let Some(target) = &self.targets[target] else { continue };
                    let score =
                        self.settings.score(candidate.log_probability, belief(target, &judgement));
                    if score > best.1 {
                        *best = (index, score);
                    }
                }
                judgements.push(judgement);
            }
        }
    }

    /// Why the line ends here, if it does. A line that has run into a further EDU is cut back.
    fn finish(
        &self,
        line: &mut Line<S::Prefix>,
        judgement: Option<&Judgement>,
        prompt_edus: usize,
        added_stop: bool,
    ) -> Option<FinishReason> {
        let boundaries = judgement.map_or(&[][..], |judgement| &judgement.boundaries);
        if line.tokens.last().is_some_and(|&token| self.scorer.ends_sequence(token)) {
            Some(FinishReason::Eos)
        } else if boundaries.len() > prompt_edus {
            if let Some(cut) = boundaries.iter().find(|boundary| boundary.tokens_in >= SHORTEST_EDU)
            {
                line.text.truncate(cut.byte.saturating_sub(self.prompt.len()));
            }
            Some(FinishReason::Edu)
        } else if added_stop && line.text.chars().count() >= SHORTEST_SENTENCE {
            Some(FinishReason::Sentence)
        } else {
            (line.tokens.len() == self.settings.max_tokens).then_some(FinishReason::Length)
        }
    }
}
