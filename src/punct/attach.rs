//! The attach model: a log-linear choice of each phrase's pair of punctemes.
//!
//! A feature joins something about the phrase, its key, to something about the pair, its target.
//! Only those that training gave evidence for have a weight.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::VIEW;
use super::vocabulary::{Coded, KindSet, LABEL_BITS, Pair, Vocabulary};

/// The tag beyond a sentence's edge, and a context's stand-in for a label that it ignores.
const NO_LABEL: u64 = (1 << LABEL_BITS) - 1;
/// No pair is less likely, so that no sentence's probability underflows.
const LEAST_PROBABILITY: f32 = 1e-20;

#[derive(Clone, Copy, PartialEq)]
pub enum Template {
    Plain,
    Width,
    Ancestor,
    Child,
    Interior,
    Symmetry,
    /// How many earlier phrases under its head have its relation, as in a list.
    Rank,
    /// The tags around the phrase's left slot, and those around its right.
    LeftTags,
    RightTags,
    /// One number of the encoder's view of each of those slots.
    LeftView,
    RightView,
}

fn key(template: Template, context: u64, argument: u64) -> u64 {
    (argument << 24 | context) << 4 | template as u64
}

fn context(tag: u64, relation: u64, direction: u64) -> u64 {
    (tag << LABEL_BITS | relation) << 2 | direction
}

/// The key under which a relation alone weighs each of its candidates.
pub fn relation_key(relation: usize) -> u64 {
    key(Template::Plain, context(NO_LABEL, relation as u64, 0), 0)
}

/// Calls `found` with the template, key and value of everything that is true of a phrase.
pub fn describe(
    coded: &Coded,
    word: usize,
    interior: KindSet,
    mut found: impl FnMut(Template, u64, f32),
) {
    let mut add = |template, context, argument, value| {
        found(template, key(template, context, argument), value)
    };
    let phrases = &coded.phrases;
    let edges = coded.edges(word);
    let tag = coded.tags[word].into();
    let relation = coded.relations[word].into();
    let direction = 1 + u64::from(phrases.heads[word] > Some(word));
    let width = [3, 6].partition_point(|&least| least <= phrases.spans[word].len());
    for context in [
        context(tag, relation, direction),
        context(tag, relation, 0),
        context(tag, NO_LABEL, 0),
        context(NO_LABEL, relation, direction),
        context(NO_LABEL, relation, 0),
    ] {
        add(Template::Plain, context, 0, 1.0);
        add(Template::Width, context, width as u64, 1.0);
        add(Template::Symmetry, context, 0, 1.0);
        if coded.ranks[word] > 0 {
            add(Template::Rank, context, coded.ranks[word].min(2).into(), 1.0);
        }
        for (template, counted) in
            [Template::Ancestor, Template::Child].into_iter().zip(&coded.relatives[word])
        {
            counted
                .iter()
                .for_each(|&(other, count)| add(template, context, other.into(), count.into()));
        }
        let rest = std::iter::successors(Some(interior), |set| Some(set & set.wrapping_sub(1)));
        for set in rest.take_while(|set| *set != 0) {
            add(Template::Interior, context, set.trailing_zeros().into(), 1.0);
        }
    }
    let tag = |word: usize| coded.tags.get(word).map_or(NO_LABEL, |&tag| tag.into());
    for (template, slot) in [Template::LeftTags, Template::RightTags].into_iter().zip(edges) {
        add(template, tag(slot.wrapping_sub(1)), tag(slot), 1.0);
    }
    for (side, template) in [Template::LeftView, Template::RightView].into_iter().enumerate() {
        let Some(view) = coded.view.get(edges[side] * VIEW..(edges[side] + 1) * VIEW) else {
            break;
        };
        // Several phrases share a slot. The outermost on a side is told whether it faces another,
        // its own head or the sentence's edge, so that one of them can answer for the slot.
        let place = match phrases.heads[word] {
            None => 0,
            Some(head) if coded.edges(head)[side] == edges[side] => 1,
            Some(head) => 2 + u64::from(edges[side] == head + 1 - side),
        };
        (0..)
            .zip(view.iter().chain(&[1.0]))
            .for_each(|(at, &value)| add(template, place, at, value));
    }
}

/// Targets are numbered: the pairs, the punctemes on the left, those on the right, and symmetry.
pub struct Targets<'a>(pub &'a Vocabulary);

