//! Restoration: the marks with the least expected edit distance to samples from the model.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::inside::Weights;
use super::marks;
use super::vocabulary::{
    Coded, Kind, KindSet, LONGEST_SLOT, Marks, UNKNOWN_KIND, Vocabulary, is_anchor,
};
use super::{Model, Sentence};

const SAMPLES: usize = 1000;
/// The risk of a string that may not stand in its slot, and of a bracket or quote without a partner.
const BARRED: f32 = 1e3;

#[derive(Clone, Copy, Default)]
pub struct Restoring<'a> {
    /// The dependency parser's view of each slot, if the model [fits](Model::fits) it; else nothing.
    pub view: &'a [f32],
    /// A slot that has marks keeps them. Otherwise they are ignored.
    pub keeps_marks: bool,
    /// The sentence is part of running text: it is given a stop at its end and only there, and no
    /// mark that would join two of its words.
    pub in_running_text: bool,
}

/// The strings that one slot drew, and how often.
type Tally = Vec<(Marks, usize)>;

impl Model {
    pub fn restore(&self, sentence: &mut Sentence, how: Restoring) {
        let viewed = self.viewed.as_ref().filter(|_| !how.view.is_empty());
        let vocabulary = &self.vocabulary;
        let last = sentence.words.len();
        let mut coded = vocabulary.code(sentence, how.view);
        let is_kept = |slot: usize| how.keeps_marks && !sentence.slots[slot].is_empty();
        let kept: Vec<bool> = (0..=last).map(is_kept).collect();
        for (marks, &is_kept) in coded.slots.iter_mut().zip(&kept) {
            // The phrases around a kept slot need only see what kinds it has.
            marks.truncate(if is_kept { LONGEST_SLOT } else { 0 });
        }
        let is_inside_token =
            |slot: usize| sentence.words.get(slot).is_some_and(|word| word.contracted);
        let mut sampler = Sampler {
            vocabulary,
            weights: viewed.map_or(&self.plain, |(_, weights)| weights),
            coded: &coded,
            is_settled: (0..=last).map(|slot| kept[slot] || is_inside_token(slot)).collect(),
            known: vec![Vec::new(); last],
            surface: coded.slots.clone(),
            underlying: vec![Default::default(); last + 1],
            // One seed, so that the same words always get the same marks.
            random: ChaCha8Rng::seed_from_u64(0),
        };
        let is_stop = |kind: &Kind| {
            !is_anchor(*kind) && vocabulary.name(*kind).ends_with(crate::text::marks::is_stop)
        };
        let admits = |slot: usize, string: &Marks| {
            let stops = string.iter().any(is_stop);
            let joins =
                matches!(string[..], [kind] if sentence.would_join(slot, vocabulary.name(kind)));
            !how.in_running_text
                || kept[slot]
                || if slot == last {
                    stops || coded.anchors[slot].is_some()
                } else {
                    !stops && !joins
                }
        };
        // Each slot can fall back on a string that it admits.
        let mut tallies: Vec<Tally> = vec![vec![(Marks::new(), 0)]; last + 1];
        let stop = (0..=Kind::MAX).take(vocabulary.kinds.len()).find(is_stop);
        tallies[last].extend(stop.filter(|_| !kept[last]).map(|stop| (Marks::from([stop]), 0)));
        let mut samples = Vec::with_capacity(SAMPLES * (last + 1));
        for _ in 0..SAMPLES {
            let drawn = sampler.draw().iter().zip(&mut tallies).zip(&kept);
            samples.extend(
                drawn.map(
                    |((string, tally), &is_kept)| if is_kept { 0 } else { count(tally, string) },
                ),
            );
        }
        let best = consensus(vocabulary, &tallies, &samples, admits);
        for (slot, string) in best.into_iter().enumerate().filter(|(slot, _)| !kept[*slot]) {
            let spelled = string.iter().map(|&kind| self.spell(kind, sentence)).collect();
            sentence.set_slot(slot, spelled);
        }
        let only_closes = kept[last] && sentence.kinds(last).all(marks::encloses);
        if let Some(stop) =
            stop.filter(|_| how.in_running_text && only_closes && coded.anchors[last].is_none())
        {
            let stop = self.spell(stop, sentence);
            sentence.slots[last].push(stop);
        }
    }
}

/// Returns the string's place.
fn count(tally: &mut Tally, string: &Marks) -> u16 {
    let place = tally.iter().position(|(own, _)| own.iter().eq(string)).unwrap_or_else(|| {
        tally.push((string.clone(), 0));
        tally.len() - 1
    });
    tally[place].1 += 1;
    place as u16
}

