//! The DMRST discourse parser (Liu, Shi and Chen 2021).

mod calibration;
mod classifier;
mod config;
mod foreign;
mod gru;
mod heads;
mod incremental;
mod labelling;

mod pairs;
mod parsing;
mod reading;
mod segmenter;
pub mod signals;
mod splitting;
mod trees;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;

use tokenizers::Tokenizer;

pub use calibration::{Calibration, Evidence};
pub use classifier::Sides;
pub use config::{Architecture, Config, Sense};
pub use heads::{EduTokens, EduVectors, Heads};
pub use incremental::CachedPair;
pub use pairs::Pair;
pub use parsing::{Parsed, Parsing};
pub use reading::{Encoded, Text};
pub use segmenter::Segmenter;
pub use trees::{Segmented, TreeBuilder};

use super::embedded::{self, BUNDLED};
use super::windowed::{Bounds, Window, Windowed, Windows};
use super::{Adapters, Backbone, Checkpoint, Description, Encoder, Source};
use crate::ops::Backend;
use crate::text::{TokenRules, Tokens, WordTokenizer};
use config::Segmentation;
use signals::SignalHead;

pub struct Parser {
    /// What it was loaded as.
    pub name: String,
    pub config: Config,
    pub heads: Heads,
    pub segmenter: Segmenter,
    pub signals: Option<SignalHead>,
    backend: Backend,
    vocabulary: Arc<Tokenizer>,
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
        let (encoder, vocabulary) = rayon::join(
            || Encoder::load(backend, &source, backbone, adapters),
            || source.tokenizer(),
        );
        let encoder = encoder?;
        let vocabulary = vocabulary?;
        let longest =
            windows.stride + windows.context * if config.dialect.full_windows { 1 } else { 2 };
        ensure!(windows.stride > 0, "windows need a stride of 1 or more");
        let marks = paragraphs.then_some((&weights, "paragraph_marks"));
        Ok(Self {
            name: String::new(),
            heads: Heads::load(backend, &config, encoder.width(), &weights)?,
            segmenter: Segmenter::load(backend, &config, encoder.width(), &weights)?,
            signals: SignalHead::load(backend, &config, encoder.width(), &weights)?,
            windowed: Windowed::new(encoder, &vocabulary, longest, framed, marks)?,
            backend: backend.clone(),
            config,
            vocabulary: Arc::new(vocabulary),
        })
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    pub fn encoder(&self) -> &Encoder {
        &self.windowed.encoder
    }

    pub fn vocabulary(&self) -> &Arc<Tokenizer> {
        &self.vocabulary
    }

    /// The token that hides another.
    pub fn mask_token(&self) -> u32 {
        self.windowed.mask
    }

    pub fn tokenizer(&self) -> WordTokenizer<'_> {
        let rules = TokenRules {
            single_cjk_characters: self.config.dialect.single_cjk_characters,
            cuts_after_marker: self.config.dialect.segmentation != Segmentation::Votes,
        };
        WordTokenizer::new(&self.vocabulary, rules)
    }

    fn bounds(&self, tokens: usize) -> Vec<Bounds> {
        let windows = self.config.architecture.windows;
        match self.config.dialect.full_windows {
            true => windows.overlapping(tokens, self.windowed.encoder.max_length() - 2).collect(),
            false => windows.over(tokens).collect(),
        }
    }

    pub fn windows<'a>(&self, texts: impl IntoIterator<Item = &'a Tokens>) -> Vec<Window> {
        let own = |tokens: &'a Tokens| {
            self.bounds(tokens.len()).into_iter().map(|bounds| Window::new(tokens, bounds, None))
        };
        texts.into_iter().flat_map(own).collect()
    }

    /// A state for each kept token of each window, in order, from one pass.
    pub fn encode<'a>(&self, windows: impl IntoIterator<Item = &'a Window>) -> Result<Tensor> {
        Ok(self.heads.normalise(&self.windowed.encode(windows)?)?)
    }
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
