//! Training by the gradient of the marks' likelihood, summed over all underlying marks.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::attach::{self, Attach, Targets};
use super::channel::{Channel, Direction};
use super::inside::{Inside, Weights};
use super::vocabulary::{Coded, Kind, Vocabulary};
use super::{Model, Sentence, marks};
use crate::ops::{Adam, AdamStep};

const BATCH: usize = 16;
/// A batch's gradient is summed in so many parts, whatever the number of threads.
const PARTS: usize = 4;
/// A feature needs so many phrases that could have used it.
const LEAST_SUPPORT: u32 = 3;
/// A smaller weight is not stored.
const NEGLIGIBLE: f32 = 0.02;
/// Adam's first rate and the prior's precision, without the view and with it.
const PLAIN_PACE: (f32, f32) = (0.04, 5.0);
const VIEW_PACE: (f32, f32) = (0.03, 8.0);
const CHANNEL_PRECISION: f32 = 0.05;
/// In nats: what an underlying mark costs, and the surprise past which a rare one costs more.
const MARK: f64 = 0.3;
const COMMON: f64 = 1.5;
/// The same for brackets or quotes that do not match, for those with another mark between them and
/// their phrase, and for a comma or dash on one side only.
const UNMATCHED: f64 = 2.5;
const LOOSE: f64 = 1.5;
const LOPSIDED: f64 = 1.2;

#[derive(Clone, Copy)]
pub struct Settings {
    /// `None` is 5, or enough for 25,000 sentences.
    pub epochs: Option<u16>,
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { epochs: None, seed: 1 }
    }
}

/// The penalised log-likelihood of sentences, as a function of one vector: the attach model's
/// weights, and then the channel's logits.
pub struct Objective<'a> {
    vocabulary: Vocabulary,
    sentences: Vec<Coded<'a>>,
    weights: Weights,
    /// Each pair's weight in training.
    discounts: Vec<f64>,
}

impl<'a> Objective<'a> {
    /// `penalty` gives the nats against a pair of punctemes. Also returns the point to start from.
    pub fn new(
        sentences: &[Sentence],
        direction: Direction,
        penalty: impl Fn(&[Vec<&str>; 2]) -> f64,
    ) -> (Self, Vec<f32>) {
        let (vocabulary, counts) = Vocabulary::new(sentences);
        let mut start = BTreeMap::new();
        for (relation, (pairs, counts)) in vocabulary.candidates.iter().zip(counts).enumerate() {
            let weights = counts.into_iter().map(|count| (count.max(1) as f32).ln());
            start.extend(
                pairs.iter().map(|&pair| (attach::relation_key(relation), pair)).zip(weights),
            );
        }
        let coded = sentences.iter().map(|sentence| vocabulary.code(sentence, &[])).collect();
        let kinds = vocabulary.kinds.len();
        let channel = Channel::new(direction, kinds, &vec![0.0; 4 * kinds * kinds]);
        Self::from(vocabulary, coded, start, channel, penalty)
    }

    fn from(
        vocabulary: Vocabulary,
        sentences: Vec<Coded<'a>>,
        start: BTreeMap<(u64, u32), f32>,
        channel: Channel,
        penalty: impl Fn(&[Vec<&str>; 2]) -> f64,
    ) -> (Self, Vec<f32>) {
        let supported = supported(&vocabulary, &sentences).map(|feature| (feature, 0.0));
        let attach = Attach::new(supported.chain(start).collect());
        let logits = channel.table().as_flattened().iter().map(|chance| chance.max(1e-9).ln());
        let point = attach.weights.iter().copied().chain(logits).collect();
        let names = |side: u32| vocabulary.names(&vocabulary.punctemes[side as usize]);
        let discounts =
            vocabulary.pairs.iter().map(|pair| (-penalty(&pair.sides.map(names))).exp()).collect();
        (Self { vocabulary, sentences, weights: Weights { attach, channel }, discounts }, point)
    }

