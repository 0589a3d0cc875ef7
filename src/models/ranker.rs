//! The ranker: a linear probe on a language model's states, which predicts a reader's rating of a
//! completion. It costs no pass of its own.

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use serde::{Deserialize, Serialize};

use super::{Checkpoint, Description};

#[derive(Serialize, Deserialize)]
pub struct Config {
    /// The language model that it was trained on, for people.
    pub model: String,
    /// [`super::Decoder::fingerprint`], by which a copy of that model is known under any name.
    pub fingerprint: u64,
    /// It reads the states after so many layers.
    pub layers: usize,
}

impl Description for Config {
    const KIND: &'static str = "ranker";
    const FORMAT: u32 = 1;
}

pub struct Ranker {
    pub config: Config,
    /// `2 × width`, for the state of a completion's last token and for the mean of all its states.
    pub weight: Tensor,
}

/// What one token adds to a rating, up to a constant.
#[derive(Clone, Copy, Debug, Default)]
pub struct Appeal {
    pub as_last: f32,
    pub in_mean: f32,
}

impl Ranker {
    pub fn load(file: &Checkpoint, device: &Device) -> Result<Self> {
        let foreign = || format!("{} is not from `rhetor train ranker`", file.name());
        let config = Config::read(file)?.with_context(foreign)?;
        Ok(Self { config, weight: file.weights(device).get_unchecked("weight")? })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.config.serialize_with(vec![("weight".into(), self.weight.clone())])
    }

    /// For each row of `states`. It is no matrix product, whose rounding would depend on the batch.
    pub fn appeals(&self, states: &Tensor) -> Result<Vec<Appeal>> {
        let rows = states.unsqueeze(1)?.broadcast_mul(&self.weight)?.sum(2)?.to_vec2::<f32>()?;
        Ok(rows.iter().map(|row| Appeal { as_last: row[0], in_mean: row[1] }).collect())
    }
}
