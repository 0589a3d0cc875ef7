//! Scores for punctuation models, as Li, Wang and Eisner define them.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::punct::{Mark, Model, Restoring, Rule, Sentence, marks};
use crate::rst::parseval::Counts;

pub struct Likelihood {
    /// For each slot.
    pub perplexity: f64,
    /// The sentences that needed the fallback.
    pub fallbacks: usize,
}

impl Likelihood {
    pub fn measure(model: &Model, gold: &[Sentence]) -> Self {
        let scores: Vec<_> =
            gold.par_iter().map(|sentence| model.log_probability(sentence)).collect();
        let total: f64 = scores.iter().map(|(score, _)| score).sum();
        Self {
            perplexity: (-total / slots(gold).count() as f64).exp(),
            fallbacks: scores.iter().filter(|(_, fell_back)| *fell_back).count(),
        }
    }
}

fn slots(sentences: &[Sentence]) -> impl Iterator<Item = Vec<&str>> {
    sentences.iter().flat_map(|one| (0..one.slots.len()).map(|slot| one.kinds(slot).collect()))
}

/// The sentences with the model's marks in place of their own. `views` has one for each, or none.
pub fn restored(model: &Model, mut sentences: Vec<Sentence>, views: &[Vec<f32>]) -> Vec<Sentence> {
    sentences.par_iter_mut().enumerate().for_each(|(index, sentence)| {
        let view = views.get(index).map_or(&[][..], Vec::as_slice);
        model.restore(sentence, Restoring { view, ..Restoring::default() });
    });
    sentences
}

/// The trivial baseline: the commonest last mark of `train` at the end, and nothing else.
pub fn only_final_marks(train: &[Sentence], mut sentences: Vec<Sentence>) -> Vec<Sentence> {
    let mut counts: BTreeMap<&str, (usize, &Mark)> = BTreeMap::new();
    for mark in train.iter().filter_map(|sentence| sentence.slots.last()?.last()) {
        counts.entry(&mark.kind).or_insert((0, mark)).0 += 1;
    }
    let commonest = counts.into_values().max_by_key(|(count, _)| *count);
    for sentence in &mut sentences {
        sentence.slots.fill(Vec::new());
        sentence.slots[sentence.words.len()].extend(commonest.map(|(_, mark)| mark.clone()));
    }
    sentences
}

/// The edit distance in marks, for each slot.
pub fn average_edit_distance(gold: &[Sentence], restored: &[Sentence]) -> f64 {
    let distances =
        slots(gold).zip(slots(restored)).map(|(a, b)| strsim::generic_levenshtein(&a, &b));
    distances.sum::<usize>() as f64 / slots(gold).count() as f64
}

/// A mark is right if the gold slot has one of its kind.
pub fn by_mark<'a>(gold: &'a [Sentence], restored: &'a [Sentence]) -> BTreeMap<&'a str, Counts> {
    let mut counts: BTreeMap<&str, Counts> = BTreeMap::new();
    for (mut gold, own) in slots(gold).zip(slots(restored)) {
        gold.iter().for_each(|kind| counts.entry(kind).or_default().gold += 1);
        for kind in own {
            let counts = counts.entry(kind).or_default();
            let place = gold.iter().position(|k| *k == kind);
            counts.predicted += 1;
            counts.matched += usize::from(place.map(|place| gold.remove(place)).is_some());
        }
    }
    counts
}

/// For the pairs of marks that most often meet beneath the surface of `sentences`: how often they
/// do, and the channel's rules for them, likeliest first.
pub fn learned_rules<'a>(
    model: &'a Model,
    sentences: &[Sentence],
) -> Vec<(usize, Vec<Rule<&'a str>>)> {
    let analyses: Vec<_> = sentences.par_iter().map(|sentence| model.analyse(sentence)).collect();
    let mut counts: BTreeMap<[String; 2], usize> = BTreeMap::new();
    for (sentence, analysis) in sentences.iter().zip(&analyses) {
        for slot in (0..analysis.slots.len()).filter(|&slot| analysis.slots[slot].is_explained) {
            let meeting = analysis.phrases.meeting_at(slot).into_iter();
            let brought = meeting.flat_map(|(word, side)| &analysis.punctemes[word][side]);
            let kinds =
                sentence.anchor(slot).into_iter().chain(brought.map(|own| &own.mark.kind[..]));
            for pair in kinds.collect::<Vec<_>>().windows(2) {
                *counts.entry([pair[0].to_owned(), pair[1].to_owned()]).or_default() += 1;
            }
        }
    }
    let rules = counts.into_iter().map(|([left, right], count)| {
        let mut rules = model.rules([&left, &right]);
        rules.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        (count, rules)
    });
    let mut rules: Vec<_> =
        rules.filter(|(_, rules)| !rules[0].from.contains(&marks::UNKNOWN)).collect();
    rules.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    rules
}
