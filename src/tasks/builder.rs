//! Choosing and loading an engine's models.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Engine, Error, Limits, Steering};
use crate::decode::openings::Openings;
use crate::engine::{Models, Scheduler};
use crate::models::dmrst::Parser;
use crate::models::ranker::Ranker;
use crate::models::syntax::{self, Syntax};
use crate::models::{Checkpoint, LanguageModel, embedded};
use crate::ops::{Backend, DeviceChoice, Kernels, Precision};
use crate::punct::Model;
use crate::text::file::read_text;

pub const DEFAULT_MODEL: &str =
    "HuggingFaceTB/SmolLM2-1.7B-Instruct@31b70e2e869a7173562077fd711b654946d38674";

/// Declares each setting once, as a field, a default and a method.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident($given:ty): $kept:ty = $default:expr,)*) => {
        /// An engine's settings. By default it loads every model, so leave out those that you do not need.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[must_use]
        pub struct Builder {
            $(pub(crate) $name: $kept,)*
        }

        impl Default for Builder {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Builder {
            $($(#[$doc])* pub fn $name(self, $name: $given) -> Self {
                Self { $name: $name.to_owned().into(), ..self }
            })*
        }
    };
}

settings! {
    /// The language model: a folder, `owner/name` or `owner/name@revision`.
    model(&str): Option<String> = Some(DEFAULT_MODEL.into()),
    /// The discourse parser: `bundled`, `open`, a file, or dipo's by folder or hub name.
    parser(&str): Option<String> = Some(embedded::DEFAULT.into()),
    /// The dependency parser, which punctuation needs unless it is given trees: `bundled` or a file.
    syntax(&str): Option<String> = Some(embedded::BUNDLED.into()),
    /// Where to find the parser's encoder, as a folder or hub name, in place of where it says.
    encoder(&str): Option<String> = None,
    /// A file from `rhetor train openings`, in place of the bundled table.
    openings(&Path): Option<PathBuf> = None,
    /// A file from `rhetor train ranker`, in place of the one for the default language model.
    ranker(&Path): Option<PathBuf> = None,
    /// Files from `rhetor train punctuation`, which add languages or replace the bundled ones.
    punctuation(&[PathBuf]): Vec<PathBuf> = Vec::new(),
    device(DeviceChoice): DeviceChoice = DeviceChoice::Auto,
    /// By default the fastest.
    precision(Precision): Option<Precision> = None,
    /// By default the fastest that this CPU has.
    kernels(Kernels): Option<Kernels> = None,
    /// Threads for the networks. By default, and for zero, the cores that this process may use.
    threads(usize): usize = 0,
    limits(Limits): Limits = Limits::default(),
    /// What a completion gets for the fields that it leaves out.
    steering(Steering): Steering = Steering::default(),
}

impl Builder {
    /// The engine cannot complete or compose.
    pub fn without_model(self) -> Self {
        Self { model: None, ..self }
    }

    /// The engine can only punctuate.
    pub fn without_parser(self) -> Self {
        Self { parser: None, model: None, ..self }
    }

    /// The engine punctuates only CoNLL-U.
    pub fn without_syntax(self) -> Self {
        Self { syntax: None, ..self }
    }

    /// Loads the models, after downloading any that are not in the cache.
    pub fn build(self) -> Result<Engine, Error> {
        self.limits.check()?;
        self.steering.check(false)?;
        self.start().map_err(Error::Load)
    }

    fn start(&self) -> Result<Engine> {
        let read = |path: &PathBuf| {
            let model =
                std::fs::read(path).map_err(Into::into).and_then(|bytes| Model::from_bytes(&bytes));
            model.map(Arc::new).with_context(|| format!("cannot read {}", path.display()))
        };
        let punctuation = self.punctuation.iter().map(read).collect::<Result<_>>()?;
        let openings = self.read_openings()?;
        let threads = rayon::ThreadPoolBuilder::new().num_threads(self.threads);
        let threads = threads.thread_name(|index| format!("models-{index}")).build()?;
        let models = threads.install(|| self.load())?;
        let scheduler = Scheduler::start(models, threads, self.limits.max_requests as usize)?;
        Ok(Engine::new(scheduler, punctuation, openings, self.limits, self.steering))
    }

    fn read_openings(&self) -> Result<Openings> {
        match (&self.openings, self.parser.as_ref().filter(|_| self.model.is_some())) {
            (Some(path), _) => Openings::from_json(&read_text(path)?)
                .with_context(|| format!("cannot read {}", path.display())),
            (None, Some(parser)) => Openings::from_json(embedded::openings(parser)),
            (None, None) => Ok(Openings::default()),
        }
    }

    /// The models load one after the other, which keeps the peak of memory low.
    fn load(&self) -> Result<Models> {
        let backend = Backend::new(self.device, self.precision, self.kernels)?;
        let parser =
            self.parser.as_ref().map(|spec| Parser::load(&backend, spec, self.encoder.as_deref()));
        let parser = parser.transpose()?;
        let syntax = self.load_syntax(&backend, parser.as_ref())?;
        let language = self.model.as_ref().map(|spec| self.load_language(&backend, spec));
        Ok(Models { language: language.transpose()?, parser, syntax, backend })
    }

    fn load_language(&self, backend: &Backend, spec: &str) -> Result<LanguageModel> {
        let file = match &self.ranker {
            Some(path) => Checkpoint::open(std::slice::from_ref(path))?,
            None => Checkpoint::embedded("the bundled ranker", embedded::RANKER)?,
        };
        let ranker = Ranker::load(&file, backend.device())?;
        let mut model = LanguageModel::load(backend, spec)?;
        let fits = ranker.config.fingerprint == model.network.fingerprint()?;
        ensure!(
            fits || self.ranker.is_none(),
            "{} ranks for {}; train one for {spec}",
            file.name(),
            ranker.config.model
        );
        model.network.ranker = fits.then_some(ranker);
        Ok(model)
    }

    fn load_syntax(&self, backend: &Backend, parser: Option<&Parser>) -> Result<Option<Syntax>> {
        let stored = self.syntax.as_deref().map(syntax::open).transpose()?;
        let Some((mut config, weights)) = stored.flatten() else { return Ok(None) };
        // Another parser's encoder need not be the dependency parser's.
        let is_shared = self
            .parser
            .as_deref()
            .is_none_or(|own| [embedded::BUNDLED, embedded::OPEN].contains(&own));
        if let Some(encoder) = self.encoder.as_ref().filter(|_| is_shared) {
            config.architecture.encoder.clone_from(encoder);
        }
        let twin =
            parser.filter(|own| own.config.architecture.encoder == config.architecture.encoder);
        Syntax::new(backend, config, weights, twin.map(|own| own.vocabulary().clone())).map(Some)
    }
}
