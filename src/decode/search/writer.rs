//! The language model writes from an opening to the sentence's end, with no help from the parser.

use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

use super::round::Round;
use super::starts::Start;
use super::{Noise, Search};
use crate::decode::echo::stutters;
use crate::decode::prompt::may_follow;
use crate::decode::sentence::ends_here;
use crate::decode::{Candidate, FinishReason, Next, Scorer, Step, TokenScorer};
use crate::text::marks::{Enclosures, is_clause_mark, is_stop};
use crate::text::sentences::last_mark;

/// A model that has read web pages and code offers these in the middle of prose.
const MARKUP: &str = "*#_|<>\\{[=~^`@";
/// The next tokens that are looked at in a step.
const CHOICES: usize = 40;
/// What a token loses for a repeated word or pair of words. It is too little to change a name.
const REPEAT: f32 = 0.75;
/// What a final mark gains for each token before it, so that a sentence does not run on.
const BREVITY: f32 = 0.1;

/// A text as the language model has read it.
pub struct Reading<S: Scorer> {
    pub prefix: <S as TokenScorer>::Prefix,
    pub next: Next,
    pub tokens: Vec<u32>,
    pub text: String,
    pub log_probability: f32,
    /// The sum of its tokens' parts in the ranker's mean.
    pub appeal: f32,
}

pub struct Draft {
    pub text: String,
    pub tokens: usize,
    pub finish_reason: FinishReason,
    /// The bytes of its mark and opening.
    pub opened: usize,
    /// The steps after those, if they are traced.
    pub steps: Vec<Step>,
    /// The log-probability of its mark and opening.
    pub opening: f32,
    /// The mean log-probability of the other tokens.
    pub fluency: f32,
    /// The log-probability of the given text after it, less its likeness to that text.
    pub following: f32,
    pub echo: f32,
    /// The ranker's, up to a constant.
    pub rating: f32,
}

/// A token that is not listed counts as the last that is.
pub fn log_probability(next: &Next, token: u32) -> f32 {
    next.iter().find(|own| own.0 == token).or(next.last()).map_or(0.0, |own| own.1)
}

impl<S: Scorer> Clone for Reading<S> {
    fn clone(&self) -> Self {
        let (prefix, next) = (self.prefix.clone(), self.next.clone());
        Self { prefix, next, tokens: self.tokens.clone(), text: self.text.clone(), ..*self }
    }
}

impl<S: Scorer> Reading<S> {
    /// After `tokens` too, with `count` next ones.
    pub async fn then(&self, scorer: &S, tokens: &[u32], count: usize) -> Result<Self> {
        let mut own = self.clone();
        for &token in tokens {
            own.log_probability += log_probability(&own.next, token);
            (own.prefix, own.next) = scorer.read(&own.prefix, &[token], count).await?;
            own.appeal += scorer.appeal(&own.prefix).in_mean;
        }
        own.tokens.extend(tokens);
        own.text = scorer.decode(&own.tokens)?;
        Ok(own)
    }
}