/// Brackets and quotes come from one sample, so that they match. Given those, each slot takes its
/// own best string, which no single sample of a long sentence would have everywhere.
fn consensus<'a>(
    vocabulary: &Vocabulary,
    tallies: &'a [Tally],
    samples: &[u16],
    admits: impl Fn(usize, &Marks) -> bool,
) -> Vec<&'a Marks> {
    let enclosures = |string: &Marks| -> Vec<&str> {
        string
            .iter()
            .map(|&kind| vocabulary.name(kind))
            .filter(|kind| marks::encloses(kind))
            .collect()
    };
    // For each string of each slot: its enclosures, and the best string with those, and its risk.
    let options = tallies.iter().enumerate().map(|(slot, tally)| {
        let risk = |string: &Marks| {
            let distance = |(other, count): &(Marks, usize)| {
                count * strsim::generic_levenshtein(string, other)
            };
            let barred = if admits(slot, string) { 0.0 } else { BARRED };
            tally.iter().map(distance).sum::<usize>() as f32 / SAMPLES as f32 + barred
        };
        let own: Vec<_> =
            tally.iter().map(|(string, _)| (enclosures(string), string, risk(string))).collect();
        let best = |(wanted, ..): &(Vec<&str>, _, _)| {
            own.iter()
                .filter(|other| other.0 == *wanted)
                .min_by(|a, b| a.2.total_cmp(&b.2))
                .cloned()
        };
        own.iter().filter_map(best).collect::<Vec<_>>()
    });
    let options: Vec<_> = options.collect();
    let chosen = |sample: &[u16]| -> Vec<_> {
        options.iter().zip(sample).map(|(own, &place)| &own[usize::from(place)]).collect()
    };
    let plainest = vec![0; tallies.len()];
    let risks = samples.chunks(tallies.len()).chain([&plainest[..]]).map(|sample| {
        let chosen = chosen(sample);
        let strays = marks::unmatched(chosen.iter().flat_map(|option| option.0.iter().copied()));
        (sample, chosen.iter().map(|option| option.2).sum::<f32>() + BARRED * strays as f32)
    });
    let best = risks.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(&plainest[..], |(sample, _)| sample);
    chosen(best).into_iter().map(|option| option.1).collect()
}

struct Sampler<'a> {
    vocabulary: &'a Vocabulary,
    weights: &'a Weights,
    coded: &'a Coded<'a>,
    /// The slots whose surface is given.
    is_settled: Vec<bool>,
    /// For each phrase, its running sums of probabilities under each set of marks met inside it.
    known: Vec<Vec<(KindSet, Vec<f32>)>>,
    surface: Vec<Marks>,
    /// Each slot's marks from phrases that start there, innermost first, and from those that end there.
    underlying: Vec<[Marks; 2]>,
    random: ChaCha8Rng,
}

impl Sampler<'_> {
    /// Bottom up, since a phrase's features see the surface marks inside it.
    fn draw(&mut self) -> &[Marks] {
        let vocabulary = self.vocabulary;
        let coded = self.coded;
        let phrases = &self.coded.phrases;
        let mut interiors = vec![0; coded.tags.len()];
        for &word in &phrases.bottom_up {
            phrases.inner_slots(word).for_each(|slot| self.rewrite(slot));
            interiors[word] = coded.interior(word, &interiors, &self.surface);
            let known = &mut self.known[word];
            let place =
                known.iter().position(|(set, _)| *set == interiors[word]).unwrap_or_else(|| {
                    let mut sums = self
                        .weights
                        .attach
                        .choice(vocabulary, coded, word, interiors[word])
                        .probabilities;
                    (1..sums.len()).for_each(|at| sums[at] += sums[at - 1]);
                    known.push((interiors[word], sums));
                    known.len() - 1
                });
            let sums = &known[place].1;
            let drawn = self.random.random::<f32>();
            // The first candidate is the empty pair.
            if drawn >= sums[0] {
                let candidate = sums.partition_point(|sum| *sum <= drawn).min(sums.len() - 1);
                let [left, right] = vocabulary.sides(coded.relations[word], candidate);
                let [start, end] = coded.edges(word);
                self.underlying[start][0].extend(left.iter().rev().copied());
                self.underlying[end][1].extend(right);
            }
        }
        [0, coded.tags.len()].into_iter().for_each(|slot| self.rewrite(slot));
        &self.surface
    }

    fn rewrite(&mut self, slot: usize) {
        let [starting, ending] = &mut self.underlying[slot];
        let surface = &mut self.surface[slot];
        if !self.is_settled[slot] {
            surface.clear();
            if starting.len() + ending.len() > 0 {
                surface.extend(
                    self.coded.anchors[slot]
                        .iter()
                        .chain(&*ending)
                        .chain(starting.iter().rev())
                        .copied(),
                );
                self.weights.channel.sample(surface, &mut self.random);
                surface.retain(|kind| *kind != UNKNOWN_KIND && !is_anchor(*kind));
            }
        }
        starting.clear();
        ending.clear();
    }
}
