//! `rhetor punctuate`

use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::executor::block_on;
use serde::Serialize;

use super::options::PunctuatorOptions;
use super::{print, read_input};
use crate::engine::{Limits, Move, Punctuator, Reference, RephraseRequest};

#[derive(clap::Args)]
pub struct Punctuate {
    /// A text or .conllu file [default: standard input]
    file: Option<PathBuf>,
    /// Use this text
    #[arg(short, long, conflicts_with = "file", allow_hyphen_values = true)]
    text: Option<String>,
    /// en, es, hi, zh, ar, or that of a --punctuation model
    #[arg(short, long, default_value = "en")]
    language: String,
    /// Each line is a sentence, with spaces between its words and marks
    #[arg(long, conflicts_with = "conllu")]
    words: bool,
    /// The input is CoNLL-U, whatever its name
    #[arg(long)]
    conllu: bool,
    /// Show the underlying marks of punctuated input
    #[arg(long, conflicts_with_all = ["phrase", "delete"])]
    analyze: bool,
    /// Move this phrase of punctuated input, named by its words
    #[arg(long = "move", value_name = "PHRASE", requires = "landmark")]
    phrase: Option<String>,
    /// Move it before these words
    #[arg(long, value_name = "WORDS", group = "landmark", requires = "phrase")]
    before: Option<String>,
    /// Move it after these words
    #[arg(long, value_name = "WORDS", group = "landmark", requires = "phrase")]
    after: Option<String>,
    /// Delete this phrase of punctuated input; it may be repeated
    #[arg(long, value_name = "PHRASE")]
    delete: Vec<String>,
    /// Print what the service would answer
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    models: PunctuatorOptions,
    #[command(flatten)]
    limits: Limits,
}

impl Punctuate {
    pub fn run(self) -> Result<()> {
        let punctuator = self.models.open()?;
        let input = self.text.clone().map_or_else(|| read_input(self.file.as_deref()), Ok)?;
        if !self.words {
            return self.answer(&punctuator, &input);
        }
        let mut lines = (1..).zip(input.lines()).filter(|(_, line)| !line.trim().is_empty());
        lines.try_for_each(|(number, line)| {
            self.answer(&punctuator, line).with_context(|| format!("line {number}"))
        })
    }

    fn answer(&self, punctuator: &Punctuator, input: &str) -> Result<()> {
        let ((request, edits), pause) = (self.request(input).split(), async || Ok(()));
        punctuator.check(&request, self.limits)?;
        if !edits.is_empty() {
            let answer = block_on(punctuator.rephrase(&request, edits, &pause))?;
            self.show(&answer, &answer.text)
        } else if self.analyze {
            let answer = block_on(punctuator.analyse(&request, &pause))?;
            self.show(&answer, &answer.underlying)
        } else {
            let answer = block_on(punctuator.restore(&request, &pause))?;
            self.show(&answer, &answer.text)
        }
    }

    fn request(&self, input: &str) -> RephraseRequest {
        let extension = self.file.as_ref().and_then(|file| file.extension());
        let is_conllu =
            self.conllu || extension.is_some_and(|end| end.eq_ignore_ascii_case("conllu"));
        let named = |words: &Option<String>| words.clone().map(Reference::Words);
        let shift =
            |phrase| vec![Move { phrase, before: named(&self.before), after: named(&self.after) }];
        RephraseRequest {
            language: self.language.clone(),
            words: self.words.then(|| input.split_whitespace().map(str::to_owned).collect()),
            conllu: (is_conllu && !self.words).then(|| input.to_owned()),
            text: (!is_conllu && !self.words).then(|| input.to_owned()),
            moves: named(&self.phrase).map(shift),
            delete: Some(self.delete.iter().cloned().map(Reference::Words).collect()),
        }
    }

    fn show(&self, answer: &impl Serialize, text: &str) -> Result<()> {
        let shown = if self.json { &serde_json::to_string(answer)? } else { text };
        print(&[shown, if shown.ends_with('\n') { "" } else { "\n" }].concat())
    }
}
