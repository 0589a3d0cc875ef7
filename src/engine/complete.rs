//! Completion requests: their fields, their checks, and their run on the resident models.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::resident::Resident;
use super::session::Session;
use super::{Error, Limits, Models, relations};
use crate::models::dmrst::argmax;
use crate::rst::layout::is_blank;
use crate::steer::paper::{Paper, Settings};
use crate::steer::{Completion, FinishReason, Lead, Target};

const MAX_RELATIONS: usize = 64;
const MAX_TOP_K: usize = 1000;
const MAX_TOKENS: usize = 128;

const DEFAULTS: Settings =
    Settings { top_p: 0.75, top_k: 100, tau: 0.1, alpha: 0.7, max_tokens: 30 };

#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Zingale and Kalita's method: the parser re-ranks the nucleus at every step
    #[default]
    Paper,
}

/// One relation, or a list of them for one choice each.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a relation's name or a list of names")]
pub enum Relations {
    One(String),
    Several(Vec<String>),
}

/// A field that is absent or null takes its default.
#[derive(Clone, Debug, Default, Deserialize, ToSchema, clap::Args)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"prompt": "He came to my house,", "relation": "Contrast_NN"}))]
#[command(about = None, long_about = None, next_help_heading = "Steering")]
pub struct CompleteRequest {
    /// The text to continue.
    #[arg(skip)]
    #[schema(min_length = 1)]
    pub prompt: String,
    /// A label such as `Cause_NS` or a class such as `cause`, in any letter case. Absent means unsteered.
    #[arg(skip)]
    pub relation: Option<Relations>,
    /// Text before the prompt that only the language model sees
    #[arg(long)]
    pub context: Option<String>,
    /// How to steer
    #[arg(long, value_enum)]
    pub strategy: Option<Strategy>,
    /// The candidates are the likeliest tokens that reach this probability together
    #[arg(long, default_value = DEFAULTS.top_p.to_string())]
    #[schema(exclusive_minimum = 0, maximum = 1, default = json!(0.75))]
    pub top_p: Option<f32>,
    /// The most candidates in a step
    #[arg(long, default_value = DEFAULTS.top_k.to_string())]
    #[schema(minimum = 1, maximum = 1000, default = 100)]
    pub top_k: Option<usize>,
    /// The parser's temperature: lower sharpens its preferences
    #[arg(long, default_value = DEFAULTS.tau.to_string())]
    #[schema(minimum = 0.001, maximum = 1000, default = json!(0.1))]
    pub tau: Option<f32>,
    /// The parser's weight against the language model's
    #[arg(long, default_value = DEFAULTS.alpha.to_string())]
    #[schema(minimum = 0, maximum = 1, default = json!(0.7))]
    pub alpha: Option<f32>,
    /// The most tokens in a completion
    #[arg(long, default_value = DEFAULTS.max_tokens.to_string())]
    #[schema(minimum = 1, maximum = 128, default = 30)]
    pub max_tokens: Option<usize>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct CompleteResponse {
    /// One for each relation, in order.
    pub choices: Vec<Choice>,
    pub usage: Usage,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Choice {
    /// Null when unsteered.
    #[schema(required, example = "Contrast_NN")]
    pub relation: Option<String>,
    /// `prompt + text` is correctly spaced.
    #[schema(example = " but I was out.")]
    pub text: String,
    /// Whether `parsed_as` is the relation, or one of its class. Null when unsteered.
    #[schema(required)]
    pub satisfied: Option<bool>,
    /// The parser's label for the prompt and the text as two EDUs. Null when the text is empty.
    #[schema(required, example = "Contrast_NN")]
    pub parsed_as: Option<String>,
    /// The parser's probability of the relation, or of `parsed_as` when unsteered.
    #[schema(example = 0.93)]
    pub probability: f32,
    pub finish_reason: FinishReason,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Usage {
    /// The language model's tokens in the context and prompt.
    pub prompt_tokens: usize,
    /// Tokens generated for all choices, including any that were cut.
    pub completion_tokens: usize,
    /// Distinct texts that the parser judged.
    pub candidates_scored: usize,
}

/// A request whose cheap checks have passed.
pub struct Checked {
    prompt: String,
    lead: Lead,
    names: Vec<Option<String>>,
    targets: Vec<Option<Target>>,
    settings: Settings,
}

impl CompleteRequest {
    pub(super) fn check(self, models: &Models, limits: Limits) -> Result<Checked, Error> {
        models.language()?;
        let settings = self.settings()?;
        Error::unless(
            !self.prompt.trim_matches(is_blank).is_empty(),
            "prompt",
            "is empty; give the text to continue",
        )?;
        let lead = Lead::new(self.context.as_deref().unwrap_or_default(), &self.prompt);
        let longest = limits.max_prompt_chars();
        Error::unless(
            lead.text.chars().count() <= longest,
            "prompt",
            format_args!("with its context it has over {longest} characters; shorten them"),
        )?;

        let resolve = |name: &str, field: &str| {
            relations::resolve(&models.parser.config.labels, name, field)
                .map(|(name, target)| (Some(name), Some(target)))
        };
        let (names, targets) = match &self.relation {
            None => (vec![None], vec![None]),
            Some(Relations::One(name)) => [resolve(name, "relation")?].into_iter().unzip(),
            Some(Relations::Several(names)) => {
                let count = format_args!(
                    "list 1 to {MAX_RELATIONS} relations, or leave it out for an unsteered completion"
                );
                Error::unless((1..=MAX_RELATIONS).contains(&names.len()), "relation", count)?;
                names
                    .iter()
                    .enumerate()
                    .map(|(index, name)| resolve(name, &format!("relation[{index}]")))
                    .collect::<Result<_, _>>()?
            }
        };
        Ok(Checked { prompt: self.prompt, lead, names, targets, settings })
    }

    fn settings(&self) -> Result<Settings, Error> {
        let settings = Settings {
            top_p: self.top_p.unwrap_or(DEFAULTS.top_p),
            top_k: self.top_k.unwrap_or(DEFAULTS.top_k),
            tau: self.tau.unwrap_or(DEFAULTS.tau),
            alpha: self.alpha.unwrap_or(DEFAULTS.alpha),
            max_tokens: self.max_tokens.unwrap_or(DEFAULTS.max_tokens),
        };
        Error::unless(
            settings.top_p > 0.0 && settings.top_p <= 1.0,
            "top_p",
            "must be above 0 and at most 1",
        )?;
        Error::unless(
            (1..=MAX_TOP_K).contains(&settings.top_k),
            "top_k",
            format_args!("must be from 1 to {MAX_TOP_K}"),
        )?;
        Error::unless(
            (0.001..=1000.0).contains(&settings.tau),
            "tau",
            "must be from 0.001 to 1000",
        )?;
        Error::unless((0.0..=1.0).contains(&settings.alpha), "alpha", "must be from 0 to 1")?;
        Error::unless(
            (1..=MAX_TOKENS).contains(&settings.max_tokens),
            "max_tokens",
            format_args!("must be from 1 to {MAX_TOKENS}"),
        )?;
        Ok(settings)
    }
}

impl Checked {
    pub(super) async fn run(self, resident: &Resident<'_>) -> Result<CompleteResponse, Error> {
        let language = resident.models.language()?;
        let lead_tokens = language.encode(&self.lead.text)?;
        // The prompt as the language model has it, so that its continuations join on directly.
        let prompt = &Lead::new("", &self.prompt).text;
        let scorer = Session::new(resident, prompt)?;
        Error::unless(
            scorer.prompt_length() > 0 && !lead_tokens.is_empty(),
            "prompt",
            "has no words; give the text to continue",
        )?;
        let length = lead_tokens.len().max(scorer.prompt_length());
        let limit = (resident.limits.max_prompt_tokens as usize)
            .min(language.network.max_length.saturating_sub(self.settings.max_tokens));
        Error::unless(
            length <= limit,
            "prompt",
            format_args!("with its context it has {length} tokens; shorten them to {limit}"),
        )?;

        let _room = resident
            .cache_tokens
            .take(lead_tokens.len() + self.targets.len() * self.settings.max_tokens)
            .await?;
        let paper = Paper {
            scorer: &scorer,
            settings: self.settings,
            lead: &self.lead,
            lead_tokens: &lead_tokens,
            targets: &self.targets,
        };
        let completions = paper.complete().await?;
        let usage = Usage {
            prompt_tokens: lead_tokens.len(),
            completion_tokens: completions.iter().map(|completion| completion.tokens).sum(),
            candidates_scored: scorer.texts_judged(),
        };
        let choices = completions
            .into_iter()
            .enumerate()
            .map(|(index, completion)| self.choice(resident.models, index, completion));
        Ok(CompleteResponse { choices: choices.collect(), usage })
    }

    fn choice(
        &self,
        models: &Models,
        index: usize,
        Completion { mut text, finish_reason, judgement, .. }: Completion,
    ) -> Choice {
        if self.prompt.ends_with(char::is_whitespace) {
            text = text.trim_start().to_owned();
        }
        let target = self.targets[index].as_ref();
        let best = judgement.as_ref().map(|judgement| argmax(&judgement.probabilities));
        let probability = judgement.zip(best).map_or(0.0, |(judgement, best)| {
            target.map_or(judgement.probabilities[best], |target| target.probability(&judgement))
        });
        Choice {
            relation: self.names[index].clone(),
            text,
            satisfied: target.map(|target| best.is_some_and(|best| target.0.contains(&best))),
            parsed_as: best.map(|best| models.parser.config.labels[best].to_string()),
            probability,
            finish_reason,
        }
    }
}
