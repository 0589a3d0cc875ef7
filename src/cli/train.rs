//! `rhetor train`

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::options::{Hardware, PunctuatorOptions};
use crate::corpus::Recipe;
use crate::models::{LanguageModel, write_atomically};
use crate::punct::training::Settings;
use crate::tasks::DEFAULT_MODEL;
use crate::train::parser::{self, Start};
use crate::train::punctuation::Training;
use crate::train::{Run, openings, ranker, syntax};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Train {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    options: Option<RunOptions>,
    /// Start from the weights and labels of this parser, `bundled`, `open` or a file; from their mean, if repeated
    #[arg(long, value_name = "PARSER")]
    start: Vec<String>,
    /// The parser that labels the recipe's `text` corpora
    #[arg(long, value_name = "PARSER", conflicts_with = "average")]
    teacher: Option<String>,
    /// Write the mean of the --start parsers, measured on the dev sets, without training
    #[arg(long, requires = "start", conflicts_with_all = ["resume", "stop_after"])]
    average: bool,
    #[command(flatten)]
    hardware: Hardware,
}

#[derive(clap::Subcommand)]
enum Other {
    /// Learn how each relation tends to open, from parsed text
    Openings {
        /// JSON Lines from `rhetor parse`, each named for its language, as en.jsonl is
        #[arg(required = true, value_name = "PARSED")]
        files: Vec<PathBuf>,
        /// Where to write the table
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Fit the ranker, which chooses among a language model's completions as their raters would
    Ranker {
        /// JSON Lines of prompt, completion and rating, from 0 (reject) to 2 (use)
        ratings: PathBuf,
        /// The language model that it is for
        #[arg(long, default_value = DEFAULT_MODEL)]
        model: String,
        /// Where to write the ranker
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        hardware: Hardware,
    },
    /// Train a punctuation model on a dependency treebank
    Punctuation(Punctuation),
    /// Train the dependency parser that punctuation uses where no trees are given
    Syntax {
        #[command(flatten)]
        options: RunOptions,
        #[command(flatten)]
        hardware: Hardware,
    },
}

#[derive(clap::Args)]
struct RunOptions {
    /// The folder that the recipe's corpus paths start from
    #[arg(long, value_name = "FOLDER")]
    data: PathBuf,
    /// Where to write the parser, after each epoch
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Changes to the bundled parser's recipe
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// Go on with an interrupted run
    #[arg(long)]
    resume: bool,
    /// Save the state and stop once the run has done this many steps
    #[arg(long, value_name = "STEPS")]
    stop_after: Option<usize>,
}

#[derive(clap::Args)]
struct Punctuation {
    /// A folder of CoNLL-U files whose names end in train.conllu and dev.conllu
    #[arg(long, value_name = "FOLDER")]
    treebank: PathBuf,
    /// The name by which requests choose the model, such as fr
    #[arg(short, long)]
    language: String,
    /// The treebank's name and licence, which the model will state
    #[arg(long, default_value = "not stated")]
    source: String,
    /// Where to write the model
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Do not learn the dependency parser's view, which helps where no trees are given
    #[arg(long)]
    trees_only: bool,
    /// Passes over the treebank [default: 5, or enough for 25,000 sentences]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    epochs: Option<u16>,
    /// The order of the sentences
    #[arg(long, default_value_t = Settings::default().seed)]
    seed: u64,
    #[command(flatten)]
    models: PunctuatorOptions,
}

impl Punctuation {
    fn run(&self) -> Result<()> {
        let Self { treebank, language, source, output, .. } = self;
        Run { output, resume: false, stop_after: None }.check_output()?;
        let engine = self.models.builder(self.trees_only).build()?;
        let syntax = (!self.trees_only).then(|| engine.models().syntax("--syntax")).transpose()?;
        let settings = Settings { epochs: self.epochs, seed: self.seed };
        let model = Training { treebank, language, source, settings }.train(syntax)?;
        write_atomically(output, &model.to_bytes()?)
    }
}

impl RunOptions {
    fn run(&self) -> Run<'_> {
        Run { output: &self.output, resume: self.resume, stop_after: self.stop_after }
    }
}

impl Train {
    pub fn run(self) -> Result<()> {
        rayon::scope(|_| match &self.other {
            Some(Other::Openings { files, output }) => {
                write_atomically(output, &serde_json::to_vec(&openings::learn(files)?)?)
            }
            Some(Other::Ranker { ratings, model, output, hardware }) => {
                Run { output, resume: false, stop_after: None }.check_output()?;
                let model = LanguageModel::load(&hardware.backend()?, model)?;
                write_atomically(output, &ranker::train(&model, ratings)?.to_bytes()?)
            }
            Some(Other::Punctuation(punctuation)) => punctuation.run(),
            Some(Other::Syntax { options, hardware }) => {
                let recipe = syntax::Recipe::load(options.recipe.as_deref())?;
                syntax::train(&options.run(), &recipe, &options.data, &hardware.backend()?)
            }
            None => {
                let options = self.options.as_ref().context("give --data and --output")?;
                let recipe = Recipe::load(options.recipe.as_deref())?;
                let start = Start {
                    parsers: &self.start,
                    only_average: self.average,
                    teacher: self.teacher.as_deref(),
                };
                parser::train(
                    &options.run(),
                    &recipe,
                    &options.data,
                    &start,
                    &self.hardware.backend()?,
                )
            }
        })
    }
}
