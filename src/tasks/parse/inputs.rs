//! What can be parsed, and its checks.

use std::sync::Arc;

use serde::Deserialize;

use crate::models::dmrst::Parser;
use crate::rst::write::{Format, Labels};
use crate::tasks::{Error, Limits};
use crate::text::conllu;
use crate::text::layout::is_blank;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::EnumMessage, strum::VariantArray,
)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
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

    pub(super) fn parts(&self) -> &[String] {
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
    pub fn all(&self) -> &[Input] {
        match self {
            Self::One(input) => std::slice::from_ref(input),
            Self::Batch(inputs) => inputs,
        }
    }

    /// The request's name for one part of one input, or for all of them.
    pub(super) fn field(&self, place: Option<(usize, usize)>) -> String {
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
        let inputs = self.all();
        let whole = self.field(None);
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
        self.check_edus(inputs.iter().map(|input| input.parts().len()).sum(), limits)?;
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

    pub(super) fn check_edus(&self, edus: usize, limits: Limits) -> Result<(), Error> {
        let limit = limits.max_edus as usize;
        Error::unless(
            edus <= limit,
            &self.field(None),
            format_args!("it has more than {limit} EDUs; split it into smaller parts"),
        )
    }
}

/// Give exactly one of `text`, `edus`, `texts` and `conllu`.
#[derive(Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "server", schema(example = json!({"text": "We stayed in, because it snowed."})))]
pub struct ParseRequest {
    pub text: Option<String>,
    /// A text that is already segmented. Offsets refer to these joined by single spaces.
    pub edus: Option<Vec<String>>,
    /// Several texts, answered in order as `results`.
    pub texts: Option<Vec<String>>,
    /// A CoNLL-U file, whose words and sentences are kept. Several documents are answered as
    /// `texts` are, except in the `conllu` format, which gives the one file back.
    pub conllu: Option<String>,
    /// How `text` or `texts` are marked up.
    pub markup: Option<Markup>,
    pub format: Option<Format>,
    /// What names a relation in rs3, dis, rsd, dmrst, svg and conllu. Only conllu has senses by default.
    pub labels: Option<Labels>,
}

impl TryFrom<ParseRequest> for Inputs {
    type Error = Error;

    fn try_from(request: ParseRequest) -> Result<Self, Error> {
        let markup = request.markup.unwrap_or_default();
        let marked_up = |text| Input::marked_up(text, markup);
        match (request.text, request.edus, request.texts, request.conllu) {
            (Some(text), None, None, None) => Ok(Self::One(marked_up(text))),
            (None, None, Some(texts), None) => {
                Ok(Self::Batch(texts.into_iter().map(marked_up).collect()))
            }
            (None, Some(_), None, None) | (None, None, None, Some(_)) if markup != Markup::None => {
                Err(Error::invalid("markup", "it is only for text and texts; leave it out"))
            }
            (None, Some(edus), None, None) => Ok(Self::One(Input::Edus(edus))),
            (None, None, None, Some(conllu)) => Input::from_conllu(&conllu)
                .map(Self::Batch)
                .map_err(|error| Error::invalid("conllu", error)),
            _ => Err(Error::invalid("text", "give exactly one of text, edus, texts and conllu")),
        }
    }
}

impl<T: Into<String>> From<T> for Input {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}
