//! Restoring, analysing and rearranging punctuation.

mod edits;
mod fields;
mod reading;

use std::sync::Arc;

pub use fields::{
    Analysed, Move, Phrase, PunctuationLanguage, PunctuationRequest, Reference, RephraseRequest,
    Rephrased, Restored, Rewrite, RewriteStep,
};

use super::{Engine, Error, Pending};
use crate::engine::Caller;
use crate::punct::{Analysis, Mark, Model, Restoring, Sentence, Underlying, case};
use reading::Reading;

impl Engine {
    /// Gives marks to words that have none.
    pub fn punctuate(&self, request: PunctuationRequest) -> Pending<Restored> {
        let keeps_marks = request.conllu.is_none();
        let in_running_text = request.text.is_some();
        self.read_then(request, false, async move |mut reading, caller| {
            let restore = move |model: &Model, mut sentence, view: &[f32]| {
                model.restore(&mut sentence, Restoring { view, keeps_marks, in_running_text });
                sentence
            };
            let mut sentences = reading.map(caller, restore).await?;
            let words = sentences.iter().flat_map(forms).collect();
            if in_running_text {
                sentences.iter_mut().for_each(|own| case::capitalise(&mut own.words[0]));
            }
            Ok(Restored { text: reading.write(&sentences), words, slots: slots(&sentences) })
        })
    }

    /// Finds the phrase that each mark belongs to, and the marks that were absorbed.
    pub fn analyse(&self, request: PunctuationRequest) -> Pending<Analysed> {
        self.read_then(request, true, async |mut reading, caller| {
            let analyse = |model: &Model, sentence, _: &[f32]| (model.analyse(&sentence), sentence);
            let (analyses, sentences): (Vec<_>, Vec<_>) =
                reading.map(caller, analyse).await?.into_iter().unzip();
            let mut answer = Analysed { slots: slots(&sentences), ..Analysed::default() };
            sentences.iter().zip(analyses).for_each(|(sentence, own)| answer.push(sentence, own));
            Ok(answer)
        })
    }

    fn read_then<T: Send + 'static>(
        &self,
        request: PunctuationRequest,
        is_punctuated: bool,
        work: impl AsyncFnOnce(Reading, &Caller) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        let check = || self.check_punctuation(&request).map(|chars| (request, chars));
        let run = async move |(request, chars), engine: &Self, caller: &Caller| {
            let _room = engine.0.text_chars.take(chars).await?;
            let engine = engine.clone();
            let read = move || Reading::new(engine, &request, is_punctuated);
            work(caller.offload(chars > super::SHORT_CHARS, read).await??, caller).await
        };
        self.submit(check, run).into()
    }

    /// Returns the number of characters.
    fn check_punctuation(&self, request: &PunctuationRequest) -> Result<usize, Error> {
        let language = &self.punctuation_model(&request.language)?.language;
        let (field, chars) = match (&request.text, &request.words, &request.conllu) {
            (Some(text), None, None) => ("text", text.chars().count()),
            (None, Some(words), None) => {
                ("words", words.iter().map(|word| word.chars().count() + 1).sum())
            }
            (None, None, Some(conllu)) => ("conllu", conllu.chars().count()),
            _ => return Err(Error::invalid("text", "give exactly one of text, words and conllu")),
        };
        if field != "conllu" {
            self.models().syntax(field)?;
        }
        let mend =
            format_args!("running text cannot be read in {language}; give one sentence's words");
        Error::unless(field != "text" || self.reads_text(language), field, mend)?;
        self.limits().check_chars(field, chars).map(|()| chars)
    }

    fn reads_text(&self, language: &String) -> bool {
        self.models().syntax.as_ref().is_some_and(|own| own.config.running_text.contains(language))
    }

    fn language_names(&self) -> Vec<&str> {
        let own = self.0.punctuation.iter().map(|model| model.language.as_str());
        let mut names =
            Vec::from_iter(own.chain(Model::bundled_languages().map(|name| -> &str { name })));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn punctuation_model(&self, language: &str) -> Result<Arc<Model>, Error> {
        let find = |name: &str| {
            self.0
                .punctuation
                .iter()
                .find(|own| own.language == name)
                .or_else(|| Model::bundled(name))
        };
        let name = language.trim().to_lowercase();
        let model = find(&name).or_else(|| find(name.split_once(['-', '_'])?.0));
        model.cloned().ok_or_else(|| {
            Error::invalid(
                "language",
                format_args!("use one of {}", self.language_names().join(", ")),
            )
        })
    }

    pub fn punctuation_languages(&self) -> Vec<PunctuationLanguage> {
        let describe = |model: Arc<Model>| PunctuationLanguage {
            text: self.reads_text(&model.language),
            language: model.language.clone(),
            source: model.source.clone(),
        };
        let names = self.language_names().into_iter();
        names.filter_map(|name| self.punctuation_model(name).ok().map(describe)).collect()
    }
}

impl Analysed {
    fn push(&mut self, sentence: &Sentence, analysis: Analysis) {
        let first = self.words.len();
        self.words.extend(forms(sentence));
        self.underlying.extend([if first > 0 { "\n" } else { "" }, &analysis.bracketed(sentence)]);
        self.log_probability += analysis.log_probability;
        let Analysis { phrases, punctemes, slots, .. } = analysis;
        for (at, (word, sides)) in sentence.words.iter().zip(punctemes).enumerate() {
            let spell =
                |side: Vec<Underlying>| side.into_iter().map(|own| own.mark.token.form).collect();
            let [left, right] = sides.map(spell);
            self.phrases.push(Phrase {
                span: [first + phrases.spans[at].start, first + phrases.spans[at].end - 1],
                head: phrases.heads[at].map(|head| first + head),
                tag: word.tag.clone(),
                relation: word.relation.clone(),
                left,
                right,
            });
        }
        for (slot, (own, surface)) in (first..).zip(slots.into_iter().zip(&sentence.slots)) {
            if !own.is_explained && self.unexplained.last() != Some(&slot) {
                self.unexplained.push(slot);
            }
            let steps = own.steps.into_iter();
            let steps: Vec<_> = steps
                .map(|step| RewriteStep {
                    from: step.from,
                    to: step.to,
                    probability: step.probability,
                })
                .collect();
            if !steps.is_empty() {
                let surface = spellings(surface).collect();
                self.rewrites.push(Rewrite { slot, underlying: own.underlying, surface, steps });
            }
        }
    }
}

fn forms(sentence: &Sentence) -> impl Iterator<Item = String> {
    sentence.words.iter().map(|word| word.token.form.clone())
}

fn spellings(marks: &[Mark]) -> impl Iterator<Item = String> {
    marks.iter().map(|mark| mark.token.form.clone())
}

/// One sentence's last slot is also the next one's first.
fn slots(sentences: &[Sentence]) -> Vec<Vec<String>> {
    let mut slots = vec![Vec::new()];
    for sentence in sentences {
        let first = slots.len() - 1;
        slots.resize(first + sentence.slots.len(), Vec::new());
        slots[first..]
            .iter_mut()
            .zip(&sentence.slots)
            .for_each(|(all, own)| all.extend(spellings(own)));
    }
    slots
}
