//! AdamW, with a running average of the weights.

const BETAS: [f32; 2] = [0.9, 0.99];

pub struct Adam {
    /// In the order of [`Self::PARTS`].
    pub parts: [Vec<f32>; 4],
    pub updates: i32,
}

#[derive(Clone, Copy)]
pub struct AdamStep {
    /// The gradient counts this many times.
    pub scale: f32,
    pub rate: f32,
    pub weight_decay: f32,
    /// The average's decay.
    pub averaging: f32,
}

impl Adam {
    pub const PARTS: [&str; 4] = ["value", "mean", "variance", "average"];

    pub fn new(values: Vec<f32>) -> Self {
        let zeros = vec![0.0; values.len()];
        Self { parts: [values.clone(), zeros.clone(), zeros, values], updates: 0 }
    }

    pub fn values(&self) -> &[f32] {
        &self.parts[0]
    }

    pub fn update(&mut self, gradient: &[f32], step: AdamStep) {
        let AdamStep { scale, rate, .. } = step;
        self.updates += 1;
        let [first, second] = BETAS.map(|beta| (1.0 - beta.powi(self.updates)).recip());
        // A young average forgets quickly, so that it does not hold on to the random start.
        let keep = step.averaging.min(1.0 - 8.0 / (8.0 + self.updates as f32));
        let shrink = 1.0 - rate * step.weight_decay;
        let [values, means, variances, averages] = &mut self.parts;
        let state = values.iter_mut().zip(means).zip(variances).zip(averages);
        for ((((value, mean), variance), average), gradient) in state.zip(gradient) {
            let gradient = gradient * scale;
            *mean = BETAS[0] * *mean + (1.0 - BETAS[0]) * gradient;
            *variance = BETAS[1] * *variance + (1.0 - BETAS[1]) * gradient * gradient;
            *value = *value * shrink - rate * first * *mean / ((second * *variance).sqrt() + 1e-8);
            *average = keep * *average + (1.0 - keep) * *value;
        }
    }
}
