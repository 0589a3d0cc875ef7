//! The rounds of a search, each of which tries harder than the last.

/// The lines that go on from a step, once the opening is past.
pub const WIDTH: usize = 4;

#[derive(Clone, Copy)]
pub struct Effort {
    /// The parser's weight, as a multiple of what the settings give.
    pub weight: f32,
    /// The openings, as a multiple of `top_k`.
    pub openings: usize,
    /// The lines that go on from each opening step. Later steps weigh candidates in proportion.
    pub width: usize,
    /// The finished texts that may be verified.
    pub verdicts: usize,
    /// The first steps, in which the full view checks the cheap view's favourites.
    pub checked_steps: usize,
    /// A beam whose lines all fall below this probability is given up.
    pub hopeless: f32,
    /// The probability at which a text that holds is taken without looking further.
    pub sure: f32,
}

pub const ROUNDS: [Effort; 4] = [
    Effort {
        weight: 1.0,
        openings: 1,
        width: WIDTH,
        verdicts: 3,
        checked_steps: 0,
        hopeless: 0.2,
        sure: 0.65,
    },
    Effort {
        weight: 1.2,
        openings: 2,
        width: 6,
        verdicts: 3,
        checked_steps: 3,
        hopeless: 0.1,
        sure: 0.45,
    },
    Effort {
        weight: 2.0,
        openings: 8,
        width: 12,
        verdicts: 8,
        checked_steps: 6,
        hopeless: 0.05,
        sure: 0.0,
    },
    Effort {
        weight: 4.0,
        openings: 30,
        width: 24,
        verdicts: 16,
        checked_steps: usize::MAX,
        hopeless: 0.02,
        sure: 0.0,
    },
];

/// With no relation to hold, or none within reach, the language model writes alone.
pub const UNSTEERED: Effort = Effort {
    weight: 0.0,
    openings: 1,
    width: WIDTH,
    verdicts: 3,
    checked_steps: 0,
    hopeless: 0.0,
    sure: 0.0,
};