impl Targets<'_> {
    pub fn count(&self) -> usize {
        self.symmetry() + 1
    }

    fn symmetry(&self) -> usize {
        self.0.pairs.len() + 2 * self.0.punctemes.len()
    }

    fn side(&self, side: usize, pair: Pair) -> usize {
        self.0.pairs.len() + side * self.0.punctemes.len() + pair.sides[side] as usize
    }

    /// What a feature of this template may say about a pair.
    pub fn of(&self, template: Template, (index, pair): (usize, Pair)) -> Option<usize> {
        match template {
            Template::Symmetry => pair.is_symmetric.then(|| self.symmetry()),
            Template::LeftTags | Template::LeftView => Some(self.side(0, pair)),
            Template::RightTags | Template::RightView => Some(self.side(1, pair)),
            _ => Some(index),
        }
    }

    fn all(&self, pair: (usize, Pair)) -> impl Iterator<Item = usize> {
        let templates =
            [Template::Plain, Template::LeftTags, Template::RightTags, Template::Symmetry];
        templates.into_iter().filter_map(move |template| self.of(template, pair))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Attach {
    /// Each key's features.
    rows: FxHashMap<u64, Range<u32>>,
    targets: Vec<u32>,
    pub weights: Vec<f32>,
}

/// A phrase's distribution over its relation's candidates.
pub struct Choice {
    pub probabilities: Vec<f32>,
    relation: u16,
    /// The features that spoke, and their values.
    rows: Vec<(Range<usize>, f32)>,
}

impl Attach {
    /// From weights by key and target.
    pub fn new(features: BTreeMap<(u64, u32), f32>) -> Self {
        let mut rows = FxHashMap::<u64, Range<u32>>::default();
        for (place, (key, _)) in (0..).zip(features.keys()) {
            rows.entry(*key).or_insert(place..place).end += 1;
        }
        let targets = features.keys().map(|(_, target)| *target).collect();
        Self { rows, targets, weights: features.into_values().collect() }
    }

    pub fn features(&self) -> impl Iterator<Item = ((u64, u32), f32)> {
        self.rows.iter().flat_map(move |(&key, row)| {
            row.clone().map(move |at| ((key, self.targets[at as usize]), self.weights[at as usize]))
        })
    }

    pub fn choice(
        &self,
        vocabulary: &Vocabulary,
        coded: &Coded,
        word: usize,
        interior: KindSet,
    ) -> Choice {
        let targets = Targets(vocabulary);
        let relation = coded.relations[word];
        let mut sums = vec![0.0; targets.count()];
        let mut rows = Vec::with_capacity(64);
        describe(coded, word, interior, |_, key, value| {
            let Some(row) = self.rows.get(&key) else { return };
            let row = row.start as usize..row.end as usize;
            for (&target, weight) in
                self.targets[row.clone()].iter().zip(&self.weights[row.clone()])
            {
                sums[target as usize] += value * weight;
            }
            rows.push((row, value));
        });
        let score = |pair| targets.all(pair).map(|target| sums[target]).sum();
        let mut probabilities: Vec<f32> = vocabulary.candidates(relation).map(score).collect();
        softmax(&mut probabilities);
        probabilities.iter_mut().for_each(|own| *own = own.max(LEAST_PROBABILITY));
        Choice { probabilities, relation, rows }
    }

    /// Adds the gradient of a phrase's log-likelihood, given each candidate's `posterior`.
    pub fn add_gradient(
        &self,
        vocabulary: &Vocabulary,
        choice: &Choice,
        posterior: &[f32],
        gradient: &mut [f32],
    ) {
        let targets = Targets(vocabulary);
        let mut excess = vec![0.0; targets.count()];
        let differences = posterior.iter().zip(&choice.probabilities).map(|(is, was)| is - was);
        for (pair, difference) in vocabulary.candidates(choice.relation).zip(differences) {
            targets.all(pair).for_each(|target| excess[target] += difference);
        }
        for (row, value) in &choice.rows {
            for (&target, own) in self.targets[row.clone()].iter().zip(&mut gradient[row.clone()]) {
                *own += value * excess[target as usize];
            }
        }
    }

    pub fn is_sound(&self, vocabulary: &Vocabulary) -> bool {
        self.targets.len() == self.weights.len()
            && self
                .rows
                .values()
                .all(|row| self.targets.get(row.start as usize..row.end as usize).is_some())
            && self.targets.iter().all(|&target| (target as usize) < Targets(vocabulary).count())
            && self.weights.iter().all(|weight| weight.is_finite())
    }
}

pub fn softmax(scores: &mut [f32]) {
    let peak = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - peak).exp());
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}
