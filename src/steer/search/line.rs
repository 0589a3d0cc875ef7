//! A text in progress, and the rules by which it may grow.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use futures::future::try_join_all;
use unicode_segmentation::UnicodeSegmentation;

use super::goal::{Shape, leading_marks};
use crate::steer::echo::Echo;
use crate::steer::sentence::{Enclosures, is_stop, last_mark, last_paragraph};
use crate::steer::spacing::may_follow;
use crate::steer::{Lead, Scorer, Step, Weighed, nucleus};

/// A model that has read web pages and code offers these in the middle of prose.
const MARKUP: &str = "*#_|<>\\{}[]=~^`";
/// An opening mark at least this likely is looked past, to the word after it.
const LIKELY_MARK: f32 = -4.0;
/// Tokens that are examined for each one that is wanted.
const PATIENCE: usize = 4;

pub struct Line<S: Scorer> {
    /// It has read all but the last token.
    pub prefix: Rc<S::Prefix>,
    pub memo: S::Memo,
    pub tokens: Vec<u32>,
    pub text: String,
    /// The last step.
    pub weighed: Weighed,
    /// The language model's part of the score, in nats, before `echo` is taken off.
    pub fluency: f32,
    pub echo: f32,
    /// The log of the parser's probability over the most that counts.
    pub belief: f32,
    pub stage: Stage,
    /// Lines with the same one were weighed against each other.
    pub parent: usize,
    pub steps: Vec<Rc<Step>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Open,
    /// It has a final mark inside a quote or bracket, which must close now.
    Closing,
    /// It has a final mark, and may be finished.
    Marked,
}

impl<S: Scorer> Clone for Line<S> {
    fn clone(&self) -> Self {
        Self {
            prefix: self.prefix.clone(),
            memo: self.memo.clone(),
            tokens: self.tokens.clone(),
            text: self.text.clone(),
            weighed: self.weighed.clone(),
            steps: self.steps.clone(),
            ..*self
        }
    }
}

/// A lead, and what may be written after it.
pub struct Page<'a, S> {
    pub scorer: &'a S,
    lead: &'a Lead,
    shape: Shape,
    echo: Echo,
    enclosures: Enclosures,
}

impl<'a, S: Scorer> Page<'a, S> {
    pub fn new(scorer: &'a S, lead: &'a Lead, shape: Shape) -> Self {
        let enclosures = Enclosures::default().after(last_paragraph(&lead.text));
        Self { scorer, lead, shape, echo: Echo::new(&lead.text), enclosures }
    }

    /// The likeliest first words, with any marks before them, likeliest first.
    pub async fn openings(&self, count: usize) -> Result<Vec<Line<S>>> {
        let lead_tokens = self.scorer.encode(&self.lead.text)?;
        let (prefix, next) = self.scorer.read(&S::Prefix::default(), &lead_tokens).await?;
        let blank = Line {
            prefix: Rc::default(),
            memo: S::Memo::default(),
            tokens: Vec::new(),
            text: String::new(),
            weighed: Weighed { text: String::new(), log_probability: 0.0, probability: None },
            fluency: 0.0,
            echo: 0.0,
            belief: 0.0,
            stage: Stage::Open,
            parent: 0,
            steps: Vec::new(),
        };
        let has_word = |line: &Line<S>| line.text.contains(char::is_alphanumeric);
        let (mut openings, mut marks): (Vec<_>, Vec<_>) =
            self.children(&blank, prefix, &next, count)?.into_iter().partition(has_word);
        marks.retain(|mark| mark.weighed.log_probability > LIKELY_MARK || openings.is_empty());
        marks.truncate(PATIENCE);
        let reads = try_join_all(marks.iter().map(|mark| self.read(mark))).await?;
        for (mark, (prefix, next)) in marks.iter().zip(reads) {
            for mut line in self.children(mark, prefix, &next, count)? {
                line.weighed.log_probability += mark.weighed.log_probability;
                line.weighed.text.clone_from(&line.text);
                openings.push(line);
            }
        }
        openings.sort_by(|a, b| b.weighed.log_probability.total_cmp(&a.weighed.log_probability));
        // Of two spellings that differ in case, the parser must not pick the wrong one.
        let mut seen = HashSet::new();
        openings.retain(|line| line.text.is_empty() || seen.insert(line.text.to_lowercase()));
        openings.truncate(count);
        Ok(openings)
    }

