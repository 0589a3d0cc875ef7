//! Training a parser's adapters and heads on the model code that serves it.

mod examples;
mod loss;
mod parameters;
mod progress;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::corpus::{Document, Recipe, Split};
use crate::eval::parser::Scores;
use crate::models::dmrst::{Config, Parser, Stored};
use crate::models::{Checkpoint, serialize, write_atomically};
use crate::ops::Backend;
use examples::{Examples, Treebanks};
use loss::{Losses, SEGMENTATION, Terms};
use parameters::{Parameters, Update};
use progress::Progress;

const STATE_KEY: &str = "rhetor.training";
const STATE_FORMAT: u32 = 1;
const STEPS_PER_SAVE: usize = 100;

pub struct Run<'a> {
    pub recipe: &'a Recipe,
    pub data: &'a Path,
    pub output: &'a Path,
    /// Parsers of the same architecture, whose labels and mean weights to start from.
    pub starts: &'a [String],
    /// Measure and write that mean, without training it.
    pub only_average: bool,
    pub resume: bool,
    /// Save the state and return once this many steps are done in all.
    pub stop_after: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct State {
    format: u32,
    steps: usize,
    /// The recipe, the labels and the size of the data, as JSON text.
    run: String,
}

/// Randomness that depends only on its purpose and place, so a resumed run repeats an unbroken one.
fn generator(seed: u64, purpose: &str, index: usize) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(
        purpose.bytes().fold(seed, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into())),
    );
    random.set_stream(index as u64);
    random
}

