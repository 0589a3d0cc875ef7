//! A tagger, dependency parser and sentence splitter for words without punctuation.

mod heads;
mod tree;

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use serde::{Deserialize, Serialize};
use tokenizers::Tokenizer;

pub use heads::{Features, Heads};

use super::dmrst::{BUNDLED, Pause, Reader, Tokens, argmax, pass_tokens, tile};
use super::windowed::{Stretch, Windowed, Windows};
use super::{Adapters, Checkpoint, Description, Encoder, Source};
use crate::ops::{Backend, with_values};
use crate::punct::{Sentence, VIEW};
use crate::text::layout::{is_blank, is_unspaced};

/// The encoder is shown this much of a word.
const WORD_CHARS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    /// A hub name, with `@revision` or without, or a folder.
    pub encoder: String,
    pub adapter_rank: usize,
    pub windows: Windows,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub architecture: Architecture,
    pub tags: Vec<String>,
    pub relations: Vec<String>,
    /// The strings of marks that it learned to expect, which is how it came by its view of a slot.
    pub slots: Vec<Vec<String>>,
    /// The treebanks and their licences.
    pub sources: Vec<String>,
    /// The languages in which it learned where sentences end.
    pub running_text: Vec<String>,
    /// It tells these weights from others, since a punctuation model fits the view of only one.
    pub fingerprint: u64,
}

impl Description for Config {
    const KIND: &'static str = "syntax";
    const FORMAT: u32 = 1;
}

/// Words that are read together.
#[derive(Clone)]
pub struct Passage {
    /// A break lies before each word.
    pub tokens: Tokens,
    pub words: Vec<Range<usize>>,
}

pub struct Syntax {
    pub config: Config,
    pub heads: Heads,
    backend: Backend,
    tokenizer: Arc<Tokenizer>,
    windowed: Windowed,
}

/// `spec` is [`BUNDLED`] or a file. `None` if this build leaves the bundled one out.
pub fn open(spec: &str) -> Result<Option<(Config, VarBuilder<'static>)>> {
    let file = match (spec, super::embedded::syntax()) {
        (BUNDLED, Some(bytes)) => Checkpoint::embedded("the bundled dependency parser", bytes)?,
        (BUNDLED, None) => return Ok(None),
        (path, _) => Checkpoint::open(&[path.into()])?,
    };
    let config = Config::read(&file)?
        .with_context(|| format!("{} is not from `rhetor train syntax`", file.name()))?;
    Ok(Some((config, file.weights(&Device::Cpu))))
}

impl Syntax {
    /// `tokenizer` is the encoder's, if it is already loaded.
    pub fn new(
        backend: &Backend,
        config: Config,
        weights: VarBuilder<'static>,
        tokenizer: Option<Arc<Tokenizer>>,
    ) -> Result<Self> {
        let weights = weights.set_device(backend.device().clone());
        let Architecture { encoder, adapter_rank, windows } = &config.architecture;
        ensure!(
            windows.stride > 0 && *adapter_rank > 0,
            "the stride and adapter_rank must be 1 or more"
        );
        let source = Source::new(encoder)?;
        let adapters = Adapters {
            weights: weights.pp("adapter"),
            rank: *adapter_rank,
            frozen_layers: 0,
            dropped_layers: 0,
        };
        let (encoder, tokenizer) = rayon::join(
            || Encoder::load(backend, &source, None, Some(adapters)),
            || tokenizer.map_or_else(|| source.tokenizer().map(Arc::new), Ok),
        );
        let (encoder, tokenizer) = (encoder?, tokenizer?);
        let (longest, marks) = (windows.stride + 2 * windows.context, (&weights, "word_marks"));
        Ok(Self {
            heads: Heads::load(backend, &config, encoder.width(), &weights)?,
            windowed: Windowed::new(encoder, longest, Some(&tokenizer), Some(marks))?,
            backend: backend.clone(),
            config,
            tokenizer,
        })
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader::plain(&self.tokenizer)
    }

    /// `forms` is not empty.
    pub fn passage(
        &self,
        reader: &mut Reader<'_>,
        forms: impl Iterator<Item = impl AsRef<str>>,
    ) -> Result<Passage> {
        let (mut tokens, mut words) = (Tokens::default(), Vec::new());
        let [marker, unknown] = ["▁", "<unk>"].map(|token| self.tokenizer.token_to_id(token));
        for form in forms {
            let (first, spelling) = (tokens.len(), spelling(form.as_ref()));
            // Chinese has no spaces for the encoder to have learned, and the break marks its words.
            let needless = marker.filter(|_| spelling.starts_with(is_unspaced));
            reader
                .ids(&spelling)?
                .filter(|id| Some(*id) != needless)
                .for_each(|id| tokens.push(id));
            if tokens.len() == first {
                tokens.push(unknown.unwrap_or_default());
            }
            tokens.after_break[first] = true;
            words.push(first..tokens.len());
        }
        Ok(Passage { tokens, words })
    }

