//! A parser against a treebank.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::corpus::{Document, align};
use crate::models::dmrst::{Evidence, Pair, Parsed, Parser, Text};

use crate::rst::parseval::{Counts, Parseval};
use crate::rst::{Label, Tree};
use crate::text::layout;

/// Where a corpus marks no sentences, its pairs are the subtrees of up to this many tokens.
const SHORT_PAIR: usize = 56;
const DOCUMENTS_PER_BATCH: usize = 32;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Scores {
    pub trees: Parseval,
    /// The words that mark each node, given the gold tree.
    pub signals: Counts,
    pub reliability: Reliability,
    /// What the parser knew of each node, and whether it was right.
    #[serde(skip)]
    pub outcomes: Vec<(Evidence, bool)>,
    /// Subtrees inside a sentence, each read alone as two EDUs, by label.
    pub pairs: BTreeMap<Label, Counts>,
    pub incremental_pairs: BTreeMap<Label, Counts>,
}

/// Nodes by their probability, in tenths.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Reliability([Bin; 10]);

#[derive(Clone, Debug, Default, Serialize)]
struct Bin {
    nodes: usize,
    right: usize,
    /// The sum of their probabilities.
    expected: f64,
}

impl Reliability {
    fn add(&mut self, probability: f32, is_right: bool) {
        let bin = &mut self.0[((probability * 10.0) as usize).min(9)];
        bin.nodes += 1;
        bin.right += usize::from(is_right);
        bin.expected += f64::from(probability);
    }

    /// The expected calibration error, in percent.
    pub fn error(&self) -> Option<f64> {
        let nodes: usize = self.0.iter().map(|bin| bin.nodes).sum();
        let gaps: f64 = self.0.iter().map(|bin| (bin.expected - bin.right as f64).abs()).sum();
        (nodes > 0).then(|| 100.0 * gaps / nodes as f64)
    }
}

/// Each word of each signal, as its node's place and its first byte.
fn signal_words(tree: &Tree) -> HashSet<(usize, usize)> {
    let signals = tree
        .nodes
        .iter()
        .enumerate()
        .flat_map(|(at, node)| node.signals.iter().map(move |own| (at, own)));
    let words = signals.flat_map(|(at, signal)| {
        layout::words(&tree.text[signal.clone()])
            .into_iter()
            .map(move |word| (at, signal.start + word.bytes.start))
    });
    words.collect()
}

impl Scores {
    /// Parses each document from its raw text, or from its EDUs if `gold_edus`.
    pub fn add_trees(
        &mut self,
        parser: &Parser,
        documents: &[Document],
        gold_edus: bool,
    ) -> Result<()> {
        let mut tokenizer = parser.tokenizer();
        for documents in documents.chunks(DOCUMENTS_PER_BATCH) {
            let texts = documents.iter().map(|Document { name, tree, .. }| {
                let tokens = match gold_edus {
                    true => align(&mut tokenizer, tree).with_context(|| format!("in {name}"))?.0,
                    false => tokenizer.tokenise(&tree.text, &[])?,
                };
                Ok(Text {
                    given: gold_edus.then(|| tree.edus.clone()),
                    ..Text::plain(tree.text.clone(), tokens)
                })
            });
            for (Parsed { tree, evidence, markers, .. }, gold) in
                parser.parse(texts.collect::<Result<_>>()?)?.iter().zip(documents)
            {
                for (at, is_right) in self.trees.add(tree, &gold.tree).into_iter().enumerate() {
                    self.reliability.add(tree.nodes[at].probability, is_right);
                    self.outcomes.push((evidence[at], is_right));
                }
                if gold.has_signals && parser.config.signals {
                    let mut marked = gold.tree.clone();
                    markers.mark(&mut marked, &parser.config.labels);
                    let [found, wanted] = [&marked, &gold.tree].map(signal_words);
                    let matched = found.intersection(&wanted).count();
                    self.signals += Counts { matched, predicted: found.len(), gold: wanted.len() };
                }
            }
        }
        Ok(())
    }

    pub fn add_pairs<'a>(
        &mut self,
        parser: &Parser,
        documents: impl IntoIterator<Item = &'a Document>,
        incremental: bool,
    ) -> Result<()> {
        let mut tokenizer = parser.tokenizer();
        let mut pairs = Vec::new();
        let mut labels = Vec::new();
        for document in documents {
            let tree = &document.tree;
            for node in &tree.nodes {
                let extent = tree.extent(&node.span());
                let within = document.within_sentence(node);
                if !within.unwrap_or(node.span().len() <= SHORT_PAIR) {
                    continue;
                }
                let cut = tree.edus[node.right.start].start - extent.start;
                let tokens = tokenizer.tokenise(&tree.text[extent], &[cut])?;
                if let Some(pair) = Pair::at(tokens, cut)
                    .filter(|pair| within.is_some() || pair.tokens.len() <= SHORT_PAIR)
                {
                    pairs.push(Pair { incremental, ..pair });
                    labels.push(&node.label);
                }
            }
        }
        let tally = if incremental { &mut self.incremental_pairs } else { &mut self.pairs };
        for (scores, gold) in parser.judge(&pairs.iter().collect::<Vec<_>>())?.iter().zip(labels) {
            let predicted = &parser.config.labels[scores.best()];
            tally.entry(predicted.clone()).or_default().predicted += 1;
            let counts = tally.entry(gold.clone()).or_default();
            counts.gold += 1;
            counts.matched += usize::from(predicted == gold);
        }
        Ok(())
    }

    /// Trees and, `with_pairs`, pairs in each view that the parser has.
    pub fn measure(
        parser: &Parser,
        documents: &[Document],
        gold_edus: bool,
        with_pairs: bool,
    ) -> Result<Self> {
        ensure!(
            gold_edus || parser.segmenter.exists(),
            "this parser has no segmenter; add --gold-edus"
        );
        let mut scores = Self::default();
        scores.add_trees(parser, documents, gold_edus)?;
        if with_pairs {
            scores.add_pairs(parser, documents, false)?;
        }
        if with_pairs && parser.config.incremental {
            scores.add_pairs(parser, documents, true)?;
        }
        Ok(scores)
    }

    pub const COLUMNS: [&str; 10] = [
        "Segmentation",
        "Span",
        "Nuclearity",
        "Relation",
        "Full",
        "Sense",
        "Signals",
        "Calibration",
        "Pairs",
        "Incremental",
    ];

    /// In percent, in the order of [`Self::COLUMNS`].
    pub fn figures(&self) -> [Option<f64>; 10] {
        let Parseval { segmentation, span, nuclearity, relation, full, sense } = self.trees;
        let pairs =
            |by_label: &BTreeMap<Label, Counts>| by_label.values().copied().sum::<Counts>().f1();
        [
            segmentation.f1(),
            span.f1(),
            nuclearity.f1(),
            relation.f1(),
            full.f1(),
            sense.f1(),
            self.signals.f1(),
            self.reliability.error(),
            pairs(&self.pairs),
            pairs(&self.incremental_pairs),
        ]
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = Self::COLUMNS
            .iter()
            .zip(self.figures())
            .filter_map(|(name, figure)| Some(format!("{name} {:.1}", figure?)));
        out.write_str(&named.collect::<Vec<_>>().join(", "))
    }
}
