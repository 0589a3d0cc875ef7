//! The punctuation models, the dependency parser that joins them on first use, and their requests.

mod edits;
mod fields;
mod queued;
mod reading;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use rayon::prelude::*;
use tokenizers::Tokenizer;

pub use fields::{
    Analysed, Move, PunctuationLanguage, PunctuationRequest, Reference, RephraseRequest, Rephrased,
    Restored,
};

use super::{Error, Limits};
use crate::models::dmrst::Pause;
use crate::models::syntax::{self, Syntax};
use crate::ops::Backend;
use crate::punct::{Analysis, Mark, Model, Restoring, Sentence, Underlying, case};
use fields::{Phrase, Rewrite, RewriteStep};
use reading::Reading;

/// Words for each thread between two pauses.
const WORDS_AT_ONCE: usize = 256;
const NO_SYNTAX: &str =
    "this build has no dependency parser; give conllu, or start rhetor with --syntax";

pub struct Punctuator {
    /// They come before the bundled ones.
    own: Vec<Model>,
    backend: Backend,
    spec: String,
    /// `None` in a build without a dependency parser, unless a file gives one.
    config: Option<syntax::Config>,
    tokenizer: Option<Arc<Tokenizer>>,
    syntax: Mutex<Option<Arc<Syntax>>>,
}

impl Punctuator {
    /// `syntax` names the dependency parser, and `encoder` replaces the place that it gives for its encoder.
    pub fn new(
        backend: &Backend,
        files: &[PathBuf],
        syntax: &str,
        encoder: Option<&str>,
    ) -> anyhow::Result<Self> {
        let read = |path: &PathBuf| {
            let model =
                std::fs::read(path).map_err(Into::into).and_then(|bytes| Model::from_bytes(&bytes));
            model.with_context(|| format!("cannot read {}", path.display()))
        };
        let mut config = syntax::open(syntax)?.map(|(config, _)| config);
        if let Some((config, encoder)) = config.as_mut().zip(encoder) {
            encoder.clone_into(&mut config.architecture.encoder);
        }
        Ok(Self {
            own: files.iter().map(read).collect::<Result<_, _>>()?,
            backend: backend.clone(),
            spec: syntax.to_owned(),
            config,
            tokenizer: None,
            syntax: Mutex::default(),
        })
    }

    /// Saves loading a second copy, if `encoder` is also the dependency parser's.
    pub fn share_tokenizer(&mut self, encoder: &str, tokenizer: &Arc<Tokenizer>) {
        let is_same =
            self.config.as_ref().is_some_and(|config| config.architecture.encoder == encoder);
        self.tokenizer = is_same.then(|| tokenizer.clone());
    }

    /// Whether there is a dependency parser, without which only trees can be read.
    pub fn reads_words(&self) -> bool {
        self.config.is_some()
    }

    fn reads_text(&self, language: &String) -> bool {
        self.config.as_ref().is_some_and(|config| config.running_text.contains(language))
    }

    /// It is loaded by the first call, which takes a second or so.
    pub fn syntax(&self) -> anyhow::Result<Arc<Syntax>> {
        let mut loaded = self.syntax.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(syntax) = &*loaded {
            return Ok(syntax.clone());
        }
        let (config, (_, weights)) =
            self.config.clone().zip(syntax::open(&self.spec)?).context(NO_SYNTAX)?;
        let syntax = Syntax::new(&self.backend, config, weights, self.tokenizer.clone())?;
        Ok(loaded.insert(Arc::new(syntax)).clone())
    }

    fn has_syntax(&self) -> bool {
        self.syntax.try_lock().is_ok_and(|loaded| loaded.is_some())
    }

    fn names(&self) -> Vec<&str> {
        let own = self.own.iter().map(|model| model.language.as_str());
        let mut names: Vec<&str> =
            own.chain(Model::bundled_languages().map(|name| -> &str { name })).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn model(&self, language: &str) -> Result<&Model, Error> {
        let find = |name: &str| {
            self.own.iter().find(|own| own.language == name).or_else(|| Model::bundled(name))
        };
        let name = language.trim().to_lowercase();
        let model = find(&name).or_else(|| find(name.split_once(['-', '_'])?.0));
        model.ok_or_else(|| {
            Error::invalid("language", format_args!("use one of {}", self.names().join(", ")))
        })
    }

    pub fn languages(&self) -> Vec<PunctuationLanguage> {
        let describe = |Model { language, source, .. }: &Model| PunctuationLanguage {
            text: self.reads_text(language),
            language: language.clone(),
            source: source.clone(),
        };
        self.names().into_iter().filter_map(|name| self.model(name).ok().map(describe)).collect()
    }

    /// Returns the number of characters.
    pub fn check(&self, request: &PunctuationRequest, limits: Limits) -> Result<usize, Error> {
        let language = &self.model(&request.language)?.language;
        let (field, chars) = match (&request.text, &request.words, &request.conllu) {
            (Some(text), None, None) => ("text", text.chars().count()),
            (None, Some(words), None) => {
                ("words", words.iter().map(|word| word.chars().count() + 1).sum())
            }
            (None, None, Some(conllu)) => ("conllu", conllu.chars().count()),
            _ => return Err(Error::invalid("text", "give exactly one of text, words and conllu")),
        };
        Error::unless(field == "conllu" || self.reads_words(), field, NO_SYNTAX)?;
        let mend =
            format_args!("running text cannot be read in {language}; give one sentence's words");
        Error::unless(field != "text" || self.reads_text(language), field, mend)?;
        limits.check_chars(field, chars).map(|()| chars)
    }

    pub async fn restore(
        &self,
        request: &PunctuationRequest,
        pause: &impl Pause,
    ) -> Result<Restored, Error> {
        let (model, in_running_text) = (self.model(&request.language)?, request.text.is_some());
        let mut reading = Reading::new(self, request, false, pause).await?;
        let (mut words, mut sentences) = (Vec::new(), Vec::new());
        while let Some(mut batch) = reading.next(pause).await? {
            batch.par_iter_mut().for_each(|(sentence, view)| {
                let keeps_marks = request.conllu.is_none();
                model.restore(sentence, Restoring { view, keeps_marks, in_running_text });
            });
            for (mut sentence, _) in batch {
                words.extend(forms(&sentence));
                if in_running_text {
                    case::capitalise(&mut sentence.words[0]);
                }
                sentences.push(sentence);
            }
        }
        Ok(Restored { text: reading.write(&sentences), words, slots: slots(&sentences) })
    }

    pub async fn analyse(
        &self,
        request: &PunctuationRequest,
        pause: &impl Pause,
    ) -> Result<Analysed, Error> {
        let model = self.model(&request.language)?;
        let mut reading = Reading::new(self, request, true, pause).await?;
        let (mut answer, mut sentences) = (Analysed::default(), Vec::new());
        while let Some(batch) = reading.next(pause).await? {
            let analyses: Vec<_> =
                batch.par_iter().map(|(sentence, _)| model.analyse(sentence)).collect();
            for ((sentence, _), analysis) in batch.into_iter().zip(analyses) {
                answer.push(&sentence, analysis);
                sentences.push(sentence);
            }
        }
        Ok(Analysed { slots: slots(&sentences), ..answer })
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
