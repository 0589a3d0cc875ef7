//! A step's losses: against a treebank's answers, or against a teacher's distributions.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::loss::cross_entropy;
use candle_nn::ops::log_softmax;
use rand::RngExt;

use super::choices::{Choices, Chooser, Join};
use super::examples::{Example, PairExample, Passage};
use crate::models::dmrst::{Pair, Parser, Text};
use crate::ops::pick;
use crate::ops::tile;
use crate::text::Tokens;
use crate::train::Terms;
use crate::train::noise::{dropout, hide_some};

pub struct Losses<'a, R> {
    pub chooser: Chooser<'a>,
    pub random: R,
}

impl<R: RngExt> Losses<'_, R> {
    pub fn documents(&mut self, documents: &[&Example]) -> Result<Terms> {
        self.choices(documents)?.into_iter().map(against_answers).collect()
    }

    /// The teacher parses the passages, and both parsers then weigh every choice on its trees.
    /// Also returns the number of tokens.
    pub fn passages(&mut self, teacher: &Parser, passages: &[&Passage]) -> Result<(Terms, usize)> {
        let mut tokenizer = teacher.tokenizer();
        let mut read = Vec::new();
        for &passage in passages {
            let tokens = tokenizer.tokenise(&passage.text, &[])?;
            read.extend((!tokens.is_empty()).then_some((passage, tokens)));
        }
        if read.is_empty() {
            return Ok((Terms::new(), 0));
        }
        let states = teacher.encode(&teacher.windows(read.iter().map(|(_, tokens)| tokens)))?;
        let texts =
            read.iter().map(|(passage, tokens)| Text::plain(passage.text.clone(), tokens.clone()));
        let parsed = teacher.parse_encoded(texts.collect(), &states)?;
        let examples = read.into_iter().zip(parsed).map(|((passage, tokens), parsed)| Example {
            corpus: passage.corpus,
            firsts: parsed.firsts,
            tree: parsed.tree,
            tokens,
            has_signals: teacher.signals.is_some(),
        });
        let examples: Vec<Example> = examples.collect();
        let examples: Vec<&Example> = examples.iter().collect();
        let taught =
            Chooser { parser: teacher, ..self.chooser }
                .documents(&examples, &states, |x| Ok(x.clone()))?;
        let terms = self.choices(&examples)?.into_iter().filter_map(
            |Choices { name, weight, logits, .. }| {
                let taught = taught.iter().find(|taught| taught.name == name)?;
                Some(divergence(&taught.logits, &logits).map(|loss| (name, weight, loss)))
            },
        );
        Ok((terms.collect::<Result<_>>()?, states.dim(0)?))
    }

    /// The parser's choices, under noise.
    fn choices(&mut self, documents: &[&Example]) -> Result<Vec<Choices>> {
        let Chooser { parser, recipe, .. } = self.chooser;
        let mut inputs: Vec<Tokens> =
            documents.iter().map(|document| document.tokens.clone()).collect();
        for tokens in &mut inputs {
            self.hide_some(tokens);
            if self.random.random_bool(recipe.training.paragraph_dropout) {
                tokens.after_break.fill(false);
            }
        }
        let mut noise = |x: &Tensor| dropout(x, recipe.training.dropout, &mut self.random);
        let states = noise(&parser.encode(&parser.windows(&inputs))?)?;
        self.chooser.documents(documents, &states, noise)
    }

    pub fn pairs(&mut self, examples: &[PairExample]) -> Result<Terms> {
        let Chooser { parser, recipe, .. } = self.chooser;
        let mut pairs: Vec<Pair> = examples.iter().map(|example| example.pair.clone()).collect();
        pairs.iter_mut().for_each(|pair| self.hide_some(&mut pair.tokens));
        let pairs: Vec<&Pair> = pairs.iter().collect();
        let states = parser.encode_pairs(&pairs)?;
        let states = dropout(&states, recipe.training.dropout, &mut self.random)?;
        let mut segmented = Vec::new();
        let mut joins = Vec::new();
        for (example, rows) in examples.iter().zip(tile(pairs.iter().map(|pair| pair.tokens.len())))
        {
            let PairExample { corpus, pair, label, sense, firsts } = example;
            if recipe.corpora[*corpus].segmentation && !pair.incremental {
                segmented.push((&pair.tokens, &firsts[..], rows.start));
            }
            joins.push(Join { corpus: *corpus, label: *label, sense: sense.as_deref() });
        }
        let sides = parser.pair_sides(&states, &pairs)?;
        let logits = parser.heads.label_logits(&sides)?;
        let mut all = vec![self.chooser.labels("pair", &logits, &joins)?];
        all.extend(self.chooser.senses(&sides, &joins)?);
        all.extend(self.chooser.boundaries(&segmented, &states)?);
        let mut terms: Terms = all.into_iter().map(against_answers).collect::<Result<_>>()?;
        let weight = recipe.pairs.distillation;
        terms.extend(
            self.distillation(examples, &logits)?.map(|loss| ("distillation", weight, loss)),
        );
        Ok(terms)
    }

    /// How far the incremental view's `logits` are from the full view's on the same pairs.
    fn distillation(&self, examples: &[PairExample], logits: &Tensor) -> Result<Option<Tensor>> {
        let Chooser { parser, recipe, .. } = self.chooser;
        let rows: Vec<usize> =
            (0..examples.len()).filter(|&row| examples[row].pair.incremental).collect();
        if rows.is_empty() || recipe.pairs.distillation == 0.0 {
            return Ok(None);
        }
        let full: Vec<Pair> = rows
            .iter()
            .map(|&row| Pair { incremental: false, ..examples[row].pair.clone() })
            .collect();
        let full: Vec<&Pair> = full.iter().collect();
        let states = parser.encode_pairs(&full)?;
        let taught = parser.heads.label_logits(&parser.pair_sides(&states, &full)?)?;
        divergence(&taught.detach(), &pick(logits, rows)?).map(Some)
    }

    fn hide_some(&mut self, tokens: &mut Tokens) {
        let Chooser { parser, recipe, .. } = self.chooser;
        hide_some(tokens, parser.mask_token(), recipe.training.token_dropout, &mut self.random);
    }
}

fn against_answers(
    Choices { name, weight, logits, answers }: Choices,
) -> Result<(&'static str, f64, Tensor)> {
    Ok((name, weight, cross_entropy(&logits, &Tensor::new(answers, logits.device())?)?))
}

/// The mean Kullback-Leibler divergence between rows of logits.
fn divergence(taught: &Tensor, learned: &Tensor) -> Result<Tensor> {
    let taught = log_softmax(taught, 1)?;
    Ok((taught.exp()? * (taught - log_softmax(learned, 1)?)?)?.sum(1)?.mean(0)?)
}
