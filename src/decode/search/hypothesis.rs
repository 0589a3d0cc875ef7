//! A text in progress, and the rules by which it may grow.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use futures::future::try_join_all;
use unicode_segmentation::UnicodeSegmentation;

use super::goal::Shape;
use crate::decode::echo::Echo;
use crate::decode::prompt::may_follow;
use crate::decode::{Candidate, Next, Prompt, Scorer, Step, TokenScorer};
use crate::text::marks::{Enclosures, is_stop, leading_marks};
use crate::text::sentences::{last_mark, last_paragraph};

/// A model that has read web pages and code offers these in the middle of prose.
const MARKUP: &str = "*#_|<>\\{[=~^`@";
/// An opening mark at least this likely is looked past, to the word after it.
const LIKELY_MARK: f32 = -4.0;
/// The first tokens among which such marks are sought.
const MARK_SEARCH: usize = 12;
/// Tokens that are examined for each one that is wanted.
const PATIENCE: usize = 4;
pub const MOST_OPENINGS: usize = 3000;

pub struct Hypothesis<S: Scorer> {
    /// It has read all but the last token.
    pub prefix: Rc<S::Prefix>,
    pub memo: S::Memo,
    pub tokens: Vec<u32>,
    pub text: String,
    /// The last step.
    pub candidate: Candidate,
    /// The language model's part of the score, in nats, before `echo` is taken off.
    pub fluency: f32,
    pub echo: f32,
    /// The log of the parser's probability over the most that counts.
    pub belief: f32,
    /// What the full view last added to the cheap view's belief.
    pub correction: f32,
    pub stage: Stage,
    /// The place of its first word among the openings.
    pub opening: usize,
    /// Hypotheses with the same one were candidate against each other.
    pub parent: usize,
    pub steps: Vec<Rc<Step>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Open,
    /// It has a full stop too early for an end, and goes on only if that is part of a word.
    Early,
    /// It has a final mark inside a quote or bracket, which must close if the sentence ends there.
    Closing,
    /// It has a final mark, and may be finished.
    Marked,
}

impl<S: Scorer> Hypothesis<S> {
    /// Its score if the parser were content.
    pub fn hope(&self) -> f32 {
        self.fluency - self.echo
    }

    pub fn score(&self, parser_weight: f32) -> f32 {
        self.hope() + parser_weight * self.belief
    }
}

impl<S: Scorer> Clone for Hypothesis<S> {
    fn clone(&self) -> Self {
        Self {
            prefix: self.prefix.clone(),
            memo: self.memo.clone(),
            tokens: self.tokens.clone(),
            text: self.text.clone(),
            candidate: self.candidate.clone(),
            steps: self.steps.clone(),
            ..*self
        }
    }
}

fn has_word<S: Scorer>(hypothesis: &Hypothesis<S>) -> bool {
    hypothesis.text.contains(char::is_alphanumeric)
}

/// A hypothesis, and the language model's next step after it.
type Root<S> = (Hypothesis<S>, <S as TokenScorer>::Prefix, Next);

/// A prompt, and what may be written after it.
pub struct CandidateGenerator<'a, S: Scorer> {
    pub scorer: &'a S,
    prompt: &'a Prompt,
    pub shape: Shape,
    echo: Echo,
    enclosures: Enclosures,
    /// The empty hypothesis, and the likely marks that a first word may follow.
    roots: Vec<Root<S>>,
}

impl<'a, S: Scorer> CandidateGenerator<'a, S> {
    pub async fn new(
        scorer: &'a S,
        prompt: &'a Prompt,
        shape: Shape,
        max_tokens: usize,
    ) -> Result<Self> {
        let enclosures = Enclosures::default().after(last_paragraph(prompt.without_context()));
        let mut generator = Self {
            scorer,
            prompt,
            shape,
            echo: Echo::new(&prompt.text),
            enclosures,
            roots: Vec::new(),
        };
        let (prefix, next) = scorer
            .read(&S::Prefix::default(), &scorer.encode(&prompt.text)?, PATIENCE * MOST_OPENINGS)
            .await?;
        let blank = Hypothesis {
            prefix: Rc::default(),
            memo: S::Memo::default(),
            tokens: Vec::new(),
            text: String::new(),
            candidate: Candidate { text: String::new(), log_probability: 0.0, probability: None },
            fluency: 0.0,
            echo: 0.0,
            belief: 0.0,
            correction: 0.0,
            stage: Stage::Open,
            opening: 0,
            parent: 0,
            steps: Vec::new(),
        };
        let mut marks = generator.children(&blank, prefix.clone(), &next, MARK_SEARCH)?;
        marks.retain(|mark| {
            !has_word(mark) && mark.candidate.log_probability > LIKELY_MARK && max_tokens > 1
        });
        let reads =
            try_join_all(marks.iter().map(|mark| generator.read(mark, MOST_OPENINGS))).await?;
        generator.roots.push((blank, prefix, next));
        generator.roots.extend(
            marks.into_iter().zip(reads).map(|(mark, (prefix, next))| (mark, prefix, next)),
        );
        Ok(generator)
    }

