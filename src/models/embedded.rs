//! The parsers inside the binary. Those that forbid commercial use need the `non-commercial` feature.

use anyhow::{Context, Result};

pub const BUNDLED: &str = "bundled";
pub const OPEN: &str = "open";
/// The discourse parser that is used unless another is named.
pub const DEFAULT: &str = if cfg!(feature = "non-commercial") { BUNDLED } else { OPEN };

pub(super) static OPEN_PARSER: &[u8] = include_bytes!("../../weights/open.safetensors");

/// The discourse parser and the dependency parser.
#[cfg(feature = "non-commercial")]
static RESTRICTED: Option<[&[u8]; 2]> = Some([
    include_bytes!("../../weights/parser.safetensors"),
    include_bytes!("../../weights/syntax.safetensors"),
]);
#[cfg(not(feature = "non-commercial"))]
static RESTRICTED: Option<[&[u8]; 2]> = None;

pub(super) fn parser() -> Result<&'static [u8]> {
    let mend =
        "this build leaves out the bundled parser, which forbids commercial use; use --parser open";
    RESTRICTED.map(|[parser, _]| parser).context(mend)
}

pub(super) fn syntax() -> Option<&'static [u8]> {
    RESTRICTED.map(|[_, syntax]| syntax)
}
