//! The method of Zingale and Kalita (2024): at each step the parser re-ranks the nucleus.
//!
//! Two savings leave its choices unchanged. Relations share one line of text until their choices
//! part, and a candidate is not judged if even a perfect score could not make it win.

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use super::spacing::may_follow;
use super::{Completion, FinishReason, Judgement, Lead, Scorer, Target, nucleus};

/// A full stop in a shorter text is taken for part of a word.
const SHORTEST_SENTENCE: usize = 6;
/// An EDU that ends sooner than this many parser tokens after the prompt is not the completion's.
const SHORTEST_EDU: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub top_p: f32,
    pub top_k: usize,
    pub tau: f32,
    pub alpha: f32,
    pub max_tokens: usize,
}

impl Settings {
    fn score(&self, log_probability: f32, belief: f32) -> f32 {
        (1.0 - self.alpha) * log_probability + self.alpha / self.tau * belief
    }
}

/// A text in progress, and the targets that have all chosen it so far.
struct Line<P> {
    prefix: P,
    tokens: Vec<u32>,
    text: String,
    targets: Vec<usize>,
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
    /// What the language model has before it, as text and as tokens.
    pub lead: &'a Lead,
    pub lead_tokens: &'a [u32],
    /// `None` is unsteered.
    pub targets: &'a [Option<Target>],
}

impl<S: Scorer> Paper<'_, S> {
    /// One completion for each target.
    pub async fn complete(&self) -> Result<Vec<Completion>> {
        let prompt_edus = self.scorer.prompt_edus().await?;
        let targets = (0..self.targets.len()).collect();
        let mut lines = vec![Line {
            prefix: S::Prefix::default(),
            tokens: Vec::new(),
            text: String::new(),
            targets,
        }];
        let mut finished = Vec::new();
        while !lines.is_empty() {
            let steps = try_join_all(lines.drain(..).map(|line| self.step(line))).await?;
            for (mut line, judgement, added_stop) in steps.into_iter().flatten() {
                match self.finish(&mut line, judgement.as_ref(), prompt_edus, added_stop) {
                    Some(reason) => finished.push((line, reason)),
                    None => lines.push(line),
                }
            }
        }
        let texts: Vec<&str> = finished.iter().map(|(line, _)| line.text.trim_end()).collect();
        let mut completions = Vec::new();
        for (((line, finish_reason), text), judgement) in
            finished.iter().zip(&texts).zip(self.scorer.judge(&texts).await?)
        {
            let completion = Completion {
                text: (*text).to_owned(),
                tokens: line.tokens.len(),
                finish_reason: *finish_reason,
                judgement,
            };
            completions.extend(line.targets.iter().map(|&target| (target, completion.clone())));
        }
        completions.sort_by_key(|(target, _)| *target);
        Ok(completions.into_iter().map(|(_, completion)| completion).collect())
    }

    /// Extends a line by one token: a new line for each token that some target chose, with its
    /// judgement and whether that token holds a full stop.
    async fn step(
        &self,
        line: Line<S::Prefix>,
    ) -> Result<Vec<(Line<S::Prefix>, Option<Judgement>, bool)>> {
        let unread = line.tokens.last().map_or(self.lead_tokens, std::slice::from_ref);
        let (prefix, logits) = self.scorer.read(line.prefix.clone(), unread).await?;
        let candidates = self.candidates(&line, &logits)?;
        let (winners, judgements) = self.choose(&line.targets, &candidates).await?;
        let branches = candidates
            .into_iter()
            .zip(judgements)
            .enumerate()
            .filter(|(index, _)| winners.contains(index));
        let branches = branches.map(|(index, (Candidate { token, text, .. }, judgement))| {
            let chose = line.targets.iter().zip(&winners).filter(|(_, winner)| **winner == index);
            let added_stop = text.matches('.').count() > line.text.matches('.').count();
            let (tokens, targets) =
                ([&line.tokens[..], &[token]].concat(), chose.map(|(target, _)| *target).collect());
            (Line { prefix: prefix.clone(), tokens, text, targets }, judgement, added_stop)
        });
        Ok(branches.collect())
    }

    /// The nucleus, likeliest first. Tokens that may not come next are dropped without renormalising.
    fn candidates(&self, line: &Line<S::Prefix>, logits: &[f32]) -> Result<Vec<Candidate>> {
        let (mut candidates, mut mass) = (Vec::new(), 0.0);
        for (token, log_probability) in nucleus::ranked(logits)? {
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
                    break;
                }
            }
        }
        ensure!(!candidates.is_empty(), "the language model has no token that may come next");
        Ok(candidates)
    }

    /// Each target's best candidate, and the judgements of the first candidates, winners included.
    ///
    /// Candidates are judged in growing batches. A belief is at most 1 and candidates get less
    /// likely, so once one cannot win, none after it can.
    async fn choose(
        &self,
        targets: &[usize],
        candidates: &[Candidate],
    ) -> Result<(Vec<usize>, Vec<Option<Judgement>>)> {
        let mut best = vec![(0, f32::NEG_INFINITY); targets.len()];
        let mut judgements = Vec::new();
        loop {
            let steered =
                targets.iter().zip(&best).filter(|(target, _)| self.targets[**target].is_some());
            let to_beat = steered.map(|(_, (_, score))| *score).fold(f32::INFINITY, f32::min);
            let hopeful = candidates.iter().enumerate().skip(judgements.len()).take_while(
                |(index, candidate)| {
                    *index == 0 || self.settings.score(candidate.log_probability, 1.0) > to_beat
                },
            );
            let batch: Vec<_> =
                hopeful.take(self.scorer.free_batch().max(judgements.len())).collect();
            if batch.is_empty() {
                return Ok((best.into_iter().map(|(index, _)| index).collect(), judgements));
            }
            let texts: Vec<&str> =
                batch.iter().map(|(_, candidate)| candidate.text.as_str()).collect();
            for ((index, candidate), judgement) in
                batch.into_iter().zip(self.scorer.judge(&texts).await?)
            {
                for (&target, best) in targets.iter().zip(&mut best) {
                    let Some(target) = &self.targets[target] else { continue };
                    let belief =
                        judgement.as_ref().map_or(0.0, |judgement| target.probability(judgement));
                    let score = self.settings.score(candidate.log_probability, belief);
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
                line.text.truncate(cut.bytes_in);
            }
            Some(FinishReason::Edu)
        } else if added_stop && line.text.chars().count() >= SHORTEST_SENTENCE {
            Some(FinishReason::Sentence)
        } else {
            (line.tokens.len() == self.settings.max_tokens).then_some(FinishReason::Length)
        }
    }
}
