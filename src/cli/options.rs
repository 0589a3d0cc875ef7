//! The flags that choose hardware and models, which several commands share.

use anyhow::Result;

use crate::engine::{Engine, Limits, Models};
use crate::models::LanguageModel;
use crate::models::dmrst::{BUNDLED, Parser};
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
    /// The parser: `bundled`, a file from `rhetor train`, DMRST's checkpoint, or dipo's by file, folder or hub name
    #[arg(long, default_value = BUNDLED)]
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
pub struct EngineOptions {
    /// The language model: a folder, `owner/name`, `owner/name@revision`, or `none` to only parse
    #[arg(
        long,
        default_value = "HuggingFaceTB/SmolLM2-360M@f8027fd0eaeea54caa13c31d31b9fdc459c38b49"
    )]
    model: String,
    #[command(flatten)]
    parser: ParserOptions,
    #[command(flatten)]
    limits: Limits,
}

impl EngineOptions {
    /// The models load one after the other, which keeps the peak of memory low.
    pub fn start(&self) -> Result<Engine> {
        let parser = self.parser.load()?;
        let language = (self.model != "none")
            .then(|| LanguageModel::load(parser.backend(), &self.model))
            .transpose()?;
        Engine::start(Models { parser, language }, self.limits)
    }
}
