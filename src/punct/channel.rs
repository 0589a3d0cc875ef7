//! The channel: a window that slides over a slot's underlying marks, holding one and reading the
//! next, and at each step keeps both, drops one or swaps them.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::attach::softmax;
use super::vocabulary::{Kind, Marks, is_anchor};

/// Rewritings that are followed at once.
const BEAM: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Direction {
    LeftToRight,
    RightToLeft,
    /// No channel: the surface is the underlying string.
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Keep,
    DropHeld,
    DropRead,
    Swap,
}

impl Edit {
    pub const ALL: [Self; 4] = [Self::Keep, Self::DropHeld, Self::DropRead, Self::Swap];

    /// What it emits, and what it holds afterwards.
    pub fn apply<T>(self, held: T, read: T) -> (Option<T>, T) {
        match self {
            Self::Keep => (Some(held), read),
            Self::DropHeld => (None, read),
            Self::DropRead => (None, held),
            Self::Swap => (Some(read), held),
        }
    }
}

/// Two neighbouring marks and what becomes of them, in the text's order.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule<T> {
    pub from: [T; 2],
    pub to: Vec<T>,
    pub probability: f32,
}

impl<T> Rule<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Rule<U> {
        Rule {
            from: self.from.map(&change),
            to: self.to.into_iter().map(&change).collect(),
            probability: self.probability,
        }
    }
}

/// One way through a slot. Marks are named by their places in the underlying string.
#[derive(Clone)]
pub struct Rewriting {
    pub surface: Vec<usize>,
    /// The edits that changed something.
    pub steps: Vec<Rule<usize>>,
    pub probability: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Channel {
    pub direction: Direction,
    pub kinds: usize,
    /// Each edit's probability, by the held mark and then the one read.
    table: Vec<[f32; 4]>,
}

impl Channel {
    /// `logits` has four for each pair of kinds.
    pub fn new(direction: Direction, kinds: usize, logits: &[f32]) -> Self {
        let mut table = logits.as_chunks::<4>().0.to_vec();
        for (window, scores) in table.iter_mut().enumerate() {
            let held = (window / kinds) as Kind;
            let read = (window % kinds) as Kind;
            for (edit, score) in Edit::ALL.into_iter().zip(scores.iter_mut()) {
                let is_allowed = match edit {
                    Edit::Keep => true,
                    _ if direction == Direction::Off => false,
                    Edit::DropHeld => !is_anchor(held),
                    // Between equal marks these two would only repeat the others.
                    Edit::DropRead => held != read && !is_anchor(read),
                    Edit::Swap => held != read && !is_anchor(held) && !is_anchor(read),
                };
                *score = if is_allowed { *score } else { f32::NEG_INFINITY };
            }
            softmax(scores);
        }
        Self { direction, kinds, table }
    }

    pub fn window(&self, held: Kind, read: Kind) -> usize {
        usize::from(held) * self.kinds + usize::from(read)
    }

    pub fn table(&self) -> &[[f32; 4]] {
        &self.table
    }

    /// Turns the text's order into the channel's, or back.
    pub fn orient<T>(&self, items: &mut [T]) {
        if self.direction == Direction::RightToLeft {
            items.reverse();
        }
    }

    pub fn rule<T: Copy>(&self, edit: Edit, [held, read]: [T; 2], probability: f32) -> Rule<T> {
        let (emitted, kept) = edit.apply(held, read);
        let mut from = [held, read];
        let mut to = Vec::from_iter(emitted.into_iter().chain([kept]));
        self.orient(&mut from);
        self.orient(&mut to);
        Rule { from, to, probability }
    }

    /// Rewrites `marks` by chance.
    pub fn sample(&self, marks: &mut Marks, random: &mut impl RngExt) {
        if marks.len() < 2 {
            return;
        }
        self.orient(marks);
        let mut held = marks[0];
        let mut surface = Marks::new();
        for &read in &marks[1..] {
            let mut rest: f32 = random.random();
            let drawn = self.table[self.window(held, read)].iter().position(|probability| {
                rest -= probability;
                rest < 0.0
            });
            let (emitted, kept) = Edit::ALL[drawn.unwrap_or(0)].apply(held, read);
            surface.extend(emitted);
            held = kept;
        }
        surface.push(held);
        self.orient(&mut surface);
        *marks = surface;
    }

    /// The likeliest way through `underlying` that drops no mark that is `precious`, by its place,
    /// and that gives `surface` if there is one to give.
    pub fn best(
        &self,
        underlying: &[Kind],
        surface: Option<&[Kind]>,
        precious: impl Fn(usize) -> bool,
    ) -> Option<Rewriting> {
        let mut places = Vec::from_iter(0..underlying.len());
        let mut wanted = surface.map(Marks::from);
        self.orient(&mut places);
        wanted.iter_mut().for_each(|wanted| self.orient(wanted));
        let fits = |emitted: &[usize]| {
            let kinds = emitted.iter().map(|&place| underlying[place]);
            wanted
                .as_ref()
                .is_none_or(|wanted| kinds.eq(wanted.iter().take(emitted.len()).copied()))
        };
        // A way's last mark is the one that it holds.
        let first = Vec::from_iter(places.first().copied());
        let mut ways = vec![Rewriting { surface: first, steps: Vec::new(), probability: 1.0 }];
        for &read in places.iter().skip(1) {
            for mut way in std::mem::take(&mut ways) {
                let held = way.surface.pop()?;
                let chances = self.table[self.window(underlying[held], underlying[read])];
                for (mut edit, chance) in Edit::ALL.into_iter().zip(chances) {
                    if edit == Edit::DropHeld
                        && underlying[held] == underlying[read]
                        && precious(held)
                    {
                        edit = Edit::DropRead;
                    }
                    let loses = (edit == Edit::DropHeld && precious(held))
                        || (edit == Edit::DropRead && precious(read));
                    let mut next = way.clone();
                    let (emitted, kept) = edit.apply(held, read);
                    next.surface.extend(emitted);
                    if chance > 0.0 && !loses && fits(&next.surface) {
                        next.surface.push(kept);
                        next.steps.extend(
                            (edit != Edit::Keep).then(|| self.rule(edit, [held, read], chance)),
                        );
                        next.probability *= f64::from(chance);
                        ways.push(next);
                    }
                }
            }
            ways.sort_by(|a, b| b.probability.total_cmp(&a.probability));
            let mut seen = rustc_hash::FxHashSet::default();
            ways.retain(|way| {
                seen.insert(Marks::from_iter(way.surface.iter().map(|&at| underlying[at])))
            });
            ways.truncate(BEAM);
        }
        let is_whole = |way: &Rewriting| surface.is_none_or(|all| all.len() == way.surface.len());
        let mut best = ways.into_iter().find(|way| is_whole(way) && fits(&way.surface))?;
        self.orient(&mut best.surface);
        Some(best)
    }

    pub fn is_sound(&self, kinds: usize) -> bool {
        self.kinds == kinds
            && self.table.len() == kinds * kinds
            && self.table.as_flattened().iter().all(|probability| (0.0..=1.0).contains(probability))
    }
}
