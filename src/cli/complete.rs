//! `rhetor complete`

use anyhow::Result;

use super::options::{EngineOptions, RequestOptions};
use super::print;
use crate::tasks::{CompleteRequest, Relations};

#[derive(clap::Args)]
pub struct Complete {
    /// The text to continue
    prompt: String,
    /// A name such as cause or example, a sense, or a label such as Cause_NS; several give a line each [default: unsteered]
    #[arg(short, long, value_delimiter = ',')]
    relation: Vec<String>,
    /// Print what POST /complete would answer
    #[arg(long)]
    json: bool,
    /// As --json, with each step's candidates and both models' scores
    #[arg(long)]
    trace: bool,
    #[command(flatten)]
    request: RequestOptions,
    #[command(flatten)]
    engine: EngineOptions,
}

impl Complete {
    pub fn run(self) -> Result<()> {
        let several = self.relation.len() > 1;
        let relation = match &self.relation[..] {
            [] => None,
            [name] => Some(Relations::One(name.clone())),
            _ => Some(Relations::Several(self.relation)),
        };
        let request = self.request.fill(CompleteRequest {
            prompt: self.prompt.clone(),
            relation,
            trace: Some(self.trace),
            ..CompleteRequest::default()
        });
        let response = self.engine.start()?.complete(request).wait()?;
        if self.json || self.trace {
            return print(&(serde_json::to_string(&response)? + "\n"));
        }
        for choice in response.choices {
            let relation = choice.relation.unwrap_or_default();
            let name = if several { format!("{relation}\t") } else { String::new() };
            print(&format!("{name}{}{}\n", self.prompt, choice.text))?;
            if choice.satisfied == Some(false) {
                eprintln!(
                    "warning: the parser reads this as {}, not {relation}",
                    choice.parsed_as.as_deref().unwrap_or("empty")
                );
            }
        }
        Ok(())
    }
}
