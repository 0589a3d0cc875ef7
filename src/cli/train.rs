//! `rhetor train`

use std::path::PathBuf;

use anyhow::Result;

use super::options::Hardware;
use crate::corpus::Recipe;
use crate::train::Run;

#[derive(clap::Args)]
pub struct Train {
    /// The folder that the recipe's corpus paths start from
    #[arg(long, value_name = "FOLDER")]
    data: PathBuf,
    /// Where to write the parser, after each epoch
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Changes to the bundled parser's recipe
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// Start from the weights and labels of this parser, `bundled` or a file; from their mean, if repeated
    #[arg(long, value_name = "PARSER")]
    start: Vec<String>,
    /// Write the mean of the --start parsers, measured on the dev sets, without training
    #[arg(long, requires = "start", conflicts_with_all = ["resume", "stop_after"])]
    average: bool,
    /// Go on with an interrupted run
    #[arg(long)]
    resume: bool,
    /// Save the state and stop once the run has done this many steps
    #[arg(long, value_name = "STEPS")]
    stop_after: Option<usize>,
    #[command(flatten)]
    hardware: Hardware,
}

impl Train {
    pub fn run(self) -> Result<()> {
        let (recipe, backend) = (Recipe::load(self.recipe.as_deref())?, self.hardware.backend()?);
        let Self { data, output, start, resume, stop_after, .. } = &self;
        let run = Run {
            recipe: &recipe,
            data,
            output,
            starts: start,
            only_average: self.average,
            resume: *resume,
            stop_after: *stop_after,
        };
        rayon::scope(|_| run.train(&backend))
    }
}
