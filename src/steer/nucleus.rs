//! The language model's likeliest next tokens.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::{Result, ensure};

/// Tokens with their log-probabilities, likeliest first, ranked only as far as they are taken.
pub fn ranked(logits: &[f32]) -> Result<impl Iterator<Item = (u32, f32)> + use<>> {
    let peak = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let log_total =
        logits.iter().map(|logit| f64::from((logit - peak).exp())).sum::<f64>().ln() as f32;
    ensure!(log_total.is_finite(), "the language model's scores are not finite");
    // The bits of floats that are not negative sort as the floats do.
    let gaps =
        logits.iter().zip(0..).map(|(logit, token)| Reverse(((peak - logit).to_bits(), token)));
    let mut heap: BinaryHeap<Reverse<(u32, u32)>> = gaps.collect();
    Ok(std::iter::from_fn(move || {
        heap.pop().map(|Reverse((gap, token))| (token, -f32::from_bits(gap) - log_total))
    }))
}
