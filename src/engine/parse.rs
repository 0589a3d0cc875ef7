//! Parse requests: their checks, and their run a slice at a time.

use super::resident::Resident;
use super::{Error, Limits, metrics};
use crate::models::dmrst::{Parser, Reader, Text, TooManyEdus};
use crate::rst::Tree;
use crate::rst::layout::is_blank;

const WORDS_AT_ONCE: usize = 2048;
/// A shorter request is tokenised in one go.
const SHORT_CHARS: usize = 2048;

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
        let (mut reader, mut texts) = (parser.reader(), Vec::new());
        for (index, input) in self.all().iter().enumerate() {
            // Splitting new words is the slow part of tokenising, and the reader remembers them.
            for part in input.parts().iter().filter(|_| chars > SHORT_CHARS) {
                for words in part.split(is_blank).collect::<Vec<_>>().chunks(WORDS_AT_ONCE) {
                    pause().await?;
                    reader.learn(words)?;
                }
            }
            pause().await?;
            texts.push(self.tokenise(&mut reader, index)?);
        }
        let tokens = texts.iter().map(|text| text.tokens.len()).sum();
        match parser.parse_in_slices(texts, limit, &pause).await {
            Err(error) if error.is::<TooManyEdus>() => {
                Err(Error::invalid(&self.field(None), error))
            }
            trees => Ok(trees.inspect(|_| metrics::tokens("parsed", tokens))?),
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
