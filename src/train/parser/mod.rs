//! Training a discourse parser's adapters and heads.

mod choices;
mod examples;
mod loss;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use rand::rngs::ChaCha8Rng;
use serde::Serialize;

use super::parameters::Parameters;
use super::{Run, Terms, Trainable, frozen};
use crate::corpus::{Document, Recipe, Split};
use crate::eval::parser::Scores;
use crate::models::dmrst::{Architecture, Calibration, Config, Parser, Sense, Stored};
use crate::models::{Description, write_atomically};
use crate::ops::Backend;
use choices::Chooser;
use examples::{Batch, Examples, Treebanks};
use loss::Losses;

pub struct Start<'a> {
    /// Parsers of the same architecture, whose labels and mean weights to start from.
    pub parsers: &'a [String],
    /// Measure and write that mean, without training it.
    pub only_average: bool,
    /// The parser that labels the recipe's unlabelled text.
    pub teacher: Option<&'a str>,
}

struct ParserTraining<'a> {
    recipe: &'a Recipe,
    parser: Parser,
    teacher: Option<Parser>,
    examples: Examples<'a>,
    /// The name and dev set of each treebank.
    dev: Vec<(&'a str, Vec<Document>)>,
}

/// What a resumed run must share with the one that was saved.
#[derive(Serialize)]
struct Setup<'a> {
    #[serde(flatten)]
    recipe: &'a Recipe,
    /// These depend on `--start` too.
    built: (&'a Architecture, &'a [Sense]),
    teacher: Option<&'a str>,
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
    let has_text = recipe.corpora.iter().any(|corpus| corpus.text.is_some());
    ensure!(
        has_text || start.teacher.is_none(),
        "--teacher needs a recipe with a [[corpus]] of `text`"
    );
    ensure!(
        !has_text || start.only_average || start.teacher.is_some(),
        "a [[corpus]] of `text` needs a --teacher"
    );
    let treebanks = Treebanks::read(recipe, data)?;
    let dev = recipe.corpora.iter().filter(|corpus| corpus.text.is_none());
    let dev = dev.map(|corpus| Ok((&corpus.name[..], recipe.documents(corpus, data, Split::Dev)?)));
    let dev = dev.collect::<Result<_>>()?;
    let starts: Vec<Stored> =
        start.parsers.iter().map(|spec| own_parser(spec)).collect::<Result<_>>()?;
    let teacher = start.teacher.map(own_parser).transpose()?;
    let config = describe(recipe, &treebanks, &starts, teacher.as_ref(), start.only_average)?;

    let starts = starts.into_iter().map(|stored| stored.weights).collect();
    let parameters = Parameters::new(settings, starts);
    let weights = parameters.weights(backend.device());
    let mut parser = Parser::new(backend, Stored { config, weights, backbone: None })?;
    let mut teacher = teacher.map(|stored| Parser::new(backend, stored)).transpose()?;
    // Both must choose among the same senses of a label.
    if let Some(teacher) = teacher.as_mut().filter(|teacher| !teacher.config.senses.is_empty()) {
        teacher.config.senses.clone_from(&parser.config.senses);
    }
    let vocabulary = |parser: &Parser| parser.vocabulary().get_vocab(true);
    ensure!(
        teacher.as_ref().is_none_or(|teacher| vocabulary(teacher) == vocabulary(&parser)),
        "the teacher's encoder has another vocabulary"
    );
    let examples = Examples::new(recipe, treebanks, data, &parser)?;
    // Training a few heads leaves what the start knew of pairs as it was.
    if examples.has_pairs() || settings.only.is_empty() {
        parser.config.incremental = examples.has_pairs() && recipe.pairs.incremental > 0.0;
        parser.config.label_f1.clear();
    }
    let model = ParserTraining { recipe, parser, teacher, examples, dev };
    if start.only_average {
        return write_atomically(run.output, &model.evaluate(parameters.averaged()?, true)?);
    }
    let tokens: usize = model.examples.documents.iter().map(|one| one.tokens.len()).sum();
    let Config { architecture, labels, senses, .. } = &model.parser.config;
    let recipe = Setup { recipe, built: (architecture, senses), teacher: start.teacher };
    run.fit(&model, settings, &parameters, |steps| {
        serde_json::to_string(&(recipe, labels, steps, tokens))
    })
}

fn own_parser(spec: &str) -> Result<Stored> {
    let stored = Some(Stored::open(spec)?).filter(|stored| stored.backbone.is_none());
    stored.with_context(|| format!("{spec} is not a parser from `rhetor train`"))
}