impl Run<'_> {
    pub fn train(&self, backend: &Backend) -> Result<()> {
        let (recipe, settings) = (self.recipe, &self.recipe.training);
        self.check_output()?;
        let treebanks = Treebanks::read(recipe, self.data)?;
        let dev =
            recipe.corpora.iter().map(|corpus| recipe.documents(corpus, self.data, Split::Dev));
        let dev: Vec<Vec<Document>> = dev.collect::<Result<_>>()?;
        let starts: Vec<Stored> =
            self.starts.iter().map(|spec| Stored::open(spec)).collect::<Result<_>>()?;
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
        let parameters = Parameters::new(
            settings.seed,
            starts.into_iter().map(|stored| stored.weights).collect(),
        );
        let config = Config::new(recipe.architecture.clone(), labels);
        let mut parser = Parser::new(
            backend,
            Stored { config, weights: parameters.weights(backend.device()), backbone: None },
        )?;
        let examples = Examples::new(recipe, treebanks, &parser)?;
        parser.config.incremental = examples.has_pairs() && recipe.pairs.incremental > 0.0;
        if self.only_average {
            return self.publish(&parser, &parameters, &dev, true);
        }

        let epochs: Vec<_> = (0..settings.epochs).map(|epoch| examples.epoch(epoch)).collect();
        let steps = epochs.iter().enumerate().flat_map(|(epoch, steps)| {
            steps
                .iter()
                .enumerate()
                .map(move |(index, step)| (epoch, step, index + 1 == steps.len()))
        });
        let total = epochs.iter().map(Vec::len).sum();
        ensure!(total > 0, "the recipe reads no documents");
        let tokens: usize = examples.documents.iter().map(|document| document.tokens.len()).sum();
        let run = serde_json::to_string(&(recipe, &parser.config.labels, total, tokens))?;
        let done = if self.resume { self.restore(&parameters, &run)? } else { 0 };
        let mut progress = Progress::new(done, total);
        for (step, (epoch, documents, ends_epoch)) in steps.enumerate().skip(done) {
            let mut losses = Losses {
                parser: &parser,
                recipe,
                examples: &examples,
                random: generator(settings.seed, "step", step),
            };
            let documents: Vec<_> =
                documents.iter().map(|&index| &examples.documents[index]).collect();
            progress.record(&self.descend(
                &parameters,
                losses.documents(&documents)?,
                step,
                total,
            )?);
            let pairs = examples.draw_pairs(&parser, &mut losses.random)?;
            if !pairs.is_empty() {
                progress.record(&self.descend(&parameters, losses.pairs(&pairs)?, step, total)?);
            }
            let tokens = documents
                .iter()
                .map(|document| &document.tokens)
                .chain(pairs.iter().map(|pair| &pair.pair.tokens));
            progress.step(epoch, tokens.map(|tokens| tokens.len()).sum());

            if ends_epoch {
                self.publish(&parser, &parameters, &dev, step + 1 == total)?;
            }
            let stopping = self.stop_after.is_some_and(|limit| step + 1 >= limit);
            if step + 1 < total && (stopping || (step + 1) % STEPS_PER_SAVE == 0) {
                self.save(&parameters, &run, step + 1)?;
                if stopping {
                    return Ok(());
                }
            }
        }
        if self.state_path().exists() {
            std::fs::remove_file(self.state_path())?;
        }
        Ok(())
    }

    fn check_output(&self) -> Result<()> {
        let (output, state) = (self.output.display(), self.state_path());
        ensure!(
            self.resume || !state.exists(),
            "{} holds an unfinished run; add --resume, or delete it",
            state.display()
        );
        ensure!(
            self.resume || !self.output.exists(),
            "{output} exists; delete it, or choose another --output"
        );
        let folder = self.output.parent().unwrap_or(Path::new(""));
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make the folder of {output}"))
    }

    /// One update. Returns the value of each loss.
    fn descend(
        &self,
        parameters: &Parameters,
        terms: Terms,
        step: usize,
        total: usize,
    ) -> Result<Vec<(&'static str, f32)>> {
        let settings = &self.recipe.training;
        let mut weighted = terms.iter().map(|(name, loss)| {
            loss * if *name == SEGMENTATION { settings.segmentation_weight } else { 1.0 }
        });
        let Some(first) = weighted.next() else { return Ok(Vec::new()) };
        let gradients = weighted.try_fold(first?, |sum, loss| sum + loss)?.backward()?;
        let warm = ((step + 1) as f32 / (settings.warmup_steps + 1) as f32).min(1.0);
        let pace = warm * (1.0 - step as f32 / total as f32);
        let rate = |name: &str| {
            pace * if name.starts_with("adapter.") {
                settings.adapter_rate
            } else {
                settings.head_rate
            }
        };
        let update = Update {
            rate: &rate,
            weight_decay: settings.weight_decay,
            clip: settings.clip,
            averaging: settings.averaging,
        };
        parameters.step(&gradients, &update)?;
        terms.iter().map(|(name, loss)| Ok((*name, loss.to_scalar()?))).collect()
    }

    /// Scores the averaged weights and writes them to the output. The last time, it also measures
    /// each label on every dev set.
    fn publish(
        &self,
        training: &Parser,
        parameters: &Parameters,
        dev: &[Vec<Document>],
        last: bool,
    ) -> Result<()> {
        let (backend, averaged) = (training.backend(), parameters.averaged()?);
        let weights = VarBuilder::from_tensors(
            averaged.iter().cloned().collect(),
            DType::F32,
            backend.device(),
        );
        let mut parser = Parser::new(
            backend,
            Stored { config: training.config.clone(), weights, backbone: None },
        )?;
        let mut scores = Scores::measure(&parser, &dev[0], false)?;
        tracing::info!("{} dev: {scores}", self.recipe.corpora[0].name);
        for documents in dev[1..].iter().filter(|_| last) {
            scores.add_pairs(&parser, documents, false)?;
        }
        let known =
            scores.pairs.into_iter().filter(|(label, _)| training.config.labels.contains(label));
        parser.config.label_f1 = known
            .filter_map(|(label, counts)| Some((label, (counts.f1()? * 10.0).round() / 10.0)))
            .collect();
        write_atomically(self.output, &parser.config.serialize_with(averaged)?)
    }

    fn state_path(&self) -> PathBuf {
        self.output.with_added_extension("state")
    }

    fn save(&self, parameters: &Parameters, run: &str, steps: usize) -> Result<()> {
        let state = State { format: STATE_FORMAT, steps, run: run.to_owned() };
        let bytes =
            serialize(parameters.state()?, (STATE_KEY, serde_json::to_string(&state)?), false)?;
        write_atomically(&self.state_path(), &bytes)
    }

    /// Returns the number of steps done.
    fn restore(&self, parameters: &Parameters, run: &str) -> Result<usize> {
        let file = Checkpoint::open(&[self.state_path()]).context("there is no run to resume")?;
        let name = file.name();
        let state: State = serde_json::from_str(file.metadata(STATE_KEY).unwrap_or_default())
            .with_context(|| format!("{name} is not a training state"))?;
        ensure!(state.format == STATE_FORMAT, "{name} has format {}; upgrade rhetor", state.format);
        ensure!(
            state.run == run,
            "{name} was saved with another recipe or other data; resume with those"
        );
        parameters.restore(&file.weights(&Device::Cpu))?;
        Ok(state.steps)
    }
}
