//! The networks that a scheduler owns.

use super::Error;
use crate::models::dmrst::Parser;
use crate::models::syntax::Syntax;
use crate::models::{KvCache, LanguageModel};
use crate::ops::Backend;

pub struct Models {
    pub backend: Backend,
    pub parser: Option<Parser>,
    pub language: Option<LanguageModel>,
    pub syntax: Option<Syntax>,
}

impl Models {
    pub fn parser(&self) -> Result<&Parser, Error> {
        let missing = || Error::invalid("parser", "no discourse parser is loaded; choose one");
        self.parser.as_ref().ok_or_else(missing)
    }

    pub fn language(&self) -> Result<&LanguageModel, Error> {
        let mend = "no language model is loaded; start rhetor with --model";
        self.language.as_ref().ok_or_else(|| Error::invalid("prompt", mend))
    }

    /// `field` is the one that needs it.
    pub fn syntax(&self, field: &str) -> Result<&Syntax, Error> {
        let mend = "no dependency parser is loaded; give conllu, or start rhetor with --syntax";
        self.syntax.as_ref().ok_or_else(|| Error::invalid(field, mend))
    }
}

/// What the networks keep between passes.
#[derive(Default)]
pub struct Caches {
    pub language: KvCache,
    pub parser: KvCache,
}
