//! `rhetor compose`

use std::path::PathBuf;

use anyhow::{Context, Result};

use serde_json::Value;

use super::options::EngineOptions;
use super::{print, read_input};
use crate::tasks::ComposeRequest;

#[derive(clap::Args)]
pub struct Compose {
    /// A JSON file with a plan, or with a whole request to /compose [default: standard input]
    plan: Option<PathBuf>,
    /// Text before the passage that only the language model sees
    #[arg(long)]
    context: Option<String>,
    /// Above zero, the leaves are sampled
    #[arg(long)]
    temperature: Option<f32>,
    /// Repeats a sample
    #[arg(long)]
    seed: Option<i64>,
    /// Mend the marks where leaves meet, by this language's punctuation model
    #[arg(short, long)]
    language: Option<String>,
    /// Print what POST /compose would answer
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineOptions,
}

impl Compose {
    pub fn run(self) -> Result<()> {
        let given = self.read().context("cannot read the plan")?;
        let request = ComposeRequest {
            context: self.context.or(given.context),
            temperature: self.temperature.or(given.temperature),
            seed: self.seed.or(given.seed),
            language: self.language.or(given.language),
            ..given
        };
        let passage = self.engine.start()?.compose(request).wait()?;
        if self.json {
            return print(&(serde_json::to_string(&passage)? + "\n"));
        }
        print(&(passage.text + "\n"))?;
        for missed in passage.nodes.iter().filter(|node| !node.satisfied) {
            let first = missed.node.left[0] + 1;
            let last = missed.node.right[1] + 1;
            let found = missed.parsed_as.as_deref().unwrap_or("empty");
            eprintln!(
                "warning: the parser reads leaves {first} to {last} as {found}, not {}",
                missed.node.relation
            );
        }
        Ok(())
    }

    fn read(&self) -> Result<ComposeRequest> {
        let value: Value = serde_json::from_str(&read_input(self.plan.as_deref())?)?;
        let request =
            if value.get("plan").is_some() { value } else { serde_json::json!({"plan": value}) };
        Ok(serde_path_to_error::deserialize(request)?)
    }
}
