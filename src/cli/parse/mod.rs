//! `rhetor parse`

mod inputs;
mod outputs;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures::executor::block_on;
use indicatif::ProgressBar;

use super::options::ParserOptions;
use super::progress_bar;
use crate::tasks::{BATCH_CHARS, Engine, Input, Inputs, Limits, Markup};

use crate::rst::write::{Format, Labels};
use inputs::{Document, Origin};
use outputs::Sink;

#[derive(clap::Args)]
pub struct Parse {
    /// Text, .md, .jsonl and .conllu files, folders of .txt, .md and .jsonl files, or - for standard input [default: -]
    paths: Vec<PathBuf>,
    /// Parse this text
    #[arg(short, long, conflicts_with = "paths")]
    text: Option<String>,
    /// Standard input is JSON Lines: {"text": …} or {"edus": […]}, with an optional "id"
    #[arg(long)]
    jsonl: bool,
    /// Each line of a text is an EDU
    #[arg(long)]
    edus: bool,
    /// Standard input is CoNLL-U, and a folder gives its .conllu files
    #[arg(long, conflicts_with_all = ["jsonl", "edus", "markup"])]
    conllu: bool,
    /// How the texts are marked up [default: markdown for .md files, else none]
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "edus")]
    markup: Option<Markup>,
    /// The output's format [default: a drawing on a terminal, else json]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// What names a relation, where the format has room for only one name [default: sense in conllu, else class]
    #[arg(long, value_enum, ignore_case = true)]
    labels: Option<Labels>,
    /// A folder for one file a document, or a .jsonl file for one line a document [default: standard output]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Skip the documents that the output already holds
    #[arg(long, requires = "output")]
    resume: bool,
    #[command(flatten)]
    parser: ParserOptions,
    #[command(flatten)]
    limits: Limits,
}

struct Run {
    engine: Engine,
    sink: Sink,
    bar: ProgressBar,
    batch: Vec<(Origin, Inputs)>,
    batch_chars: usize,
    parsed: usize,
    failed: usize,
}

impl Parse {
    pub fn run(self) -> Result<()> {
        let sources = inputs::sources(&self)?;
        let is_single = matches!(&sources[..], [only] if only.is_one_document());
        let sink = Sink::open(&self, is_single)?;
        let engine = self.parser.builder().limits(self.limits).build()?;
        let bar =
            if is_single { ProgressBar::hidden() } else { progress_bar(sources.len(), "files") };
        let mut run =
            Run { engine, sink, bar, batch: Vec::new(), batch_chars: 0, parsed: 0, failed: 0 };
        for source in sources {
            source.documents(&self).try_for_each(|document| run.take(document))?;
            run.bar.inc(1);
        }
        run.flush()?;
        run.bar.finish_and_clear();
        ensure!(run.failed == 0, "{} of {} documents failed", run.failed, run.failed + run.parsed);
        Ok(())
    }
}

impl Run {
    fn take(&mut self, Document { origin, input }: Document) -> Result<()> {
        match self.sink.wants(&origin).and_then(|wanted| wanted.then_some(input).transpose()) {
            Ok(Some(input)) => {
                let chars: usize = input.iter().map(Input::chars).sum();
                if self.batch_chars + chars > BATCH_CHARS {
                    self.flush()?;
                }
                self.batch_chars += chars;
                let inputs = <[Input; 1]>::try_from(input)
                    .map_or_else(Inputs::Batch, |[only]| Inputs::One(only));
                self.batch.push((origin, inputs));
            }
            Ok(None) => {}
            Err(error) => self.report(&origin, &error),
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.batch_chars = 0;
        let (origins, documents): (Vec<_>, Vec<_>) = self.batch.drain(..).unzip();
        for (origin, trees) in origins.iter().zip(block_on(self.engine.parse_each(&documents))) {
            match trees {
                Ok(trees) => {
                    self.bar.suspend(|| self.sink.write(origin, &trees))?;
                    self.parsed += 1;
                }
                Err(error) => self.report(origin, &error.into()),
            }
        }
        self.bar.set_message(format!("{} documents", self.parsed));
        Ok(())
    }

    fn report(&mut self, origin: &Origin, error: &anyhow::Error) {
        self.failed += 1;
        self.bar.suspend(|| eprintln!("{}: {error:#}", origin.place));
    }
}
