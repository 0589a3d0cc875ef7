//! Fitting a ranker to rated completions, by ridge regression on a language model's states.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use serde::Deserialize;

use super::read_lines;
use crate::decode::Prompt;
use crate::models::ranker::{Config, Ranker};
use crate::models::{KvCache, LanguageModel, Prefix};
use crate::ops::{pick, tile};

/// The penalties that are tried, for each feature.
const PENALTIES: [f64; 5] = [0.5, 1.0, 2.0, 4.0, 8.0];
/// One prompt in so many is held out, to choose among them.
const HELD_OUT: usize = 5;
const ITERATIONS: usize = 60;

#[derive(Deserialize)]
struct Rated {
    prompt: String,
    completion: String,
    rating: f32,
}

/// `ratings` is JSON Lines of `prompt`, `completion` and `rating`.
pub fn train(model: &LanguageModel, ratings: &Path) -> Result<Ranker> {
    let mut prompts = BTreeMap::<String, Vec<Rated>>::new();
    for mut rated in read_lines::<Rated>(ratings, "a prompt, completion and rating")? {
        let prompt = Prompt::new("", &rated.prompt).text;
        rated.completion.insert_str(0, &rated.prompt[prompt.len()..]);
        if !prompt.is_empty() && !rated.completion.trim().is_empty() {
            prompts.entry(prompt).or_default().push(rated);
        }
    }
    ensure!(prompts.len() >= HELD_OUT, "{} rates under {HELD_OUT} prompts", ratings.display());
    // The middle layers know most of whether a text makes sense.
    let layers = (2 * model.network.layers()).div_ceil(3);
    let mut cache = KvCache::default();
    let (mut features, mut targets, mut parts) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
    let mut earlier = Default::default();
    for (place, (prompt, rated)) in prompts.iter().enumerate() {
        let prefix = read_prompt(model, &mut cache, layers, prompt, &mut earlier)?;
        features.extend(states(model, &mut cache, layers, &prefix, rated)?);
        parts[usize::from(place % HELD_OUT == 0)]
            .extend(targets.len()..targets.len() + rated.len());
        targets.extend(rated.iter().map(|own| own.rating));
        if place % 50 == 0 {
            tracing::info!("read {place} of {} prompts", prompts.len());
        }
    }

    let x = Tensor::stack(&features, 0)?.to_device(&Device::Cpu)?;
    let x = x.broadcast_sub(&x.mean_keepdim(0)?)?;
    let spread = x.sqr()?.mean_keepdim(0)?.sqrt()?.maximum(1e-6)?;
    let x = x.broadcast_div(&spread)?;
    let y = Tensor::from_iter(targets, &Device::Cpu)?.unsqueeze(1)?;
    let y = y.broadcast_sub(&y.mean_all()?)?;
    let part = |rows: &[usize]| anyhow::Ok((pick(&x, rows.to_vec())?, pick(&y, rows.to_vec())?));
    let (train, dev) = (part(&parts[0])?, part(&parts[1])?);
    let mut best = (f64::NEG_INFINITY, PENALTIES[0]);
    for penalty in PENALTIES {
        let errors = (dev.0.matmul(&ridge(&train.0, &train.1, penalty)?)? - &dev.1)?;
        let explained = 1.0 - dot(&errors, &errors)? / dot(&dev.1, &dev.1)?;
        tracing::info!("penalty {penalty}: R² {explained:.3} on held-out prompts");
        best = if explained > best.0 { (explained, penalty) } else { best };
    }
    let weight = (ridge(&x, &y, best.1)?.t()? / spread)?.reshape((2, ()))?;
    let fingerprint = model.network.fingerprint()?;
    Ok(Ranker { config: Config { model: model.name.clone(), fingerprint, layers }, weight })
}

/// It goes on from what it shares with the `earlier` prompt, which is at least the preamble.
fn read_prompt(
    model: &LanguageModel,
    cache: &mut KvCache,
    layers: usize,
    prompt: &str,
    earlier: &mut (Vec<u32>, Prefix),
) -> Result<Prefix> {
    let tokens = model.encode(&[model.preamble, prompt].concat())?;
    let shared =
        earlier.0.iter().zip(&tokens[..tokens.len() - 1]).take_while(|(a, b)| a == b).count();
    let mut prefix = earlier.1.first(shared);
    model.network.read_layers(cache, &mut [(&mut prefix, &tokens[shared..])], layers, layers)?;
    *earlier = (tokens, prefix.clone());
    Ok(prefix)
}

/// For each completion, its last token's state and then the mean of all its states.
fn states(
    model: &LanguageModel,
    cache: &mut KvCache,
    layers: usize,
    prefix: &Prefix,
    rated: &[Rated],
) -> Result<Vec<Tensor>> {
    let tokens = rated.iter().map(|own| model.encode_after(&own.completion));
    let tokens = tokens.collect::<Result<Vec<_>>>()?;
    let mut prefixes = vec![prefix.clone(); rated.len()];
    let mut batch = Vec::from_iter(prefixes.iter_mut().zip(tokens.iter().map(Vec::as_slice)));
    let [states, _] = model.network.read_layers(cache, &mut batch, layers, layers)?;
    let pooled = tile(tokens.iter().map(Vec::len)).into_iter().map(|rows| {
        let mean = states.narrow(0, rows.start, rows.len())?.mean(0)?;
        Ok(Tensor::cat(&[states.get(rows.end - 1)?, mean], 0)?)
    });
    pooled.collect()
}

fn dot(a: &Tensor, b: &Tensor) -> Result<f64> {
    Ok((a * b)?.sum_all()?.to_scalar::<f32>()?.into())
}

/// By conjugate gradients on the normal equations.
fn ridge(x: &Tensor, y: &Tensor, penalty: f64) -> Result<Tensor> {
    let penalty = penalty * x.dim(1)? as f64;
    let mut residual = x.t()?.matmul(y)?;
    let (mut weight, mut direction) = (residual.zeros_like()?, residual.clone());
    for _ in 0..ITERATIONS {
        let size = dot(&residual, &residual)?;
        if size < 1e-8 {
            break;
        }
        let curved = (x.t()?.matmul(&x.matmul(&direction)?)? + (&direction * penalty)?)?;
        let step = size / dot(&direction, &curved)?;
        weight = (weight + (&direction * step)?)?;
        residual = (residual - (curved * step)?)?;
        direction = (&residual + (direction * (dot(&residual, &residual)? / size))?)?;
    }
    Ok(weight)
}
