//! What each training step sees: whole documents, pairs cut from them, or unlabelled passages.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::distr::weighted::WeightedIndex;
use rand::prelude::*;

use crate::corpus::{Document, Recipe, Settings, Split, align};
use crate::models::dmrst::{Pair, Parser, Sense};
use crate::rst::read::UNATTACHED;
use crate::rst::{Label, Node, Tree};
use crate::text::Tokens;
use crate::train::generator;

/// Roughly, in most languages. Passages are not tokenised until they are read.
const BYTES_PER_TOKEN: usize = 4;

/// The training split of every corpus of a recipe.
pub struct Treebanks(Vec<Vec<Document>>);

impl Treebanks {
    pub fn read(recipe: &Recipe, data: &Path) -> Result<Self> {
        recipe
            .corpora
            .iter()
            .map(|corpus| recipe.documents(corpus, data, Split::Train))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The labels with at least `least` examples.
    pub fn labels(&self, least: usize) -> Result<Vec<Label>> {
        let mut counts: BTreeMap<&Label, usize> = BTreeMap::new();
        for node in self.0.iter().flatten().flat_map(|document| &document.tree.nodes) {
            *counts.entry(&node.label).or_default() += 1;
        }
        counts.retain(|label, count| *count >= least && label.class != UNATTACHED);
        ensure!(
            !counts.is_empty(),
            "no label has {least} examples; lower min_label_count in the recipe"
        );
        Ok(counts.into_keys().cloned().collect())
    }

    pub fn have_signals(&self) -> bool {
        self.0.iter().flatten().any(|document| document.has_signals)
    }

    /// The senses that occur under any of `labels`.
    pub fn senses(&self, labels: &[Label]) -> Vec<Sense> {
        let mut seen: BTreeMap<&String, BTreeSet<Label>> = BTreeMap::new();
        for node in self.0.iter().flatten().flat_map(|document| &document.tree.nodes) {
            if let Some(sense) = node.sense.as_ref().filter(|_| labels.contains(&node.label)) {
                seen.entry(sense).or_default().insert(node.label.clone());
            }
        }
        let sense = |(name, labels): (&String, _)| Sense {
            name: name.clone(),
            labels: Vec::from_iter(labels),
        };
        seen.into_iter().map(sense).collect()
    }
}

pub struct Example {
    pub corpus: usize,
    pub tree: Tree,
    pub tokens: Tokens,
    /// The first token of each EDU.
    pub firsts: Vec<usize>,
    /// Whether a node without signals is known to have none.
    pub has_signals: bool,
}

/// Unlabelled text.
pub struct Passage {
    pub corpus: usize,
    pub text: String,
}

/// What one step reads, by place in [`Examples`].
pub enum Batch {
    Documents(Vec<usize>),
    Passages(Vec<usize>),
}

impl Example {
    pub fn token_span(&self, edus: Range<usize>) -> Range<usize> {
        self.firsts[edus.start]..self.firsts.get(edus.end).copied().unwrap_or(self.tokens.len())
    }
}

pub struct PairExample {
    pub corpus: usize,
    pub pair: Pair,
    pub label: usize,
    pub sense: Option<String>,
    /// The first token of each gold EDU inside it.
    pub firsts: Vec<usize>,
}

pub struct Examples<'a> {
    recipe: &'a Recipe,
    pub documents: Vec<Example>,
    pub passages: Vec<Passage>,
    pub label_ids: HashMap<Label, usize>,
    /// For each corpus, whether each label can be chosen.
    pub label_masks: Vec<Vec<bool>>,
    /// A document and one of its nodes.
    pairs: Vec<(usize, usize)>,
    pair_odds: Option<WeightedIndex<f64>>,
    word_counts: HashMap<String, usize>,
}

impl<'a> Examples<'a> {
    pub fn new(
        recipe: &'a Recipe,
        treebanks: Treebanks,
        data: &Path,
        parser: &Parser,
    ) -> Result<Self> {
        let mut passages = Vec::new();
        let label_ids: HashMap<Label, usize> =
            parser.config.labels.iter().cloned().zip(0..).collect();
        let mut tokenizer = parser.tokenizer();
        let mut word_counts = HashMap::new();
        let mut documents = Vec::new();
        let mut label_masks = Vec::new();
        let mut pairs = Vec::new();
        let mut odds = Vec::new();
        for (corpus, (settings, treebank)) in recipe.corpora.iter().zip(treebanks.0).enumerate() {
            passages
                .extend(settings.passages(data)?.into_iter().map(|text| Passage { corpus, text }));
            let mut mask = vec![!settings.mask_labels; label_ids.len()];
            let mut pair_labels = Vec::new();
            let mut counts = vec![0.0_f64; label_ids.len()];
            for Document { name, tree, has_signals, .. } in treebank {
                let (tokens, firsts) = align(&mut tokenizer, &tree)
                    .with_context(|| format!("in {name} of {}", settings.name))?;
                for word in tree.text.split(|c: char| !c.is_alphabetic()) {
                    *word_counts.entry(word.to_owned()).or_default() += 1;
                }
                let example = Example { corpus, tree, tokens, firsts, has_signals };
                for (index, node) in example.tree.nodes.iter().enumerate() {
                    let Some(&label) = label_ids.get(&node.label) else { continue };
                    mask[label] = true;
                    if example.token_span(node.span()).len() <= recipe.pairs.max_tokens {
                        pairs.push((documents.len(), index));
                        pair_labels.push(label);
                        counts[label] += 1.0;
                    }
                }
                documents.push(example);
            }
            let weights = pair_labels.iter().map(|&label| {
                let favour = recipe.pairs.favour.get(&parser.config.labels[label]).unwrap_or(&1.0);
                favour * counts[label].powf(-recipe.pairs.balance)
            });
            let total: f64 = weights.clone().sum();
            odds.extend(weights.map(|weight| settings.pairs * weight / total));
            label_masks.push(mask);
        }
        let pair_odds = WeightedIndex::new(odds).ok().filter(|_| recipe.pairs.per_step > 0);
        Ok(Self {
            recipe,
            documents,
            passages,
            label_ids,
            label_masks,
            pairs,
            pair_odds,
            word_counts,
        })
    }

