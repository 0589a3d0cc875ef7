//! What a parser must choose on a known tree: where EDUs end, where spans split, what joins their
//! halves, and which words say so.

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;

use super::examples::{Example, Examples};
use crate::corpus::Recipe;
use crate::models::dmrst::signals::{Candidates, REACH, word};
use crate::models::dmrst::{EduVectors, Parser, Sides};
use crate::ops::pick;
use crate::ops::tile;
use crate::text::Tokens;

/// The weight of senses and of signals, beside the choices that make the tree.
const DETAIL_WEIGHT: f64 = 0.5;
/// Added to the logit of what cannot be chosen.
const IMPOSSIBLE: f32 = -1e4;

/// Choices of one kind, with a row of `logits` and an answer for each.
pub struct Choices {
    pub name: &'static str,
    pub weight: f64,
    pub logits: Tensor,
    pub answers: Vec<u32>,
}

/// What joins a node's two sides.
pub struct Join<'a> {
    pub corpus: usize,
    pub label: usize,
    pub sense: Option<&'a str>,
}

/// A text's tokens, the first of each EDU, and its first row among the states.
pub type Segmented<'a> = (&'a Tokens, &'a [usize], usize);

pub struct Chooser<'a> {
    pub parser: &'a Parser,
    pub recipe: &'a Recipe,
    pub examples: &'a Examples<'a>,
}

