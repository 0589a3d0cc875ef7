//! How each relation tends to open: the table that `rhetor train openings` learns.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use crate::rst::Label;

pub const FORMAT: u32 = 1;
/// Sightings without the relation that every opening is granted, so that a rare one is doubted.
const DOUBT: f32 = 10.0;
/// The frequency, per million, of a word that a language's list lacks.
const UNLISTED: f32 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Position {
    /// It opens a second span, inside a sentence.
    Clause,
    /// It opens a second span and a sentence.
    Sentence,
    /// It opens a sentence with a satellite, which the nucleus follows.
    Preposed,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Openings {
    pub format: u32,
    /// Labels with their senses.
    pub relations: Vec<(Label, Option<String>)>,
    pub languages: BTreeMap<String, Language>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Language {
    /// Its commonest words, in lower case, with their frequencies per million.
    pub words: BTreeMap<String, u32>,
    pub openings: Vec<Opening>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Opening {
    /// Empty for the one that stands for every opening at its position.
    pub text: String,
    pub position: Position,
    pub count: u32,
    /// How often its first word opened anything.
    pub first_word: u32,
    /// A place in [`Openings::relations`], its count, and how many of those the opening signalled.
    pub relations: Vec<(usize, u32, u32)>,
}

/// What an opening says of one wanted relation.
#[derive(Clone, Copy, Debug)]
pub struct Cue {
    /// P(relation | opening, position).
    pub share: f32,
    /// P(opening | its first word).
    pub rest: f32,
    /// It is mostly a discourse marker, which any clause may follow.
    pub is_marker: bool,
}

/// The openings that a search starts from.
#[derive(Clone, Debug, Default)]
pub struct Cues {
    pub by_position: HashMap<Position, BTreeMap<String, Cue>>,
    /// The language model's own openings are left out.
    pub are_required: bool,
}

impl Openings {
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let foreign = "it is not a file from `rhetor train openings`";
        let Version { format } = serde_json::from_str(json).context(foreign)?;
        ensure!(
            format == FORMAT,
            "it has format {format} and this rhetor reads {FORMAT}; upgrade rhetor"
        );
        serde_json::from_str(json).context(foreign)
    }

    /// By naive Bayes on the words. Where they say nothing, the language with most openings.
    fn language_of(&self, text: &str) -> Option<&Language> {
        let text = text.to_lowercase();
        let scored = self.languages.values().map(|language| {
            let frequency = |word| language.words.get(word).map_or(UNLISTED, |&own| own as f32);
            let likelihood: f32 = text.unicode_words().map(|word| frequency(word).ln()).sum();
            (likelihood + (language.openings.len() as f32).ln(), language)
        });
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, language)| language)
    }

    /// For the relations that are `wanted`, in the language of `text`. With `signalled`, only
    /// openings that mark them outright.
    pub fn cues(
        &self,
        text: &str,
        wanted: impl Fn(&Label, Option<&str>) -> bool,
        signalled: bool,
    ) -> Cues {
        let wanted: Vec<bool> =
            self.relations.iter().map(|(label, sense)| wanted(label, sense.as_deref())).collect();
        let mut cues = Cues::default();
        for opening in self.language_of(text).iter().flat_map(|language| &language.openings) {
            let own = opening.relations.iter().filter(|own| wanted.get(own.0) == Some(&true));
            let count: f32 = own.map(|own| (if signalled { own.2 } else { own.1 }) as f32).sum();
            let cue = Cue {
                share: count / (opening.count as f32 + DOUBT),
                rest: opening.count as f32 / opening.first_word as f32,
                is_marker: 2 * opening.relations.iter().map(|own| u64::from(own.2)).sum::<u64>()
                    > opening.count.into(),
            };
            cues.by_position.entry(opening.position).or_default().insert(opening.text.clone(), cue);
        }
        // A relation that the table never saw is left to the parser.
        cues.by_position.retain(|_, own| own.values().any(|cue| cue.share > 0.0));
        cues
    }
}

impl Cues {
    /// A caller's own, which are tried wherever they stand.
    pub fn given(texts: &[String]) -> Self {
        let cue = |text: &String| (text.clone(), Cue { share: 1.0, rest: 1.0, is_marker: true });
        let all = |position| (position, texts.iter().map(cue).collect());
        let by_position = [Position::Clause, Position::Sentence].map(all).into();
        Self { by_position, are_required: true }
    }

    pub fn at(&self, position: Position) -> impl Iterator<Item = (&String, &Cue)> {
        self.by_position.get(&position).into_iter().flatten().filter(|(text, _)| !text.is_empty())
    }

    /// The share of any opening, which is 1 where nothing is known.
    pub fn share(&self, position: Position, text: &str) -> f32 {
        let own = self.by_position.get(&position);
        own.and_then(|own| own.get(text).or(own.get(""))).map_or(1.0, |cue| cue.share)
    }
}
