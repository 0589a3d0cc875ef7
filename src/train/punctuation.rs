//! Training a punctuation model on a treebank.

use std::path::Path;

use anyhow::Result;

use crate::corpus::{Split, treebank};
use crate::eval::punctuation::Likelihood;
use crate::eval::syntax::parse_all;
use crate::models::syntax::Syntax;
use crate::punct::training::Settings;
use crate::punct::{Direction, Model};

/// Perplexities this close are a tie. It goes to right-to-left, where a final mark can act on all
/// those before it.
const NOISE: f64 = 1e-3;

pub struct Training<'a> {
    pub treebank: &'a Path,
    pub language: &'a str,
    pub source: &'a str,
    pub settings: Settings,
}

impl Training<'_> {
    /// The channel runs in the direction that does better on the dev set. With `syntax`, the model
    /// also learns that parser's view.
    pub fn train(&self, syntax: Option<&Syntax>) -> Result<Model> {
        let train = treebank(self.treebank, Split::Train)?;
        let dev = treebank(self.treebank, Split::Dev)?;
        let attempt = |direction| {
            let model = Model::train(self.language, self.source, &train, direction, self.settings);
            let perplexity = Likelihood::measure(&model, &dev).perplexity;
            tracing::info!("channel {direction:?}: dev perplexity {perplexity:.4}");
            (perplexity, model)
        };
        let (forwards, backwards) =
            rayon::join(|| attempt(Direction::LeftToRight), || attempt(Direction::RightToLeft));
        let mut model =
            if forwards.0 * (1.0 + NOISE) < backwards.0 { forwards.1 } else { backwards.1 };
        if let Some(syntax) = syntax {
            tracing::info!("parsing the treebank, to learn the encoder's view");
            let (parsed, views) =
                parse_all(syntax, &train, |relation| model.has_relation(relation))?;
            model.learn_view(syntax.config.fingerprint, &parsed, &views, self.settings);
        }
        Ok(model)
    }
}
