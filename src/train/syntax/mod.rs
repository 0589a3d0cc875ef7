//! Training the dependency parser's adapters and heads.

mod loss;
mod recipe;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::path::Path;

use anyhow::{Result, ensure};
use candle_core::Tensor;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

pub use recipe::Recipe;

use super::parameters::Parameters;
use super::{Run, Terms, Trainable, generator};
use crate::corpus::{Split, treebank};
use crate::eval::syntax::{Attachment, parse_all};
use crate::models::Description;
use crate::models::syntax::{Config, Syntax};
use crate::ops::Backend;
use crate::punct::Sentence;

/// The most words in a passage of several sentences.
const LONGEST_RUN: usize = 200;
/// The dev sentences of each treebank that are scored after an epoch.
const DEV_SENTENCES: usize = 150;

struct SyntaxTraining<'a> {
    recipe: &'a Recipe,
    syntax: Syntax,
    train: &'a [Vec<Sentence>],
    dev: Vec<Vec<Sentence>>,
}

pub fn train(run: &Run, recipe: &Recipe, data: &Path, backend: &Backend) -> Result<()> {
    run.check_output()?;
    let read = |split| -> Result<Vec<Vec<Sentence>>> {
        recipe.treebanks.iter().map(|one| treebank(&data.join(&one.folder), split)).collect()
    };
    let train = read(Split::Train)?;
    let mut dev = read(Split::Dev)?;
    for sentences in &mut dev {
        let step = sentences.len().div_ceil(DEV_SENTENCES);
        *sentences = sentences.iter().step_by(step).cloned().collect();
    }
    let words = || train.iter().flatten().flat_map(|sentence| &sentence.words);
    let strings = train.iter().flatten().flat_map(|sentence| {
        (0..sentence.slots.len()).map(|slot| sentence.kinds(slot).map(str::to_owned).collect())
    });
    let least = recipe.training.min_label_count;
    let running = recipe.treebanks.iter().filter(|one| one.running_text);
    let config = Config {
        architecture: recipe.architecture.clone(),
        tags: frequent(words().map(|word| word.tag.clone()), least)?,
        relations: frequent(words().map(|word| word.relation.clone()), least)?,
        slots: frequent(strings, least)?,
        sources: recipe.treebanks.iter().map(|one| one.source.clone()).collect(),
        running_text: Vec::from_iter(BTreeSet::from_iter(
            running.map(|one| one.language.to_lowercase()),
        )),
        fingerprint: 0,
    };
    let parameters = Parameters::new(&recipe.training, Vec::new());
    let identity = serde_json::to_string(&(recipe, &config, words().count()))?;
    let syntax = Syntax::new(backend, config, parameters.weights(backend.device()), None)?;
    let model = SyntaxTraining { recipe, syntax, train: &train, dev };
    run.fit(&model, &recipe.training, &parameters, |_| Ok(identity))
}

fn frequent<T: Ord>(items: impl Iterator<Item = T>, least: usize) -> Result<Vec<T>> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.retain(|_, count| *count >= least);
    ensure!(
        !counts.is_empty(),
        "no label has {least} examples; lower min_label_count in the recipe"
    );
    Ok(counts.into_keys().collect())
}

fn words_in(sentences: &[Sentence]) -> usize {
    sentences.iter().map(|sentence| sentence.words.len()).sum()
}

impl<'a> Trainable for SyntaxTraining<'a> {
    /// Passages, each of sentences that are read together.
    type Step = Vec<&'a [Sentence]>;

    fn epoch(&self, epoch: usize) -> Vec<Self::Step> {
        let mut random = generator(self.recipe.training.seed, "epoch", epoch);
        let mut passages = Vec::new();
        for (settings, sentences) in self.recipe.treebanks.iter().zip(self.train) {
            // An epoch takes up the treebank where the last one left it.
            let reached =
                |epoch: usize| (epoch as f64 * settings.share * sentences.len() as f64) as usize;
            let mut next = reached(epoch);
            while next < reached(epoch + 1) {
                let rest = &sentences[next % sentences.len()..];
                let runs =
                    settings.running_text && random.random_bool(self.recipe.passages.running);
                let words = if runs { random.random_range(1..=LONGEST_RUN) } else { 1 };
                let count = (1..rest.len()).find(|&count| words_in(&rest[..count]) >= words);
                passages.push(&rest[..count.unwrap_or(rest.len())]);
                next += count.unwrap_or(rest.len());
            }
        }
        passages.shuffle(&mut random);
        let mut steps: Vec<Self::Step> = Vec::new();
        // A word is about four thirds of a token.
        let has_room = |step: &&mut Self::Step| {
            4 * step.iter().map(|one| words_in(one)).sum::<usize>()
                < 3 * self.recipe.training.step_tokens
        };
        for passage in passages {
            match steps.last_mut().filter(has_room) {
                Some(step) => step.push(passage),
                None => steps.push(vec![passage]),
            }
        }
        steps
    }

    fn train_step(
        &self,
        step: &Self::Step,
        mut random: ChaCha8Rng,
        descend: &mut dyn FnMut(Terms) -> Result<()>,
    ) -> Result<usize> {
        descend(loss::terms(&self.syntax, self.recipe, step, &mut random)?)?;
        Ok(step.iter().map(|passage| words_in(passage)).sum())
    }

    const UNIT: &'static str = "words";

    fn evaluate(&self, weights: Vec<(String, Tensor)>, _: bool) -> Result<Vec<u8>> {
        let backend = self.syntax.backend();
        let mut config = self.syntax.config.clone();
        let tokenizer = Some(self.syntax.vocabulary().clone());
        let syntax =
            Syntax::new(backend, config.clone(), super::frozen(&weights, backend), tokenizer)?;
        for (settings, gold) in self.recipe.treebanks.iter().zip(&self.dev) {
            let scores = Attachment::measure(gold, &parse_all(&syntax, gold, |_| true)?.0);
            tracing::info!("{} dev: {scores}", settings.folder.display());
        }
        let bytes = config.serialize_with(weights.clone())?;
        config.fingerprint = rustc_hash::FxBuildHasher.hash_one(bytes);
        config.serialize_with(weights)
    }
}
