//! DMRST's three losses: where EDUs end, where spans split, and what joins their halves.

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::loss::cross_entropy;
use candle_nn::ops::log_softmax;
use rand::Rng;

use super::examples::{Example, Examples, PairExample};
use crate::corpus::Recipe;
use crate::models::dmrst::{EduVectors, Pair, Parser, Tokens, pick, tile};
use crate::train::noise::{dropout, hide_some};
use crate::train::{Terms, binary_cross_entropy};

pub struct Losses<'a, R> {
    pub parser: &'a Parser,
    pub recipe: &'a Recipe,
    pub examples: &'a Examples<'a>,
    pub random: R,
}

impl<R: Rng> Losses<'_, R> {
    pub fn documents(&mut self, documents: &[&Example]) -> Result<Terms> {
        let (parser, heads) = (self.parser, &self.parser.heads);
        let mut inputs: Vec<Tokens> =
            documents.iter().map(|document| document.tokens.clone()).collect();
        for tokens in &mut inputs {
            self.hide_some(tokens);
            if self.random.random_bool(self.recipe.training.paragraph_dropout) {
                tokens.after_break.fill(false);
            }
        }
        let states = self
            .dropout(&parser.encode(
                inputs.iter().flat_map(|tokens| parser.stretches(tokens, tokens.len())),
            )?)?;
        let rows = tile(inputs.iter().map(Tokens::len));
        let texts = tile(documents.iter().map(|document| document.firsts.len()));

        let (mut edus, mut boundaries, mut labelled) =
            (Vec::new(), Boundaries::default(), Vec::new());
        for ((document, rows), text) in documents.iter().zip(&rows).zip(&texts) {
            edus.extend(
                (0..text.len()).map(|edu| shift(&document.token_span(edu..edu + 1), rows.start)),
            );
            if self.recipe.corpora[document.corpus].segmentation {
                boundaries.add(&document.tokens, &document.firsts, rows.start);
            }
            for node in &document.tree.nodes {
                if let Some(&label) = self.examples.label_ids.get(&node.label) {
                    labelled.push((
                        (shift(&node.left, text.start), shift(&node.right, text.start)),
                        (document.corpus, label),
                    ));
                }
            }
        }
        let mut encoded = heads.edu_vectors(&heads.edu_tokens(&states, &edus)?, &texts)?;
        encoded.vectors = self.dropout(&encoded.vectors)?;

        let mut terms = boundaries.loss(self, &states)?;
        terms.extend(self.splits(documents, &texts, &encoded)?.map(|loss| ("split", 1.0, loss)));
        if !labelled.is_empty() {
            let ((left, right), targets): ((Vec<_>, Vec<_>), Vec<_>) = labelled.into_iter().unzip();
            terms.push((
                "label",
                1.0,
                self.labels(&heads.label_logits(&encoded.vectors, &left, &right)?, &targets)?,
            ));
        }
        Ok(terms)
    }

    pub fn pairs(&mut self, examples: &[PairExample]) -> Result<Terms> {
        let mut pairs: Vec<Pair> = examples.iter().map(|example| example.pair.clone()).collect();
        pairs.iter_mut().for_each(|pair| self.hide_some(&mut pair.tokens));
        let pairs: Vec<&Pair> = pairs.iter().collect();
        let states = self.dropout(&self.parser.encode(self.parser.pair_stretches(&pairs))?)?;
        let mut boundaries = Boundaries::default();
        for (example, rows) in examples.iter().zip(tile(pairs.iter().map(|pair| pair.tokens.len())))
        {
            if self.recipe.corpora[example.corpus].segmentation && !example.pair.incremental {
                boundaries.add(&example.pair.tokens, &example.firsts, rows.start);
            }
        }
        let targets: Vec<_> =
            examples.iter().map(|example| (example.corpus, example.label)).collect();
        let logits = self.parser.pair_logits(&states, &pairs)?;
        let mut terms = vec![("pair", 1.0, self.labels(&logits, &targets)?)];
        terms.extend(boundaries.loss(self, &states)?);
        terms.extend(self.distillation(examples, &logits)?.map(|loss| ("distillation", 1.0, loss)));
        Ok(terms)
    }

    /// How far the incremental view's `logits` are from the full view's on the same pairs.
    fn distillation(&self, examples: &[PairExample], logits: &Tensor) -> Result<Option<Tensor>> {
        let rows: Vec<usize> =
            (0..examples.len()).filter(|&row| examples[row].pair.incremental).collect();
        if rows.is_empty() || self.recipe.pairs.distillation == 0.0 {
            return Ok(None);
        }
        let full: Vec<Pair> = rows
            .iter()
            .map(|&row| Pair { incremental: false, ..examples[row].pair.clone() })
            .collect();
        let full: Vec<&Pair> = full.iter().collect();
        let states = self.parser.encode(self.parser.pair_stretches(&full))?;
        let taught = log_softmax(&self.parser.pair_logits(&states, &full)?.detach(), 1)?;
        let learned = log_softmax(&pick(logits, rows)?, 1)?;
        let divergence = (taught.exp()? * (taught - learned)?)?.sum(1)?.mean(0)?;
        Ok(Some((divergence * self.recipe.pairs.distillation)?))
    }

    /// The decoder is led through the gold spans.
    fn splits(
        &self,
        documents: &[&Example],
        texts: &[Range<usize>],
        encoded: &EduVectors,
    ) -> Result<Option<Tensor>> {
        let trees: Vec<usize> = (0..documents.len())
            .filter(|&at| documents[at].tree.is_whole() && texts[at].len() > 2)
            .collect();
        if trees.is_empty() {
            return Ok(None);
        }
        let nodes = trees.iter().flat_map(|&at| {
            documents[at].tree.nodes.iter().map(move |node| (node, texts[at].start))
        });
        let (spans, cuts): (Vec<_>, Vec<_>) = nodes
            .map(|(node, base)| (shift(&node.span(), base), (base + node.left.end - 1) as u32))
            .unzip();
        let steps = tile(trees.iter().map(|&at| texts[at].len() - 1));
        let states = self.parser.heads.decode(
            &encoded.vectors,
            &pick(&encoded.initial, trees)?,
            &spans,
            &steps,
        )?;
        let (queries, keys) =
            (self.parser.heads.queries(&states)?, self.parser.heads.keys(&encoded.vectors)?);
        let scores = self.parser.backend().product(&queries, &keys)?;
        let edus = scores.dim(1)?;
        let mask = spans.iter().flat_map(|span| {
            (0..edus)
                .map(|edu| if (span.start..span.end - 1).contains(&edu) { 0.0 } else { -1e4_f32 })
        });
        let mask = Tensor::from_iter(mask, scores.device())?.reshape(scores.shape())?;
        Ok(Some(cross_entropy(&(&scores + mask)?, &Tensor::new(cuts, scores.device())?)?))
    }

    /// `targets` are each row's corpus and label.
    fn labels(&self, logits: &Tensor, targets: &[(usize, usize)]) -> Result<Tensor> {
        let mask = targets
            .iter()
            .flat_map(|&(corpus, _)| self.examples.label_masks[corpus].iter().copied());
        let mask = Tensor::from_iter(mask, logits.device())?.reshape(logits.shape())?;
        let labels =
            Tensor::from_iter(targets.iter().map(|&(_, label)| label as u32), logits.device())?;
        Ok(cross_entropy(&(logits + mask)?, &labels)?)
    }

    fn hide_some(&mut self, tokens: &mut Tokens) {
        let share = self.recipe.training.token_dropout;
        hide_some(tokens, self.parser.mask_token(), share, &mut self.random);
    }

    fn dropout(&mut self, x: &Tensor) -> Result<Tensor> {
        dropout(x, self.recipe.training.dropout, &mut self.random)
    }
}

/// The rows at which an EDU could start, and whether one does.
#[derive(Default)]
struct Boundaries {
    rows: Vec<usize>,
    targets: Vec<u32>,
}

impl Boundaries {
    fn add(&mut self, tokens: &Tokens, firsts: &[usize], base: usize) {
        for token in (1..tokens.len()).filter(|&token| tokens.starts[token].is_some()) {
            self.rows.push(base + token);
            self.targets.push(firsts.binary_search(&token).is_ok().into());
        }
    }

    fn loss<R>(self, losses: &Losses<R>, states: &Tensor) -> Result<Terms> {
        if self.rows.is_empty() {
            return Ok(Terms::new());
        }
        let votes = losses.parser.segmenter.scores(states)?.reshape(((), 1))?;
        let odds = (pick(&votes, self.rows.iter().map(|row| 2 * row - 2))?
            + pick(&votes, self.rows.iter().map(|row| 2 * row + 1))?)?;
        let weight = losses.recipe.training.segmentation_weight;
        Ok(vec![("segmentation", weight, binary_cross_entropy(&odds, self.targets)?)])
    }
}

fn shift(range: &Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}
