//! The inside pass: the probability of a sentence's surface marks given its tree, in linear time.
//!
//! A phrase has a vector at each of its edges, over the states of that slot's automaton. Taking in
//! a child moves one of them out to the child's far edge, so no matrix is ever formed.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::attach::{Attach, Choice};
use super::automaton::Automaton;
use super::channel::{Channel, Direction};
use super::chart::{Chart, Item, ONE, ZERO};

use super::vocabulary::{Coded, Kind, LONGEST_SLOT, Marks, Vocabulary, is_anchor};

/// Under the fallback, a slot may ignore its underlying marks with this probability, and then draws
/// its surface from all kinds alike.
const ESCAPE: f64 = 1e-3;
/// Each mark that it ignores counts against it.
const IGNORED: f64 = 1e-2;
/// A vector is scaled up when it falls below this.
const SMALL: f64 = 1e-30;

/// An item for each state, and last for the fallback's.
type Vector = SmallVec<Item, 2>;

/// The states on a mark's left and right, and the weight of that step.
type WeightedArc = ([usize; 2], Item);

#[derive(Clone, Serialize, Deserialize)]
pub struct Weights {
    pub(super) attach: Attach,
    pub(super) channel: Channel,
}

pub struct Inside {
    pub log_probability: f64,
    /// Whether the model alone gave the sentence no probability.
    pub fell_back: bool,
    pub choices: Vec<Choice>,
    chart: Chart,
    total: Item,
    /// The item of each candidate that could apply, with its word and place.
    pairs: Vec<(Item, usize, usize)>,
    /// By place in the channel's flattened table.
    edits: Vec<Item>,
}

impl Inside {
    /// Each pair's probability is multiplied by its entry in `discounts`, if it has one.
    pub fn new(
        vocabulary: &Vocabulary,
        weights: &Weights,
        coded: &Coded,
        discounts: &[f64],
    ) -> Self {
        let choice = |(word, interior)| weights.attach.choice(vocabulary, coded, word, interior);
        let choices: Vec<Choice> = coded.interiors().into_iter().enumerate().map(choice).collect();
        let run = |fell_back| {
            let mut pass = Pass {
                vocabulary,
                weights,
                coded,
                choices: &choices,
                discounts,
                slots: Vec::new(),
                arcs: FxHashMap::default(),
                inside: Self {
                    log_probability: 0.0,
                    fell_back,
                    choices: Vec::new(),
                    chart: Chart::new(),
                    total: ZERO,
                    pairs: Vec::new(),
                    edits: vec![ZERO; 4 * weights.channel.table().len()],
                },
            };
            pass.run();
            pass.inside
        };
        let exact = Some(run(false)).filter(|inside| inside.log_probability.is_finite());
        let inside = exact.unwrap_or_else(|| run(true));
        Self { choices, ..inside }
    }

    /// The posterior of each phrase's candidates, and the expected uses of the channel's edits.
    pub fn posteriors(&self) -> (Vec<Vec<f32>>, impl Iterator<Item = (usize, f32)>) {
        let counts = self.chart.counts(self.total);
        let mut phrases: Vec<_> =
            self.choices.iter().map(|choice| vec![0.0; choice.probabilities.len()]).collect();
        for &(item, word, candidate) in &self.pairs {
            phrases[word][candidate] = counts[item as usize] as f32;
        }
        let used = self.edits.iter().enumerate().filter(|(_, item)| **item != ZERO);
        (phrases, used.map(move |(place, &item)| (place, counts[item as usize] as f32)))
    }

    /// Viterbi: each phrase's candidate in the likeliest choice of pairs and edits.
    pub fn best(&self) -> Vec<usize> {
        let chosen = self.chart.best(self.total);
        let mut best = vec![0; self.choices.len()];
        for &(_, word, candidate) in self.pairs.iter().filter(|(item, ..)| chosen[*item as usize]) {
            best[word] = candidate;
        }
        best
    }
}

struct Pass<'a> {
    vocabulary: &'a Vocabulary,
    weights: &'a Weights,
    coded: &'a Coded<'a>,
    choices: &'a [Choice],
    discounts: &'a [f64],
    slots: Vec<Automaton<'a>>,
    /// By slot and mark.
    arcs: FxHashMap<(usize, Kind), Vec<WeightedArc>>,
    inside: Inside,
}

