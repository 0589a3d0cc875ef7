//! Choosing how to open: the learned openings and the language model's own, weighed by both models.

use std::collections::HashSet;

use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

use super::goal::{Constraint, Side};
use super::writer::{Reading, log_probability};
use super::{Search, objective};
use crate::decode::openings::{Cue, Position};
use crate::decode::{Candidate, Scorer, Step};
use crate::text::marks::leading_marks;
use crate::text::sentences::opens_sentence;
use crate::text::spacing::gap;

/// The openings of a preposed satellite that are tried after each of the span's around it.
const JOINED: usize = 6;

/// A way to open: a mark or none, and then some words.
#[derive(Clone)]
pub struct Start {
    /// The place of its mark among the search's roots.
    pub root: usize,
    pub opening: String,
    pub tokens: Vec<u32>,
    /// The language model's, with the table's estimate for the tokens after the first.
    pub log_probability: f32,
    /// The table's probability of the relation.
    pub share: f32,
    /// The parser's probability of the relation, from these words alone.
    pub proposal: Option<f32>,
}

/// The opening as `text` has it, where the language model's own token may be part of a word.
pub fn opening_in(text: &str, opened: &str) -> String {
    let opened = opened[leading_marks(opened)..].trim();
    let first_word = text.unicode_words().next().unwrap_or_default();
    if first_word.starts_with(opened) { first_word } else { opened }.to_owned()
}

impl<S: Scorer> Search<'_, S> {
    /// Likeliest first.
    pub(super) async fn starts(&self, constraints: &[Constraint<'_>]) -> Result<Vec<Start>> {
        let mut starts = Vec::new();
        for root in 0..self.roots.len() {
            starts.extend(self.starts_after(root, constraints)?);
        }
        let promise = |start: &Start| objective::promise(self.settings, start);
        starts.sort_by(|a, b| promise(b).total_cmp(&promise(a)));
        // The mark before an opening is the language model's to choose, not the parser's.
        let mut seen = HashSet::new();
        starts.retain(|start| seen.insert(start.opening.clone()));
        starts.truncate(self.settings.top_k);
        let opened = constraints.iter().find(|own| own.side == Side::Right);
        if let Some(own @ Constraint { target: Some(target), .. }) = opened {
            let pairs: Vec<_> = starts.iter().map(|start| own.pair(&self.spell(start))).collect();
            for (start, scores) in starts.iter_mut().zip(self.scorer.propose(&pairs).await?) {
                start.proposal = scores.map(|scores| target.probability(&scores));
            }
        }
        starts.sort_by(|a, b| b.log_probability.total_cmp(&a.log_probability));
        Ok(starts)
    }

    fn starts_after(&self, root: usize, constraints: &[Constraint]) -> Result<Vec<Start>> {
        let Reading { text: mark, next, log_probability: of_mark, .. } = &self.roots[root];
        let before = [&self.prompt.text, &mark[..]].concat();
        let position = if opens_sentence(&before) { Position::Sentence } else { Position::Clause };
        let cues = |side| constraints.iter().find(|own| own.side == side).map(|own| own.cues);
        let (right, preposed) = (cues(Side::Right), cues(Side::Preposed));
        let learned = |side, position| -> Vec<(String, Cue)> {
            let all = cues(side).into_iter().flat_map(|cues| cues.at(position));
            let mut all: Vec<_> = all.map(|(text, cue)| (text.clone(), *cue)).collect();
            all.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));
            all.truncate(self.settings.top_k);
            all
        };
        let mut phrases = learned(Side::Right, position);
        if preposed.is_some() {
            let unmarked = right.map_or(1.0, |cues| cues.share(position, ""));
            phrases.retain(|(_, cue)| cue.is_marker);
            phrases.push((String::new(), Cue { share: unmarked, rest: 1.0, is_marker: false }));
            // A word keeps its capital if it has one inside sentences too.
            let inside = |text: &str| {
                let first = text.unicode_words().next().unwrap_or_default();
                let is_name = preposed.is_some_and(|cues| {
                    cues.at(Position::Clause).any(|own| own.0 == first)
                        && cues.at(Position::Clause).all(|own| *own.0 != first.to_lowercase())
                });
                if is_name {
                    text.to_owned()
                } else {
                    text.replacen(first, &first.to_lowercase(), 1)
                }
            };
            phrases =
                joined(&phrases, &learned(Side::Preposed, Position::Preposed), position, inside);
        }

        let mut starts = Vec::new();
        for (opening, Cue { share, rest, .. }) in phrases {
            let tokens = self.scorer.encode_after(&[gap(&before, &opening), &opening].concat())?;
            let Some(&first) = tokens.first() else { continue };
            let log_probability = of_mark + log_probability(next, first) + rest.ln();
            starts.push(Start { root, opening, tokens, log_probability, share, proposal: None });
        }
        if right.is_some_and(|cues| cues.are_required) {
            return Ok(starts);
        }
        for &(token, own) in next.iter().take(self.settings.top_k) {
            let text = self.scorer.decode(&[token])?;
            let fits = !self.scorer.ends_sequence(token)
                && (text.is_empty() || text.contains(char::is_alphanumeric))
                && self.prompt.may_open_after(mark, &text)
                && self.admits(mark, &text);
            let opening = text.trim().to_owned();
            let shares = [(right, position), (preposed, Position::Preposed)]
                .map(|(cues, position)| cues.map_or(1.0, |cues| cues.share(position, &opening)));
            starts.extend(fits.then(|| Start {
                root,
                opening,
                tokens: vec![token],
                log_probability: of_mark + own,
                share: shares.iter().product(),
                proposal: None,
            }));
        }
        Ok(starts)
    }

    pub(super) fn tokens_of(&self, start: &Start) -> Vec<u32> {
        [&self.roots[start.root].tokens[..], &start.tokens].concat()
    }

    fn spell(&self, start: &Start) -> String {
        let mark = &self.roots[start.root].text;
        let before = if mark.is_empty() { &self.prompt.text } else { mark };
        [mark, gap(before, &start.opening), &start.opening].concat()
    }

    /// The choice among `starts`, as a trace shows it.
    pub(super) fn step(&self, starts: &[Start], chosen: usize, written: &str) -> Step {
        let candidate = |(at, start): (usize, &Start)| Candidate {
            text: if at == chosen { written.to_owned() } else { self.spell(start) },
            log_probability: start.log_probability,
            probability: start.proposal,
        };
        Step { chosen, candidates: starts.iter().enumerate().map(candidate).collect() }
    }
}

/// A satellite's openings after those of the span that it starts, as in "However, if".
fn joined(
    outer: &[(String, Cue)],
    inner: &[(String, Cue)],
    position: Position,
    inside: impl Fn(&str) -> String,
) -> Vec<(String, Cue)> {
    let after = |(first, outer): &(String, Cue), (second, inner): &(String, Cue)| {
        let keeps_case = first.is_empty() && position == Position::Sentence;
        let second = if keeps_case { second.clone() } else { inside(second) };
        let cue = Cue { share: outer.share * inner.share, rest: outer.rest * inner.rest, ..*inner };
        ([first, gap(first, &second), &second].concat(), cue)
    };
    let inner = inner.iter().take(JOINED);
    outer.iter().flat_map(|outer| inner.clone().map(|inner| after(outer, inner))).collect()
}