    pub fn move_to(&mut self, point: &[f32]) {
        let Weights { attach, channel } = &mut self.weights;
        let (weights, logits) = point.split_at(attach.weights.len());
        attach.weights.copy_from_slice(weights);
        *channel = Channel::new(channel.direction, channel.kinds, logits);
    }

    /// Adds the gradient for one sentence, and returns its value.
    pub fn add_gradient(&self, sentence: usize, gradient: &mut [f32]) -> f64 {
        let Weights { attach, channel } = &self.weights;
        let inside = Inside::new(
            &self.vocabulary,
            &self.weights,
            &self.sentences[sentence],
            &self.discounts,
        );
        let (phrases, edits) = inside.posteriors();
        let (own, logits) = gradient.split_at_mut(attach.weights.len());
        for (choice, posterior) in inside.choices.iter().zip(phrases) {
            attach.add_gradient(&self.vocabulary, choice, &posterior, own);
        }
        for (place, count) in edits {
            logits[place] += count;
            let rivals = logits[place / 4 * 4..].iter_mut().zip(channel.table()[place / 4]);
            rivals.for_each(|(slope, chance)| *slope -= count * chance);
        }
        inside.log_probability
    }

    /// Adam, with a Gaussian prior of this `precision` around `start`.
    fn climb(&mut self, start: Vec<f32>, settings: Settings, (rate, precision): (f32, f32)) {
        let count = self.sentences.len();
        let attached = self.weights.attach.weights.len();
        let epochs =
            settings.epochs.map_or(25_000_usize.div_ceil(count).clamp(5, 100), usize::from);
        let mut random = ChaCha8Rng::seed_from_u64(settings.seed);
        let mut order = Vec::from_iter(0..count);
        let mut adam = Adam::new(start.clone());
        let steps = epochs * count.div_ceil(BATCH);
        let mut gradients = vec![vec![0.0; start.len()]; PARTS];
        for _ in 0..epochs {
            order.shuffle(&mut random);
            for batch in order.chunks(BATCH) {
                gradients.par_iter_mut().enumerate().for_each(|(part, gradient)| {
                    gradient.fill(0.0);
                    for &sentence in batch.iter().skip(part).step_by(PARTS) {
                        self.add_gradient(sentence, gradient);
                    }
                });
                let (total, others) = gradients.split_at_mut(1);
                for other in others {
                    total[0].iter_mut().zip(other).for_each(|(sum, slope)| *sum += *slope);
                }
                let share = batch.len() as f32 / count as f32;
                for (at, ((slope, value), start)) in
                    total[0].iter_mut().zip(adam.values()).zip(&start).enumerate()
                {
                    *slope -= share
                        * (value - start)
                        * if at < attached { precision } else { CHANNEL_PRECISION };
                    // Slopes too small to matter would fill Adam's state with slow subnormal numbers.
                    *slope += 1e-12;
                }
                let rate = rate * (1.0 - adam.updates as f32 / steps as f32);
                adam.update(
                    &total[0],
                    AdamStep { scale: -1.0, rate, weight_decay: 0.0, averaging: 0.0 },
                );
                self.move_to(adam.values());
            }
        }
        let attach = &mut self.weights.attach;
        *attach = Attach::new(
            attach.features().filter(|(_, weight)| weight.abs() >= NEGLIGIBLE).collect(),
        );
    }

    /// The model at the present point.
    pub fn model(&self, language: &str, source: &str) -> Model {
        Model {
            language: language.to_lowercase(),
            source: source.to_owned(),
            vocabulary: self.vocabulary.clone(),
            plain: self.weights.clone(),
            viewed: None,
        }
    }
}

