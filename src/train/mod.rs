//! Training adapters and heads on the model code that serves them.

mod noise;
pub mod openings;
mod parameters;
pub mod parser;
mod progress;
pub mod punctuation;
pub mod ranker;
pub mod syntax;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::corpus::Settings;
use crate::models::{Checkpoint, serialize, write_atomically};
use crate::ops::Backend;
use crate::text::file::read_text;
use parameters::{Parameters, Update};
use progress::Progress;

const STATE_KEY: &str = "rhetor.training";
const STATE_FORMAT: u32 = 2;
const STEPS_PER_SAVE: usize = 100;

/// Each loss that a step has something to learn from, after its name in the log and its weight.
type Terms = Vec<(&'static str, f64, Tensor)>;

/// A model with its data and losses.
trait Trainable {
    type Step;
    /// What [`Self::train_step`] counts.
    const UNIT: &'static str;

    fn epoch(&self, epoch: usize) -> Vec<Self::Step>;

    /// Calls `descend` for each update of the step, and returns how much was read.
    fn train_step(
        &self,
        step: &Self::Step,
        random: ChaCha8Rng,
        descend: &mut dyn FnMut(Terms) -> Result<()>,
    ) -> Result<usize>;

    /// Scores the averaged weights after an epoch, and returns the model's file.
    fn evaluate(&self, averaged: Vec<(String, Tensor)>, last: bool) -> Result<Vec<u8>>;
}

pub struct Run<'a> {
    pub output: &'a Path,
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

/// JSON Lines, each of which is to be `what`.
fn read_lines<T: DeserializeOwned>(path: &Path, what: &str) -> Result<Vec<T>> {
    let text = read_text(path)?;
    let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    let parse = |(at, line): (usize, &str)| {
        serde_json::from_str(line)
            .with_context(|| format!("line {} of {} is not {what}", at + 1, path.display()))
    };
    lines.map(parse).collect()
}

/// Randomness that depends only on its purpose and place, so a resumed run repeats an unbroken one.
fn generator(seed: u64, purpose: &str, index: usize) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(
        purpose.bytes().fold(seed, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into())),
    );
    random.set_stream(index as u64);
    random
}

fn frozen(weights: &[(String, Tensor)], backend: &Backend) -> VarBuilder<'static> {
    VarBuilder::from_tensors(weights.iter().cloned().collect(), DType::F32, backend.device())
}

impl Run<'_> {
    /// `identity`, given the number of steps, is what a saved state must share with this run.
    fn fit<C: Trainable>(
        &self,
        model: &C,
        settings: &Settings,
        parameters: &Parameters,
        identity: impl FnOnce(usize) -> serde_json::Result<String>,
    ) -> Result<()> {
        parameters.check()?;
        let epochs: Vec<_> = (0..settings.epochs).map(|epoch| model.epoch(epoch)).collect();
        let steps = epochs.iter().enumerate().flat_map(|(epoch, steps)| {
            steps
                .iter()
                .enumerate()
                .map(move |(index, step)| (epoch, step, index + 1 == steps.len()))
        });
        let total = epochs.iter().map(Vec::len).sum();
        ensure!(total > 0, "the recipe reads no documents");
        let run = identity(total)?;
        let done = if self.resume { self.restore(parameters, &run)? } else { 0 };
        let mut progress = Progress::new(done, total, C::UNIT);
        for (step, (epoch, batch, ends_epoch)) in steps.enumerate().skip(done) {
            let read =
                model.train_step(batch, generator(settings.seed, "step", step), &mut |terms| {
                    descend(settings, parameters, terms, step, total)
                        .map(|losses| progress.record(&losses))
                })?;
            progress.step(epoch, read);
            if ends_epoch {
                let file = model.evaluate(parameters.averaged()?, step + 1 == total)?;
                write_atomically(self.output, &file)?;
            }
            let stopping = self.stop_after.is_some_and(|limit| step + 1 >= limit);
            if step + 1 < total && (stopping || (step + 1) % STEPS_PER_SAVE == 0) {
                self.save(parameters, &run, step + 1)?;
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

    pub fn check_output(&self) -> Result<()> {
        let output = self.output.display();
        let state = self.state_path();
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
        ensure!(
            (1..=STATE_FORMAT).contains(&state.format),
            "{name} has format {}; upgrade rhetor",
            state.format
        );
        let is_same = match state.format {
            1 => has_all_of(&serde_json::from_str(run)?, &serde_json::from_str(&state.run)?),
            _ => state.run == run,
        };
        ensure!(
            is_same,
            "{name} was saved with another recipe, other data or other parsers; resume with those"
        );
        parameters.restore(&file.weights(&Device::Cpu), state.format < STATE_FORMAT)?;
        Ok(state.steps)
    }
}

/// Whether `new` is `old`, but for further keys. Recipes have gained some since format 1.
fn has_all_of(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| has_all_of(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| has_all_of(new, old))
        }
        _ => new == old,
    }
}

/// One update. Returns the value of each loss.
fn descend(
    settings: &Settings,
    parameters: &Parameters,
    terms: Terms,
    step: usize,
    total: usize,
) -> Result<Vec<(&'static str, f32)>> {
    let mut weighted = terms.iter().map(|(_, weight, loss)| loss * *weight);
    let Some(first) = weighted.next() else { return Ok(Vec::new()) };
    let gradients = weighted.try_fold(first?, |sum, loss| sum + loss)?.backward()?;
    let warm = ((step + 1) as f32 / (settings.warmup_steps + 1) as f32).min(1.0);
    let pace = warm * (1.0 - step as f32 / total as f32);
    let rate = |name: &str| {
        pace * if name.starts_with("adapter.") { settings.adapter_rate } else { settings.head_rate }
    };
    let update = Update {
        rate: &rate,
        weight_decay: settings.weight_decay,
        clip: settings.clip,
        averaging: settings.averaging,
    };
    parameters.step(&gradients, &update)?;
    terms.iter().map(|(name, _, loss)| Ok((*name, loss.to_scalar()?))).collect()
}
