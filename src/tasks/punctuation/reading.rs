//! A request's input as sentences with trees, a batch at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use candle_core::Tensor;
use rayon::prelude::*;

use super::PunctuationRequest;
use crate::engine::queries::SyntaxWindow;
use crate::engine::{Caller, Error, Models, metrics};
use crate::models::syntax::{Passage, Syntax};
use crate::ops::{argmax, tile};
use crate::punct::{LONGEST_SENTENCE, Model, Sentence, conllu, text};
use crate::tasks::Engine;
use crate::text::layout::is_blank;
use crate::text::spacing::gap;

/// Running text is read in parts of this many words. A part's last sentence, which its end may have
/// cut, is read again with the next.
const PART: usize = 2 * LONGEST_SENTENCE;

/// Words in a batch, for each model thread.
const WORDS_AT_ONCE: usize = 256;

pub struct Reading {
    pub model: Arc<Model>,
    engine: Engine,
    has_trees: bool,
    splitter: Option<Splitter>,
    /// Sentences or parts of paragraphs, and whether the next is part of the same paragraph.
    waiting: VecDeque<(Sentence, bool)>,
    /// What stands before the first token of running text, and after its last.
    margins: Option<[String; 2]>,
}

impl Reading {
    pub fn new(
        engine: Engine,
        request: &PunctuationRequest,
        is_punctuated: bool,
    ) -> Result<Self, Error> {
        let mut waiting = VecDeque::new();
        let mut margins = None;
        let field = if let Some(given) = &request.text {
            let (paragraphs, tail) = text::paragraphs(given);
            let lead = paragraphs.first().map_or("", Sentence::leading_gap);
            margins = Some([lead, tail].map(str::to_owned));
            for paragraph in paragraphs {
                let cuts: Vec<usize> = (PART..paragraph.words.len()).step_by(PART).collect();
                let parts = paragraph.split(&cuts).into_iter().enumerate();
                waiting.extend(parts.map(|(at, part)| (part, at < cuts.len())));
            }
            "text"
        } else if let Some(words) = &request.words {
            if let Some(at) = words.iter().position(|word| word.chars().all(is_blank)) {
                return Err(Error::invalid(&format!("words[{at}]"), "is empty; leave it out"));
            }
            waiting.push_back((text::from_words(words), false));
            "words"
        } else {
            let sentences = conllu::sentences(request.conllu.as_deref().unwrap_or_default());
            let sentences = sentences.map_err(|error| Error::invalid("conllu", error))?;
            waiting.extend(sentences.into_iter().map(|sentence| (sentence, false)));
            "conllu"
        };
        let longest = waiting.iter().map(|(one, _)| one.words.len()).max().unwrap_or(0);
        Error::unless(longest > 0, field, "has no words; give some")?;
        let mend = format_args!(
            "a sentence has {longest} words and the limit is {LONGEST_SENTENCE}; split it"
        );
        Error::unless(field == "text" || longest <= LONGEST_SENTENCE, field, mend)?;
        Ok(Self {
            model: engine.punctuation_model(&request.language)?,
            engine,
            has_trees: field == "conllu",
            splitter: (field == "text").then_some(Splitter { is_punctuated }),
            waiting,
            margins,
        })
    }

