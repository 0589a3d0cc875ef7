//! `rhetor eval`

mod compose;
mod parser;
mod punctuation;
mod speed;
mod steering;

use std::path::Path;

use anyhow::Result;
use futures::executor::block_on;
use serde::Serialize;

use crate::models::write_atomically;

#[derive(clap::Subcommand)]
pub enum Eval {
    /// Segmentation F1, original Parseval, signals, calibration and pair accuracy, in percent
    Parser(parser::EvalParser),
    /// The share of completions that hold their relation, and their perplexity
    Steering(steering::EvalSteering),
    /// The share of nodes that hold in passages written from a treebank's trees
    Compose(compose::EvalCompose),
    /// Perplexity, edit distance, F1 by mark, the learned rules and the dependency parser's scores
    Punctuation(punctuation::EvalPunctuation),
    /// Tokens a second through each network alone
    Speed(speed::EvalSpeed),
}

impl Eval {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Parser(eval) => rayon::scope(|_| eval.run()),
            Self::Punctuation(eval) => rayon::scope(|_| eval.run()),
            Self::Speed(eval) => rayon::scope(|_| eval.run()),
            Self::Steering(eval) => block_on(eval.run()),
            Self::Compose(eval) => block_on(eval.run()),
        }
    }
}

fn write_lines(path: Option<&Path>, records: &[impl Serialize]) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let lines = records.iter().map(|record| Ok(serde_json::to_string(record)? + "\n"));
    write_atomically(path, lines.collect::<Result<String>>()?.as_bytes())
}
