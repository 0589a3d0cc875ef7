//! The rounds of a search, each of which tries harder than the last.

/// The hypotheses that go on from a step, once the opening is past.
pub const WIDTH: usize = 4;

#[derive(Clone, Copy)]
pub struct Effort {
    /// The parser's weight, as a multiple of what the settings give.
    pub weight: f32,
    /// The openings that are guessed at, as a multiple of `top_k`.
    pub openings: usize,
    /// The hypotheses that go on from each opening step. Later steps weigh candidates in proportion.
    pub width: usize,
    /// For each of those hypotheses, the candidates that the full view may check. The cheap view may
    /// weigh twice as many.
    pub patience: usize,
    /// The finished texts that may be verified.
    pub verdicts: usize,
    /// The steps in which the full view checks the cheap view's favourites.
    pub checked_steps: &'static [usize],
    /// A beam whose hypotheses all fall below this probability is given up.
    pub hopeless: f32,
    /// The probability at which a text that holds is taken without looking further.
    pub sure: f32,
}

pub const ROUNDS: [Effort; 4] = [
    Effort {
        weight: 1.0,
        openings: 3,
        width: WIDTH,
        patience: 2,
        verdicts: 3,
        checked_steps: &[2],
        hopeless: 0.2,
        sure: 0.6,
    },
    Effort {
        weight: 1.3,
        openings: 6,
        width: 5,
        patience: 2,
        verdicts: 3,
        checked_steps: &[1, 2, 4],
        hopeless: 0.1,
        sure: 0.45,
    },
    Effort {
        weight: 2.0,
        openings: 15,
        width: 12,
        patience: 3,
        verdicts: 8,
        checked_steps: &[1, 2, 3, 5],
        hopeless: 0.05,
        sure: 0.0,
    },
    Effort {
        weight: 4.0,
        openings: 30,
        width: 24,
        patience: 3,
        verdicts: 16,
        checked_steps: &[0, 1, 2, 3, 4, 5, 6, 8, 10, 12],
        hopeless: 0.02,
        sure: 0.0,
    },
];

/// With no relation to hold, or none within reach, the language model writes alone.
pub const UNSTEERED: Effort = Effort {
    weight: 0.0,
    openings: 1,
    width: WIDTH,
    patience: 3,
    verdicts: 3,
    checked_steps: &[],
    hopeless: 0.0,
    sure: 0.0,
};
