//! The dependency parser's losses: tags, heads, relations, marks and sentence ends.

use anyhow::Result;
use candle_core::Tensor;
use candle_nn::loss::cross_entropy;
use rand::RngExt;

use super::Recipe;
use crate::models::syntax::Syntax;
use crate::ops::pick;
use crate::ops::tile;
use crate::punct::Sentence;
use crate::train::Terms;
use crate::train::noise::{dropout, hide_some};

/// Each passage is sentences that are read together.
pub fn terms(
    syntax: &Syntax,
    recipe: &Recipe,
    passages: &[&[Sentence]],
    random: &mut impl RngExt,
) -> Result<Terms> {
    let settings = &recipe.training;
    let config = &syntax.config;
    let heads = &syntax.heads;
    let mut tokenizer = syntax.tokenizer();
    let mut inputs = Vec::new();
    let mut sentences = Vec::new();
    // The words that follow another of their passage, and whether each starts a sentence.
    let mut inner = Vec::new();
    let mut starts = Vec::new();
    let mut rows_so_far = 0;
    for passage in passages {
        let [lowers, merges] = [recipe.passages.lower_case, recipe.passages.as_written]
            .map(|share| random.random_bool(share));
        let own: Vec<Sentence> =
            passage.iter().map(|one| if merges { one.as_written() } else { one.clone() }).collect();
        let forms = own.iter().flat_map(|one| &one.words).map(|word| &word.token.form);
        let forms = forms.map(|form| if lowers { form.to_lowercase() } else { form.clone() });
        let mut input = syntax.passage(&mut tokenizer, forms)?;

        hide_some(&mut input.tokens, syntax.mask_token(), settings.token_dropout, random);
        if own.len() > 1 {
            inner.extend(rows_so_far + 1..rows_so_far + input.words.len());
            let firsts = own.iter().flat_map(|one| (0..one.words.len()).map(|word| word == 0));
            starts.extend(firsts.skip(1).map(u32::from));
        }
        rows_so_far += input.words.len();
        inputs.push(input);
        sentences.extend(own);
    }
    let states = syntax.states(&inputs)?;
    let features = heads.features(&dropout(&states, settings.dropout, random)?)?;

    let rows = tile(sentences.iter().map(|sentence| sentence.words.len()));
    let words = || sentences.iter().flat_map(|sentence| &sentence.words);
    let mut governors = Vec::new();
    let mut mask = Vec::new();
    for (sentence, own) in sentences.iter().zip(&rows) {
        for (word, row) in sentence.words.iter().zip(own.clone()) {
            governors.push(word.head.map_or(row, |head| own.start + head));
            mask.extend(
                (0..rows_so_far).map(|head| if own.contains(&head) { 0.0 } else { -1e4_f32 }),
            );
        }
    }
    let arcs = heads.arcs(&features, &(0..rows_so_far))?;
    let arcs = (&arcs + Tensor::from_vec(mask, arcs.shape(), arcs.device())?)?;
    let place = |names: &[String], name: &String| names.iter().position(|known| known == name);
    let strings = sentences.iter().flat_map(|sentence| {
        (0..sentence.slots.len())
            .map(|slot| config.slots.iter().position(|known| sentence.kinds(slot).eq(known)))
    });
    let tags = words().map(|word| place(&config.tags, &word.tag));
    let relations = words().map(|word| place(&config.relations, &word.relation));
    let weight = settings.segmentation_weight;
    let mut terms = Terms::new();
    let mut add = |name, weight, logits: Tensor, targets: Vec<Option<usize>>| -> Result<()> {
        let known = targets.iter().enumerate().filter_map(|(row, id)| Some((row, (*id)? as u32)));
        let (rows, targets): (Vec<usize>, Vec<u32>) = known.unzip();
        if !rows.is_empty() {
            let targets = Tensor::new(targets, logits.device())?;
            terms.push((name, weight, cross_entropy(&pick(&logits, rows)?, &targets)?));
        }
        Ok(())
    };
    add("head", 1.0, arcs, governors.iter().copied().map(Some).collect())?;
    add("tag", 0.5, features.tags.clone(), tags.collect())?;
    add("relation", 1.0, heads.relations(&features, &governors)?, relations.collect())?;
    add("marks", weight, heads.slots(&heads.views(&features, &rows)?)?, strings.collect())?;
    if !inner.is_empty() {
        terms.push((
            "end",
            weight,
            binary_cross_entropy(&heads.starts(&features, &inner)?, starts)?,
        ));
    }
    Ok(terms)
}

/// `odds` is a column of log-odds, and `targets` are ones and zeros.
fn binary_cross_entropy(odds: &Tensor, targets: Vec<u32>) -> Result<Tensor> {
    let logits = Tensor::cat(&[&odds.zeros_like()?, odds], 1)?;
    Ok(candle_nn::loss::cross_entropy(&logits, &Tensor::new(targets, odds.device())?)?)
}