    /// For the words of all `sentences`, each of which is read alone.
    pub async fn features(&self, sentences: &[Sentence], pause: &impl Pause) -> Result<Features> {
        let mut reader = self.reader();
        let passage = |one: &Sentence| {
            self.passage(&mut reader, one.words.iter().map(|word| &word.token.form))
        };
        let passages: Vec<Passage> = sentences.iter().map(passage).collect::<Result<_>>()?;
        Ok(self.heads.features(&self.states(&passages, pause).await?)?)
    }

    /// For each word, the log-odds that a sentence starts with it. The first's mean nothing.
    pub fn start_odds(&self, features: &Features) -> Result<Vec<f32>> {
        let words = Vec::from_iter(0..features.tags.dim(0)?);
        Ok(self.heads.starts(features, &words)?.flatten_all()?.to_vec1()?)
    }

    /// A state for each word of the passages, in order.
    pub async fn states(&self, passages: &[Passage], pause: &impl Pause) -> Result<Tensor> {
        let stretches = passages.iter().flat_map(|Passage { tokens, .. }| {
            let windows = self.config.architecture.windows.over(tokens.len());
            windows.map(move |window| Stretch { tokens, window, open: tokens.len() })
        });
        let (mut stretches, mut parts) = (stretches.peekable(), Vec::new());
        while stretches.peek().is_some() {
            pause().await?;
            let mut room = pass_tokens(&self.backend);
            let pass = std::iter::from_fn(|| {
                let stretch = stretches.next_if(|_| room > 0)?;
                room = room.saturating_sub(stretch.window.read.len());
                Some(stretch)
            });
            parts.push(self.windowed.encode(pass)?);
        }
        let words = passages.iter().flat_map(|passage| passage.words.iter().map(Range::len));
        Ok(self.backend.span_means(&Tensor::cat(&parts, 0)?, &tile(words))?)
    }

    /// Tags and attaches the words of `sentences`, which tile the first rows of `features`, and
    /// returns the view of each one's slots. Only relations that are `allowed` are chosen.
    pub fn annotate(
        &self,
        features: &Features,
        sentences: &mut [Sentence],
        allowed: impl Fn(&str) -> bool,
    ) -> Result<Vec<Vec<f32>>> {
        let Config { tags, relations, .. } = &self.config;
        let rows = tile(sentences.iter().map(|sentence| sentence.words.len()));
        let mut heads = Vec::new();
        for rows in &rows {
            let scores = self.backend.log_softmax(&self.heads.arcs(features, rows)?)?;
            let own = with_values(&scores, |scores| tree::best(scores, rows.len()))?;
            heads.extend(own.into_iter().map(|head| rows.start + head));
        }
        let tag_logits = features.tags.to_vec2::<f32>()?;
        let mut relation_logits = self.heads.relations(features, &heads)?.to_vec2::<f32>()?;
        let barred: Vec<usize> = (0..relations.len())
            .filter(|&at| relations[at] == "root" || !allowed(&relations[at]))
            .collect();
        for (sentence, rows) in sentences.iter_mut().zip(&rows) {
            for (word, row) in sentence.words.iter_mut().zip(rows.clone()) {
                barred.iter().for_each(|&at| relation_logits[row][at] -= 1e4);
                word.head = (heads[row] != row).then(|| heads[row] - rows.start);
                word.tag.clone_from(&tags[argmax(&tag_logits[row])]);
                let relation =
                    word.head.map_or("root", |_| &relations[argmax(&relation_logits[row])]);
                relation.clone_into(&mut word.relation);
            }
        }
        Ok(with_values(&self.heads.views(features, &rows)?, |views| {
            let own = tile(rows.iter().map(|rows| VIEW * (rows.len() + 1)));
            own.into_iter().map(|values| views[values].to_vec()).collect()
        })?)
    }
}

/// A word as speech and everyday writing have it: without an abbreviation's dot or Arabic vowel signs.
fn spelling(form: &str) -> String {
    let is_vowel_sign = |c: char| matches!(c, '\u{64b}'..='\u{652}' | '\u{670}');
    let stem = form.strip_suffix('.').filter(|stem| !stem.is_empty()).unwrap_or(form);
    let letters = stem.chars().filter(|&c| !is_blank(c) && !is_vowel_sign(c));
    letters.map(|c| if c == 'ٱ' { 'ا' } else { c }).take(WORD_CHARS).collect()
}
