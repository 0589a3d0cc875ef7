//! Parse requests: their checks, and their run a slice at a time.

use std::sync::Arc;

use serde::Deserialize;

use super::resident::Resident;
use super::{Error, Limits, metrics};
use crate::models::dmrst::{Parser, Reader, Text, TooManyEdus};
use crate::rst::Tree;
use crate::text::layout::is_blank;
use crate::text::markdown::Prose;
use crate::text::{Outline, conllu};

const WORDS_AT_ONCE: usize = 2048;
/// A shorter request is tokenised in one go.
const SHORT_CHARS: usize = 2048;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::ValueEnum, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Markup {
    /// Plain text
    #[default]
    None,
    /// CommonMark, with GitHub's tables, footnotes and task lists
    Markdown,
}

/// One text: whole, already cut into EDUs, or already cut into words.
#[derive(Clone, Debug)]
pub enum Input {
    Text(String),
    Markdown(String),
    Edus(Vec<String>),
    Conllu(Arc<conllu::Document>),
}

impl Input {
    pub fn marked_up(text: String, markup: Markup) -> Self {
        match markup {
            Markup::None => Self::Text(text),
            Markup::Markdown => Self::Markdown(text),
        }
    }

    /// One for each document of a CoNLL-U file.
    pub fn from_conllu(conllu: &str) -> anyhow::Result<Vec<Self>> {
        Ok(conllu::Document::read_all(conllu)?
            .into_iter()
            .map(Arc::new)
            .map(Self::Conllu)
            .collect())
    }

    fn parts(&self) -> &[String] {
        match self {
            Self::Text(text) | Self::Markdown(text) => std::slice::from_ref(text),
            Self::Conllu(document) => std::slice::from_ref(&document.text),
            Self::Edus(edus) => edus,
        }
    }

    pub fn chars(&self) -> usize {
        self.parts().iter().map(|part| part.chars().count()).sum()
    }
}

#[derive(Clone, Debug)]
pub enum Inputs {
    One(Input),
    Batch(Vec<Input>),
}

impl Inputs {
    fn all(&self) -> &[Input] {
        match self {
            Self::One(input) => std::slice::from_ref(input),
            Self::Batch(inputs) => inputs,
        }
    }

    /// The request's name for one part of one input, or for all of them.
    fn field(&self, place: Option<(usize, usize)>) -> String {
        match (self, place) {
            _ if matches!(self.all(), [Input::Conllu(_), ..]) => "conllu".to_owned(),
            (Self::One(Input::Edus(_)), Some((_, part))) => format!("edus[{part}]"),
            (Self::One(Input::Edus(_)), None) => "edus".to_owned(),
            (Self::One(_), _) => "text".to_owned(),
            (Self::Batch(_), Some((index, _))) => format!("texts[{index}]"),
            (Self::Batch(_), None) => "texts".to_owned(),
        }
    }

    /// Returns the number of characters.
    pub(super) fn check(&self, parser: &Parser, limits: Limits) -> Result<usize, Error> {
        let (inputs, whole) = (self.all(), self.field(None));
        let segmented = inputs.iter().all(|input| matches!(input, Input::Edus(_)));
        Error::unless(
            segmented || parser.segmenter.exists(),
            &whole,
            "this parser has no segmenter; give edus",
        )?;
        let filled = !inputs.is_empty() && inputs.iter().all(|input| !input.parts().is_empty());
        Error::unless(filled, &whole, "is empty; give at least one")?;
        let chars = inputs.iter().map(Input::chars).sum();
        limits.check_chars(&whole, chars)?;
        let limit = limits.max_edus as usize;
        Error::unless(
            inputs.iter().map(|input| input.parts().len()).sum::<usize>() <= limit,
            &whole,
            TooManyEdus { limit },
        )?;
        for (index, input) in inputs.iter().enumerate() {
            if let Some(part) = input.parts().iter().position(|part| part.chars().all(is_blank)) {
                return Err(Error::invalid(
                    &self.field(Some((index, part))),
                    "is empty; give some text",
                ));
            }
        }
        Ok(chars)
    }

    pub(super) async fn run(
        self,
        resident: &Resident<'_>,
        chars: usize,
    ) -> Result<Vec<Tree>, Error> {
        let _room = resident.text_chars.take(chars).await?;
        let (parser, limit) = (&resident.models.parser, resident.limits.max_edus as usize);
        let pause = resident.pause();
        let mut reader = parser.reader();
        let mut texts = Vec::new();
        let mut proses = Vec::new();
        for (index, input) in self.all().iter().enumerate() {
            let prose =
                if let Input::Markdown(source) = input { Some(Prose::read(source)) } else { None };
            let parts =
                prose.as_ref().map_or(input.parts(), |prose| std::slice::from_ref(&prose.text));
            // Splitting new words is the slow part of tokenising, and the reader remembers them.
            for part in parts.iter().filter(|_| chars > SHORT_CHARS) {
                for words in part.split(is_blank).collect::<Vec<_>>().chunks(WORDS_AT_ONCE) {
                    pause().await?;
                    reader.learn(words)?;
                }
            }
            pause().await?;
            let outline = match (input, &prose) {
                (Input::Conllu(document), _) => document.outline.clone(),
                (_, Some(prose)) => prose.outline.clone(),
                _ => Outline::default(),
            };
            texts.push(self.tokenise(&mut reader, index, parts, outline)?);
            proses.push(prose);
        }
        let tokens = texts.iter().map(|text| text.tokens.len()).sum();
        let parsed = match parser.parse_in_slices(texts, limit, &pause).await {
            Err(error) if error.is::<TooManyEdus>() => {
                return Err(Error::invalid(&self.field(None), error));
            }
            parsed => parsed?,
        };
        metrics::tokens("parsed", tokens);
        let trees =
            parsed.into_iter().zip(self.all()).zip(proses).map(|((parsed, input), prose)| {
                let mut tree = parsed.tree;
                match (input, prose) {
                    (Input::Markdown(source), Some(prose)) => {
                        tree.move_to_source(&prose, source.clone())
                    }
                    (Input::Conllu(document), _) => tree.conllu = Some(document.clone()),
                    _ => {}
                }
                tree
            });
        Ok(trees.collect())
    }

    /// `parts` are what the parser is to read of the input at `index`.
    fn tokenise(
        &self,
        reader: &mut Reader<'_>,
        index: usize,
        parts: &[String],
        outline: Outline,
    ) -> Result<Text, Error> {
        let input = &self.all()[index];
        let mut joined = Tree::default();
        parts.iter().for_each(|part| joined.push_edu(" ", part));
        let starts = joined.edus.iter().map(|edu| edu.start);
        let cuts: Vec<usize> =
            starts.clone().chain(outline.breaks.iter().map(|own| own.byte)).collect();
        let tokens = reader.read(&joined.text, &cuts)?;
        let firsts = tokens.at(starts);
        let ends = firsts.iter().skip(1).copied().chain([tokens.len()]);
        if let Some(part) = firsts.iter().zip(ends).position(|(first, end)| *first == end) {
            let content =
                if let Input::Markdown(_) = input { "markup" } else { "invisible characters" };
            return Err(Error::invalid(
                &self.field(Some((index, part))),
                format_args!("has only {content}; give some text"),
            ));
        }
        let given = matches!(input, Input::Edus(_)).then_some(joined.edus);
        Ok(Text { text: joined.text, tokens, given, outline })
    }
}
