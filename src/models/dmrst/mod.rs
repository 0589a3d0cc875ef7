//! The DMRST discourse parser (Liu, Shi and Chen 2021).

mod config;
mod heads;
mod pairs;
mod parsing;
mod tokens;

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use candle_nn::{Init, VarBuilder};

pub use config::{Architecture, Config, Window, Windows};
pub use heads::{EduTokens, EduVectors, Heads, pick};
pub use pairs::{Pair, Verdict};
pub use parsing::{Parsing, Text, TooManyEdus};
pub use tokens::{Reader, Tokens};

use super::{Checkpoint, Encoder, EncoderBatch, Source};
use crate::ops::Backend;

/// The name of the parser inside the binary.
pub const BUNDLED: &str = "bundled";
static WEIGHTS: &[u8] = include_bytes!("../../../weights/parser.safetensors");

/// One window of a text.
pub struct Stretch<'a> {
    pub tokens: &'a Tokens,
    pub window: Window,
    /// Each token sees the text's first `open` tokens and all up to itself. Less than the text's
    /// length gives the incremental view.
    pub open: usize,
}

pub struct Parser {
    /// What it was loaded as.
    pub name: String,
    pub config: Config,
    pub heads: Heads,
    backend: Backend,
    tokenizer: tokenizers::Tokenizer,
    encoder: Encoder,
    /// Added to a token by whether it opens (1) and closes (2) a paragraph.
    paragraph_marks: Option<Tensor>,
}

impl Parser {
    /// A stored parser's description and weights. `spec` is [`BUNDLED`] or a file.
    pub fn open(spec: &str) -> Result<(Config, VarBuilder<'static>)> {
        let file = match spec {
            BUNDLED => Checkpoint::embedded("the bundled parser", WEIGHTS)?,
            path => Checkpoint::open(&[PathBuf::from(path)])?,
        };
        Ok((Config::read(&file)?, file.weights(&Device::Cpu)))
    }

    /// `encoder` replaces the place that the parser names for its encoder.
    pub fn load(backend: &Backend, spec: &str, encoder: Option<&str>) -> Result<Self> {
        let (mut config, weights) = Self::open(spec)?;
        if let Some(encoder) = encoder {
            encoder.clone_into(&mut config.architecture.encoder);
        }
        let parser = Self::new(backend, config, &weights.set_device(backend.device().clone()))?;
        Ok(Self { name: spec.to_owned(), ..parser })
    }

    /// `weights` hold the adapters and heads, stored or in training.
    pub fn new(backend: &Backend, config: Config, weights: &VarBuilder) -> Result<Self> {
        let Architecture { adapter_rank: rank, windows, paragraphs, .. } = config.architecture;
        let source = Source::new(&config.architecture.encoder)?;
        let adapters = (rank > 0).then(|| (weights.pp("adapter"), rank));
        let (encoder, tokenizer) =
            rayon::join(|| Encoder::load(backend, &source, adapters), || source.tokenizer());
        let (encoder, tokenizer) = (encoder?, tokenizer?);
        let fits =
            windows.stride > 0 && windows.stride + 2 * windows.context <= encoder.max_length();
        ensure!(
            fits,
            "windows need a stride of 1 or more, and {source} reads at most {} tokens",
            encoder.max_length()
        );
        let marks = paragraphs.then(|| {
            weights.get_with_hints((4, encoder.width()), "paragraph_marks", Init::Const(0.0))
        });
        Ok(Self {
            heads: Heads::load(backend, &config, encoder.width(), weights)?,
            paragraph_marks: marks.transpose()?,
            name: String::new(),
            backend: backend.clone(),
            config,
            tokenizer,
            encoder,
        })
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader::new(&self.tokenizer)
    }

    /// Tokens in one pass: what a CPU's caches hold, or enough to keep a GPU busy.
    pub fn pass_tokens(&self) -> usize {
        if self.backend.device().is_cpu() { 256 * rayon::current_num_threads() } else { 16_384 }
    }

    pub fn stretches<'a>(
        &self,
        tokens: &'a Tokens,
        open: usize,
    ) -> impl Iterator<Item = Stretch<'a>> + use<'a> {
        self.config.architecture.windows.over(tokens.len()).map(move |window| Stretch {
            tokens,
            window,
            open,
        })
    }

    /// A state for each kept token of each stretch, in order.
    pub fn encode<'a>(&self, stretches: impl IntoIterator<Item = Stretch<'a>>) -> Result<Tensor> {
        let (mut batch, mut marks, mut kept) = (EncoderBatch::default(), Vec::new(), Vec::new());
        for Stretch { tokens, window: Window { read, keep }, open } in stretches {
            let first = batch.push(&tokens.ids[read.clone()], open.saturating_sub(read.start));
            kept.extend(keep.map(|token| first + token - read.start));
            let broken = |token| usize::from(tokens.after_break.get(token) == Some(&true));
            marks.extend(read.map(|token| broken(token) + 2 * broken(token + 1)));
        }
        let marks = self.paragraph_marks.as_ref().map(|table| pick(table, marks)).transpose()?;
        Ok(self.heads.normalise(&pick(&self.encoder.forward(batch, marks.as_ref())?, kept)?)?)
    }

    /// Those of `range`, past the text's first token, that start an EDU. `votes` are the text's
    /// [`Heads::boundary_votes`], flattened.
    fn edu_starts(&self, tokens: &Tokens, votes: &[f32], range: Range<usize>) -> Vec<usize> {
        let starts = |&token: &usize| {
            let forced = self.config.architecture.paragraphs && tokens.after_break[token];
            tokens.starts[token].is_some()
                && (forced || votes[2 * token - 2] + votes[2 * token + 1] > 0.0)
        };
        (range.start.max(1)..range.end).filter(starts).collect()
    }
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
