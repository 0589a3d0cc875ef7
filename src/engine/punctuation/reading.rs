//! A request's input as sentences with trees, a batch at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{PunctuationRequest, Punctuator, WORDS_AT_ONCE};
use crate::engine::{Error, metrics};
use crate::models::dmrst::{Pause, argmax, tile};
use crate::models::syntax::Syntax;
use crate::punct::{LONGEST_SENTENCE, Model, Sentence, conllu, text};
use crate::text::layout::is_blank;

/// Running text is read in parts of this many words. A part's last sentence, which its end may have
/// cut, is read again with the next.
const PART: usize = 2 * LONGEST_SENTENCE;

pub struct Reading<'a> {
    model: &'a Model,
    /// `None` where the trees are given.
    syntax: Option<Arc<Syntax>>,
    is_running: bool,
    /// Then a sentence ends only at a stop.
    is_punctuated: bool,
    /// Sentences or parts of paragraphs, and whether the next is part of the same paragraph.
    waiting: VecDeque<(Sentence, bool)>,
    /// What stands before the first token of running text, and after its last.
    margins: Option<[String; 2]>,
}

impl<'a> Reading<'a> {
    pub async fn new(
        punctuator: &'a Punctuator,
        request: &PunctuationRequest,
        is_punctuated: bool,
        pause: &impl Pause,
    ) -> Result<Self, Error> {
        pause().await?;
        let (mut waiting, mut margins) = (VecDeque::new(), None);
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
            model: punctuator.model(&request.language)?,
            syntax: request.conllu.is_none().then(|| punctuator.syntax()).transpose()?,
            is_running: field == "text",
            is_punctuated,
            waiting,
            margins,
        })
    }

    /// The next sentences, each with its view where the model can use one.
    pub async fn next(
        &mut self,
        pause: &impl Pause,
    ) -> Result<Option<Vec<(Sentence, Vec<f32>)>>, Error> {
        let (mut room, mut goes_on) = (WORDS_AT_ONCE * rayon::current_num_threads(), false);
        let mut units = Vec::new();
        while let Some((unit, continues)) = self.waiting.pop_front_if(|_| room > 0 && !goes_on) {
            (room, goes_on) = (room.saturating_sub(unit.words.len()), continues);
            units.push(unit);
        }
        if units.is_empty() {
            return Ok(None);
        }
        let mut views = vec![Vec::new(); units.len()];
        if let Some(syntax) = self.syntax.clone() {
            let features = syntax.features(&units, pause).await?;
            if self.is_running {
                let odds = syntax.start_odds(&features)?;
                let rows = tile(units.iter().map(|unit| unit.words.len()));
                let split = |(unit, rows): (Sentence, _)| {
                    let starts = self.starts(&unit, &odds[rows]);
                    unit.split(&starts)
                };
                units = units.into_iter().zip(rows).flat_map(split).collect();
                if let Some((last, (next, _))) =
                    units.pop_if(|_| goes_on).zip(self.waiting.front_mut())
                {
                    *next = last.followed_by(std::mem::take(next));
                }
                units.iter_mut().for_each(Sentence::absorb_dots);
            }
            views = syntax
                .annotate(&features, &mut units, |relation| self.model.has_relation(relation))?;
            if !self.model.fits(syntax.config.fingerprint) {
                views.fill(Vec::new());
            }
        }
        metrics::tokens("punctuated", units.iter().map(|unit| unit.words.len()).sum());
        pause().await?;
        Ok(Some(units.into_iter().zip(views).collect()))
    }

    /// The words of a paragraph, after its first, that start sentences. `odds` are the encoder's.
    fn starts(&self, paragraph: &Sentence, odds: &[f32]) -> Vec<usize> {
        let unmarked = if self.is_punctuated { f32::NEG_INFINITY } else { 0.0 };
        let (mut starts, mut last) = (Vec::new(), 0);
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

    /// Running text keeps its own white space. Other sentences are parted by one space at least.
    pub fn write<'s>(&self, sentences: impl IntoIterator<Item = &'s Sentence>) -> String {
        let mut whole = String::new();
        for sentence in sentences {
            let (own, is_first) = (sentence.text(), whole.is_empty());
            let needs_space = !is_first && !self.is_running && sentence.leading_gap().is_empty();
            whole.push_str(if needs_space { text::space_between(&whole, &own) } else { "" });
            whole.push_str(if is_first { own.trim_start_matches(is_blank) } else { &own });
        }
        self.margins.as_ref().map_or(whole.clone(), |[lead, tail]| format!("{lead}{whole}{tail}"))
    }
}
