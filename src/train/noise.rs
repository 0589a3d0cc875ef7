//! Seeded noise, which keeps a model from learning its examples by heart.

use anyhow::Result;
use candle_core::Tensor;
use rand::RngExt;

use crate::text::Tokens;

/// Replaces a `share` of the tokens by `mask`.
pub fn hide_some(tokens: &mut Tokens, mask: u32, share: f64, random: &mut impl RngExt) {
    for id in &mut tokens.ids {
        if random.random_bool(share) {
            *id = mask;
        }
    }
}

/// candle's own dropout cannot be seeded on a CPU.
pub fn dropout(x: &Tensor, share: f64, random: &mut impl RngExt) -> Result<Tensor> {
    let mut draws = vec![0_u16; x.elem_count()];
    random.fill(&mut draws[..]);
    let threshold = (share * 65_536.0) as u16;
    let scale = (1.0 - share).recip() as f32;
    let mask: Vec<f32> =
        draws.iter().map(|&draw| if draw < threshold { 0.0 } else { scale }).collect();
    Ok((x * Tensor::from_vec(mask, x.shape(), x.device())?)?)
}
