//! `rhetor punctuate`

use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::executor::{block_on, block_on_stream};
use serde::Serialize;

use super::options::PunctuatorOptions;
use super::{print, read_input};
use crate::tasks::{Engine, Limits, Move, PunctuationRequest, Reference, RephraseRequest};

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
        let extension = self.file.as_ref().and_then(|file| file.extension());
        let is_conllu = !self.words
            && (self.conllu || extension.is_some_and(|end| end.eq_ignore_ascii_case("conllu")));
        let input = self.text.clone().map_or_else(|| read_input(self.file.as_deref()), Ok)?;
        let engine = &self.models.builder(is_conllu).limits(self.limits).build()?;
        let answer = |input| self.answer(engine, input, is_conllu);
        if !self.words {
            return print(&block_on(answer(&input))?);
        }
        let lines = (1..).zip(input.lines()).filter(|(_, line)| !line.trim().is_empty());
        let answers = lines.map(async |(number, line)| {
            answer(line).await.with_context(|| format!("line {number}"))
        });
        block_on_stream(std::pin::pin!(engine.each(answers))).try_for_each(|answer| print(&answer?))
    }

    async fn answer(&self, engine: &Engine, input: &str, is_conllu: bool) -> Result<String> {
        let language = self.language.clone();
        let words = self.words.then(|| input.split_whitespace().map(str::to_owned).collect());
        let conllu = is_conllu.then(|| input.to_owned());
        let text = (!is_conllu && !self.words).then(|| input.to_owned());
        if self.phrase.is_some() || !self.delete.is_empty() {
            let named = |words: &Option<String>| words.clone().map(Reference::Words);
            let shift = |phrase| {
                vec![Move { phrase, before: named(&self.before), after: named(&self.after) }]
            };
            let moves = named(&self.phrase).map(shift);
            let delete = Some(self.delete.iter().cloned().map(Reference::Words).collect());
            let answer = engine
                .rephrase(RephraseRequest { language, text, words, conllu, moves, delete })
                .await?;
            return self.show(&answer, &answer.text);
        }
        let request = PunctuationRequest { language, text, words, conllu };
        if self.analyze {
            let answer = engine.analyse(request).await?;
            self.show(&answer, &answer.underlying)
        } else {
            let answer = engine.punctuate(request).await?;
            self.show(&answer, &answer.text)
        }
    }

    fn show(&self, answer: &impl Serialize, text: &str) -> Result<String> {
        let shown = if self.json { &serde_json::to_string(answer)? } else { text };
        Ok([shown, if shown.ends_with('\n') { "" } else { "\n" }].concat())
    }
}
