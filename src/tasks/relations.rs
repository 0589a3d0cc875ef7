//! The parser's labels, as callers name and read them.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::Error;
use crate::decode::Target;
use crate::models::dmrst::Config;
use crate::rst::{Label, Nuclearity, PairScores};

#[derive(Deserialize)]
struct Class {
    meaning: String,
    /// It marks a text's layout or a split unit, and is no relation that a completion could hold.
    #[serde(default)]
    structural: bool,
    /// Where its satellite comes first, the satellite's own words must show the relation.
    #[serde(default)]
    shown_by_satellite: bool,
    /// Nuclearities that a completion seldom reaches.
    #[serde(default)]
    elusive: Vec<Nuclearity>,
    examples: HashMap<Nuclearity, [String; 2]>,
}

static CLASSES: LazyLock<HashMap<String, Class>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../config/relations.toml")).expect("a fixed file")
});

fn class(name: &str) -> Option<&'static Class> {
    CLASSES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, class)| class)
}

pub fn is_structural(label: &Label) -> bool {
    class(&label.class).is_some_and(|class| class.structural)
}

pub fn is_shown_on_left(label: &Label) -> bool {
    label.nuclearity == Nuclearity::SN
        && class(&label.class).is_some_and(|class| class.shown_by_satellite)
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Relation {
    #[cfg_attr(feature = "server", schema(example = "Cause_NS"))]
    pub name: String,
    #[cfg_attr(feature = "server", schema(example = "Cause"))]
    pub class: String,
    /// Which side is the nucleus (N) and which the satellite (S).
    pub nuclearity: Nuclearity,
    /// The senses that a node of `/parse` with this label can have.
    #[cfg_attr(feature = "server", schema(example = json!(["causal-cause", "causal-result"])))]
    pub senses: Vec<String>,
    /// Whether a completion can usually bring it about. `/complete` also takes the others, except
    /// Same-Unit and TextualOrganization.
    pub steerable: bool,
    /// It holds only if the prompt shows it, as "If it rains," does.
    pub needs_prompt: bool,
    /// Null for a class that is not one of the 18 usual ones.
    pub meaning: Option<String>,
    /// The two sides of an example.
    pub example: Option<Vec<String>>,
    /// F1 in percent on short held-out pairs, or null if it was not measured.
    pub f1: Option<f64>,
}

pub fn describe(parser: &Config) -> Vec<Relation> {
    let describe = |label: &Label| Relation {
        name: label.to_string(),
        class: label.class.clone(),
        nuclearity: label.nuclearity,
        senses: parser
            .senses_of(label)
            .into_iter()
            .map(|at| parser.senses[at].name.clone())
            .collect(),
        steerable: !is_structural(label)
            && !is_shown_on_left(label)
            && class(&label.class).is_none_or(|class| !class.elusive.contains(&label.nuclearity)),
        needs_prompt: is_shown_on_left(label),
        meaning: class(&label.class).map(|class| class.meaning.clone()),
        example: class(&label.class)
            .and_then(|class| class.examples.get(&label.nuclearity))
            .map(|sides| sides.to_vec()),
        f1: parser.label_f1.get(label).copied(),
    };
    parser.labels.iter().map(describe).collect()
}

/// The labels that `name` stands for, and its spelling in answers.
pub fn resolve(labels: &[Label], name: &str, field: &str) -> Result<(String, Target), Error> {
    let name = name.trim();
    let matching: Vec<usize> =
        (0..labels.len()).filter(|&index| labels[index].answers_to(name)).collect();
    let Some(first) = matching.first().map(|&index| &labels[index]) else {
        let stem = name.parse::<Label>().map_or_else(|_| name.to_owned(), |label| label.class);
        let kin: Vec<String> =
            labels.iter().filter(|label| label.answers_to(&stem)).map(Label::to_string).collect();
        let shown: String = name.chars().take(40).collect();
        let mut classes: Vec<&str> = labels
            .iter()
            .filter(|label| !is_structural(label))
            .map(|label| label.class.as_str())
            .collect();
        classes.sort_unstable();
        classes.dedup();
        let fault = if kin.is_empty() && class(&stem).is_none() {
            "is unknown"
        } else {
            "is not one that this parser was trained on"
        };
        let options = if kin.is_empty() { classes.join(", ") } else { kin.join(", ") };
        return Err(Error::invalid(field, format!("{shown:?} {fault}; use one of {options}")));
    };
    let spelling = if first.class.eq_ignore_ascii_case(name) {
        first.class.clone()
    } else {
        first.to_string()
    };
    Ok((spelling, Target(matching)))
}

/// As [`resolve`], for a relation that a completion could hold.
pub fn resolve_for_completion(
    labels: &[Label],
    name: &str,
    field: &str,
) -> Result<(String, Target), Error> {
    let (name, target) = resolve(labels, name, field)?;
    let mend =
        format_args!("{name} marks structure, and cannot be steered towards; choose another");
    Error::unless(!is_structural(&labels[target.0[0]]), field, mend)?;
    Ok((name, target))
}

/// What the parser made of a text that was to hold a relation, or of an unsteered one.
pub struct Assessment {
    pub satisfied: Option<bool>,
    pub parsed_as: Option<String>,
    pub probability: f32,
}

impl Assessment {
    pub fn new(labels: &[Label], target: Option<&Target>, scores: Option<&PairScores>) -> Self {
        Self {
            satisfied: target.map(|target| target.holds(scores)),
            parsed_as: scores.map(|scores| labels[scores.best()].to_string()),
            probability: scores.map_or(0.0, |scores| {
                target.map_or(scores.probabilities[scores.best()], |target| {
                    target.probability(scores)
                })
            }),
        }
    }
}
