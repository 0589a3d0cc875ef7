//! A model's files, from a folder or from the Hugging Face hub.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokenizers::Tokenizer;

use super::Checkpoint;

#[derive(Clone, Debug)]
pub enum Source {
    Folder(PathBuf),
    Hub { name: String, revision: Option<String> },
}

impl Source {
    /// `spec` is a folder, `owner/name` or `owner/name@revision`.
    pub fn new(spec: &str) -> Result<Self> {
        if Path::new(spec).is_dir() {
            return Ok(Self::Folder(spec.into()));
        }
        let (name, revision) = match spec.split_once('@') {
            Some((name, revision)) => (name, Some(revision.to_owned())),
            None => (spec, None),
        };
        let parts: Vec<&str> = name.split('/').collect();
        let plausible =
            parts.len() <= 2 && parts.iter().all(|part| part.starts_with(char::is_alphanumeric));
        ensure!(
            plausible && !Path::new(spec).exists(),
            "{spec} is neither a folder nor a hub name such as owner/name"
        );
        Ok(Self::Hub { name: name.to_owned(), revision })
    }

    /// The file if it is on disk already. This never uses the network.
    fn local(&self, file: &str) -> Result<Option<PathBuf>> {
        let path = match self {
            Self::Folder(folder) => Some(folder.join(file)),
            Self::Hub { name, revision } => download(name, revision, file, true).ok(),
        };
        Ok(path.filter(|path| path.is_file()))
    }

    /// The file, downloaded if need be; `None` if the model has no such file.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let local = self.local(file)?;
        let (None, Self::Hub { name, revision }) = (&local, self) else { return Ok(local) };
        ensure!(
            !offline(),
            "{file} of {self} is not in the cache, and HF_HUB_OFFLINE forbids downloading it"
        );
        match download(name, revision, file, false) {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot download {file} of {self}")),
        }
    }

    pub fn file(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.with_context(|| format!("{self} has no {file}"))
    }

    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        let path = self.file(file)?;
        let parse = || Ok::<T, anyhow::Error>(serde_json::from_slice(&std::fs::read(&path)?)?);
        parse().with_context(|| format!("cannot read {}", path.display()))
    }

    /// `config.json`, if its `model_type` is one of `supported`.
    pub fn config<T: DeserializeOwned>(&self, supported: &[&str]) -> Result<T> {
        #[derive(Deserialize)]
        struct Kind {
            model_type: String,
        }
        let Kind { model_type } = self.json("config.json")?;
        if !supported.contains(&model_type.as_str()) {
            bail!(
                "config.json of {self} describes a {model_type} model; supported here: {}",
                supported.join(", ")
            );
        }
        self.json("config.json")
    }

    /// Text that spells a special token stays text, and nothing is cut or padded.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let path = self.file("tokenizer.json")?;
        let named = |error| anyhow!("cannot read {}: {error}", path.display());
        let mut tokenizer = Tokenizer::from_file(&path).map_err(named)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(named)?;
        tokenizer.set_encode_special_tokens(true);
        Ok(tokenizer)
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        const WHOLE: &str = "model.safetensors";
        const INDEX: &str = "model.safetensors.index.json";
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        if self.local(INDEX)?.is_none() {
            if let Some(path) = self.find(WHOLE)? {
                return Checkpoint::open(&[path]);
            }
            ensure!(self.find(INDEX)?.is_some(), "{self} has no {WHOLE}");
        }
        let shards: BTreeSet<String> =
            self.json::<Index>(INDEX)?.weight_map.into_values().collect();
        Checkpoint::open(&shards.iter().map(|shard| self.file(shard)).collect::<Result<Vec<_>>>()?)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(out),
            Self::Hub { name, revision: None } => name.fmt(out),
            Self::Hub { name, revision: Some(revision) } => write!(out, "{name}@{revision}"),
        }
    }
}

/// The values that `huggingface_hub` takes for true.
fn offline() -> bool {
    let value = std::env::var("HF_HUB_OFFLINE").unwrap_or_default().to_ascii_uppercase();
    matches!(value.as_str(), "1" | "ON" | "YES" | "TRUE")
}

/// The client reads `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT` and `HF_TOKEN` itself.
fn download(
    name: &str,
    revision: &Option<String>,
    file: &str,
    cache_only: bool,
) -> Result<PathBuf, HFError> {
    let (owner, repository) = hf_hub::split_id(name);
    HFClientSync::new()?
        .model(owner, repository)
        .download_file()
        .filename(file)
        .maybe_revision(revision.clone())
        .local_files_only(cache_only)
        .maybe_progress((!cache_only).then(|| Download::new(format!("{name}/{file}"))))
        .send()
}

/// A bar on a terminal, and a log line for each tenth elsewhere.
struct Download(ProgressBar);

impl Download {
    fn new(name: String) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
        Self(
            ProgressBar::no_length()
                .with_style(style.expect("a fixed template"))
                .with_message(name),
        )
    }

    fn advance(&self, done: u64, total: u64) {
        let tenth = |bytes: u64| 10 * bytes / total.max(1);
        if !std::io::stderr().is_terminal() && tenth(done) > tenth(self.0.position()) {
            tracing::info!("downloading {}: {}%", self.0.message(), 10 * tenth(done));
        }
        self.0.set_length(total);
        self.0.set_position(done.max(self.0.position()));
    }
}

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().for_each(|file| self.advance(file.bytes_completed, file.total_bytes));
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => {
                self.advance(*bytes_completed, *total_bytes);
            }
            ProgressEvent::Download(DownloadEvent::Complete) => self.0.finish(),
            _ => {}
        }
    }
}
