//! What one request may ask for, and how many may wait.

use serde::{Deserialize, Serialize};

use super::Error;

/// What one request may ask for, and how many may wait.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "cli", derive(clap::Args), command(next_help_heading = "Limits"))]
#[cfg_attr(feature = "python", serde(default, deny_unknown_fields))]
pub struct Limits {
    /// Characters in one request to parse or punctuate
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().max_text_chars))]
    pub max_text_chars: u32,
    /// EDUs in one request to parse
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().max_edus))]
    pub max_edus: u32,
    /// Tokens in a prompt and its context, for either model
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().max_prompt_tokens))]
    pub max_prompt_tokens: u32,
    /// Requests running or waiting; further ones are refused
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().max_requests))]
    pub max_requests: u32,
    /// Seconds in one step of the engine, after which it counts as dead and liveness fails
    #[cfg_attr(feature = "cli", arg(long, default_value_t = Self::default().max_step_seconds))]
    pub max_step_seconds: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_text_chars: 1_200_000,
            max_edus: 30_000,
            max_prompt_tokens: 1024,
            max_requests: 128,
            max_step_seconds: 300,
        }
    }
}

impl Limits {
    pub(super) fn check(self) -> Result<(), Error> {
        Error::check_count("max_text_chars", self.max_text_chars, 100_000_000)?;
        Error::check_count("max_edus", self.max_edus, u32::MAX)?;
        Error::check_count("max_prompt_tokens", self.max_prompt_tokens, 1_000_000)?;
        Error::check_count("max_requests", self.max_requests, u32::MAX)?;
        Error::check_count("max_step_seconds", self.max_step_seconds, u32::MAX)
    }

    /// A longer prompt is refused without being tokenised.
    pub fn max_prompt_chars(self) -> usize {
        16 * self.max_prompt_tokens as usize
    }

    pub(super) fn check_chars(self, field: &str, chars: usize) -> Result<(), Error> {
        let limit = self.max_text_chars as usize;
        let mend = format_args!(
            "it has {chars} characters and the limit is {limit}; split it into smaller parts"
        );
        Error::unless(chars <= limit, field, mend)
    }

    /// The most bytes that a request with `chars` characters of text can need. JSON may spell one
    /// character as two six-byte escapes.
    pub fn bytes_for(chars: usize) -> usize {
        12 * chars + (1 << 16)
    }
}