    pub async fn read(&self, line: &Line<S>) -> Result<(S::Prefix, Rc<[f32]>)> {
        self.scorer.read(&line.prefix, &line.tokens[line.tokens.len() - 1..]).await
    }

    /// Up to `count` lines that are one token longer, likeliest first. Their scores are the parent's.
    pub fn children(
        &self,
        parent: &Line<S>,
        prefix: S::Prefix,
        next: &[f32],
        count: usize,
    ) -> Result<Vec<Line<S>>> {
        let (prefix, mut children) = (Rc::new(prefix), Vec::<Line<S>>::new());
        let mut at_line_end = Vec::new();
        for (token, log_probability) in nucleus::ranked(next)?.take(PATIENCE * count) {
            if self.scorer.ends_sequence(token) {
                continue;
            }
            let tokens = [&parent.tokens[..], &[token]].concat();
            let text = self.scorer.decode(&tokens)?;
            let added = text.strip_prefix(&parent.text).unwrap_or_default().to_owned();
            if added.ends_with('\n') {
                at_line_end.push((added.trim_end().to_owned(), log_probability));
            } else if let Some((stage, echo)) = self.admit(parent, &text, &added) {
                let weighed = Weighed { text: added, log_probability, probability: None };
                let (prefix, memo, steps) =
                    (prefix.clone(), parent.memo.clone(), parent.steps.clone());
                children.push(Line {
                    prefix,
                    memo,
                    tokens,
                    text,
                    weighed,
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
            let twin = children
                .iter_mut()
                .find(|line| line.stage != Stage::Open && line.weighed.text == mark);
            if let Some(Line { weighed, .. }) = twin {
                weighed.log_probability =
                    (weighed.log_probability.exp() + log_probability.exp()).ln();
            }
        }
        Ok(children)
    }

    /// The stage and the cost of echoes, if `parent` may grow by `added` into `text`.
    fn admit(&self, parent: &Line<S>, text: &str, added: &str) -> Option<(Stage, f32)> {
        let fits = match parent.text.is_empty() {
            true => added.is_empty() || self.lead.may_open(added),
            false => may_follow(&parent.text, added),
        };
        let (enclosures, marks) = (self.enclosures.after(text), leading_marks(text));
        let well_opened = text[..marks].chars().count() <= 1
            && text[..marks].chars().all(|c| self.shape.opens_with.admit(c));
        let is_clean = !added.contains(|c: char| {
            MARKUP.contains(c) || c.is_control() || (c.is_whitespace() && c != ' ')
        }) && !text.contains("..")
            && !enclosures.has_stray;
        let closes = parent.stage != Stage::Closing
            || enclosures.depth() < self.enclosures.after(&parent.text).depth();
        if !(fits && well_opened && is_clean && closes) {
            return None;
        }
        let (body, mut stage) = (&text[marks..], Stage::Open);
        if let Some(mark) = last_mark(body).filter(|_| !added.trim().is_empty()) {
            let is_final = self.shape.ends_with.admit(mark)
                && body.unicode_words().count() >= self.shape.least_words;
            stage = match (is_final, enclosures.is_closed()) {
                (true, true) => Stage::Marked,
                (true, false) if is_stop(mark) => Stage::Closing,
                _ if is_stop(mark)
                    && !body.trim_end_matches(is_stop).ends_with(char::is_numeric) =>
                {
                    return None;
                }
                _ => Stage::Open,
            };
        }
        Some((stage, self.echo.cost(text)?))
    }
}
