//! `rhetor eval compose`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};

use super::write_lines;
use crate::cli::options::EngineOptions;
use crate::cli::{print, progress_bar};
use crate::corpus::{Recipe, Split};
use crate::eval::compose;
use crate::tasks::ComposeRequest;

#[derive(clap::Args)]
pub struct EvalCompose {
    /// The folder that the recipe's corpus paths start from
    #[arg(long, value_name = "FOLDER")]
    data: PathBuf,
    /// Plans are cut from its first corpus [default: the bundled parser's, which starts with GUM]
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// The part of the corpus to cut them from
    #[arg(long, value_enum, default_value = "dev")]
    split: Split,
    /// The number of plans
    #[arg(long, default_value_t = 50)]
    count: usize,
    /// Also write every passage here, as JSON Lines
    #[arg(long, value_name = "FILE")]
    passages: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineOptions,
}

impl EvalCompose {
    pub async fn run(&self) -> Result<()> {
        let recipe = Recipe::load(self.recipe.as_deref())?;
        let documents = recipe.documents(&recipe.corpora[0], &self.data, self.split)?;
        let engine = self.engine.start()?;
        let plans =
            compose::plans(&documents, &engine.models().parser()?.config.labels, self.count);
        ensure!(
            !plans.is_empty(),
            "{} has no subtree of 3 to 8 leaves to write",
            recipe.corpora[0].name
        );
        let bar = progress_bar(plans.len(), "plans");
        let runs = plans
            .into_iter()
            .map(|plan| engine.compose(ComposeRequest { plan, ..ComposeRequest::default() }));
        let passages: Vec<_> = engine.each(runs).inspect(|_| bar.inc(1)).try_collect().await?;
        bar.finish_and_clear();
        print(&compose::report(&passages))?;
        write_lines(self.passages.as_deref(), &passages)
    }
}