/// The features of the pairs that each phrase is likely to have had: on either side a stretch of the
/// surface, or the commonest mark inside sentences, which another may have absorbed.
fn supported(
    vocabulary: &Vocabulary,
    sentences: &[Coded],
) -> impl Iterator<Item = (u64, u32)> + use<> {
    let mut uses = vec![0; vocabulary.kinds.len()];
    let inner = sentences.iter().flat_map(|coded| &coded.slots[1..coded.tags.len()]);
    inner.flatten().for_each(|&kind| uses[usize::from(kind)] += 1);
    let comma = (0..uses.len()).max_by_key(|&kind| uses[kind]).unwrap_or(0) as Kind;
    let targets = Targets(vocabulary);
    let mut support = FxHashMap::<(u64, u32), u32>::default();
    for coded in sentences {
        for (word, interior) in coded.interiors().into_iter().enumerate() {
            let is_likely = |puncteme: u32, slot: usize| {
                let marks = &vocabulary.punctemes[puncteme as usize];
                let surface = &coded.slots[slot];
                marks.is_empty()
                    || surface.windows(marks.len()).any(|stretch| stretch == marks)
                    || (*marks == [comma] && (slot == 0 || !surface.is_empty()))
            };
            let likely = vocabulary.candidates(coded.relations[word]).filter(|(_, pair)| {
                pair.sides
                    .into_iter()
                    .zip(coded.edges(word))
                    .all(|(side, slot)| is_likely(side, slot))
            });
            let likely: Vec<_> = likely.collect();
            attach::describe(coded, word, interior, |template, key, _| {
                for target in likely.iter().filter_map(|&pair| targets.of(template, pair)) {
                    *support.entry((key, target as u32)).or_default() += 1;
                }
            });
        }
    }
    support.into_iter().filter(|(_, count)| *count >= LEAST_SUPPORT).map(|(feature, _)| feature)
}

/// The surface alone leaves underlying marks open, since any that is always absorbed costs nothing.
/// So training prefers few marks, common ones, and those that come in pairs. It says nothing of how
/// the channel should treat them.
fn penalty(sentences: &[Sentence]) -> impl Fn(&[Vec<&str>; 2]) -> f64 {
    let mut counts = FxHashMap::<&str, f64>::default();
    let mut total = 0.0;
    for mark in sentences.iter().flat_map(|sentence| sentence.slots.iter().flatten()) {
        *counts.entry(&mark.kind).or_default() += 1.0;
        total += 1.0;
    }
    move |sides| {
        let cost = |kind: &&str| {
            MARK + ((total / counts.get(kind).unwrap_or(&1.0)).ln() - COMMON).max(0.0)
        };
        let unless = |holds: bool, cost: f64| if holds { 0.0 } else { cost };
        let [left, right] = sides;
        let hugs = left.is_sorted_by_key(|kind| marks::encloses(kind))
            && right.is_sorted_by_key(|kind| !marks::encloses(kind));
        let is_paired = marks::mirror(sides, |kind| kind != "-" && marks::mirrors(kind, kind));
        left.iter().chain(right).map(cost).sum::<f64>()
            + unless(marks::mirror(sides, marks::encloses), UNMATCHED)
            + unless(hugs, LOOSE)
            + unless(is_paired, LOPSIDED)
    }
}

impl Model {
    /// `sentences` is not empty.
    pub fn train(
        language: &str,
        source: &str,
        sentences: &[Sentence],
        direction: Direction,
        settings: Settings,
    ) -> Self {
        let (mut objective, start) = Objective::new(sentences, direction, penalty(sentences));
        objective.climb(start, settings, PLAIN_PACE);
        objective.model(language, source)
    }

    /// Adds weights for a dependency parser, from its own trees and `views` of the training sentences.
    pub fn learn_view(
        &mut self,
        fingerprint: u64,
        parsed: &[Sentence],
        views: &[Vec<f32>],
        settings: Settings,
    ) {
        let coded =
            parsed.iter().zip(views).map(|(sentence, view)| self.vocabulary.code(sentence, view));
        let Weights { attach, channel } = &self.plain;
        let (mut objective, start) = Objective::from(
            self.vocabulary.clone(),
            coded.collect(),
            attach.features().collect(),
            channel.clone(),
            penalty(parsed),
        );
        objective.climb(start, settings, VIEW_PACE);
        self.viewed = Some((fingerprint, objective.weights));
    }
}
