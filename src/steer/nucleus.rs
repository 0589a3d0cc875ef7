//! The language model's likeliest next tokens.

use anyhow::{Result, ensure};

/// The tokens are sorted in bands this many nats wide, since few callers pass the first.
const BAND: f32 = 8.0;

/// Tokens with their log-probabilities, likeliest first, ranked only as far as they are taken.
pub fn ranked(log_probabilities: &[f32]) -> Result<impl Iterator<Item = (u32, f32)>> {
    // One value that is not a number spoils the total, and so all the others.
    ensure!(!log_probabilities[0].is_nan(), "the language model's scores are not finite");
    let edges = [f32::INFINITY, -BAND, -1.5 * BAND, -2.0 * BAND, f32::MIN];
    Ok((1..edges.len()).flat_map(move |band| {
        let inside = |(_, value): &(u32, f32)| (edges[band]..edges[band - 1]).contains(value);
        let mut tokens: Vec<_> =
            (0..).zip(log_probabilities.iter().copied()).filter(inside).collect();
        tokens.sort_by(|left, right| right.1.total_cmp(&left.1));
        tokens
    }))
}
