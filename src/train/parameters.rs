//! The weights in training: seeded at first use, updated by AdamW, averaged, saved and restored.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Shape, Tensor, Var};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use rand::RngExt;
use rayon::prelude::*;

use super::generator;
use crate::corpus::Settings;
use crate::ops::{Adam, AdamStep, with_values};

struct Parameter {
    variable: Var,
    adam: Adam,
}

impl Parameter {
    fn tensor(&self, part: usize) -> candle_core::Result<Tensor> {
        Tensor::from_slice(&self.adam.parts[part], self.variable.shape(), &Device::Cpu)
    }

    fn evaluate(&self) -> candle_core::Result<()> {
        self.variable.set(&self.tensor(0)?.to_device(self.variable.device())?)
    }
}

pub struct Update<'a> {
    /// The learning rate, by a parameter's name.
    pub rate: &'a (dyn Fn(&str) -> f32 + Sync),
    pub weight_decay: f32,
    pub clip: f32,
    pub averaging: f32,
}

#[derive(Clone)]
pub struct Parameters {
    settings: Settings,
    /// Stored weights whose mean is the start, in place of random ones, where they have any.
    starts: Vec<VarBuilder<'static>>,
    all: Arc<Mutex<BTreeMap<String, Parameter>>>,
}

impl Parameters {
    pub fn new(settings: &Settings, starts: Vec<VarBuilder<'static>>) -> Self {
        Self { settings: settings.clone(), starts, all: Arc::default() }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Parameter>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a parameter of each weight that a model asks it for.
    pub fn weights(&self, device: &Device) -> VarBuilder<'static> {
        VarBuilder::from_backend(Box::new(self.clone()), DType::F32, device.clone())
    }

    /// Once the model is built, each name in `only` must have found a weight.
    pub fn check(&self) -> Result<()> {
        for start in &self.settings.only {
            ensure!(
                self.lock().keys().any(|name| name.starts_with(start)),
                "`only` has {start:?}, and no weight's name starts so"
            );
        }
        Ok(())
    }

    pub fn step(&self, gradients: &GradStore, update: &Update<'_>) -> Result<()> {
        let mut all = self.lock();
        let mut reached: Vec<_> = all
            .iter_mut()
            .filter_map(|(name, own)| Some((name, gradients.get(&own.variable)?, own)))
            .collect();
        let squares =
            reached.par_iter().map(|(_, gradient, _)| with_values(gradient, sum_of_squares));
        let norm = squares.collect::<Result<Vec<_>, _>>()?.iter().sum::<f32>().sqrt();
        ensure!(norm.is_finite(), "training diverged; lower the learning rates");
        let scale = (update.clip / norm).min(1.0);
        reached.par_iter_mut().with_max_len(1).try_for_each(|(name, gradient, own)| {
            with_values(gradient, |gradient| {
                let Update { weight_decay, averaging, .. } = *update;
                own.adam.update(
                    gradient,
                    AdamStep { scale, rate: (update.rate)(name), weight_decay, averaging },
                )
            })?;
            Ok(own.evaluate()?)
        })
    }

    pub fn averaged(&self) -> Result<Vec<(String, Tensor)>> {
        self.lock().iter().map(|(name, own)| Ok((name.clone(), own.tensor(3)?))).collect()
    }

    /// Everything that [`Self::restore`] needs.
    pub fn state(&self) -> Result<Vec<(String, Tensor)>> {
        let mut state = Vec::new();
        for (name, own) in self.lock().iter() {
            state.push((
                format!("{name}.updates"),
                Tensor::new(&[own.adam.updates as f32], &Device::Cpu)?,
            ));
            for (index, part) in Adam::PARTS.iter().enumerate() {
                state.push((format!("{name}.{part}"), own.tensor(index)?));
            }
        }
        Ok(state)
    }

    /// With `is_older`, a head that the state lacks stays as it started.
    pub fn restore(&self, state: &VarBuilder, is_older: bool) -> Result<()> {
        let is_stored = |name: &String| !is_older || state.pp(name).contains_tensor("updates");
        for (name, own) in self.lock().iter_mut().filter(|(name, _)| is_stored(name)) {
            own.adam.updates = state.pp(name).get(1, "updates")?.to_vec1::<f32>()?[0] as i32;
            for (values, part) in own.adam.parts.iter_mut().zip(Adam::PARTS) {
                *values =
                    state.pp(name).get(own.variable.shape(), part)?.flatten_all()?.to_vec1()?;
            }
            own.evaluate()?;
        }
        Ok(())
    }
}

fn sum_of_squares(values: &[f32]) -> f32 {
    // Separate lanes, so that the compiler may vectorise the sum.
    let mut lanes = [0.0; 16];
    for chunk in values.chunks(lanes.len()) {
        lanes.iter_mut().zip(chunk).for_each(|(lane, value)| *lane += value * value);
    }
    lanes.iter().sum()
}

impl SimpleBackend for Parameters {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        _: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        let count = shape.elem_count();
        let starts: Vec<_> =
            self.starts.iter().filter(|start| start.contains_tensor(name)).collect();
        let values: Vec<f32> = match init {
            _ if !starts.is_empty() => {
                let stored =
                    starts.iter().map(|start| start.get(shape.clone(), name)?.flatten_all());
                Tensor::stack(&stored.collect::<Result<Vec<_>, _>>()?, 0)?.mean(0)?.to_vec1()?
            }
            Init::Const(value) => vec![value as f32; count],
            Init::Uniform { lo, up } => {
                let mut random = generator(self.settings.seed, name, 0);
                (0..count).map(|_| random.random_range(lo as f32..up as f32)).collect()
            }
            _ => candle_core::bail!("{name} has no seeded start"),
        };
        let variable = Var::from_slice(&values, shape, device)?;
        self.lock().insert(
            name.to_owned(),
            Parameter { variable: variable.clone(), adam: Adam::new(values) },
        );
        let is_trained = self.settings.trains(name);
        Ok(if is_trained { variable.into_inner() } else { variable.as_detached_tensor() })
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        candle_core::bail!("{name} cannot be made without a shape")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}
