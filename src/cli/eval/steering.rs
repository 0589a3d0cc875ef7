//! `rhetor eval steering`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::write_lines;
use crate::cli::options::{EngineOptions, RequestOptions};
use crate::cli::{print, progress_bar};
use crate::eval::steering::{self, Outcome};
use crate::eval::{figure, plot, table};
use crate::tasks::{Builder, CompleteRequest, Engine};
use crate::text::file::read_text;

use crate::models::write_atomically;

#[derive(clap::Args)]
pub struct EvalSteering {
    /// One sentence a line. As in the paper, a comma takes the place of its full stop
    #[arg(long, value_name = "FILE", required_unless_present = "published")]
    prompts: Option<PathBuf>,
    /// Score the completions that the paper's authors published, and write none
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompts", "vary", "plot"])]
    published: Option<PathBuf>,
    /// Use each line as it is
    #[arg(long)]
    verbatim: bool,
    /// Use only this many prompts, spread over the file
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// The relations to steer towards, or `all` for every steerable label
    #[arg(short, long, value_delimiter = ',', default_values = steering::PAPER_RELATIONS)]
    relation: Vec<String>,
    /// A second parser, given as for --parser, that says whether each completion has the class
    #[arg(long, value_name = "PARSER")]
    judge: Option<String>,
    /// A row for each value of one field, as in top_p=0.5,0.9; may be repeated
    #[arg(long, value_name = "FIELD=VALUES", conflicts_with_all = ["plot", "completions"])]
    vary: Vec<String>,
    /// Draw how far apart the parser puts each step's candidates, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Also write every completion here, as JSON Lines
    #[arg(long, value_name = "FILE")]
    completions: Option<PathBuf>,
    #[command(flatten)]
    request: RequestOptions,
    #[command(flatten)]
    engine: EngineOptions,
}

impl EvalSteering {
    pub async fn run(&self) -> Result<()> {
        let path = self.prompts.as_ref().or(self.published.as_ref()).context("give --prompts")?;
        let text = read_text(path)?;
        let variants = self.variants()?;
        let engine = self.engine.start()?;
        let judge = |spec: &String| {
            Builder { encoder: None, ..self.engine.builder() }
                .parser(spec)
                .without_model()
                .without_syntax()
                .build()
        };
        let judge = self.judge.as_ref().map(judge).transpose()?;
        if !variants.is_empty() {
            return self.study(&engine, judge.as_ref(), &text, variants).await;
        }
        let request =
            CompleteRequest { trace: Some(self.plot.is_some()), ..CompleteRequest::default() };
        let mut outcomes = match self.published {
            Some(_) => steering::read_published(&text, &engine)
                .await
                .with_context(|| format!("in {}", path.display()))?,
            None => self.complete(&engine, &text, request).await?,
        };
        ensure!(!outcomes.is_empty(), "{} has no prompts", path.display());
        steering::score(&engine, judge.as_ref(), &mut outcomes).await?;
        print(&steering::report(&outcomes))?;
        if let Some(path) = &self.plot {
            write_atomically(path, plot::svg(&plot::spreads(&outcomes)).as_bytes())?;
        }
        write_lines(self.completions.as_deref(), &outcomes)
    }

    /// Each `--vary` value's name, and a request with that one field set.
    fn variants(&self) -> Result<Vec<(String, CompleteRequest)>> {
        let mut variants = Vec::new();
        for flag in &self.vary {
            let (field, values) =
                flag.split_once('=').context("--vary takes FIELD=VALUES, as in top_p=0.5,0.9")?;
            for value in values.split(',') {
                let typed = value.parse().unwrap_or_else(|_| Value::from(value));
                let request =
                    serde_json::from_value(json!({"prompt": "", field.replace('-', "_"): typed}));
                variants.push((
                    format!("{field} {value}"),
                    request.with_context(|| format!("in --vary {flag}"))?,
                ));
            }
        }
        Ok(variants)
    }

    async fn study(
        &self,
        engine: &Engine,
        judge: Option<&Engine>,
        text: &str,
        variants: Vec<(String, CompleteRequest)>,
    ) -> Result<()> {
        let mut rows = Vec::new();
        for (name, request) in variants {
            let started = Instant::now();
            let mut outcomes = self.complete(engine, text, request).await?;
            let seconds = started.elapsed().as_secs_f64() / outcomes.len() as f64;
            steering::score(engine, judge, &mut outcomes).await?;
            let steered = steering::figures(&outcomes, |relation| relation.is_some());
            let [.., unsteered] = steering::figures(&outcomes, |relation| relation.is_none());
            let cells = steered.into_iter().chain([unsteered]).map(figure);
            rows.push([name].into_iter().chain(cells).chain([format!("{seconds:.2}")]).collect());
        }
        print(&table(
            &[&["Setting"][..], &steering::COLUMNS, &["Unsteered", "Seconds"]].concat(),
            &rows,
        ))
    }

    async fn complete(
        &self,
        engine: &Engine,
        text: &str,
        request: CompleteRequest,
    ) -> Result<Vec<Outcome>> {
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let count = self.count.map_or(lines.len(), |count| lines.len().min(count as usize));
        let relations = match &self.relation[..] {
            [name] if name.eq_ignore_ascii_case("all") => engine
                .relations()
                .into_iter()
                .filter(|relation| relation.steerable)
                .map(|relation| relation.name)
                .collect(),
            names => names.to_vec(),
        };
        let request = self.request.fill(request);
        let bar = progress_bar(count, "prompts");
        let runs = (0..count).map(|place| {
            let line = lines[place * lines.len() / count];
            let prompt =
                if self.verbatim { line.to_owned() } else { steering::prompt_from_sentence(line) };
            steering::complete(engine, CompleteRequest { prompt, ..request.clone() }, &relations)
        });
        let outcomes = engine.each(runs).inspect(|_| bar.inc(1)).try_concat().await;
        bar.finish_and_clear();
        outcomes
    }
}
