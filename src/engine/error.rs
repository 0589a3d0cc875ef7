//! Why a request failed.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller's fault. The message names the field and the mend.
    #[error("{0}")]
    Invalid(String),
    #[error("too many requests are waiting; try again shortly")]
    Busy,
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

impl Error {
    pub fn invalid(field: &str, mend: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{field}: {mend}"))
    }

    pub(super) fn unless(
        holds: bool,
        field: &str,
        mend: impl std::fmt::Display,
    ) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::invalid(field, mend)) }
    }
}
