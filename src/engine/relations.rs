//! The parser's labels, as callers name and read them.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Error;
use crate::models::dmrst::Config;
use crate::rst::{Label, Nuclearity};
use crate::steer::Target;

#[derive(Deserialize)]
struct Class {
    meaning: String,
    /// It marks a text's layout or a split unit, and is no relation that a completion could hold.
    #[serde(default)]
    structural: bool,
    examples: HashMap<Nuclearity, [String; 2]>,
}

static CLASSES: LazyLock<HashMap<String, Class>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../config/relations.toml")).expect("a fixed file")
});

fn class(name: &str) -> Option<&'static Class> {
    CLASSES.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, class)| class)
}

fn is_steerable(label: &Label) -> bool {
    class(&label.class).is_none_or(|class| !class.structural)
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Relation {
    #[schema(example = "Cause_NS")]
    pub name: String,
    #[schema(example = "Cause")]
    pub class: String,
    /// Which side is the nucleus (N) and which the satellite (S).
    pub nuclearity: Nuclearity,
    /// Whether `/complete` takes it.
    pub steerable: bool,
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
        steerable: is_steerable(label),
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
            .filter(|label| is_steerable(label))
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
    Error::unless(
        is_steerable(first),
        field,
        format_args!(
            "{} marks structure, and cannot be steered towards; choose another",
            first.class
        ),
    )?;
    let spelling = if first.class.eq_ignore_ascii_case(name) {
        first.class.clone()
    } else {
        first.to_string()
    };
    Ok((spelling, Target(matching)))
}
