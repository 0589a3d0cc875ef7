//! Steering by the paper's two measures: Correct% and perplexity.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde::Serialize;

use super::{figure, table};
use crate::engine::{Choice, CompleteRequest, Engine, Relations};

/// The seven relations that the paper reports.
pub const PAPER_RELATIONS: [&str; 7] = [
    "Cause_NS",
    "Condition_NS",
    "Contrast_NN",
    "Elaboration_NS",
    "Evaluation_NS",
    "Joint_NN",
    "Manner-Means_NS",
];

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub prompt: String,
    #[serde(flatten)]
    pub choice: Choice,
    /// The language model's, over prompt and completion.
    pub perplexity: f64,
}

/// The paper's prompts are sentences whose end has become a comma.
pub fn prompt_from_sentence(sentence: &str) -> String {
    format!("{},", sentence.trim().trim_end_matches(['.', ',']))
}

/// The request's completions for `relations`, and then its unsteered one.
pub async fn complete(
    engine: &Engine,
    request: CompleteRequest,
    relations: &[String],
) -> Result<Vec<Outcome>> {
    let prompt = &request.prompt;
    let steered = CompleteRequest {
        relation: Some(Relations::Several(relations.to_vec())),
        ..request.clone()
    };
    let replies = try_join_all([engine.complete(steered), engine.complete(request.clone())]).await;
    let mut outcomes = Vec::new();
    for choice in replies
        .with_context(|| format!("for the prompt {prompt:?}"))?
        .into_iter()
        .flat_map(|reply| reply.choices)
    {
        let perplexity = engine.perplexity(format!("{prompt}{}", choice.text)).await?;
        outcomes.push(Outcome { prompt: prompt.clone(), choice, perplexity });
    }
    Ok(outcomes)
}

/// The paper's Table 1.
pub fn report(outcomes: &[Outcome]) -> String {
    let row = |name: &str, counts: &dyn Fn(Option<&str>) -> bool| {
        let own: Vec<&Outcome> =
            outcomes.iter().filter(|outcome| counts(outcome.choice.relation.as_deref())).collect();
        let correct: Option<f64> =
            own.iter().map(|outcome| outcome.choice.satisfied.map(f64::from)).sum();
        let perplexity: f64 = own.iter().map(|outcome| outcome.perplexity).sum();
        let count = own.len() as f64;
        vec![
            name.to_owned(),
            figure(correct.map(|correct| 100.0 * correct / count)),
            figure(Some(perplexity / count)),
        ]
    };
    let first_prompt = outcomes.iter().map_while(|outcome| outcome.choice.relation.as_deref());
    let mut rows: Vec<_> =
        first_prompt.map(|name| row(name, &|relation| relation == Some(name))).collect();
    rows.extend([
        row("All relations", &|relation| relation.is_some()),
        row("None", &|relation| relation.is_none()),
    ]);
    table(&["Relation", "Correct%", "Perplexity"], &rows)
}
