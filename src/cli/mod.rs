//! The commands. They call the same engine as the server.

mod complete;
mod compose;
mod eval;
mod options;
mod parse;
mod punctuate;
mod serve;
mod settings;
mod telemetry;
mod train;

use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{CommandFactory, FromArgMatches};

use crate::text::file::{decode, read_text};

#[derive(clap::Parser)]
#[command(version, about, after_help = settings::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// A TOML file of settings, named as the flags are
    #[arg(
        long,
        global = true,
        env = "RHETOR_CONFIG",
        value_name = "FILE",
        help_heading = "General"
    )]
    config: Option<PathBuf>,
    /// Threads for computing [default: the cores that this process may use]
    #[arg(long, global = true, value_parser = clap::value_parser!(u16).range(1..), help_heading = "General")]
    threads: Option<u16>,
    #[command(flatten)]
    telemetry: telemetry::Telemetry,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the HTTP service
    Serve(serve::Serve),
    /// Continue a text so that it holds a relation
    Complete(complete::Complete),
    /// Write a passage from an RST tree
    Compose(compose::Compose),
    /// Parse texts into RST trees
    Parse(parse::Parse),
    /// Restore, explain or rearrange punctuation
    Punctuate(punctuate::Punctuate),
    /// Download the models, so that later commands need no network
    Pull(options::ModelOptions),
    /// Train a discourse parser, or the models for punctuation
    Train(train::Train),
    /// Score a parser, steering, composition or punctuation
    #[command(subcommand)]
    Eval(eval::Eval),
    /// Print the OpenAPI description of the service
    Openapi,
}

pub fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let cli = Cli::from_arg_matches(&settings::layer(Cli::command())?.get_matches())?;
    let collector = if let Command::Serve(serve) = &cli.command {
        serve.otlp_endpoint.as_deref()
    } else {
        None
    };
    let _flush = cli.telemetry.start(collector)?;
    let threads = cli.threads.map_or(std::thread::available_parallelism()?.get(), usize::from);
    // candle walks a training graph recursively.
    rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(64 << 20).build_global()?;
    match cli.command {
        Command::Serve(serve) => serve.run(),
        Command::Complete(complete) => complete.run(),
        Command::Compose(compose) => compose.run(),
        Command::Parse(parse) => parse.run(),
        Command::Punctuate(punctuate) => punctuate.run(),
        Command::Pull(models) => models.pull(),
        Command::Train(train) => train.run(),
        Command::Eval(eval) => eval.run(),
        Command::Openapi => print(&crate::server::openapi()?),
    }
}

/// A file, or for `-` or none, standard input.
fn read_input(path: Option<&Path>) -> Result<String> {
    if let Some(path) = path.filter(|path| *path != "-") {
        return read_text(path);
    }
    ensure!(path.is_some() || !std::io::stdin().is_terminal(), "give a file or standard input");
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    decode(&bytes)
}

/// Unlike `print!`, this does not panic on a closed pipe.
fn print(text: &str) -> Result<()> {
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

/// Drawn only on a terminal.
fn progress_bar(length: usize, unit: &str) -> indicatif::ProgressBar {
    let style = indicatif::ProgressStyle::with_template(&format!(
        "{{wide_bar}} {{pos}}/{{len}} {unit} {{msg}} {{eta}}"
    ));
    indicatif::ProgressBar::new(length as u64).with_style(style.expect("a fixed template"))
}
