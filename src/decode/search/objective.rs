//! The one score by which openings and finished texts are ranked, in nats. docs/steering.md states it.

use super::starts::Start;
use super::writer::Draft;
use crate::decode::Settings;
use crate::decode::echo::Echo;

/// The weight of the ranker's rating, which runs from 0 to 2.
const RATING: f32 = 20.0;
/// The weight of a text's mean log-probability after its opening.
const FLUENCY: f32 = 9.0;
/// The weight of the share of its words that are repeats.
const ECHO: f32 = 7.0;
/// What a text loses if its relation does not hold.
const MISS: f32 = 12.0;
/// No probability counts as less, so that one doubt cannot outweigh all else.
const FLOOR: f32 = 1e-3;

/// The parser's weight, which is 5.8 by default.
fn weight(Settings { alpha, tau, .. }: Settings) -> f32 {
    0.25 * alpha / (tau * (1.0 - alpha).max(FLOOR))
}

fn belief(probability: f32) -> f32 {
    probability.max(FLOOR).ln()
}

/// The score as far as it is known before a text is written.
pub fn promise(settings: Settings, start: &Start) -> f32 {
    let proposal = start.proposal.unwrap_or(start.share);
    start.log_probability + weight(settings) * (belief(start.share) + belief(proposal)) / 4.0
}

/// `verdicts` are the parser's probability of each relation, and whether it holds.
pub fn score(settings: Settings, draft: &Draft, verdicts: &[(f32, bool)]) -> f32 {
    let verdict = |&(probability, holds): &(f32, bool)| {
        weight(settings) * belief(probability) - MISS * f32::from(!holds)
    };
    draft.opening
        + draft.following
        + verdicts.iter().map(verdict).sum::<f32>()
        + RATING * draft.rating
        + FLUENCY * draft.fluency
        - ECHO * draft.echo
}

/// What a text loses for saying what `other` says: another choice, or the given text after it.
pub fn likeness(text: &str, other: &str) -> f32 {
    RATING * Echo::new(other).rate(text, "")
}
