//! Training a discourse parser's adapters and heads.

mod examples;
mod loss;

use std::path::Path;

use anyhow::{Result, ensure};
use candle_core::Tensor;
use rand_chacha::ChaCha8Rng;

use super::parameters::Parameters;
use super::{Course, Run, Terms, frozen};
use crate::corpus::{Document, Recipe, Split};
use crate::eval::parser::Scores;
use crate::models::dmrst::{Config, Parser, Stored};
use crate::models::{Description, write_atomically};
use crate::ops::Backend;
use examples::{Examples, Treebanks};
use loss::Losses;

pub struct Start<'a> {
    /// Parsers of the same architecture, whose labels and mean weights to start from.
    pub parsers: &'a [String],
    /// Measure and write that mean, without training it.
    pub only_average: bool,
}

struct ParserCourse<'a> {
    recipe: &'a Recipe,
    parser: Parser,
    examples: Examples<'a>,
    dev: Vec<Vec<Document>>,
}

pub fn train(
    run: &Run,
    recipe: &Recipe,
    data: &Path,
    start: &Start,
    backend: &Backend,
) -> Result<()> {
    let settings = &recipe.training;
    run.check_output()?;
    let treebanks = Treebanks::read(recipe, data)?;
    let dev = recipe.corpora.iter().map(|corpus| recipe.documents(corpus, data, Split::Dev));
    let dev: Vec<Vec<Document>> = dev.collect::<Result<_>>()?;
    let starts: Vec<Stored> =
        start.parsers.iter().map(|spec| Stored::open(spec)).collect::<Result<_>>()?;
    ensure!(
        starts.iter().all(|stored| stored.backbone.is_none()),
        "--start needs a parser from `rhetor train`"
    );
    let labels = match starts.first() {
        Some(stored) => stored.config.labels.clone(),
        None => treebanks.labels(settings.min_label_count)?,
    };
    ensure!(
        starts.iter().all(|stored| stored.config.labels == labels),
        "the parsers of --start have different labels"
    );
    let parameters =
        Parameters::new(settings.seed, starts.into_iter().map(|stored| stored.weights).collect());
    let config = Config::new(recipe.architecture.clone(), labels);
    let mut parser = Parser::new(
        backend,
        Stored { config, weights: parameters.weights(backend.device()), backbone: None },
    )?;
    let examples = Examples::new(recipe, treebanks, &parser)?;
    parser.config.incremental = examples.has_pairs() && recipe.pairs.incremental > 0.0;
    let course = ParserCourse { recipe, parser, examples, dev };
    if start.only_average {
        return write_atomically(run.output, &course.publish(parameters.averaged()?, true)?);
    }
    let tokens: usize = course.examples.documents.iter().map(|one| one.tokens.len()).sum();
    let labels = &course.parser.config.labels;
    run.follow(&course, settings, &parameters, |steps| {
        serde_json::to_string(&(recipe, labels, steps, tokens))
    })
}

impl Course for ParserCourse<'_> {
    /// Documents, by their place among the examples.
    type Step = Vec<usize>;
    const UNIT: &'static str = "tokens";

    fn epoch(&self, epoch: usize) -> Vec<Vec<usize>> {
        self.examples.epoch(epoch)
    }

    fn teach(
        &self,
        step: &Vec<usize>,
        random: ChaCha8Rng,
        descend: &mut dyn FnMut(Terms) -> Result<()>,
    ) -> Result<usize> {
        let Self { recipe, parser, examples, .. } = self;
        let mut losses = Losses { parser, recipe, examples, random };
        let documents: Vec<_> = step.iter().map(|&index| &examples.documents[index]).collect();
        descend(losses.documents(&documents)?)?;
        let pairs = examples.draw_pairs(parser, &mut losses.random)?;
        if !pairs.is_empty() {
            descend(losses.pairs(&pairs)?)?;
        }
        let tokens = documents.iter().map(|document| document.tokens.len());
        Ok(tokens.chain(pairs.iter().map(|pair| pair.pair.tokens.len())).sum())
    }

    /// The last time, it also measures each label on every dev set.
    fn publish(&self, averaged: Vec<(String, Tensor)>, last: bool) -> Result<Vec<u8>> {
        let (backend, config) = (self.parser.backend(), &self.parser.config);
        let weights = frozen(&averaged, backend);
        let mut parser =
            Parser::new(backend, Stored { config: config.clone(), weights, backbone: None })?;
        let mut scores = Scores::measure(&parser, &self.dev[0], false)?;
        tracing::info!("{} dev: {scores}", self.recipe.corpora[0].name);
        for documents in self.dev[1..].iter().filter(|_| last) {
            scores.add_pairs(&parser, documents, false)?;
        }
        let known = scores.pairs.into_iter().filter(|(label, _)| config.labels.contains(label));
        parser.config.label_f1 = known
            .filter_map(|(label, counts)| Some((label, (counts.f1()? * 10.0).round() / 10.0)))
            .collect();
        parser.config.serialize_with(averaged)
    }
}
