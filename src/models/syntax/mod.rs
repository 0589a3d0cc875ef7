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

use super::embedded::{self, BUNDLED};
use super::windowed::{Window, Windowed, Windows};
use super::{Adapters, Checkpoint, Description, Encoder, Source};
use crate::ops::{Backend, argmax, batches, tile, with_values};
use crate::punct::{Sentence, VIEW};
use crate::text::layout::{is_blank, is_unspaced};
use crate::text::{TokenRules, Tokens, WordTokenizer};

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
    vocabulary: Arc<Tokenizer>,
    windowed: Windowed,
}

/// `spec` is [`BUNDLED`] or a file. `None` if this build leaves the bundled one out.
pub fn open(spec: &str) -> Result<Option<(Config, VarBuilder<'static>)>> {
    let file = match (spec, embedded::syntax()) {
        (BUNDLED, Some(bytes)) => Checkpoint::embedded("the bundled dependency parser", bytes)?,
        (BUNDLED, None) => return Ok(None),
        (path, _) => Checkpoint::open(&[path.into()])?,
    };
    let config = Config::read(&file)?
        .with_context(|| format!("{} is not from `rhetor train syntax`", file.name()))?;
    Ok(Some((config, file.weights(&Device::Cpu))))
}

impl Syntax {
    /// `vocabulary` is the encoder's, if it is already loaded.
    pub fn new(
        backend: &Backend,
        config: Config,
        weights: VarBuilder<'static>,
        vocabulary: Option<Arc<Tokenizer>>,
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
        let (encoder, vocabulary) = rayon::join(
            || Encoder::load(backend, &source, None, Some(adapters)),
            || vocabulary.map_or_else(|| source.tokenizer().map(Arc::new), Ok),
        );
        let encoder = encoder?;
        let vocabulary = vocabulary?;
        let longest = windows.stride + 2 * windows.context;
        let marks = (&weights, "word_marks");
        Ok(Self {
            heads: Heads::load(backend, &config, encoder.width(), &weights)?,
            windowed: Windowed::new(encoder, &vocabulary, longest, true, Some(marks))?,
            backend: backend.clone(),
            config,
            vocabulary,
        })
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    pub fn vocabulary(&self) -> &Arc<Tokenizer> {
        &self.vocabulary
    }

    pub fn mask_token(&self) -> u32 {
        self.windowed.mask
    }

    pub fn tokenizer(&self) -> WordTokenizer<'_> {
        WordTokenizer::new(&self.vocabulary, TokenRules::default())
    }

    /// `forms` is not empty.
    pub fn passage(
        &self,
        tokenizer: &mut WordTokenizer<'_>,
        forms: impl Iterator<Item = impl AsRef<str>>,
    ) -> Result<Passage> {
        let mut tokens = Tokens::default();
        let mut words = Vec::new();
        let [marker, unknown] = ["▁", "<unk>"].map(|token| self.vocabulary.token_to_id(token));
        for form in forms {
            let first = tokens.len();
            let spelling = spelling(form.as_ref());
            // Chinese has no spaces for the encoder to have learned, and the break marks its words.
            let needless = marker.filter(|_| spelling.starts_with(is_unspaced));
            tokenizer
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

    /// One for each sentence.
    pub fn passages(&self, sentences: &[Sentence]) -> Result<Vec<Passage>> {
        let mut tokenizer = self.tokenizer();
        let passage = |one: &Sentence| {
            self.passage(&mut tokenizer, one.words.iter().map(|word| &word.token.form))
        };
        sentences.iter().map(passage).collect()
    }

    /// For the words of all `sentences`, each of which is read alone.
    pub fn features(&self, sentences: &[Sentence]) -> Result<Features> {
        Ok(self.heads.features(&self.states(&self.passages(sentences)?)?)?)
    }

    /// For each word, the log-odds that a sentence starts with it. The first's mean nothing.
    pub fn start_odds(&self, features: &Features) -> Result<Vec<f32>> {
        let words = Vec::from_iter(0..features.tags.dim(0)?);
        Ok(self.heads.starts(features, &words)?.flatten_all()?.to_vec1()?)
    }

    pub fn windows(&self, passages: &[Passage]) -> Vec<Window> {
        let windows = passages.iter().flat_map(|Passage { tokens, .. }| {
            let bounds = self.config.architecture.windows.over(tokens.len());
            bounds.map(|bounds| Window::new(tokens, bounds, None))
        });
        windows.collect()
    }

    /// Each window's token states, from one pass.
    pub fn read_windows(&self, windows: &[&Window]) -> Result<Vec<Tensor>> {
        let states = self.windowed.encode(windows.iter().copied())?;
        Window::rows(windows)
            .into_iter()
            .map(|rows| Ok(states.narrow(0, rows.start, rows.len())?))
            .collect()
    }

    /// A state for each word of the passages, from `parts` that hold their tokens' in order.
    pub fn word_states(&self, passages: &[Passage], parts: &[Tensor]) -> Result<Tensor> {
        let words = passages.iter().flat_map(|passage| passage.words.iter().map(Range::len));
        Ok(self.backend.span_means(&Tensor::cat(parts, 0)?, &tile(words))?)
    }

    /// The whole way at once, for training and scoring.
    pub fn states(&self, passages: &[Passage]) -> Result<Tensor> {
        let passes = batches(self.windows(passages), self.backend.pass_tokens(), Window::tokens);
        let parts = passes.map(|pass| self.windowed.encode(&pass));
        self.word_states(passages, &parts.collect::<Result<Vec<_>>>()?)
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
