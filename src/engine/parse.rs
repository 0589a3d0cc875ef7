//! Parse requests: their checks, and their run a slice at a time.

use super::resident::Resident;
use super::{Error, Limits};
use crate::models::dmrst::{Parser, Reader, Text, TooManyEdus};
use crate::rst::Tree;
use crate::rst::layout::is_blank;

/// One text, whole or already cut into EDUs.
#[derive(Clone, Debug)]
pub enum Input {
    Text(String),
    Edus(Vec<String>),
}

impl Input {
    fn parts(&self) -> &[String] {
        match self {
            Self::Text(text) => std::slice::from_ref(text),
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
            (Self::One(Input::Edus(_)), Some((_, part))) => format!("edus[{part}]"),
            (Self::One(Input::Edus(_)), None) => "edus".to_owned(),
            (Self::One(Input::Text(_)), _) => "text".to_owned(),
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
        let (chars, limit) =
            (inputs.iter().map(Input::chars).sum(), limits.max_text_chars as usize);
        Error::unless(
            chars <= limit,
            &whole,
            format_args!(
                "it has {chars} characters and the limit is {limit}; split it into smaller parts"
            ),
        )?;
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
        let mut reader = parser.reader();
        let texts = (0..self.all().len()).map(|index| self.tokenise(&mut reader, index));
        let mut parsing = parser.start(texts.collect::<Result<_, _>>()?, limit);
        loop {
            match parsing.advance() {
                Ok(Some(trees)) => return Ok(trees),
                Ok(None) => resident.take_turn().await?,
                Err(error) if error.is::<TooManyEdus>() => {
                    return Err(Error::invalid(&self.field(None), error));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn tokenise(&self, reader: &mut Reader<'_>, index: usize) -> Result<Text, Error> {
        let (input, mut joined) = (&self.all()[index], Tree::default());
        input.parts().iter().for_each(|part| joined.push_edu(" ", part));
        let cuts: Vec<usize> = joined.edus.iter().map(|edu| edu.start).collect();
        let tokens = reader.read(&joined.text, &cuts)?;
        let firsts = tokens.at(cuts);
        let ends = firsts.iter().skip(1).copied().chain([tokens.len()]);
        if let Some(part) = firsts.iter().zip(ends).position(|(first, end)| *first == end) {
            return Err(Error::invalid(
                &self.field(Some((index, part))),
                "has only invisible characters; give some text",
            ));
        }
        Ok(Text {
            text: joined.text,
            tokens,
            given: matches!(input, Input::Edus(_)).then_some(joined.edus),
        })
    }
}
