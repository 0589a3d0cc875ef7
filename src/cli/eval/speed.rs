//! `rhetor eval speed`

use std::time::Duration;

use anyhow::Result;

use crate::cli::options::ModelOptions;
use crate::cli::print;
use crate::eval::speed::{decoding, encoding};
use crate::eval::table;

#[derive(clap::Args)]
pub struct EvalSpeed {
    /// The least time to spend on each row
    #[arg(long, default_value_t = 2)]
    seconds: u16,
    #[command(flatten)]
    models: ModelOptions,
}

impl EvalSpeed {
    pub fn run(&self) -> Result<()> {
        let engine = self.models.builder().without_syntax().build()?;
        let models = engine.models();
        let total = Duration::from_secs(self.seconds.into());
        let mut rows = Vec::new();
        for (sequences, length) in [(1, 20), (32, 20), (4, 500)] {
            let rate = encoding(models.parser()?, sequences, length, total)?;
            rows.push(vec![format!("Encoder, {sequences} × {length}"), format!("{rate:.0}")]);
        }
        for (language, sequences) in models.language.iter().flat_map(|one| [(one, 1), (one, 16)]) {
            let rate = decoding(&language.network, sequences, total)?;
            rows.push(vec![format!("Decoding, {sequences} at once"), format!("{rate:.0}")]);
        }
        print(&table(&["Work", "Tokens a second"], &rows))
    }
}
