//! The channel composed with one slot's surface: an automaton that gives each underlying string the
//! probability of that surface. A state is how many marks have been emitted, and the one held.

use super::channel::{Channel, Direction, Edit};
use super::vocabulary::{Kind, Marks};

pub struct Automaton<'a> {
    channel: &'a Channel,
    /// In the channel's order.
    surface: Marks,
}

pub struct Arc {
    /// The states on the mark's left and on its right.
    pub states: [usize; 2],
    /// Its place in the channel's flattened table; `None` where it has weight one.
    pub edit: Option<usize>,
}

const START: usize = 0;

impl<'a> Automaton<'a> {
    pub fn new(channel: &'a Channel, mut surface: Marks) -> Self {
        channel.orient(&mut surface);
        Self { channel, surface }
    }

    pub fn is_empty(&self) -> bool {
        self.surface.is_empty()
    }

    pub fn states(&self) -> usize {
        self.state(self.surface.len(), 0)
    }

    fn state(&self, emitted: usize, held: Kind) -> usize {
        1 + emitted * self.channel.kinds + usize::from(held)
    }

    fn in_text_order(&self, mut states: [usize; 2]) -> [usize; 2] {
        self.channel.orient(&mut states);
        states
    }

    /// The states at the slot's left and right ends.
    pub fn ends(&self) -> [usize; 2] {
        let last = self.surface.last().map(|&held| self.state(self.surface.len() - 1, held));
        self.in_text_order([START, last.unwrap_or(START)])
    }

    pub fn arcs(&self, read: Kind) -> Vec<Arc> {
        let arc = |from, to, edit| Arc { states: self.in_text_order([from, to]), edit };
        let mut arcs =
            Vec::from_iter((!self.is_empty()).then(|| arc(START, self.state(0, read), None)));
        for (emitted, &due) in self.surface.iter().enumerate() {
            // Without a channel, nothing can be held but what is due.
            let is_off = self.channel.direction == Direction::Off;
            for held in (0..self.channel.kinds)
                .map(|kind| kind as Kind)
                .filter(|&held| !is_off || held == due)
            {
                let window = self.channel.window(held, read);
                for edit in Edit::ALL {
                    let (out, kept) = edit.apply(held, read);
                    let after = emitted + usize::from(out.is_some());
                    let fits = out.is_none_or(|out| out == due) && after < self.surface.len();
                    if fits && self.channel.table()[window][edit as usize] > 0.0 {
                        let place = Some(4 * window + edit as usize);
                        arcs.push(arc(self.state(emitted, held), self.state(after, kept), place));
                    }
                }
            }
        }
        arcs
    }
}
