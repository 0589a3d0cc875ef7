//! The parser's labels, as callers name and read them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::Error;
use crate::decode::Target;
use crate::decode::openings::{Cues, Openings};
use crate::models::dmrst::{Config, Sense};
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

/// A plain name, such as `result`.
#[derive(Deserialize)]
struct Name {
    /// Labels, each with `/` and a sense or without, or classes. A parser without senses takes the first.
    means: Vec<String>,
    /// It is told from its kin only by an opening that signals it.
    #[serde(default)]
    signalled: bool,
}

#[derive(Deserialize)]
struct Glossary {
    names: BTreeMap<String, Name>,
    #[serde(flatten)]
    classes: HashMap<String, Class>,
}

static GLOSSARY: LazyLock<Glossary> = LazyLock::new(|| {
    toml::from_str(include_str!("../../config/relations.toml")).expect("a fixed file")
});

fn class(name: &str) -> Option<&'static Class> {
    GLOSSARY.classes.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, class)| class)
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
    /// The plain names that can give this label. A request takes these and the senses too.
    #[cfg_attr(feature = "server", schema(example = json!(["cause", "reason", "result"])))]
    pub names: Vec<String>,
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
        names: (GLOSSARY.names.iter())
            .filter(|(_, name)| {
                name.parts(parser).iter().any(|part| parser.labels[part.0] == *label)
            })
            .map(|(spelling, _)| spelling.clone())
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

/// A label's place among the parser's, and a sense by name or any.
type Part = (usize, Option<String>);

impl Name {
    fn parts(&self, parser: &Config) -> Vec<Part> {
        let means = self.means.iter().take(if parser.senses.is_empty() { 1 } else { usize::MAX });
        let parts = means.flat_map(|own| {
            let (name, sense) = own.split_once('/').map_or((&own[..], None), |(a, b)| (a, Some(b)));
            labels_named(parser, name).map(move |label| (label, sense.map(str::to_owned)))
        });
        parts.collect()
    }
}

fn labels_named(parser: &Config, name: &str) -> impl Iterator<Item = usize> {
    (0..parser.labels.len()).filter(move |&at| parser.labels[at].answers_to(name))
}

/// A sense names the part of the second span, unless that is the nucleus of a first that shows it.
fn parts_of_sense(parser: &Config, sense: &Sense) -> Vec<Part> {
    let can_follow = sense.labels.iter().any(|label| label.nuclearity != Nuclearity::SN);
    let fits = |label: &Label| {
        sense.labels.contains(label)
            && (label.nuclearity != Nuclearity::SN || is_shown_on_left(label) || !can_follow)
    };
    let labels = (0..parser.labels.len()).filter(|&at| fits(&parser.labels[at]));
    labels.map(|label| (label, Some(sense.name.clone()))).collect()
}

/// A relation that a caller has named.
pub struct Wanted {
    /// As answers spell it.
    pub name: String,
    pub target: Target,
    parts: Vec<(Label, Option<String>)>,
    signalled: bool,
}

impl Wanted {
    /// `name` is a plain name, a class, a label or a sense.
    pub fn new(parser: &Config, name: &str, field: &str) -> Result<Self, Error> {
        let typed = name.trim();
        let name = typed.to_lowercase();
        let plain = GLOSSARY.names.get(&name);
        let sense = parser.senses.iter().find(|sense| sense.name.eq_ignore_ascii_case(&name));
        let mut parts = plain.map(|plain| plain.parts(parser)).unwrap_or_default();
        if parts.is_empty() {
            parts.extend(labels_named(parser, &name).map(|label| (label, None)));
        }
        if parts.is_empty() {
            parts.extend(sense.into_iter().flat_map(|sense| parts_of_sense(parser, sense)));
        }
        let Some(first) = parts.first().map(|part| &parser.labels[part.0]) else {
            return Err(unknown(parser, typed, field));
        };
        let spelling = [first.class.clone(), first.to_string()]
            .into_iter()
            .find(|own| own.eq_ignore_ascii_case(&name));
        let place = |(label, sense): &Part| {
            let own = parser.senses_of(&parser.labels[*label]);
            (*label, own.iter().position(|&at| Some(&parser.senses[at].name) == sense.as_ref()))
        };
        Ok(Self {
            name: spelling.unwrap_or(name),
            target: Target(parts.iter().map(place).collect()),
            parts: parts
                .into_iter()
                .map(|(at, sense)| (parser.labels[at].clone(), sense))
                .collect(),
            signalled: plain.is_some_and(|plain| plain.signalled),
        })
    }

    /// As [`Self::new`], for a relation that a completion could hold.
    pub fn for_completion(parser: &Config, name: &str, field: &str) -> Result<Self, Error> {
        let wanted = Self::new(parser, name, field)?;
        let mend = format_args!(
            "{} marks structure, and cannot be steered towards; choose another",
            wanted.name
        );
        Error::unless(!wanted.all(is_structural), field, mend)?;
        Ok(wanted)
    }

    pub fn all(&self, test: fn(&Label) -> bool) -> bool {
        self.parts.iter().all(|(label, _)| test(label))
    }

    /// Its learned openings, in the language of `text`.
    pub fn cues(&self, table: &Openings, text: &str) -> Cues {
        let is_wanted = |label: &Label, sense: Option<&str>| {
            self.parts.iter().any(|(own, own_sense)| {
                own == label && own_sense.as_deref().zip(sense).is_none_or(|(a, b)| a == b)
            })
        };
        table.cues(text, is_wanted, self.signalled)
    }
}

fn unknown(parser: &Config, name: &str, field: &str) -> Error {
    let stem = name.parse::<Label>().map_or_else(|_| name.to_owned(), |label| label.class);
    let kin: Vec<_> = labels_named(parser, &stem).map(|at| parser.labels[at].to_string()).collect();
    let fault = if kin.is_empty()
        && class(&stem).is_none()
        && !GLOSSARY.names.contains_key(&name.to_lowercase())
    {
        "is unknown"
    } else {
        "is not one that this parser was trained on"
    };
    let classes = parser.labels.iter().filter(|label| !is_structural(label));
    let classes: BTreeSet<&str> = classes.map(|label| &label.class[..]).collect();
    let names = GLOSSARY.names.iter().filter(|(own, name)| {
        labels_named(parser, own).next().is_none() && !name.parts(parser).is_empty()
    });
    let all: Vec<_> = classes.into_iter().chain(names.map(|(own, _)| &own[..])).collect();
    let options = if kin.is_empty() { all.join(", ") } else { kin.join(", ") };
    let shown: String = name.chars().take(40).collect();
    Error::invalid(field, format!("{shown:?} {fault}; use one of {options}"))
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
