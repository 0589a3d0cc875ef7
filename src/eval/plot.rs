//! The paper's Figure 3: how far apart the parser puts a step's candidates, step by step.

use super::steering::Outcome;
use crate::decode::Step;

/// Steps that fewer completions reach are left out.
const LEAST_SHARE: f64 = 0.05;
const SIZE: [f64; 2] = [640.0, 360.0];
/// Left, top, right and bottom.
const MARGINS: [f64; 4] = [64.0, 16.0, 16.0, 48.0];

fn spread(step: &Step) -> Option<f64> {
    let probabilities = || step.candidates.iter().filter_map(|candidate| candidate.probability);
    Some(f64::from(probabilities().reduce(f32::max)? - probabilities().reduce(f32::min)?))
}

/// For each step, the mean gap between the highest and lowest probability of the relation.
pub fn spreads(outcomes: &[Outcome]) -> Vec<f64> {
    let steered = outcomes.iter().filter(|outcome| outcome.relation.is_some());
    let mean = |step: usize| {
        let gaps: Vec<f64> =
            steered.clone().filter_map(|outcome| spread(outcome.steps.get(step)?)).collect();
        (gaps.len() as f64 > LEAST_SHARE * steered.clone().count() as f64)
            .then(|| gaps.iter().sum::<f64>() / gaps.len() as f64)
    };
    (0..).map_while(mean).collect()
}

/// A bar for each step.
pub fn svg(spreads: &[f64]) -> String {
    let [width, height] = SIZE;
    let [left, top, right, bottom] = MARGINS;
    let tenths = (10.0 * spreads.iter().copied().fold(0.1, f64::max)).ceil();
    let y = |value: f64| height - bottom - (height - bottom - top) * value * 10.0 / tenths;
    let slot = (width - left - right) / spreads.len().max(1) as f64;
    let mut parts = vec![format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" text-anchor="middle"><rect width="100%" height="100%" fill="white"/>"#
    )];
    for value in (0..=tenths as u32).map(|tenth| f64::from(tenth) / 10.0) {
        parts.push(format!(
            r##"<path d="M{left} {0:.1}H{1}" stroke="#ddd"/><text x="{2}" y="{0:.1}" dy="4">{value:.1}</text>"##,
            y(value), width - right, left - 16.0
        ));
    }
    for (index, &spread) in spreads.iter().enumerate() {
        let step = index + 1;
        let middle = left + slot * (index as f64 + 0.5);
        parts.push(format!(
            r##"<path d="M{middle:.1} {:.1}V{:.1}" stroke="#2f6690" stroke-width="{:.1}"><title>Step {step}: {spread:.3}</title></path>"##,
            y(0.0), y(spread), 0.75 * slot
        ));
        if slot > 16.0 || step.is_multiple_of(5) {
            parts.push(format!(r#"<text x="{middle:.1}" y="{:.1}">{step}</text>"#, y(0.0) + 16.0));
        }
    }
    parts.push(format!(
        r#"<text x="{}" y="{}">Step</text><text transform="translate(18 {}) rotate(-90)">Highest less lowest probability of the relation</text></svg>"#,
        (left + width - right) / 2.0, height - 10.0, (top + height - bottom) / 2.0
    ));
    parts.join("\n") + "\n"
}
