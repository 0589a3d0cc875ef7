//! The flags that choose hardware and models, which several commands share.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValue;

use crate::corpus::Split;
use crate::models::dmrst::Parser;
use crate::models::embedded;
use crate::ops::{Backend, DeviceChoice, Kernels, Precision};
use crate::rst::write::{Format, Labels};
use crate::tasks::{Builder, CompleteRequest, DEFAULT_MODEL, Limits, Markup, Steering, Strategy};

/// Each variant is a flag's value in lower case, and its documentation is the help.
macro_rules! values {
    ($($name:ty),*) => {$(
        impl clap::ValueEnum for $name {
            fn value_variants<'a>() -> &'a [Self] {
                <Self as strum::VariantArray>::VARIANTS
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                let value = PossibleValue::new(format!("{self:?}").to_lowercase());
                Some(strum::EnumMessage::get_documentation(self).into_iter().fold(value, PossibleValue::help))
            }
        }
    )*};
}

values!(DeviceChoice, Format, Kernels, Labels, Markup, Precision, Split, Strategy);

fn unless_none(spec: &str) -> Option<String> {
    (spec != "none").then(|| spec.to_owned())
}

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

    /// With no models yet.
    fn builder(&self) -> Builder {
        let Self { device, precision, kernels } = *self;
        let threads = rayon::current_num_threads();
        Builder { device, precision, kernels, threads, ..Builder::default() }
            .without_parser()
            .without_syntax()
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

    pub fn builder(&self) -> Builder {
        Builder { encoder: self.encoder.clone(), ..self.hardware.builder() }.parser(&self.parser)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Models")]
pub struct ModelOptions {
    /// The language model: a folder, `owner/name`, `owner/name@revision`, or `none` to only parse
    #[arg(
        long,
        default_value = DEFAULT_MODEL
    )]
    model: String,
    /// A table from `rhetor train openings`, in place of the bundled one
    #[arg(long, value_name = "FILE")]
    openings: Option<PathBuf>,
    /// A ranker from `rhetor train ranker`, for this language model [default: the bundled one, for the default model]
    #[arg(long, value_name = "FILE")]
    ranker: Option<PathBuf>,
    #[command(flatten)]
    parser: ParserOptions,
    #[command(flatten)]
    punctuation: PunctuationFiles,
}

impl ModelOptions {
    pub fn builder(&self) -> Builder {
        let model = unless_none(&self.model);
        let (openings, ranker) = (self.openings.clone(), self.ranker.clone());
        self.punctuation.add_to(Builder { model, openings, ranker, ..self.parser.builder() })
    }

    /// Loading fetches exactly the files that a start needs, and proves them whole.
    pub fn pull(&self) -> Result<()> {
        self.builder().build()?.warm_up().wait()?;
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
    /// The dependency parser: `bundled`, a file from `rhetor train syntax`, or `none` to punctuate only CoNLL-U
    #[arg(long, default_value = embedded::BUNDLED)]
    syntax: String,
}

impl PunctuationFiles {
    fn add_to(&self, builder: Builder) -> Builder {
        Builder { syntax: unless_none(&self.syntax), ..builder }.punctuation(&self.punctuation)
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
    /// With `trees_only` there is no dependency parser.
    pub fn builder(&self, trees_only: bool) -> Builder {
        let builder =
            self.files.add_to(Builder { encoder: self.encoder.clone(), ..self.hardware.builder() });
        if trees_only { builder.without_syntax() } else { builder }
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
    pub fn builder(&self) -> Builder {
        self.models.builder().limits(self.limits).steering(self.steering)
    }

    /// For writing, which needs no dependency parser.
    pub fn start(&self) -> Result<crate::Engine> {
        Ok(self.builder().without_syntax().build()?)
    }
}

/// The fields of a completion request that are not settings.
#[derive(clap::Args)]
#[command(next_help_heading = "Request")]
pub struct RequestOptions {
    /// Text before the prompt that only the language model sees
    #[arg(long)]
    context: Option<String>,
    /// Words to open with, in place of the learned ones; repeat it for several
    #[arg(long, value_name = "WORDS")]
    opening: Vec<String>,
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
            openings: request.openings.or(Some(self.opening.clone()).filter(|own| !own.is_empty())),
            n: request.n.or(self.n),
            temperature: request.temperature.or(self.temperature),
            seed: request.seed.or(self.seed),
            ..request
        }
    }
}
