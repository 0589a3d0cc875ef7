//! The flags that choose hardware and models, which several commands share.

use std::path::PathBuf;

use anyhow::Result;

use crate::engine::{CompleteRequest, Engine, Limits, Models, Punctuator, Steering};
use crate::models::dmrst::{BUNDLED, Parser};
use crate::models::{LanguageModel, embedded};
use crate::ops::{Backend, DeviceChoice, Kernels, Precision};

#[derive(clap::Args)]
#[command(next_help_heading = "Hardware")]
pub struct Hardware {
    /// Where to compute
    #[arg(long, value_enum, ignore_case = true, default_value = "auto")]
    device: DeviceChoice,
    /// The weights' format in large products [default: the fastest]
    #[arg(long, value_enum, ignore_case = true)]
    precision: Option<Precision>,
    /// The CPU kernels [default: the fastest that this CPU has]
    #[arg(long, value_enum, ignore_case = true)]
    kernels: Option<Kernels>,
}

impl Hardware {
    pub fn backend(&self) -> Result<Backend> {
        Backend::new(self.device, self.precision, self.kernels)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Models")]
pub struct ParserOptions {
    /// The parser: `bundled`, `open` (for commercial use too), a file from `rhetor train`, DMRST's checkpoint, or dipo's by file, folder or hub name
    #[arg(long, default_value = embedded::DEFAULT)]
    parser: String,
    /// Where to find the parser's encoder, as a folder or hub name [default: where the parser says]
    #[arg(long)]
    encoder: Option<String>,
    #[command(flatten)]
    hardware: Hardware,
}

impl ParserOptions {
    pub fn load(&self) -> Result<Parser> {
        Parser::load(&self.hardware.backend()?, &self.parser, self.encoder.as_deref())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Models")]
pub struct ModelOptions {
    /// The language model: a folder, `owner/name`, `owner/name@revision`, or `none` to only parse
    #[arg(
        long,
        default_value = "HuggingFaceTB/SmolLM2-360M@f8027fd0eaeea54caa13c31d31b9fdc459c38b49"
    )]
    model: String,
    #[command(flatten)]
    parser: ParserOptions,
    #[command(flatten)]
    punctuation: PunctuationFiles,
}

impl ModelOptions {
    /// The models load one after the other, which keeps the peak of memory low.
    pub fn load(&self) -> Result<Models> {
        let parser = self.parser.load()?;
        let language = (self.model != "none")
            .then(|| LanguageModel::load(parser.backend(), &self.model))
            .transpose()?;
        // Another parser's encoder need not be the dependency parser's.
        let is_embedded = [BUNDLED, embedded::OPEN].contains(&self.parser.parser.as_str());
        let encoder = self.parser.encoder.as_deref().filter(|_| is_embedded);
        let mut punctuation = self.punctuation.open(parser.backend(), encoder)?;
        punctuation.share_tokenizer(&parser.config.architecture.encoder, parser.tokenizer());
        Ok(Models { parser, language, punctuation })
    }

    /// Loading fetches exactly the files that a start needs, and proves them whole.
    pub fn pull(&self) -> Result<()> {
        let Models { punctuation, .. } = self.load()?;
        if punctuation.reads_words() {
            punctuation.syntax()?;
        }
        tracing::info!("the models are on disk, and they load");
        Ok(())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Models")]
struct PunctuationFiles {
    /// Models from `rhetor train punctuation`, which add languages or replace the bundled ones
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    punctuation: Vec<PathBuf>,
    /// The dependency parser: `bundled`, or a file from `rhetor train syntax`
    #[arg(long, default_value = BUNDLED)]
    syntax: String,
}

impl PunctuationFiles {
    fn open(&self, backend: &Backend, encoder: Option<&str>) -> Result<Punctuator> {
        Punctuator::new(backend, &self.punctuation, &self.syntax, encoder)
    }
}

/// For the commands that need no discourse parser.
#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Models")]
pub struct PunctuatorOptions {
    /// Where to find the dependency parser's encoder, as a folder or hub name [default: where it says]
    #[arg(long)]
    encoder: Option<String>,
    #[command(flatten)]
    files: PunctuationFiles,
    #[command(flatten)]
    hardware: Hardware,
}

impl PunctuatorOptions {
    pub fn open(&self) -> Result<Punctuator> {
        self.files.open(&self.hardware.backend()?, self.encoder.as_deref())
    }
}

#[derive(clap::Args)]
pub struct EngineOptions {
    #[command(flatten)]
    models: ModelOptions,
    #[command(flatten)]
    steering: Steering,
    #[command(flatten)]
    limits: Limits,
}

impl EngineOptions {
    pub fn start(&self) -> Result<Engine> {
        Engine::start(self.models.load()?, self.limits, self.steering)
    }
}

/// The fields of a completion request that are not settings.
#[derive(clap::Args)]
#[command(next_help_heading = "Request")]
pub struct RequestOptions {
    /// Text before the prompt that only the language model sees
    #[arg(long)]
    context: Option<String>,
    /// Different choices for each relation
    #[arg(short, long)]
    n: Option<usize>,
    /// The language model's temperature; it selects the sample strategy [default there: 0.8]
    #[arg(long)]
    temperature: Option<f32>,
    /// Repeats a sample
    #[arg(long)]
    seed: Option<i64>,
}

impl RequestOptions {
    /// Gives `request` those of these fields that it lacks.
    pub fn fill(&self, request: CompleteRequest) -> CompleteRequest {
        CompleteRequest {
            context: request.context.or(self.context.clone()),
            n: request.n.or(self.n),
            temperature: request.temperature.or(self.temperature),
            seed: request.seed.or(self.seed),
            ..request
        }
    }
}
