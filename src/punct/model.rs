//! One language's model, and its file.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::channel::{Direction, Edit, Rule};
use super::inside::{Inside, Weights};
use super::marks;
use super::vocabulary::{Kind, Vocabulary};
use super::{Mark, Sentence, Token};
use crate::text::layout::is_unspaced;

/// A file is this line, a byte with its format, and the model in postcard's encoding.
const MAGIC: &[u8] = b"rhetor punctuation\n";
const FORMAT: u8 = 1;

macro_rules! bundled {
    ($($language:literal),*) => {
        [$(($language, LazyLock::new(|| {
            let bytes = include_bytes!(concat!("../../weights/", $language, ".punct"));
            Arc::new(Model::from_bytes(bytes).expect("a fixed file"))
        }))),*]
    };
}

#[cfg(feature = "non-commercial")]
static BUNDLED: [(&str, LazyLock<Arc<Model>>); 5] = bundled!["ar", "en", "es", "hi", "zh"];
#[cfg(not(feature = "non-commercial"))]
static BUNDLED: [(&str, LazyLock<Arc<Model>>); 2] = bundled!["en", "es"];

#[derive(Serialize, Deserialize)]
pub struct Model {
    pub language: String,
    /// The treebank and its licence.
    pub source: String,
    pub(super) vocabulary: Vocabulary,
    /// For trees alone.
    pub(super) plain: Weights,
    /// For the trees and views of the dependency parser with this fingerprint.
    pub(super) viewed: Option<(u64, Weights)>,
}

pub struct Attachment<'a> {
    /// The left and the right puncteme.
    pub sides: [Vec<&'a str>; 2],
    pub probability: f32,
}

impl Model {
    pub fn bundled_languages() -> impl Iterator<Item = &'static str> {
        BUNDLED.iter().map(|(language, _)| *language)
    }

    pub fn bundled(language: &str) -> Option<&'static Arc<Self>> {
        BUNDLED.iter().find(|(own, _)| *own == language).map(|(_, model)| &**model)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let body = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first);
        let (&format, body) = body.context("it is not from `rhetor train punctuation`")?;
        ensure!(
            format == FORMAT,
            "it has format {format} and this rhetor reads {FORMAT}; upgrade rhetor"
        );
        postcard::from_bytes(body)
            .ok()
            .filter(Self::is_sound)
            .context("it is damaged; get it again")
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok([MAGIC, &[FORMAT], &postcard::to_vec(self)?].concat())
    }

    fn is_sound(&self) -> bool {
        let all = [&self.plain].into_iter().chain(self.viewed.iter().map(|(_, weights)| weights));
        self.vocabulary.is_sound()
            && all.into_iter().all(|Weights { attach, channel }| {
                attach.is_sound(&self.vocabulary) && channel.is_sound(self.vocabulary.kinds.len())
            })
    }

    pub fn direction(&self) -> Direction {
        self.plain.channel.direction
    }

    /// Whether it was trained on the view of the dependency parser with this fingerprint.
    pub fn fits(&self, fingerprint: u64) -> bool {
        self.viewed.as_ref().is_some_and(|(own, _)| *own == fingerprint)
    }

    pub fn has_relation(&self, name: &str) -> bool {
        self.vocabulary.has_relation(name)
    }

    /// The log-probability of a sentence's marks given its tree, and whether it needed the fallback.
    pub fn log_probability(&self, sentence: &Sentence) -> (f64, bool) {
        let inside =
            Inside::new(&self.vocabulary, &self.plain, &self.vocabulary.code(sentence, &[]), &[]);
        (inside.log_probability, inside.fell_back)
    }

    /// Each phrase's possible pairs of punctemes and their probabilities, given the marks inside it.
    pub fn attachments(&self, sentence: &Sentence) -> Vec<Vec<Attachment<'_>>> {
        let vocabulary = &self.vocabulary;
        let coded = self.vocabulary.code(sentence, &[]);
        let phrase = |(word, interior)| {
            let choice = self.plain.attach.choice(vocabulary, &coded, word, interior);
            let pairs = (0..).map(|at| {
                vocabulary.sides(coded.relations[word], at).map(|side| vocabulary.names(side))
            });
            choice
                .probabilities
                .into_iter()
                .zip(pairs)
                .map(|(probability, sides)| Attachment { sides, probability })
                .collect()
        };
        coded.interiors().into_iter().enumerate().map(phrase).collect()
    }

    /// What the channel may make of two neighbouring kinds of marks.
    pub fn rules(&self, names: [&str; 2]) -> Vec<Rule<&str>> {
        let channel = &self.plain.channel;
        let mut window =
            names.map(|name| Vocabulary::anchor(name).unwrap_or(self.vocabulary.kind(name)));
        channel.orient(&mut window);
        let chances =
            Edit::ALL.into_iter().zip(channel.table()[channel.window(window[0], window[1])]);
        let rules = chances.filter(|(_, chance)| *chance > 0.0);
        let rules = rules.map(|(edit, chance)| channel.rule(edit, window, chance));
        rules.map(|rule| rule.map(|kind| self.vocabulary.name(kind))).collect()
    }

    /// A new mark for `sentence`. It is wide among Chinese words.
    pub(super) fn spell(&self, kind: Kind, sentence: &Sentence) -> Mark {
        let kind = self.vocabulary.name(kind);
        let mut words = sentence.words.iter();
        let is_wide = self.language.starts_with("zh")
            && words.any(|word| word.token.form.contains(is_unspaced));
        Mark {
            token: Token::new("", if is_wide { marks::widened(kind) } else { kind }),
            kind: kind.to_owned(),
        }
    }
}