    /// The steps of an epoch. A corpus read in part is walked through in one fixed order, so that
    /// no document comes twice before all have come once.
    pub fn epoch(&self, epoch: usize) -> Vec<Batch> {
        let Settings { seed, step_tokens, .. } = self.recipe.training;
        let mut batches = Vec::new();
        for (corpus, settings) in self.recipe.corpora.iter().enumerate() {
            let (batch, all): (fn(_) -> _, Vec<_>) = match settings.text {
                Some(_) => (
                    Batch::Passages,
                    self.passages
                        .iter()
                        .map(|own| (own.corpus, own.text.len() / BYTES_PER_TOKEN))
                        .collect(),
                ),
                None => (
                    Batch::Documents,
                    self.documents.iter().map(|own| (own.corpus, own.tokens.len())).collect(),
                ),
            };
            let mut own: Vec<usize> =
                (0..all.len()).filter(|&index| all[index].0 == corpus).collect();
            own.shuffle(&mut generator(seed, "corpus", corpus));
            let reached = |epoch: usize| {
                (epoch as f64 * settings.documents * own.len() as f64).ceil() as usize
            };
            let mut steps: Vec<Vec<usize>> = Vec::new();
            let mut tokens = 0;
            for index in (reached(epoch)..reached(epoch + 1)).map(|at| own[at % own.len()]) {
                let length = all[index].1;
                match steps.last_mut() {
                    Some(step) if tokens < step_tokens && length < step_tokens => {
                        step.push(index);
                        tokens += length;
                    }
                    _ => {
                        steps.push(vec![index]);
                        tokens = length;
                    }
                }
            }
            batches.extend(steps.into_iter().map(batch));
        }
        batches.shuffle(&mut generator(seed, "epoch", epoch));
        batches
    }

    pub fn has_pairs(&self) -> bool {
        self.pair_odds.is_some()
    }

    pub fn draw_pairs(
        &self,
        parser: &Parser,
        random: &mut impl RngExt,
    ) -> Result<Vec<PairExample>> {
        let Some(odds) = &self.pair_odds else { return Ok(Vec::new()) };
        let settings = &self.recipe.pairs;
        let mut tokenizer = parser.tokenizer();
        let mut draw = |_| {
            let (document, node) = self.pairs[odds.sample(random)];
            let Example { corpus, tree, .. } = &self.documents[document];
            let node = &tree.nodes[node];
            let (mut tokens, mut firsts) = align(
                &mut tokenizer,
                &self.excerpt(tree, node, random.random_bool(settings.comma)),
            )?;
            let split = firsts[node.left.len()];
            if random.random_bool(settings.cut) {
                // The opening tokens decide most of a completion's relation, so they come up most.
                let longest = if random.random_bool(0.5) {
                    tokens.len().min(split + 3)
                } else {
                    tokens.len()
                };
                tokens.truncate(random.random_range(split + 1..=longest));
                firsts.retain(|&first| first < tokens.len());
            }
            let pair =
                Pair { tokens, split, incremental: random.random_bool(settings.incremental) };
            Ok(PairExample {
                corpus: *corpus,
                pair,
                label: self.label_ids[&node.label],
                sense: node.sense.clone(),
                firsts,
            })
        };
        (0..settings.per_step).map(&mut draw).collect()
    }

    /// A node's EDUs. With `comma`, two sides that meet at a full stop or at no mark meet at a
    /// comma instead, as a prompt and its completion usually do.
    fn excerpt(&self, tree: &Tree, node: &Node, comma: bool) -> Tree {
        let mut edus: Vec<(&str, String)> = node
            .span()
            .map(|edu| {
                (
                    &tree.text[tree.edus[edu.saturating_sub(1)].end.min(tree.edus[edu].start)
                        ..tree.edus[edu].start],
                    tree.edu(edu).to_owned(),
                )
            })
            .collect();
        let (left, right) = edus.split_at_mut(node.left.len());
        let (_, before) = &mut left[node.left.len() - 1];
        let (gap, after) = &mut right[0];
        let stem = before.strip_suffix('.').unwrap_or(before);
        if comma
            && *gap == " "
            && stem.ends_with(char::is_alphanumeric)
            && after.starts_with(char::is_alphabetic)
        {
            *before = format!("{stem},");
            let word =
                after.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_owned();
            let count = |word: &str| self.word_counts.get(word).copied().unwrap_or(0);
            // A name is seldom seen in lower case.
            if 4 * count(&word.to_lowercase()) > count(&word) {
                after.replace_range(..word.len(), &word.to_lowercase());
            }
        }
        let mut excerpt = Tree::default();
        edus.iter().for_each(|(gap, edu)| excerpt.push_edu(gap, edu));
        excerpt
    }
}
