//! A training run's log lines.

use std::collections::BTreeMap;
use std::time::Instant;

use indicatif::HumanDuration;

const STEPS_PER_LINE: usize = 20;

pub struct Progress {
    first: usize,
    done: usize,
    total: usize,
    started: Instant,
    line_started: Instant,
    tokens: usize,
    unit: &'static str,
    /// Each loss's values since the last line.
    losses: BTreeMap<&'static str, Vec<f32>>,
}

impl Progress {
    pub fn new(done: usize, total: usize, unit: &'static str) -> Self {
        let now = Instant::now();
        Self {
            first: done,
            done,
            total,
            started: now,
            line_started: now,
            tokens: 0,
            unit,
            losses: BTreeMap::new(),
        }
    }

    pub fn record(&mut self, losses: &[(&'static str, f32)]) {
        for &(name, value) in losses {
            self.losses.entry(name).or_default().push(value);
        }
    }

    pub fn step(&mut self, epoch: usize, tokens: usize) {
        self.done += 1;
        self.tokens += tokens;
        if !self.done.is_multiple_of(STEPS_PER_LINE) && self.done < self.total {
            return;
        }
        let mean = |values: &[f32]| values.iter().sum::<f32>() / values.len() as f32;
        let losses: Vec<String> = self
            .losses
            .iter()
            .map(|(name, values)| format!("{name} {:.3}", mean(values)))
            .collect();
        let speed = self.tokens as f64 / self.line_started.elapsed().as_secs_f64();
        let left = self
            .started
            .elapsed()
            .mul_f64((self.total - self.done) as f64 / (self.done - self.first) as f64);
        tracing::info!(
            "epoch {}, step {}/{}: {}; {speed:.0} {}/s, {} left",
            epoch + 1,
            self.done,
            self.total,
            losses.join(", "),
            self.unit,
            HumanDuration(left)
        );
        (self.tokens, self.line_started) = (0, Instant::now());
        self.losses.clear();
    }
}