impl Pass<'_> {
    fn run(&mut self) {
        let coded = self.coded;
        let phrases = &self.coded.phrases;
        let automaton = |(anchor, marks): (&Option<Kind>, &Marks)| {
            let surface = anchor.iter().chain(marks).copied().take(1 + LONGEST_SLOT).collect();
            Automaton::new(&self.weights.channel, surface)
        };
        self.slots = coded.anchors.iter().zip(&coded.slots).map(automaton).collect();
        let mut edges = vec![<[Vector; 2]>::default(); coded.tags.len()];
        for &word in &phrases.bottom_up {
            let mut left = self.right_end(word);
            let mut right = self.left_end(word + 1);
            let (before, after) = phrases.sides(word);
            for &child in before.iter().rev() {
                left = self.take_in(child, &edges[child], &left, 0);
            }
            for &child in after {
                right = self.take_in(child, &edges[child], &right, 1);
            }
            edges[word] = [left, right];
        }
        let ends = [self.left_end(0), self.right_end(coded.tags.len())];
        let far = self.downstream();
        let whole = self.take_in(phrases.root(), &edges[phrases.root()], &ends[1 - far], far);
        self.inside.total = self.dot(&whole, &ends[far]);
        self.inside.log_probability += self.inside.chart.value(self.inside.total).ln();
    }

    /// The side that the channel moves towards. A vector carried that way reaches few states, while
    /// one carried back must allow for every mark that could have been dropped.
    fn downstream(&self) -> usize {
        usize::from(self.weights.channel.direction != Direction::RightToLeft)
    }

    fn zeros(&self, slot: usize) -> Vector {
        std::iter::repeat_n(ZERO, self.slots[slot].states() + 1).collect()
    }

    /// A slot's vector before any phrase's marks.
    fn left_end(&mut self, slot: usize) -> Vector {
        let automaton = &self.slots[slot];
        let count = self.coded.slots[slot].len();
        let mut vector = self.zeros(slot);
        vector[automaton.ends()[0]] = if count <= LONGEST_SLOT { ONE } else { ZERO };
        if self.inside.fell_back && count > 0 {
            let each = (2.0 * self.vocabulary.kinds.len() as f64).recip();
            let counted = count.min(LONGEST_SLOT);
            self.inside.log_probability += (count - counted) as f64 * each.ln();
            vector[automaton.states()] =
                self.inside.chart.constant(ESCAPE * each.powi(counted as i32));
        }
        self.extend(slot, vector, self.coded.anchors[slot].as_slice(), 1)
    }

    fn right_end(&self, slot: usize) -> Vector {
        let automaton = &self.slots[slot];
        let mut vector = self.zeros(slot);
        (vector[automaton.ends()[1]], vector[automaton.states()]) = (ONE, ONE);
        vector
    }

    /// Carries a vector over `marks`, leftwards (0) or rightwards (1).
    fn extend(&mut self, slot: usize, mut vector: Vector, marks: &[Kind], side: usize) -> Vector {
        for step in 0..marks.len() {
            let mark = marks[if side == 1 { step } else { marks.len() - 1 - step }];
            let mut next = self.zeros(slot);
            let automaton = &self.slots[slot];
            let Inside { chart, edits, .. } = &mut self.inside;
            let arcs = self.arcs.entry((slot, mark)).or_insert_with(|| {
                let ignoring = if is_anchor(mark) { ONE } else { chart.constant(IGNORED) };
                let table = self.weights.channel.table().as_flattened();
                let mut weight = |edit: usize| {
                    if edits[edit] == ZERO {
                        edits[edit] = chart.constant(table[edit].into());
                    }
                    edits[edit]
                };
                let own = automaton.arcs(mark).into_iter();
                let own = own.map(|arc| (arc.states, arc.edit.map_or(ONE, &mut weight)));
                own.chain([([automaton.states(); 2], ignoring)]).collect()
            });
            for (states, weight) in arcs {
                chart.add(&mut next[states[side]], vector[states[1 - side]], *weight);
            }
            vector = next;
        }
        vector
    }

    fn dot(&mut self, left: &Vector, right: &Vector) -> Item {
        let mut sum = ZERO;
        left.iter().zip(right).for_each(|(&a, &b)| self.inside.chart.add(&mut sum, a, b));
        sum
    }

    /// From `outer`, the vector just outside a phrase's near edge, the one just outside its `far` edge.
    fn take_in(&mut self, word: usize, inner: &[Vector; 2], outer: &Vector, far: usize) -> Vector {
        let vocabulary = self.vocabulary;
        let slots = self.coded.edges(word);
        let near = 1 - far;
        // By puncteme: what the near one is worth, and the weight of all pairs with the far one.
        let mut nears = FxHashMap::default();
        let mut fars = FxHashMap::<u32, Item>::default();
        for (candidate, (index, pair)) in
            vocabulary.candidates(self.coded.relations[word]).enumerate()
        {
            if (0..2).any(|side| pair.sides[side] != 0 && self.slots[slots[side]].is_empty()) {
                continue;
            }
            let closed = *nears.entry(pair.sides[near]).or_insert_with(|| {
                let marks = &vocabulary.punctemes[pair.sides[near] as usize];
                let way = self.downstream();
                let (carried, met) =
                    if way == near { (&inner[near], outer) } else { (outer, &inner[near]) };
                let vector = self.extend(slots[near], carried.clone(), marks, way);
                self.dot(&vector, met)
            });
            if closed != ZERO {
                let probability = f64::from(self.choices[word].probabilities[candidate]);
                let Inside { chart, pairs, .. } = &mut self.inside;
                let item = chart.constant(probability * self.discounts.get(index).unwrap_or(&1.0));
                pairs.push((item, word, candidate));
                chart.add(fars.entry(pair.sides[far]).or_default(), item, closed);
            }
        }
        let mut out = self.zeros(slots[far]);
        for (puncteme, weight) in fars {
            let marks = &vocabulary.punctemes[puncteme as usize];
            for (sum, item) in
                out.iter_mut().zip(self.extend(slots[far], inner[far].clone(), marks, far))
            {
                self.inside.chart.add(sum, item, weight);
            }
        }
        self.rescaled(out)
    }

    fn rescaled(&mut self, mut vector: Vector) -> Vector {
        let chart = &mut self.inside.chart;
        let peak = vector.iter().map(|&item| chart.value(item)).fold(0.0, f64::max);
        if peak < SMALL && peak.is_normal() {
            self.inside.log_probability += peak.ln();
            let scale = chart.constant(peak.recip());
            for item in &mut vector {
                let small = std::mem::replace(item, ZERO);
                chart.add(item, small, scale);
            }
        }
        vector
    }
}