    /// What `each` makes of every sentence, and of its view where the model can use one, on the model threads.
    pub async fn map<T: Send + 'static>(
        &mut self,
        caller: &Caller,
        each: impl Fn(&Model, Sentence, &[f32]) -> T + Copy + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        while !self.waiting.is_empty() {
            let mut batch = Batch { splitter: self.splitter, ..Batch::default() };
            let mut words = 0;
            let room = WORDS_AT_ONCE * self.engine.threads();
            while let Some((unit, goes_on)) =
                self.waiting.pop_front_if(|_| words < room && !batch.goes_on)
            {
                words += unit.words.len();
                batch.goes_on = goes_on;
                batch.units.push(unit);
            }
            if let Some(syntax) = self.engine.models().syntax.as_ref().filter(|_| !self.has_trees) {
                batch.passages = syntax.passages(&batch.units)?;
                batch.states = caller
                    .ask(syntax.windows(&batch.passages).into_iter().map(SyntaxWindow))
                    .await?;
            }
            let model = self.model.clone();
            let step = move |models: &Models| {
                let mut views = vec![Vec::new(); batch.units.len()];
                if !batch.passages.is_empty() {
                    views = batch.annotate(models.syntax("text")?, &model)?;
                }
                metrics::tokens(
                    "punctuated",
                    batch.units.iter().map(|unit| unit.words.len()).sum(),
                );
                let own = batch
                    .units
                    .into_par_iter()
                    .zip(views)
                    .map(|(unit, view)| each(&model, unit, &view));
                Ok((own.collect::<Vec<T>>(), batch.unfinished))
            };
            let (own, unfinished) = caller.run(words, step).await?;
            results.extend(own);
            if let Some((last, (next, _))) = unfinished.zip(self.waiting.front_mut()) {
                *next = last.followed_by(std::mem::take(next));
            }
        }
        Ok(results)
    }

    /// Running text keeps its own white space. Other sentences are parted by one space at least.
    pub fn write(&self, sentences: &[Sentence]) -> String {
        let mut whole = String::new();
        for sentence in sentences {
            let own = sentence.text();
            if whole.is_empty() {
                whole.push_str(own.trim_start_matches(is_blank));
            } else {
                whole.extend([if self.splitter.is_none() { gap(&whole, &own) } else { "" }, &own]);
            }
        }
        self.margins.as_ref().map_or(whole.clone(), |[lead, tail]| format!("{lead}{whole}{tail}"))
    }
}

#[derive(Default)]
struct Batch {
    /// Sentences, or parts of paragraphs until they are split.
    units: Vec<Sentence>,
    splitter: Option<Splitter>,
    /// Whether the last unit's paragraph goes on in the next batch.
    goes_on: bool,
    /// The last sentence of such a unit.
    unfinished: Option<Sentence>,
    passages: Vec<Passage>,
    /// The encoder's, for the passages' windows.
    states: Vec<Tensor>,
}

impl Batch {
    /// Makes sentences with trees of the units, and returns their views.
    fn annotate(&mut self, syntax: &Syntax, model: &Model) -> Result<Vec<Vec<f32>>> {
        let features = syntax.heads.features(&syntax.word_states(&self.passages, &self.states)?)?;
        if let Some(splitter) = self.splitter {
            let odds = syntax.start_odds(&features)?;
            let rows = tile(self.units.iter().map(|unit| unit.words.len()));
            for (unit, rows) in std::mem::take(&mut self.units).into_iter().zip(rows) {
                let starts = splitter.starts(&unit, &odds[rows]);
                self.units.extend(unit.split(&starts));
            }
            self.unfinished = self.units.pop_if(|_| self.goes_on);
            self.units.iter_mut().for_each(Sentence::absorb_dots);
        }
        let mut views =
            syntax.annotate(&features, &mut self.units, |own| model.has_relation(own))?;
        if !model.fits(syntax.config.fingerprint) {
            views.fill(Vec::new());
        }
        Ok(views)
    }
}

/// Cuts running text into sentences.
#[derive(Clone, Copy)]
struct Splitter {
    /// Then a sentence ends only at a stop.
    is_punctuated: bool,
}

impl Splitter {
    /// The words of a paragraph, after its first, that start sentences. `odds` are the encoder's.
    fn starts(self, paragraph: &Sentence, odds: &[f32]) -> Vec<usize> {
        let unmarked = if self.is_punctuated { f32::NEG_INFINITY } else { 0.0 };
        let mut starts = Vec::new();
        let mut last = 0;
        for word in 1..odds.len() {
            if odds[word] + paragraph.evidence_of_start(word).unwrap_or(unmarked) > 0.0 {
                last = word;
            } else if word - last == LONGEST_SENTENCE {
                last += LONGEST_SENTENCE / 2 + argmax(&odds[last + LONGEST_SENTENCE / 2..=word]);
            } else {
                continue;
            }
            starts.push(last);
        }
        starts
    }
}