    /// The likeliest first words, with any marks before them, likeliest first.
    pub fn openings(&self, count: usize) -> Result<Vec<Hypothesis<S>>> {
        let mut openings = Vec::new();
        for (root, prefix, next) in &self.roots {
            for mut hypothesis in self.children(root, prefix.clone(), next, count)? {
                hypothesis.candidate.log_probability += root.candidate.log_probability;
                hypothesis.candidate.text.clone_from(&hypothesis.text);
                // A second token may still be part of a character.
                openings.extend(
                    (has_word(&hypothesis)
                        || hypothesis.tokens.len() > 1 && hypothesis.text == root.text)
                        .then_some(hypothesis),
                );
            }
        }
        openings
            .sort_by(|a, b| b.candidate.log_probability.total_cmp(&a.candidate.log_probability));
        // The case of a word and the mark before it are the language model's to choose, not the parser's.
        let mut seen = HashSet::new();
        openings.retain(|hypothesis| {
            !has_word(hypothesis)
                || seen.insert(
                    hypothesis.text[leading_marks(&hypothesis.text)..].trim_start().to_lowercase(),
                )
        });
        openings.truncate(count);
        openings.iter_mut().enumerate().for_each(|(place, hypothesis)| hypothesis.opening = place);
        Ok(openings)
    }

    /// The language model's next step, deep enough for so many `children`.
    pub async fn read(
        &self,
        hypothesis: &Hypothesis<S>,
        children: usize,
    ) -> Result<(S::Prefix, Next)> {
        self.scorer
            .read(
                &hypothesis.prefix,
                &hypothesis.tokens[hypothesis.tokens.len() - 1..],
                PATIENCE * children,
            )
            .await
    }

    /// Up to `count` hypotheses that are one token longer, likeliest first. Their scores are the parent's.
    pub fn children(
        &self,
        parent: &Hypothesis<S>,
        prefix: S::Prefix,
        next: &Next,
        count: usize,
    ) -> Result<Vec<Hypothesis<S>>> {
        let prefix = Rc::new(prefix);
        let mut children = Vec::<Hypothesis<S>>::new();
        let mut at_line_end = Vec::new();
        for &(token, log_probability) in next.iter().take(PATIENCE * count) {
            if self.scorer.ends_sequence(token) {
                continue;
            }
            let tokens = [&parent.tokens[..], &[token]].concat();
            let text = self.scorer.decode(&tokens)?;
            let added = text.strip_prefix(&parent.text).unwrap_or_default().to_owned();
            if added.ends_with('\n') {
                at_line_end.push((added.trim_end().to_owned(), log_probability));
            } else if let Some((stage, echo)) = self.admit(parent, &text, &added) {
                let candidate = Candidate { text: added, log_probability, probability: None };
                let prefix = prefix.clone();
                let memo = parent.memo.clone();
                let steps = parent.steps.clone();
                children.push(Hypothesis {
                    prefix,
                    memo,
                    tokens,
                    text,
                    candidate,
                    echo,
                    stage,
                    steps,
                    ..*parent
                });
            }
            if children.len() == count {
                break;
            }
        }
        // Some vocabularies have one token for a mark and the line break after it.
        for (mark, log_probability) in at_line_end {
            let twin = children.iter_mut().find(|hypothesis| {
                hypothesis.stage != Stage::Open && hypothesis.candidate.text == mark
            });
            if let Some(Hypothesis { candidate, .. }) = twin {
                candidate.log_probability =
                    (candidate.log_probability.exp() + log_probability.exp()).ln();
            }
        }
        Ok(children)
    }

    /// The stage and the cost of echoes, if `parent` may grow by `added` into `text`.
    fn admit(&self, parent: &Hypothesis<S>, text: &str, added: &str) -> Option<(Stage, f32)> {
        let fits = match parent.text.is_empty() {
            true => added.is_empty() || self.prompt.may_open(added),
            false => may_follow(&parent.text, added),
        };
        let enclosures = self.enclosures.after(text);
        let marks = leading_marks(text);
        let well_opened = text[..marks].chars().count() <= 1
            && text[..marks].chars().all(|c| self.shape.opens_with.admit(c));
        let is_odd =
            |c: char| MARKUP.contains(c) || c.is_control() || (c.is_whitespace() && c != ' ');
        let is_address = text.contains(":/")
            || (parent.text.ends_with(':') && added.starts_with(char::is_alphabetic));
        let is_clean =
            !(added.contains(is_odd) || is_address || text.contains("..") || enclosures.has_stray);
        let closes = parent.stage != Stage::Closing
            || enclosures.depth() < self.enclosures.after(&parent.text).depth();
        if !(fits && well_opened && is_clean && closes) {
            return None;
        }
        let body = &text[marks..];
        let mut stage = Stage::Open;
        if let Some(mark) = last_mark(body).filter(|_| !added.trim().is_empty()) {
            let is_final = self.shape.ends_with.admit(mark)
                && body.unicode_words().count() >= self.shape.least_words;
            stage = match (is_final, enclosures.is_closed()) {
                (true, true) => Stage::Marked,
                (true, false) if is_stop(mark) => Stage::Closing,
                _ if is_stop(mark) => Stage::Early,
                _ => Stage::Open,
            };
        }
        Some((stage, self.echo.cost(text)?))
    }
}
