//! Steering by the paper's two measures, Correct% and perplexity, and by a second parser's opinion.

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use futures::future::try_join;
use serde::Serialize;

use super::{figure, table};
use crate::decode::Step;
use crate::rst::Label;
use crate::tasks::{CompleteRequest, Engine, Relations};
use crate::text::sentences::looks_finished;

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

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub prompt: String,
    /// `None` is unsteered.
    pub relation: Option<String>,
    pub text: String,
    pub satisfied: Option<bool>,
    pub parsed_as: Option<String>,
    /// Whether the judge finds the relation's class.
    pub judge_agrees: Option<bool>,
    pub judged_as: Option<String>,
    /// The language model's, over prompt and completion.
    pub perplexity: f64,
    #[serde(skip)]
    pub steps: Vec<Step>,
}

/// The paper's prompts are sentences whose end has become a comma.
pub fn prompt_from_sentence(sentence: &str) -> String {
    format!("{},", sentence.trim().trim_end_matches(['.', ',']))
}

/// The request's completions for `relations`, and then its unsteered ones.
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
    let replies = try_join(engine.complete(steered), engine.complete(request.clone())).await;
    let (steered, unsteered) = replies.with_context(|| format!("for the prompt {prompt:?}"))?;
    let outcomes = steered.choices.into_iter().chain(unsteered.choices).map(|choice| Outcome {
        prompt: prompt.clone(),
        relation: choice.relation,
        text: choice.text,
        satisfied: choice.satisfied,
        parsed_as: choice.parsed_as,
        steps: choice.trace.unwrap_or_default(),
        ..Outcome::default()
    });
    Ok(outcomes.collect())
}

/// Completions in the layout that the paper's authors published: a `Prompt:` line, then a line for
/// each relation. The parser says whether each holds.
pub async fn read_published(text: &str, engine: &Engine) -> Result<Vec<Outcome>> {
    let mut prompt = None;
    let mut outcomes = Vec::new();
    for (name, rest) in text.lines().filter_map(|line| line.split_once(':')) {
        let relation = match name {
            "Prompt" => {
                prompt = Some(rest.trim().to_owned());
                continue;
            }
            "No specified relation" => None,
            _ => Some(name.parse::<Label>()?.to_string()),
        };
        let Some(prompt) = prompt.clone() else {
            bail!("a completion comes before any Prompt: line")
        };
        let text = rest.split_whitespace().flat_map(|word| [" ", word]).collect();
        outcomes.push(Outcome { prompt, relation, text, ..Outcome::default() });
    }
    for (label, outcome) in labels(engine, &outcomes).await?.into_iter().zip(&mut outcomes) {
        outcome.satisfied = outcome
            .relation
            .as_ref()
            .map(|name| label.as_ref().is_some_and(|label| label.answers_to(name)));
        outcome.parsed_as = label.map(String::from);
    }
    Ok(outcomes)
}

/// Fills in the perplexities, and the judge's opinions if there is one.
pub async fn score(
    engine: &Engine,
    judge: Option<&Engine>,
    outcomes: &mut [Outcome],
) -> Result<()> {
    let texts =
        outcomes.iter().map(|own| engine.perplexity(&format!("{}{}", own.prompt, own.text)));
    let perplexities: Vec<f64> = engine.each(texts).try_collect().await?;
    outcomes.iter_mut().zip(perplexities).for_each(|(outcome, own)| outcome.perplexity = own);
    let Some(judge) = judge else { return Ok(()) };
    for (label, outcome) in labels(judge, outcomes).await?.into_iter().zip(outcomes) {
        let class = |name: &String| name.parse().map_or(name.clone(), |label: Label| label.class);
        outcome.judge_agrees = outcome
            .relation
            .as_ref()
            .map(|name| label.as_ref().is_some_and(|label| label.answers_to(&class(name))));
        outcome.judged_as = label.map(String::from);
    }
    Ok(())
}

/// The label of each prompt and its text as two EDUs; `None` where the text is empty.
async fn labels(engine: &Engine, outcomes: &[Outcome]) -> Result<Vec<Option<Label>>> {
    Ok(engine
        .each(outcomes.iter().map(|own| engine.label(&own.prompt, &own.text)))
        .try_collect()
        .await?)
}

pub const COLUMNS: [&str; 5] = ["Correct%", "Judge%", "Finished%", "Words", "Perplexity"];

/// The [`COLUMNS`] of the outcomes whose relation `counts`.
pub fn figures(outcomes: &[Outcome], counts: impl Fn(Option<&str>) -> bool) -> [Option<f64>; 5] {
    let own: Vec<&Outcome> =
        outcomes.iter().filter(|outcome| counts(outcome.relation.as_deref())).collect();
    let mean = |value: &dyn Fn(&Outcome) -> Option<f64>| {
        let total: Option<f64> = own.iter().map(|outcome| value(outcome)).sum();
        total.filter(|_| !own.is_empty()).map(|total| total / own.len() as f64)
    };
    let percent = |holds: bool| 100.0 * f64::from(holds);
    [
        mean(&|outcome| outcome.satisfied.map(percent)),
        mean(&|outcome| outcome.judge_agrees.map(percent)),
        mean(&|Outcome { prompt, text, .. }| {
            Some(percent(!text.is_empty() && looks_finished(&format!("{prompt}{text}"))))
        }),
        mean(&|outcome| Some(outcome.text.split_whitespace().count() as f64)),
        mean(&|outcome| Some(outcome.perplexity)),
    ]
}

/// The paper's Table 1, or for Spanish prompts its Table 3.
pub fn report(outcomes: &[Outcome]) -> String {
    let row = |name: &str, counts: &dyn Fn(Option<&str>) -> bool| {
        [name.to_owned()].into_iter().chain(figures(outcomes, counts).map(figure)).collect()
    };
    let names: std::collections::BTreeSet<&str> =
        outcomes.iter().filter_map(|outcome| outcome.relation.as_deref()).collect();
    let mut rows: Vec<_> =
        names.into_iter().map(|name| row(name, &|relation| relation == Some(name))).collect();
    rows.extend([
        row("All relations", &|relation| relation.is_some()),
        row("None", &|relation| relation.is_none()),
    ]);
    table(&[&["Relation"][..], &COLUMNS].concat(), &rows)
}
