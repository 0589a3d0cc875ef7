//! The steering settings: their defaults, which an operator may change, and their ranges.

use serde::{Deserialize, Serialize};

use super::Error;
use crate::decode::Settings;
use crate::decode::search::Chance;

const MAX_TOP_K: usize = 1000;
const MAX_TOKENS: usize = 128;
const MAX_TEMPERATURE: f32 = 2.0;
const TEMPERATURE: f32 = 0.8;

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumMessage, strum::VariantArray,
)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Look for a finished sentence that holds the relation
    Search,
    /// As search, with chance in it
    Sample,
    /// Zingale and Kalita's method: the parser re-ranks the nucleus at every step
    Paper,
}

/// What a request gets for the fields that it leaves out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", command(about = None, long_about = None, next_help_heading = "Steering"))]
#[cfg_attr(feature = "python", serde(default, deny_unknown_fields))]
pub struct Steering {
    /// How to steer
    #[cfg_attr(feature = "cli", arg(long, value_enum, ignore_case = true, default_value_t = Self::default().strategy))]
    pub strategy: Strategy,
    /// The nucleus is the likeliest tokens that reach this probability together
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().top_p))]
    pub top_p: f32,
    /// The most openings that are weighed, or under paper the most candidates in a step
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().top_k))]
    pub top_k: usize,
    /// The parser's temperature: lower sharpens its preferences
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().tau))]
    pub tau: f32,
    /// The parser's weight against the language model's
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().alpha))]
    pub alpha: f32,
    /// The most tokens in a completion
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().max_tokens))]
    pub max_tokens: usize,
}

impl Default for Steering {
    fn default() -> Self {
        Self {
            strategy: Strategy::Search,
            top_p: 0.75,
            top_k: 100,
            tau: 0.1,
            alpha: 0.7,
            max_tokens: 30,
        }
    }
}

impl Steering {
    pub(super) fn check(self, trace: bool) -> Result<Settings, Error> {
        let Self { top_p, top_k, tau, alpha, max_tokens, .. } = self;
        Error::unless(top_p > 0.0 && top_p <= 1.0, "top_p", "must be above 0 and at most 1")?;
        Error::check_count("top_k", top_k, MAX_TOP_K)?;
        Error::unless((0.001..=1000.0).contains(&tau), "tau", "must be from 0.001 to 1000")?;
        Error::unless((0.0..=1.0).contains(&alpha), "alpha", "must be from 0 to 1")?;
        Error::check_count("max_tokens", max_tokens, MAX_TOKENS)?;
        Ok(Settings { top_p, top_k, tau, alpha, max_tokens, trace })
    }
}

impl Strategy {
    /// A request that gives a temperature and no strategy wants to sample.
    pub(super) fn unless_heated(self, temperature: Option<f32>) -> Self {
        if self == Self::Search && temperature > Some(0.0) { Self::Sample } else { self }
    }

    /// `None` unless it samples, at a temperature above zero.
    pub(super) fn chance(
        self,
        temperature: Option<f32>,
        seed: Option<i64>,
    ) -> Result<Option<Chance>, Error> {
        let temperature =
            temperature.unwrap_or(if self == Self::Sample { TEMPERATURE } else { 0.0 });
        let range = format_args!("must be from 0 to {MAX_TEMPERATURE}");
        Error::unless((0.0..=MAX_TEMPERATURE).contains(&temperature), "temperature", range)?;
        let mend = "only the sample strategy has one; leave it out, or choose sample";
        Error::unless(self == Self::Sample || temperature == 0.0, "temperature", mend)?;
        // A seed that is chosen here stays exact in any JSON reader.
        let seed = seed.unwrap_or_else(|| rand::random::<u32>().into());
        Ok((temperature > 0.0).then_some(Chance {
            temperature: temperature.max(0.01),
            seed,
            draw: 0,
        }))
    }
}
