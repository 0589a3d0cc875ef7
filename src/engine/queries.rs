//! All that requests may ask of the networks in shared passes.

use std::hash::Hash;

use anyhow::Result;
use candle_core::Tensor;

use super::models::{Caches, Models};
use super::queue::Query;
use crate::models::dmrst::{CachedPair, Encoded, Evidence, Segmented, TreeBuilder};
use crate::models::ranker::Appeal;
use crate::models::{Prefix, Window};

use crate::rst::{Node, PairScores};

/// Building an EDU into a tree takes about as long as encoding this many tokens of a short pass.
const TOKENS_PER_EDU: usize = 4;

/// The `count` likeliest tokens after `prefix` and `tokens`.
pub struct NextTokens {
    pub prefix: Prefix,
    pub tokens: Vec<u32>,
    pub count: usize,
}

impl Query for NextTokens {
    type Answer = (Prefix, std::sync::Arc<[(u32, f32)]>, Appeal);
    const MODEL: Option<&str> = Some("language");

    fn cost(&self) -> usize {
        self.tokens.len()
    }

    fn key(&self) -> impl Hash + Eq {
        (self.prefix.rows(), &self.tokens, self.count)
    }

    fn answer(models: &Models, caches: &mut Caches, all: &[&Self]) -> Result<Vec<Self::Answer>> {
        let (mut prefixes, counts): (Vec<_>, Vec<_>) =
            all.iter().map(|own| (own.prefix.clone(), own.count)).unzip();
        let mut batch = Vec::from_iter(prefixes.iter_mut().zip(all.iter().map(|own| &*own.tokens)));
        let tops = models.language()?.network.next(&mut caches.language, &mut batch, &counts)?;
        let answers = prefixes.into_iter().zip(tops);
        Ok(answers.map(|(prefix, (top, appeal))| (prefix, top.into(), appeal)).collect())
    }
}

/// The language model's mean loss on these tokens, of which there are two or more.
pub struct Loss(pub Vec<u32>);

impl Query for Loss {
    type Answer = f32;
    const MODEL: Option<&str> = Some("language");

    fn cost(&self) -> usize {
        self.0.len()
    }

    fn answer(models: &Models, caches: &mut Caches, all: &[&Self]) -> Result<Vec<f32>> {
        let texts = Vec::from_iter(all.iter().map(|own| &*own.0));
        models.language()?.network.losses(&mut caches.language, &texts)
    }
}

impl Query for CachedPair {
    type Answer = (Self, Option<PairScores>);
    const MODEL: Option<&str> = Some("parser");

    fn cost(&self) -> usize {
        self.unread()
    }

    fn key(&self) -> impl Hash + Eq {
        &self.pair
    }

    fn answer(models: &Models, caches: &mut Caches, all: &[&Self]) -> Result<Vec<Self::Answer>> {
        let mut pairs = Vec::from_iter(all.iter().copied().cloned());
        let scores = models.parser()?.judge_cached(&mut caches.parser, &mut pairs)?;
        Ok(pairs.into_iter().zip(scores).collect())
    }
}

pub struct ParserWindow(pub Window);

impl Query for ParserWindow {
    type Answer = Encoded;
    const MODEL: Option<&str> = Some("parser");

    fn cost(&self) -> usize {
        self.0.tokens()
    }

    fn answer(models: &Models, _: &mut Caches, all: &[&Self]) -> Result<Vec<Encoded>> {
        models.parser()?.read_windows(&Vec::from_iter(all.iter().map(|own| &own.0)))
    }
}

impl Query for Segmented {
    type Answer = Vec<(Node, Evidence)>;
    const MODEL: Option<&str> = None;

    fn cost(&self) -> usize {
        TOKENS_PER_EDU * self.edus()
    }

    fn answer(models: &Models, _: &mut Caches, all: &[&Self]) -> Result<Vec<Self::Answer>> {
        let mut nodes = TreeBuilder::new(all)?.run(models.parser()?)?.into_iter();
        Ok(all.iter().map(|own| nodes.by_ref().take(own.nodes()).collect()).collect())
    }
}

pub struct SyntaxWindow(pub Window);

impl Query for SyntaxWindow {
    type Answer = Tensor;
    const MODEL: Option<&str> = Some("syntax");

    fn cost(&self) -> usize {
        self.0.tokens()
    }

    fn answer(models: &Models, _: &mut Caches, all: &[&Self]) -> Result<Vec<Tensor>> {
        models.syntax("text")?.read_windows(&Vec::from_iter(all.iter().map(|own| &own.0)))
    }
}
