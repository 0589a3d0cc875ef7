//! The networks against candle-transformers on small random weights, and against Hugging Face
//! transformers on the real ones.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama;
use rhetor::models::dmrst::{CachedPair, Pair, Parsed, Parser, Text};
use rhetor::models::embedded::BUNDLED;
use rhetor::models::{Decoder, Encoder, EncoderBatch, KvCache, Prefix, Source};
use rhetor::ops::tile;
use rhetor::ops::{Backend, Precision};

use crate::support::*;
use crate::training::TINY_PARSER;

fn largest_gap(left: &[f32], right: &[f32]) -> f32 {
    assert_eq!(left.len(), right.len());
    assert!(left.iter().all(|value| value.is_finite()));
    left.iter().zip(right).map(|(left, right)| (left - right).abs()).fold(0.0, f32::max)
}

fn stored(folder: &str) -> VarBuilder<'static> {
    let tensors =
        candle_core::safetensors::load(Path::new(folder).join("model.safetensors"), &Device::Cpu);
    VarBuilder::from_tensors(tensors.unwrap(), DType::F32, &Device::Cpu)
}

fn encode(backend: &Backend, spec: &str, sequences: &[Vec<u32>]) -> Tensor {
    let mut batch = EncoderBatch::default();
    for ids in sequences {
        batch.push(ids, ids.len());
    }
    Encoder::load(backend, &Source::new(spec).unwrap(), None, None)
        .unwrap()
        .forward(batch, None)
        .unwrap()
}

fn sequences() -> Vec<Vec<u32>> {
    [1, 9, 70]
        .iter()
        .map(|&length| (0..length).map(|at| 5 + (at * 7919 + length) % 40_000).collect())
        .collect()
}

#[test]
fn a_packed_encoder_batch_matches_candle_transformers() {
    let oracle = oracle_encoder(stored(&TINY_ENCODER));
    let alone = |ids: &Vec<u32>| {
        let ids = Tensor::new(&ids[..], &Device::Cpu).unwrap().unsqueeze(0).unwrap();
        values(
            &oracle
                .forward(
                    &ids,
                    &ids.ones_like().unwrap(),
                    &ids.zeros_like().unwrap(),
                    None,
                    None,
                    None,
                )
                .unwrap(),
        )
    };
    let expected: Vec<f32> = sequences().iter().flat_map(alone).collect();
    for backend in fused(Precision::F32).chain([plain()]) {
        assert!(
            largest_gap(&values(&encode(&backend, &TINY_ENCODER, &sequences())), &expected) < 1e-4
        );
    }
}

#[test]
fn forked_sequences_of_different_lengths_match_candle_transformers() {
    let oracle = llama::Llama::load(stored(&TINY_MODEL), &llama_config()).unwrap();
    let expected = |ids: &[u32]| {
        let mut cache =
            llama::Cache::new(false, DType::F32, &llama_config(), &Device::Cpu).unwrap();
        values(
            &oracle
                .forward(
                    &Tensor::new(ids, &Device::Cpu).unwrap().unsqueeze(0).unwrap(),
                    0,
                    &mut cache,
                )
                .unwrap(),
        )
    };
    for backend in fused(Precision::F32).chain([plain()]) {
        let model = Decoder::load(&backend, &Source::new(&TINY_MODEL).unwrap()).unwrap();
        let mut cache = KvCache::default();
        let mut lines = vec![(Prefix::default(), Vec::new()); 3];
        // The long second round makes the cache grow, and the third reuses rows that were freed.
        for round in [
            sequences(),
            vec![vec![7], vec![8; 260], vec![9]],
            vec![vec![10], vec![11, 12], vec![13; 5]],
        ] {
            let mut batch: Vec<_> =
                lines.iter_mut().zip(&round).map(|((prefix, _), ids)| (prefix, &ids[..])).collect();
            let logits = model.logits(&model.read(&mut cache, &mut batch).unwrap()).unwrap();
            for (((_, read), ids), rows) in
                lines.iter_mut().zip(&round).zip(tile(round.iter().map(Vec::len)))
            {
                read.extend(ids);
                assert!(
                    largest_gap(&values(&logits.get(rows.end - 1).unwrap()), &expected(read))
                        < 1e-4
                );
            }
            lines[1] = lines[2].clone();
        }
    }
}

/// Compares `run` on three texts with the outputs that `tests/oracles/snapshot.py` recorded.
fn assert_matches_transformers(output: &str, run: impl FnOnce(&Backend, &[Vec<u32>]) -> Tensor) {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/oracles/transformers.safetensors");
    let snapshot: HashMap<String, Tensor> =
        candle_core::safetensors::load(file, &Device::Cpu).unwrap();
    let part = |text: usize, name: &str| &snapshot[&format!("{output}.{text}.{name}")];
    let numbers =
        |text, name| part(text, name).to_dtype(DType::U32).unwrap().to_vec1::<u32>().unwrap();
    let sequences: Vec<Vec<u32>> = (0..3).map(|text| numbers(text, "ids")).collect();
    let actual = run(&fused(Precision::F32).next().unwrap(), &sequences);
    for (text, rows) in tile(sequences.iter().map(Vec::len)).into_iter().enumerate() {
        let all = values(&actual.narrow(0, rows.start, rows.len()).unwrap());
        let sampled: Vec<f32> =
            all.into_iter().step_by(numbers(text, "step")[0] as usize).collect();
        let gap = largest_gap(&sampled, &values(part(text, "values")));
        println!("{output} of text {text} is within {gap:e}");
        assert!(gap < 1e-3);
    }
}

