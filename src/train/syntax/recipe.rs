//! A dependency parser's recipe. `config/syntax.toml` documents each field.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::corpus::{Settings, check_shares, overlaid};
use crate::models::syntax::Architecture;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    format: u32,
    pub architecture: Architecture,
    pub training: Settings,
    pub passages: Passages,
    #[serde(rename = "treebank")]
    pub treebanks: Vec<Treebank>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Passages {
    pub lower_case: f64,
    pub as_written: f64,
    pub running: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Treebank {
    pub language: String,
    pub folder: PathBuf,
    pub source: String,
    pub share: f64,
    pub running_text: bool,
}

impl Recipe {
    /// The bundled dependency parser's recipe, with the file at `path` laid over it.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        overlaid(include_str!("../../../config/syntax.toml"), path, |recipe: &Self| {
            ensure!(!recipe.treebanks.is_empty(), "it needs at least one [[treebank]]");
            let Passages { lower_case, as_written, running } = recipe.passages;
            check_shares(&[
                ("lower_case", lower_case),
                ("as_written", as_written),
                ("running", running),
            ])?;
            recipe.training.check()
        })
    }
}