/// Labels and senses come from the parsers that the run builds on, and failing those from the treebanks.
fn describe(
    recipe: &Recipe,
    treebanks: &Treebanks,
    starts: &[Stored],
    teacher: Option<&Stored>,
    only_average: bool,
) -> Result<Config> {
    let mut config = match (starts.first(), teacher) {
        (Some(start), _) => start.config.clone(),
        (None, Some(teacher)) => {
            Config::new(recipe.architecture.clone(), teacher.config.labels.clone())
        }
        (None, None) => Config::new(
            recipe.architecture.clone(),
            treebanks.labels(recipe.training.min_label_count)?,
        ),
    };
    // Adapters fit only the layers that they were trained on.
    let start = std::mem::replace(&mut config.architecture, recipe.architecture.clone());
    config.architecture.frozen_layers = start.frozen_layers;
    config.architecture.dropped_layers = start.dropped_layers;
    if recipe.architecture.encoder == Recipe::load(None)?.architecture.encoder {
        config.architecture.encoder = start.encoder;
    }
    // A head that no start has is added only if it will be trained.
    let learns = |head: &str| !only_average && recipe.training.trains(head);
    let sources_of = |head: &str| {
        starts.iter().chain(teacher.filter(|_| learns(head))).map(|stored| &stored.config)
    };
    config.senses = match sources_of("sense").find(|source| !source.senses.is_empty()) {
        Some(source) => source.senses.clone(),
        None if learns("sense") => treebanks.senses(&config.labels),
        None => Vec::new(),
    };
    config.signals = sources_of("signals").any(|source| source.signals)
        || (learns("signals") && treebanks.have_signals());
    let names =
        |config: &Config| config.senses.iter().map(|sense| sense.name.clone()).collect::<Vec<_>>();
    let agrees = |Stored { config: source, .. }: &Stored| {
        let lacks_senses = source.senses.is_empty() || config.senses.is_empty();
        source.labels == config.labels && (lacks_senses || names(source) == names(&config))
    };
    ensure!(
        starts.iter().chain(teacher).all(agrees),
        "the parsers of --start and --teacher have different labels or senses"
    );
    Ok(config)
}

impl Trainable for ParserTraining<'_> {
    /// And whether pairs follow it.
    type Step = (Batch, bool);
    const UNIT: &'static str = "tokens";

    fn epoch(&self, epoch: usize) -> Vec<Self::Step> {
        let with_pairs =
            (0..).map(|step: usize| step.is_multiple_of(self.recipe.pairs.skip_steps + 1));
        self.examples.epoch(epoch).into_iter().zip(with_pairs).collect()
    }

    fn train_step(
        &self,
        (batch, with_pairs): &Self::Step,
        random: ChaCha8Rng,
        descend: &mut dyn FnMut(Terms) -> Result<()>,
    ) -> Result<usize> {
        let Self { recipe, parser, teacher, examples, .. } = self;
        let mut losses = Losses { chooser: Chooser { parser, recipe, examples }, random };
        let (terms, mut tokens) = match batch {
            Batch::Documents(places) => {
                let documents: Vec<_> = places.iter().map(|&at| &examples.documents[at]).collect();
                (losses.documents(&documents)?, documents.iter().map(|own| own.tokens.len()).sum())
            }
            Batch::Passages(places) => {
                let passages: Vec<_> = places.iter().map(|&at| &examples.passages[at]).collect();
                losses.passages(teacher.as_ref().context("text needs a teacher")?, &passages)?
            }
        };
        descend(terms)?;
        if *with_pairs && examples.has_pairs() {
            let pairs = examples.draw_pairs(parser, &mut losses.random)?;
            descend(losses.pairs(&pairs)?)?;
            tokens += pairs.iter().map(|pair| pair.pair.tokens.len()).sum::<usize>();
        }
        Ok(tokens)
    }

    /// Calibrates on the first dev set. The last time, it also measures each label on every one.
    fn evaluate(&self, averaged: Vec<(String, Tensor)>, last: bool) -> Result<Vec<u8>> {
        let backend = self.parser.backend();
        let mut config = self.parser.config.clone();
        let Some((name, documents)) = self.dev.first() else {
            return config.serialize_with(averaged);
        };
        let weights = frozen(&averaged, backend);
        let parser =
            Parser::new(backend, Stored { config: config.clone(), weights, backbone: None })?;
        let mut scores = Scores::default();
        scores.add_trees(&parser, documents, false)?;
        config.calibration = Calibration::fit(&scores.outcomes);
        // That figure is for the probabilities that the fit has just replaced.
        scores.reliability = Default::default();
        tracing::info!("{name} dev: {scores}");
        if last && config.label_f1.is_empty() {
            for (_, documents) in &self.dev {
                let count = (documents.len() as f64 * self.recipe.pairs.measured).ceil() as usize;
                let spread = (0..count).map(|at| &documents[at * documents.len() / count]);
                scores.add_pairs(&parser, spread, false)?;
            }
            let known = scores.pairs.into_iter().filter(|(label, _)| config.labels.contains(label));
            config.label_f1 = known
                .filter_map(|(label, counts)| Some((label, (counts.f1()? * 10.0).round() / 10.0)))
                .collect();
        }
        config.serialize_with(averaged)
    }
}