#[test]
fn the_real_encoder_matches_transformers() {
    assert_matches_transformers("last_hidden_state", |backend, sequences| {
        encode(backend, ENCODER, sequences)
    });
}

#[test]
fn the_real_language_model_matches_transformers() {
    assert_matches_transformers("logits", |backend, sequences| {
        let model = Decoder::load(backend, &Source::new(MODEL).unwrap()).unwrap();
        let mut prefixes = vec![Prefix::default(); sequences.len()];
        let mut batch: Vec<_> =
            prefixes.iter_mut().zip(sequences.iter().map(Vec::as_slice)).collect();
        model.logits(&model.read(&mut KvCache::default(), &mut batch).unwrap()).unwrap()
    });
}

#[test]
fn the_gpu_code_parses_and_judges_as_the_fused_kernels_do() {
    let run = |backend: Backend| {
        let parser = Parser::load(&backend, BUNDLED, None).unwrap();
        let text = |text: String| {
            Text::plain(text.clone(), parser.tokenizer().tokenise(&text, &[]).unwrap())
        };
        let pair = |incremental| Pair { tokens: text(prose(2, 3)).tokens, split: 6, incremental };
        let pair_scores = parser.judge(&[&pair(false), &pair(true)]).unwrap();
        (
            parser.parse(vec![text(prose(20, 1)), text("Yes".into()), text(prose(2, 2))]).unwrap(),
            pair_scores,
        )
    };
    let (trees, pair_scores) = run(plain());
    let (expected_trees, expected_scores) = run(fused(Precision::F32).next().unwrap());
    for (Parsed { tree, .. }, Parsed { tree: expected, .. }) in trees.iter().zip(&expected_trees) {
        assert_eq!(tree.edus, expected.edus);
        for (node, expected) in tree.nodes.iter().zip(&expected.nodes) {
            assert_eq!(
                (&node.left, &node.right, &node.label, &node.sense, &node.signals),
                (
                    &expected.left,
                    &expected.right,
                    &expected.label,
                    &expected.sense,
                    &expected.signals
                )
            );
        }
    }
    for (scores, expected) in pair_scores.iter().zip(&expected_scores) {
        assert!(largest_gap(&scores.probabilities, &expected.probabilities) < 1e-3);
    }
    assert_ne!(pair_scores[0].probabilities, pair_scores[1].probabilities);
}

#[test]
fn the_cached_incremental_view_equals_the_masked_one_however_it_is_reached() {
    for (backend, tolerance) in [(fused(Precision::F32).next().unwrap(), 0.0), (plain(), 1e-4)] {
        let parser = Parser::load(&backend, BUNDLED, None).unwrap();
        let mut cache = KvCache::default();
        for left in ["We stayed at home,", "We stayed at home.\n\n"] {
            let pair = |right: &str| {
                let tokens = parser.tokenizer().tokenise(&format!("{left}{right}"), &[]).unwrap();
                Pair { split: tokens.at([left.len()])[0], tokens, incremental: true }
            };
            let mut read = |cached: CachedPair| {
                // A pair in the full view shares the pass, and neither changes the other.
                let full = Pair { incremental: false, ..pair(" but we ran, and they hid.") };
                let mut batch = [full.clone().into(), cached];
                let pair_scores = parser.judge_cached(&mut cache, &mut batch).unwrap();
                let shared = pair_scores[0].as_ref().unwrap();
                let alone = &parser.judge(&[&full]).unwrap()[0];
                assert!(largest_gap(&shared.probabilities, &alone.probabilities) <= tolerance);
                assert_eq!(shared.boundaries, alone.boundaries);
                (
                    batch[1].clone(),
                    pair_scores[1].clone().map_or(Vec::new(), |own| own.probabilities),
                )
            };
            let (start, _) = read(CachedPair::left_of(&pair(" if")));
            let mut last = start.clone();
            for right in
                [" bec", " because", " because it snowed all day", " because it was", " but"]
            {
                let (cached, stepwise) = read(last.towards(&pair(right)).unwrap());
                assert!(
                    largest_gap(&stepwise, &read(start.towards(&pair(right)).unwrap()).1)
                        <= tolerance
                );
                assert!(
                    largest_gap(
                        &stepwise,
                        &parser.judge(&[&pair(right)]).unwrap()[0].probabilities
                    ) < 1e-3
                );
                last = cached;
            }
        }
    }
}

#[test]
fn a_text_that_is_cut_by_the_slices_of_a_batch_keeps_its_tree() {
    let parser = Parser::load(&fused(Precision::Int8).next().unwrap(), &TINY_PARSER, None).unwrap();
    let text = |edus: usize| {
        let mut tree = rhetor::rst::Tree::default();
        (0..edus).for_each(|seed| tree.push_edu(" ", &prose(1, seed as u64)));
        Text {
            outline: Default::default(),
            tokens: parser.tokenizer().tokenise(&tree.text, &[]).unwrap(),
            text: tree.text,
            given: Some(tree.edus),
        }
    };
    assert_eq!(
        parser.parse(vec![text(1020), text(9), text(3)]).unwrap()[1].tree,
        parser.parse(vec![text(9)]).unwrap()[0].tree
    );
}
