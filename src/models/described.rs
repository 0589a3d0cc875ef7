//! The versioned description inside a file from `rhetor train`.

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Checkpoint, serialize};

pub trait Description: Serialize + DeserializeOwned {
    /// What it describes.
    const KIND: &'static str;
    /// The version that is written. Every earlier one is read too.
    const FORMAT: u32;

    /// `None` if the file holds something else.
    fn read(file: &Checkpoint) -> Result<Option<Self>> {
        let name = file.name();
        let key = format!("rhetor.{}", Self::KIND);
        let Some(json) = file.metadata(&key) else { return Ok(None) };
        let unreadable = || format!("the description inside {name} is damaged");
        let stored: Value = serde_json::from_str(json).with_context(unreadable)?;
        let format = &stored["format"];
        let own = Self::FORMAT;
        ensure!(
            format.as_u64().is_some_and(|format| (1..=own.into()).contains(&format)),
            "{name} has format {format} and this rhetor reads {own}; upgrade rhetor"
        );
        Self::deserialize(&stored[Self::KIND]).map(Some).with_context(unreadable)
    }

    /// The bytes of a file with this description and these weights.
    fn serialize_with(&self, weights: Vec<(String, Tensor)>) -> Result<Vec<u8>> {
        let stored = json!({"format": Self::FORMAT, Self::KIND: self}).to_string();
        serialize(weights, (&format!("rhetor.{}", Self::KIND), stored), true)
    }
}
