//! The DMRST discourse parser (Liu, Shi and Chen 2021).

mod calibration;
mod classifier;
mod config;
mod foreign;
mod gru;
mod heads;
mod incremental;
mod labelling;
mod layers;
mod pairs;
mod parsing;
mod reading;
mod segmenter;
pub mod signals;
mod splitting;
mod tokens;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use futures::FutureExt;
use tokenizers::Tokenizer;

pub use calibration::{Calibration, Evidence};
pub use classifier::Sides;
pub use config::{Architecture, Config, Sense};
pub use heads::{EduTokens, EduVectors, Heads, pick};
pub use incremental::Glance;
pub(super) use layers::linear;
pub use pairs::{Pair, Verdict};
pub use parsing::{Parsed, TooManyEdus};
pub use reading::Text;
pub use segmenter::Segmenter;
pub use tokens::{Reader, Tokens};

pub use super::embedded::BUNDLED;

use super::embedded;
use super::windowed::{Stretch, Window, Windowed, Windows};
use super::{Adapters, Backbone, Checkpoint, Description, Encoder, Source};
use crate::ops::Backend;
use signals::SignalHead;

/// What long work awaits between its slices, so that other work can run.
pub trait Pause: AsyncFn() -> Result<()> {}

impl<F: AsyncFn() -> Result<()>> Pause for F {}

/// The result of sliced work whose pauses never wait.
pub fn without_pause<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    work.now_or_never().context("a pause waited")?
}

pub struct Parser {
    /// What it was loaded as.
    pub name: String,
    pub config: Config,
    pub heads: Heads,
    pub segmenter: Segmenter,
    pub signals: Option<SignalHead>,
    backend: Backend,
    tokenizer: Arc<Tokenizer>,
    windowed: Windowed,
}

/// A parser before its layers are built.
pub struct Stored {
    pub config: Config,
    /// The heads and any adapters, from a file or in training.
    pub weights: VarBuilder<'static>,
    /// The encoder's weights, where the checkpoint has its own.
    pub backbone: Option<Backbone>,
}

impl Stored {
    /// `spec` is a name in [`embedded`], a file, or the folder or hub name of a dipo parser.
    pub fn open(spec: &str) -> Result<Self> {
        let path = Path::new(spec);
        let names_file = !spec.contains('/')
            || [".safetensors", ".pt", ".torchsave"].iter().any(|end| spec.ends_with(end));
        let file = match spec {
            BUNDLED => Checkpoint::embedded("the bundled parser", embedded::parser()?)?,
            embedded::OPEN => Checkpoint::embedded("the open parser", embedded::OPEN_PARSER)?,
            _ if path.is_file() || (names_file && !path.is_dir()) => {
                Checkpoint::open(&[path.to_owned()])?
            }
            _ => Checkpoint::open(&[Source::new(spec)?.file("best_model.pt")?])?,
        };
        match Config::read(&file)? {
            Some(config) => {
                Ok(Self { config, weights: file.weights(&Device::Cpu), backbone: None })
            }
            None => foreign::open(&file),
        }
    }
}

impl Parser {
    /// `spec` is as for [`Stored::open`]. `encoder` replaces the place that it names for its encoder.
    pub fn load(backend: &Backend, spec: &str, encoder: Option<&str>) -> Result<Self> {
        let mut stored = Stored::open(spec)?;
        if let Some(encoder) = encoder {
            encoder.clone_into(&mut stored.config.architecture.encoder);
        }
        Ok(Self { name: spec.to_owned(), ..Self::new(backend, stored)? })
    }

    pub fn new(backend: &Backend, Stored { config, weights, backbone }: Stored) -> Result<Self> {
        let weights = weights.set_device(backend.device().clone());
        let Architecture {
            adapter_rank: rank,
            windows,
            paragraphs,
            framed,
            frozen_layers,
            dropped_layers,
            ..
        } = config.architecture;
        let source = Source::new(&config.architecture.encoder)?;
        let adapters = (rank > 0).then(|| Adapters {
            weights: weights.pp("adapter"),
            rank,
            frozen_layers,
            dropped_layers,
        });
        let (encoder, tokenizer) = rayon::join(
            || Encoder::load(backend, &source, backbone, adapters),
            || source.tokenizer(),
        );
        let (encoder, tokenizer) = (encoder?, tokenizer?);
        let longest =
            windows.stride + windows.context * if config.dialect.full_windows { 1 } else { 2 };
        ensure!(windows.stride > 0, "windows need a stride of 1 or more");
        let marks = paragraphs.then_some((&weights, "paragraph_marks"));
        Ok(Self {
            name: String::new(),
            heads: Heads::load(backend, &config, encoder.width(), &weights)?,
            segmenter: Segmenter::load(backend, &config, encoder.width(), &weights)?,
            signals: SignalHead::load(backend, &config, encoder.width(), &weights)?,
            windowed: Windowed::new(encoder, longest, framed.then_some(&tokenizer), marks)?,
            backend: backend.clone(),
            config,
            tokenizer: Arc::new(tokenizer),
        })
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    pub fn encoder(&self) -> &Encoder {
        &self.windowed.encoder
    }

    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// The token that hides another, if the encoder has one.
    pub fn mask_token(&self) -> Option<u32> {
        self.tokenizer.token_to_id("<mask>")
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader::new(&self.tokenizer, self.config.dialect)
    }

    pub fn pass_tokens(&self) -> usize {
        pass_tokens(&self.backend)
    }

    fn windows(&self, tokens: usize) -> Vec<Window> {
        let windows = self.config.architecture.windows;
        match self.config.dialect.full_windows {
            true => windows.overlapping(tokens, self.windowed.encoder.max_length() - 2).collect(),
            false => windows.over(tokens).collect(),
        }
    }

    pub fn stretches<'a>(
        &self,
        tokens: &'a Tokens,
        open: usize,
    ) -> impl Iterator<Item = Stretch<'a>> + use<'a> {
        self.windows(tokens.len()).into_iter().map(move |window| Stretch { tokens, window, open })
    }

    /// A state for each kept token of each stretch, in order.
    pub fn encode<'a>(&self, stretches: impl IntoIterator<Item = Stretch<'a>>) -> Result<Tensor> {
        Ok(self.heads.normalise(&self.windowed.encode(stretches)?)?)
    }
}

/// Tokens in one pass: what a CPU's caches hold, or enough to keep a GPU busy.
pub fn pass_tokens(backend: &Backend) -> usize {
    if backend.device().is_cpu() { 256 * rayon::current_num_threads() } else { 16_384 }
}

/// Consecutive ranges with the given lengths, from zero.
pub fn tile(lengths: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let mut end = 0;
    let next = |length| {
        end += length;
        end - length..end
    };
    lengths.into_iter().map(next).collect()
}

/// The place of the first largest value.
pub fn argmax(values: &[f32]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

/// A row of probabilities for each row of `logits`.
fn probabilities(logits: &Tensor) -> Result<Vec<Vec<f32>>> {
    let rows = candle_nn::ops::softmax(logits, 1)?.to_vec2::<f32>()?;
    ensure!(
        rows.iter().flatten().all(|value| value.is_finite()),
        "the parser's scores are not finite"
    );
    Ok(rows)
}
