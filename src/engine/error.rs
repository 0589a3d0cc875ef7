//! Why a request failed.

use std::fmt::Display;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The caller's fault, in this field of a request or setting.
    #[error("{field}: {mend}")]
    Invalid { field: String, mend: String },
    /// The queue is full.
    #[error("too many requests are waiting; try again shortly")]
    Busy,
    /// A model or the device could not be found or opened.
    #[error(transparent)]
    Load(anyhow::Error),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

impl Error {
    pub fn invalid(field: &str, mend: impl Display) -> Self {
        Self::Invalid { field: field.to_owned(), mend: mend.to_string() }
    }

    pub(crate) fn unless(holds: bool, field: &str, mend: impl Display) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::invalid(field, mend)) }
    }

    pub(crate) fn check_count<N: PartialOrd + From<u8> + Display>(
        field: &str,
        count: N,
        most: N,
    ) -> Result<(), Self> {
        Self::unless(
            count >= N::from(1) && count <= most,
            field,
            format_args!("must be from 1 to {most}"),
        )
    }
}