impl<S: Scorer> Search<'_, S> {
    /// The first token after the opening is the `variant`-th best, and each later one the best.
    pub(super) async fn write(
        &self,
        start: &Start,
        variant: usize,
        round: &Round,
        place: usize,
        noise: &mut Noise,
    ) -> Result<Option<Draft>> {
        let (root, most) = (&self.roots[start.root], self.settings.max_tokens);
        let forced = &start.tokens[..start.tokens.len().min(most - root.tokens.len())];
        let opened = root.then(self.scorer, forced, CHOICES).await?;
        let mut path = vec![opened.clone()];
        let mut steps = Vec::new();
        let mut finish_reason = FinishReason::Length;
        while let Some(last) = path.last().filter(|last| last.tokens.len() < most) {
            if round.drops(place, last.tokens.len() + 1) {
                return Ok(None);
            }
            let mut options = self.options(last, noise)?;
            options.retain(|&at| {
                !round.openings.contains(&[&last.tokens[..], &[last.next[at].0]].concat())
            });
            let mut taken = None;
            for &at in options.iter().skip(if path.len() == 1 { variant } else { 0 }) {
                let longer = last.then(self.scorer, &[last.next[at].0], CHOICES).await?;
                let ends = self.ends(&longer).await?;
                let end = self.meets_following(&longer.text).unwrap_or(longer.text.len());
                let words = longer
                    .text
                    .get(opened.text.len()..end)
                    .unwrap_or_default()
                    .unicode_words()
                    .count();
                if !ends || words >= round.least_words {
                    taken = Some((at, longer, ends));
                    break;
                }
            }
            let Some((chosen, longer, ends)) = taken else { return Ok(None) };
            if self.settings.trace {
                steps.push(Step { chosen, candidates: self.candidates(last)? });
            }
            path.push(longer);
            if ends {
                finish_reason = FinishReason::Sentence;

                break;
            }
        }
        let last = &path[path.len() - 1];
        if stutters(&last.text) {
            return Ok(None);
        }
        let mut draft = Draft {
            text: last.text.trim_end().to_owned(),
            tokens: last.tokens.len(),
            finish_reason,
            opened: opened.text.len(),
            steps,
            opening: opened.log_probability,
            fluency: (last.log_probability - opened.log_probability) / path.len() as f32,
            following: 0.0,
            rating: self.scorer.appeal(&last.prefix).as_last
                + last.appeal / last.tokens.len() as f32,
            echo: self.echo.rate(&last.text, &opened.text),
        };
        if finish_reason == FinishReason::Sentence {
            round.finish(draft.tokens);
            self.join(&mut draft, &path).await?;
        }
        Ok(Some(draft))
    }

    /// The places of the tokens that may come next, best first.
    fn options(&self, reading: &Reading<S>, noise: &mut Noise) -> Result<Vec<usize>> {
        let mut options = Vec::new();
        let mut mass = 0.0;
        for (at, Candidate { text, log_probability, .. }) in
            self.candidates(reading)?.into_iter().enumerate()
        {
            let is_in_nucleus = mass < self.settings.top_p;
            mass += log_probability.exp();
            if self.scorer.ends_sequence(reading.next[at].0) || !self.admits(&reading.text, &text) {
                continue;
            }
            let is_final = text.contains(|c| self.is_final(c));
            let score = log_probability
                + f32::from(is_final) * BREVITY * reading.tokens.len() as f32
                - REPEAT * self.echo.repeats(&[&reading.text, &text[..]].concat());
            options.push((at, noise.is_on() && !is_in_nucleus, score + noise.draw()));
        }
        options.sort_by(|a, b| a.1.cmp(&b.1).then(b.2.total_cmp(&a.2)));
        Ok(options.into_iter().map(|(at, ..)| at).collect())
    }

    fn candidates(&self, reading: &Reading<S>) -> Result<Vec<Candidate>> {
        let candidate = |&(token, log_probability): &(u32, f32)| {
            let whole = self.scorer.decode(&[&reading.tokens[..], &[token]].concat())?;
            let text = whole.strip_prefix(&reading.text).unwrap_or_default().to_owned();
            Ok(Candidate { text, log_probability, probability: None })
        };
        reading.next.iter().take(CHOICES).map(candidate).collect()
    }

    /// Whether a text stays prose on one line, and closes nothing that is not open.
    pub(super) fn admits(&self, text: &str, added: &str) -> bool {
        // Some vocabularies have one token for a mark and the line break after it.
        let added =
            added.strip_suffix('\n').filter(|mark| mark.ends_with(is_stop)).unwrap_or(added);
        if added.chars().all(|c| c.is_alphanumeric() || c == ' ') {
            return may_follow(text, added);
        }
        let whole = [text, added].concat();
        let (before, after) = (self.enclosures(text), self.enclosures(&whole));
        let trails_off = added.contains("..") || (text.ends_with('.') && added.starts_with('.'));
        let is_odd = |c: char| c.is_control() || (c.is_whitespace() && c != ' ');
        may_follow(text, added)
            && !(added.contains(is_odd) || trails_off || after.strays > before.strays)
            && (!added.contains(|c| MARKUP.contains(c)) || after.depth() < before.depth())
    }

    pub(super) fn enclosures(&self, text: &str) -> Enclosures {
        let (before, last_word) = &self.enclosed;
        before.clone().after(&[last_word, text].concat())
    }

    fn is_final(&self, mark: char) -> bool {
        is_stop(mark) || (self.gap.is_clause && is_clause_mark(mark))
    }

    async fn ends(&self, reading: &Reading<S>) -> Result<bool> {
        let Reading { text, next, .. } = reading;
        if self.meets_following(text).is_some() {
            return Ok(true);
        }
        if !last_mark(text).is_some_and(|mark| self.is_final(mark)) {
            return Ok(false);
        }
        let likeliest = self.scorer.decode(&Vec::from_iter(next.first().map(|own| own.0)))?;
        let closes = self.enclosures(&[text, &likeliest[..]].concat()).depth()
            < self.enclosures(text).depth();
        Ok(!closes && ends_here(self.scorer, text, next).await?)
    }
}