impl Chooser<'_> {
    /// `states` are those of the documents' tokens, and `noise` is applied to the EDUs' vectors.
    pub fn documents(
        &self,
        documents: &[&Example],
        states: &Tensor,
        noise: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<Vec<Choices>> {
        let heads = &self.parser.heads;
        let rows = tile(documents.iter().map(|document| document.tokens.len()));
        let texts = tile(documents.iter().map(|document| document.firsts.len()));
        let mut edus = Vec::new();
        let mut segmented = Vec::new();
        let mut left = Vec::new();
        let mut right = Vec::new();
        let mut joins = Vec::new();
        for ((document, rows), text) in documents.iter().zip(&rows).zip(&texts) {
            edus.extend(
                (0..text.len()).map(|edu| shift(&document.token_span(edu..edu + 1), rows.start)),
            );
            if self.recipe.corpora[document.corpus].segmentation {
                segmented.push((&document.tokens, &document.firsts[..], rows.start));
            }
            for node in &document.tree.nodes {
                if let Some(&label) = self.examples.label_ids.get(&node.label) {
                    left.push(shift(&node.left, text.start));
                    right.push(shift(&node.right, text.start));
                    joins.push(Join {
                        corpus: document.corpus,
                        label,
                        sense: node.sense.as_deref(),
                    });
                }
            }
        }
        let mut encoded = heads.edu_vectors(&heads.edu_tokens(states, &edus)?, &texts)?;
        encoded.vectors = noise(&encoded.vectors)?;

        let mut all = Vec::from_iter(self.boundaries(&segmented, states)?);
        all.extend(self.splits(documents, &texts, &encoded)?);
        if !joins.is_empty() {
            let sides = heads.sides(&encoded.vectors, &left, &right)?;
            all.push(self.labels("label", &heads.label_logits(&sides)?, &joins)?);
            all.extend(self.senses(&sides, &joins)?);
        }
        all.extend(self.signals(documents, &rows, states)?);
        Ok(all)
    }

    /// At each token where an EDU could start, whether one does.
    pub fn boundaries(&self, texts: &[Segmented], states: &Tensor) -> Result<Option<Choices>> {
        let mut rows = Vec::new();
        let mut answers = Vec::new();
        for (tokens, firsts, base) in texts {
            for token in (1..tokens.len()).filter(|&token| tokens.starts[token].is_some()) {
                rows.push(base + token);
                answers.push(firsts.binary_search(&token).is_ok().into());
            }
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let votes = self.parser.segmenter.scores(states)?.reshape(((), 1))?;
        let odds = (pick(&votes, rows.iter().map(|row| 2 * row - 2))?
            + pick(&votes, rows.iter().map(|row| 2 * row + 1))?)?;
        let weight = self.recipe.training.segmentation_weight;
        Ok(Some(Choices {
            name: "segmentation",
            weight,
            logits: odds.pad_with_zeros(1, 1, 0)?,
            answers,
        }))
    }

    /// The decoder is led through the tree's spans.
    fn splits(
        &self,
        documents: &[&Example],
        texts: &[Range<usize>],
        encoded: &EduVectors,
    ) -> Result<Option<Choices>> {
        let heads = &self.parser.heads;
        let trees: Vec<usize> = (0..documents.len())
            .filter(|&at| documents[at].tree.is_whole() && texts[at].len() > 2)
            .collect();
        if trees.is_empty() {
            return Ok(None);
        }
        let nodes = trees.iter().flat_map(|&at| {
            documents[at].tree.nodes.iter().map(move |node| (node, texts[at].start))
        });
        let (spans, answers): (Vec<_>, Vec<_>) = nodes
            .map(|(node, base)| (shift(&node.span(), base), (base + node.left.end - 1) as u32))
            .unzip();
        let steps = tile(trees.iter().map(|&at| texts[at].len() - 1));
        let states =
            heads.decode(&encoded.vectors, &pick(&encoded.initial, trees)?, &spans, &steps)?;
        let scores = self
            .parser
            .backend()
            .product(&heads.queries(&states)?, &heads.keys(&encoded.vectors)?)?;
        let edus = scores.dim(1)?;
        let possible = spans
            .iter()
            .flat_map(|span| (0..edus).map(|edu| (span.start..span.end - 1).contains(&edu)));
        Ok(Some(Choices {
            name: "split",
            weight: 1.0,
            logits: masked(&scores, possible)?,
            answers,
        }))
    }

    pub fn labels(&self, name: &'static str, logits: &Tensor, joins: &[Join]) -> Result<Choices> {
        let possible =
            joins.iter().flat_map(|join| self.examples.label_masks[join.corpus].iter().copied());
        let answers = joins.iter().map(|join| join.label as u32).collect();
        Ok(Choices { name, weight: 1.0, logits: masked(logits, possible)?, answers })
    }

    /// A sense competes with the others of its label.
    pub fn senses(&self, sides: &Sides, joins: &[Join]) -> Result<Option<Choices>> {
        let config = &self.parser.config;
        let mut rows = Vec::new();
        let mut possible = Vec::new();
        let mut answers = Vec::new();
        for (row, join) in joins.iter().enumerate() {
            let rivals = config.senses_of(&config.labels[join.label]);
            if let Some(&sense) =
                rivals.iter().find(|&&at| Some(&*config.senses[at].name) == join.sense)
            {
                rows.push(row);
                answers.push(sense as u32);
                possible.extend((0..config.senses.len()).map(|at| rivals.contains(&at)));
            }
        }
        let labels = joins.iter().map(|join| &config.labels[join.label]);
        let Some(logits) = self
            .parser
            .heads
            .sense_logits(sides, labels.map(|label| label.nuclearity))?
            .filter(|_| !rows.is_empty())
        else {
            return Ok(None);
        };
        let logits = masked(&pick(&logits, rows)?, possible)?;
        Ok(Some(Choices { name: "sense", weight: DETAIL_WEIGHT, logits, answers }))
    }

    /// Each word chooses among the nodes above it and none, whose logit is zero.
    fn signals(
        &self,
        documents: &[&Example],
        rows: &[Range<usize>],
        states: &Tensor,
    ) -> Result<Option<Choices>> {
        let Some(head) = &self.parser.signals else { return Ok(None) };
        let scores = head.scores(states)?;
        let columns = scores.dim(1)?;
        let mut features = Vec::new();
        let mut possible = Vec::new();
        let mut answers = Vec::new();
        let mut nodes = 0;
        for (Example { tree, tokens, .. }, rows) in
            documents.iter().zip(rows).filter(|(own, _)| own.has_signals)
        {
            nodes += tree.nodes.len();
            let candidates = Candidates::new(tree, &self.parser.config.labels);
            for token in 0..tokens.len() {
                let Some(word) = word(&tree.text, tokens, token) else { continue };
                let own: Vec<_> = candidates.at(word.start).collect();
                let marked = own.iter().position(|candidate| {
                    tree.nodes[candidate.node]
                        .signals
                        .iter()
                        .any(|signal| signal.contains(&word.start))
                });
                answers.push(marked.unwrap_or(REACH) as u32);
                for candidate in (0..REACH).map(|at| own.get(at)) {
                    let own = candidate.map_or([0; 3], |candidate| candidate.features);
                    features.extend(own.map(|feature| (rows.start + token) * columns + feature));
                    possible.push(candidate.is_some());
                }
            }
        }
        if nodes == 0 {
            return Ok(None);
        }
        let logits =
            pick(&scores.flatten_all()?, features)?.reshape((answers.len(), REACH, 3))?.sum(2)?;
        Ok(Some(Choices {
            name: "signal",
            // Summed over words and averaged over nodes, it is on the scale of the other losses.
            weight: DETAIL_WEIGHT * answers.len() as f64 / nodes as f64,
            logits: masked(&logits, possible)?.pad_with_zeros(1, 0, 1)?,
            answers,
        }))
    }
}

fn masked(logits: &Tensor, possible: impl IntoIterator<Item = bool>) -> Result<Tensor> {
    let mask = possible.into_iter().map(|possible| if possible { 0.0 } else { IMPOSSIBLE });
    Ok((logits + Tensor::from_iter(mask, logits.device())?.reshape(logits.shape())?)?)
}

fn shift(range: &Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}
