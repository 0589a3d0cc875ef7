//! Requests to write a passage from a tree.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::context::RequestContext;
use super::relations::{self, Assessment, Wanted};
use super::{Engine, Error, Pending, Steering, Strategy, Usage};
use crate::decode::compose::{self, Composer, Passage, Planned};
use crate::decode::search::{Chance, WIDTH};
use crate::decode::{Prompt, Settings};
use crate::engine::Caller;
use crate::punct::Model;
use crate::rst::write::{JsonEdu, JsonJoin, JsonTree};
use crate::text::layout::is_blank;

const MAX_LEAVES: usize = 32;
const MAX_DEPTH: usize = 16;

/// A relation with both its sides, a leaf with its `text`, or an open leaf with no fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Plan {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relation: Option<String>,
    #[cfg_attr(feature = "server", schema(no_recursion))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<Box<Plan>>,
    #[cfg_attr(feature = "server", schema(no_recursion))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub right: Option<Box<Plan>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "server", schema(example = json!({"plan": {"relation": "Contrast_NN", "left": {"text": "The plan looked cheap,"},
    "right": {"relation": "Cause_NS", "left": {}, "right": {}}}})))]
pub struct ComposeRequest {
    /// At most 32 leaves, and 16 relations deep.
    pub plan: Plan,
    /// Text before the passage that only the language model sees.
    pub context: Option<String>,
    /// The most tokens in one leaf.
    #[cfg_attr(feature = "server", schema(minimum = 1, maximum = 128))]
    pub max_tokens: Option<usize>,
    /// Above zero, the leaves are sampled.
    #[cfg_attr(feature = "server", schema(minimum = 0, maximum = 2))]
    pub temperature: Option<f32>,
    /// Repeats a sample.
    pub seed: Option<i64>,
    /// With one, that language's punctuation model mends the marks where leaves meet.
    #[cfg_attr(feature = "server", schema(example = "en"))]
    pub language: Option<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct ComposeResponse {
    #[cfg_attr(
        feature = "server",
        schema(example = "The plan looked cheap, but it failed because the parts were late.")
    )]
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

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct ComposedNode {
    #[serde(flatten)]
    pub node: JsonJoin,
    /// Whether the parser reads the relation there.
    pub satisfied: bool,
    /// The parser's label for the two sides as two EDUs.
    #[cfg_attr(feature = "server", schema(required, example = "Cause_NS"))]
    pub parsed_as: Option<String>,
}

/// A request whose cheap checks have passed.
struct Checked {
    plan: compose::Plan,
    relations: Vec<Wanted>,
    context: String,
    punctuation: Option<Arc<Model>>,
    given_tokens: usize,
    settings: Settings,
    chance: Option<Chance>,
}

impl Engine {
    /// Writes a passage from a tree whose leaves are given or open.
    pub fn compose(&self, request: ComposeRequest) -> Pending<ComposeResponse> {
        self.submit(|| request.check(self), Checked::run).into()
    }
}

impl ComposeRequest {
    fn check(self, engine: &Engine) -> Result<Checked, Error> {
        let usual = engine.steering();
        let settings =
            Steering { max_tokens: self.max_tokens.unwrap_or(usual.max_tokens), ..usual }
                .check(false)?;
        let mut checked = Checked {
            plan: compose::Plan { leaves: Vec::new(), nodes: Vec::new() },
            relations: Vec::new(),
            context: self.context.unwrap_or_default(),
            punctuation: self.language.map(|own| engine.punctuation_model(&own)).transpose()?,
            given_tokens: 0,
            settings,
            chance: Strategy::Search
                .unless_heated(self.temperature)
                .chance(self.temperature, self.seed)?,
        };

        checked.flatten(engine, self.plan, "plan", 0)?;
        let given: Vec<&str> = checked.plan.leaves.iter().flatten().map(String::as_str).collect();
        let prompt = Prompt::new(&checked.context, &given.join(" "));
        checked.given_tokens = engine.measure("plan", &prompt.text, checked.open_tokens())?;
        for (node, wanted) in checked.plan.nodes.iter_mut().zip(&checked.relations) {
            node.cues = wanted.cues(&engine.0.openings, &prompt.text);
        }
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
                let parser = &engine.models().parser()?.config;
                let wanted = Wanted::new(parser, &name, &format!("{field}.relation"))?;
                let place = self.relations.len();
                self.plan.nodes.push(Planned {
                    left: 0..0,
                    right: 0..0,
                    target: wanted.target.clone(),
                    cues: Default::default(),
                    shown_on_left: wanted.all(relations::is_shown_on_left),
                });
                self.relations.push(wanted);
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

    fn open_tokens(&self) -> usize {
        self.plan.leaves.iter().filter(|leaf| leaf.is_none()).count() * self.settings.max_tokens
    }

    async fn run(self, engine: &Engine, caller: &Caller) -> Result<ComposeResponse, Error> {
        let Self { plan, relations, context, settings, chance, .. } = &self;
        let cached = self.given_tokens + self.open_tokens() + WIDTH * settings.max_tokens;
        let _room = engine.0.cache_tokens.take(cached).await?;
        let scorer = &RequestContext::new(engine, caller)?;
        let punctuation = self.punctuation.as_deref();
        let labels = &engine.models().parser()?.config.labels;
        let Passage { tree, pair_scores, tokens } =
            Composer { scorer, settings: *settings, chance: *chance, context, plan, punctuation }
                .write()
                .await?;
        let nodes =
            plan.nodes.iter().zip(relations).zip(pair_scores).map(|((node, relation), scores)| {
                let Assessment { satisfied, parsed_as, probability } =
                    Assessment::new(labels, Some(&node.target), scores.as_ref());
                let node =
                    JsonJoin::new(&node.left, &node.right, relation.name.clone(), probability);
                ComposedNode { node, satisfied: satisfied == Some(true), parsed_as }
            });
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
        response.usage.record(response.nodes.iter().map(|node| node.satisfied));
        Ok(response)
    }
}
