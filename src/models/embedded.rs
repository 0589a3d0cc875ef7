//! The models inside the binary. Those that forbid commercial use need the `non-commercial` feature.

use anyhow::{Context, Result};

pub const BUNDLED: &str = "bundled";
pub const OPEN: &str = "open";
/// The discourse parser that is used unless another is named.
pub const DEFAULT: &str = if cfg!(feature = "non-commercial") { BUNDLED } else { OPEN };

pub(super) static OPEN_PARSER: &[u8] = include_bytes!("../../weights/open.safetensors");

/// For the default language model.
pub static RANKER: &[u8] = include_bytes!("../../weights/ranker.safetensors");

/// The table of openings that `parser`, or failing that the default one, has learned from its parses.
pub fn openings(parser: &str) -> &'static str {
    #[cfg(feature = "non-commercial")]
    if parser != OPEN {
        return include_str!("../../weights/parser.openings.json");
    }
    _ = parser;
    include_str!("../../weights/open.openings.json")
}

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
