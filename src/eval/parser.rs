//! A parser against a treebank.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::corpus::{Document, align};
use crate::models::dmrst::{Pair, Parser, Text, argmax};
use crate::rst::Label;
use crate::rst::parseval::{Counts, Parseval};

/// Where a corpus marks no sentences, its pairs are the subtrees of up to this many tokens.
const SHORT_PAIR: usize = 56;
const DOCUMENTS_PER_BATCH: usize = 32;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Scores {
    pub trees: Parseval,
    /// Subtrees inside a sentence, each read alone as two EDUs, by label.
    pub pairs: BTreeMap<Label, Counts>,
    pub incremental_pairs: BTreeMap<Label, Counts>,
}

impl Scores {
    /// Parses each document from its raw text, or from its EDUs if `gold_edus`.
    pub fn add_trees(
        &mut self,
        parser: &Parser,
        documents: &[Document],
        gold_edus: bool,
    ) -> Result<()> {
        let mut reader = parser.reader();
        for documents in documents.chunks(DOCUMENTS_PER_BATCH) {
            let texts = documents.iter().map(|Document { name, tree, .. }| {
                let tokens = match gold_edus {
                    true => align(&mut reader, tree).with_context(|| format!("in {name}"))?.0,
                    false => reader.read(&tree.text, &[])?,
                };
                Ok(Text {
                    text: tree.text.clone(),
                    tokens,
                    given: gold_edus.then(|| tree.edus.clone()),
                })
            });
            for (predicted, gold) in
                parser.parse(texts.collect::<Result<_>>()?)?.iter().zip(documents)
            {
                self.trees.add(predicted, &gold.tree);
            }
        }
        Ok(())
    }

    pub fn add_pairs(
        &mut self,
        parser: &Parser,
        documents: &[Document],
        incremental: bool,
    ) -> Result<()> {
        let mut reader = parser.reader();
        let (mut pairs, mut labels) = (Vec::new(), Vec::new());
        for document in documents {
            let tree = &document.tree;
            for node in &tree.nodes {
                let extent = tree.extent(&node.span());
                let within = document.within_sentence(node);
                if !within.unwrap_or(node.span().len() <= SHORT_PAIR) {
                    continue;
                }
                let cut = tree.edus[node.right.start].start - extent.start;
                let tokens = reader.read(&tree.text[extent], &[cut])?;
                let split = tokens.at([cut])[0];
                if (within.is_some() || tokens.len() <= SHORT_PAIR)
                    && (1..tokens.len()).contains(&split)
                {
                    pairs.push(Pair { tokens, split, incremental });
                    labels.push(&node.label);
                }
            }
        }
        let tally = if incremental { &mut self.incremental_pairs } else { &mut self.pairs };
        for (verdict, gold) in parser.judge(&pairs.iter().collect::<Vec<_>>())?.iter().zip(labels) {
            let predicted = &parser.config.labels[argmax(&verdict.probabilities)];
            tally.entry(predicted.clone()).or_default().predicted += 1;
            let counts = tally.entry(gold.clone()).or_default();
            counts.gold += 1;
            counts.matched += usize::from(predicted == gold);
        }
        Ok(())
    }

    /// Trees, and pairs in each view that the parser has.
    pub fn measure(parser: &Parser, documents: &[Document], gold_edus: bool) -> Result<Self> {
        ensure!(
            gold_edus || parser.segmenter.exists(),
            "this parser has no segmenter; add --gold-edus"
        );
        let mut scores = Self::default();
        scores.add_trees(parser, documents, gold_edus)?;
        scores.add_pairs(parser, documents, false)?;
        if parser.config.incremental {
            scores.add_pairs(parser, documents, true)?;
        }
        Ok(scores)
    }

    pub const COLUMNS: [&str; 7] =
        ["Segmentation", "Span", "Nuclearity", "Relation", "Full", "Pairs", "Incremental"];

    /// In percent, in the order of [`Self::COLUMNS`].
    pub fn figures(&self) -> [Option<f64>; 7] {
        let Parseval { segmentation, span, nuclearity, relation, full } = self.trees;
        [
            segmentation,
            span,
            nuclearity,
            relation,
            full,
            self.pairs.values().copied().sum(),
            self.incremental_pairs.values().copied().sum(),
        ]
        .map(Counts::f1)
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
