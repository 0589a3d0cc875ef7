//! Requests to write a passage from a tree.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::relations::{self, Assessment};
use super::resident::Resident;
use super::session::Session;
use super::{Engine, Error, Models, Steering, Strategy, Usage, metrics};
use crate::punct::Model;
use crate::rst::write::{JsonEdu, JsonJoin, JsonTree};
use crate::steer::compose::{self, Composer, Passage, Planned};
use crate::steer::search::{Chance, WIDTH};
use crate::steer::{Lead, Settings};
use crate::text::layout::is_blank;

const MAX_LEAVES: usize = 32;
const MAX_DEPTH: usize = 16;

/// A relation with both its sides, a leaf with its `text`, or an open leaf with no fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relation: Option<String>,
    #[schema(no_recursion)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<Box<Plan>>,
    #[schema(no_recursion)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub right: Option<Box<Plan>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"plan": {"relation": "Contrast_NN", "left": {"text": "The plan looked cheap,"},
    "right": {"relation": "Cause_NS", "left": {}, "right": {}}}}))]
pub struct ComposeRequest {
    /// At most 32 leaves, and 16 relations deep.
    pub plan: Plan,
    /// Text before the passage that only the language model sees.
    pub context: Option<String>,
    /// The most tokens in one leaf.
    #[schema(minimum = 1, maximum = 128)]
    pub max_tokens: Option<usize>,
    /// Above zero, the leaves are sampled.
    #[schema(minimum = 0, maximum = 2)]
    pub temperature: Option<f32>,
    /// Repeats a sample.
    pub seed: Option<i64>,
    /// With one, that language's punctuation model mends the marks where leaves meet.
    #[schema(example = "en")]
    pub language: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ComposeResponse {
    #[schema(example = "The plan looked cheap, but it failed because the parts were late.")]
    pub text: String,
    /// The plan's leaves, with their offsets in `text`.
    pub edus: Vec<JsonEdu>,
    /// The plan's relations, root first and depth first.
    pub nodes: Vec<ComposedNode>,
    pub usage: Usage,
    /// The seed, if it sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<i64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ComposedNode {
    #[serde(flatten)]
    pub node: JsonJoin,
    /// Whether `parsed_as` is the relation, or one of its class.
    pub satisfied: bool,
    /// The parser's label for the two sides as two EDUs.
    #[schema(required, example = "Cause_NS")]
    pub parsed_as: Option<String>,
}

/// A request whose cheap checks have passed.
pub struct Checked {
    plan: compose::Plan,
    names: Vec<String>,
    context: String,
    language: Option<String>,
    given_tokens: usize,
    settings: Settings,
    chance: Option<Chance>,
}

impl ComposeRequest {
    pub(super) fn check(self, engine: &Engine) -> Result<Checked, Error> {
        let usual = engine.steering();
        let settings =
            Steering { max_tokens: self.max_tokens.unwrap_or(usual.max_tokens), ..usual }
                .check(false)?;
        let mut checked = Checked {
            plan: compose::Plan { leaves: Vec::new(), nodes: Vec::new() },
            names: Vec::new(),
            context: self.context.unwrap_or_default(),
            language: self.language,
            given_tokens: 0,
            settings,
            chance: Strategy::Search
                .unless_heated(self.temperature)
                .chance(self.temperature, self.seed)?,
        };
        checked.punctuation(engine.models())?;
        checked.flatten(engine, self.plan, "plan", 0)?;
        let given: Vec<&str> = checked.plan.leaves.iter().flatten().map(String::as_str).collect();
        let lead = Lead::new(&checked.context, &given.join(" "));
        checked.given_tokens = engine.measure("plan", &lead.text, checked.open_tokens())?;
        Ok(checked)
    }
}

impl Checked {
    fn flatten(
        &mut self,
        engine: &Engine,
        plan: Plan,
        field: &str,
        depth: usize,
    ) -> Result<(), Error> {
        let first = self.plan.leaves.len();
        Error::unless(
            first < MAX_LEAVES,
            "plan",
            format_args!("it has over {MAX_LEAVES} leaves; split it"),
        )?;
        Error::unless(
            depth <= MAX_DEPTH,
            "plan",
            format_args!("it is over {MAX_DEPTH} relations deep; split it"),
        )?;
        match plan {
            Plan { relation: None, left: None, right: None, text } => {
                let text = text.map(|text| text.trim_matches(is_blank).to_owned());
                Error::unless(
                    text.as_deref() != Some(""),
                    &format!("{field}.text"),
                    "is empty; leave it out for an open leaf",
                )?;
                self.plan.leaves.push(text);
            }
            Plan { relation: Some(name), left: Some(left), right: Some(right), text: None } => {
                let labels = &engine.models().parser.config.labels;
                let (name, target) =
                    relations::resolve(labels, &name, &format!("{field}.relation"))?;
                let shown_on_left =
                    target.0.iter().all(|&label| relations::is_shown_on_left(&labels[label]));
                let place = self.names.len();
                self.names.push(name);
                self.plan.nodes.push(Planned { left: 0..0, right: 0..0, target, shown_on_left });
                self.flatten(engine, *left, &format!("{field}.left"), depth + 1)?;
                let cut = self.plan.leaves.len();
                self.flatten(engine, *right, &format!("{field}.right"), depth + 1)?;
                let node = &mut self.plan.nodes[place];
                (node.left, node.right) = (first..cut, cut..self.plan.leaves.len());
            }
            _ => {
                return Err(Error::invalid(
                    field,
                    "give relation, left and right; or text; or nothing for an open leaf",
                ));
            }
        }
        Ok(())
    }

    fn punctuation<'a>(&self, models: &'a Models) -> Result<Option<&'a Model>, Error> {
        self.language.as_ref().map(|language| models.punctuation.model(language)).transpose()
    }

    fn open_tokens(&self) -> usize {
        self.plan.leaves.iter().filter(|leaf| leaf.is_none()).count() * self.settings.max_tokens
    }

    pub(super) async fn run(self, resident: &Resident<'_>) -> Result<ComposeResponse, Error> {
        let Self { plan, names, context, settings, chance, .. } = &self;
        let _room = resident
            .cache_tokens
            .take(self.given_tokens + self.open_tokens() + WIDTH * settings.max_tokens)
            .await?;
        let (scorer, punctuation) = (&Session::new(resident)?, self.punctuation(resident.models)?);
        let Passage { tree, judgements, tokens } =
            Composer { scorer, settings: *settings, chance: *chance, context, plan, punctuation }
                .write()
                .await?;
        let nodes = plan.nodes.iter().zip(names.clone()).zip(judgements).map(
            |((node, relation), judgement)| {
                let labels = &resident.models.parser.config.labels;
                let Assessment { satisfied, parsed_as, probability } =
                    Assessment::new(labels, Some(&node.target), judgement.as_ref());
                let node = JsonJoin::new(&node.left, &node.right, relation, probability);
                ComposedNode { node, satisfied: satisfied == Some(true), parsed_as }
            },
        );
        let response = ComposeResponse {
            edus: JsonTree::from(&tree).edus,
            text: tree.text,
            nodes: nodes.collect(),
            usage: Usage {
                prompt_tokens: self.given_tokens,
                completion_tokens: tokens,
                candidates_scored: scorer.pairs_scored(),
            },
            seed: chance.map(|chance| chance.seed),
        };
        metrics::written(&response.usage, response.nodes.iter().map(|node| node.satisfied));
        Ok(response)
    }
}
