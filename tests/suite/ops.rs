//! Every fused kernel that this CPU can run, against plain candle, forwards and backwards.

use std::ops::Range;

use candle_core::{DType, Device, Result, Tensor, Var};
use rand::prelude::*;
use rhetor::ops::tile;
use rhetor::ops::{Adapter, Backend, Heads, Norm, Precision, Sequence};

use crate::support::{fused, plain, random, seeded, values};

/// The length of the difference, relative to the length of `expected`.
fn error(actual: &Tensor, expected: &Tensor) -> f32 {
    assert_eq!(actual.dims(), expected.dims());
    let length =
        |tensor: &Tensor| values(tensor).iter().map(|value| value * value).sum::<f32>().sqrt();
    length(&(actual - expected).unwrap()) / length(expected).max(1e-6)
}

type Op<'a> = &'a dyn Fn(&Backend, &[Tensor]) -> Result<Tensor>;

fn assert_forward(inputs: &[Tensor], op: Op) {
    let expected = op(&plain(), inputs).unwrap();
    for backend in fused(Precision::F32) {
        let error = error(&op(&backend, inputs).unwrap(), &expected);
        assert!(error < 1e-5, "{:?} is off by {error} on {inputs:?}", backend.kernels());
    }
}

/// Checks the output, and each input's gradient against both candle's and a finite difference.
fn assert_differentiable(inputs: &[Tensor], op: Op) {
    assert_forward(inputs, op);
    let probe = random(99, op(&plain(), inputs).unwrap().dims());
    let loss = |backend: &Backend, inputs: &[Tensor]| {
        (op(backend, inputs).unwrap() * &probe).unwrap().sum_all().unwrap()
    };
    let gradients = |backend: &Backend| -> Vec<Tensor> {
        let variables: Vec<Tensor> =
            inputs.iter().map(|input| Var::from_tensor(input).unwrap().into_inner()).collect();
        let store = loss(backend, &variables).backward().unwrap();
        variables
            .iter()
            .map(|variable| store.get(variable).expect("a gradient was cut").clone())
            .collect()
    };
    let expected = gradients(&plain());
    for backend in fused(Precision::F32) {
        for (index, (actual, expected)) in gradients(&backend).iter().zip(&expected).enumerate() {
            let error = error(actual, expected);
            assert!(error < 2e-4, "{:?}: gradient {index} is off by {error}", backend.kernels());
            let slope = values(actual).iter().map(|value| value * value).sum::<f32>().sqrt();
            let along = |step: f64| {
                let mut moved = inputs.to_vec();
                moved[index] =
                    (&inputs[index] + actual * (step / f64::from(slope.max(1e-6)))).unwrap();
                loss(&backend, &moved).to_scalar::<f32>().unwrap()
            };
            let measured = (along(0.01) - along(-0.01)) / 0.02;
            assert!(
                (measured - slope).abs() < 0.02 * slope + 0.01,
                "gradient {index}: {slope}, measured {measured}"
            );
        }
    }
}

fn shapes() -> impl Iterator<Item = [usize; 3]> {
    let mut random = seeded(7);
    let drawn = (0..25).map(move |_| {
        [random.random_range(1..70), random.random_range(1..300), random.random_range(1..150)]
    });
    drawn.chain([[1, 960, 320], [200, 3072, 70], [13, 768, 128]])
}

fn project(backend: &Backend, inputs: &[Tensor]) -> Result<Tensor> {
    backend.linear(inputs[1].clone(), Some(inputs[2].clone()), None)?.forward(&inputs[0])
}

fn projection([rows, inputs, outputs]: [usize; 3]) -> [Tensor; 3] {
    [random(1, &[rows, inputs]), random(2, &[outputs, inputs]), random(3, &[outputs])]
}

#[test]
fn f32_products_match_candle() {
    shapes().for_each(|shape| assert_forward(&projection(shape), &project));
}

#[test]
fn int8_products_are_close_and_agree_between_instruction_sets() {
    for inputs in shapes().map(projection) {
        let expected = project(&plain(), &inputs).unwrap();
        let results: Vec<Tensor> =
            fused(Precision::Int8).map(|backend| project(&backend, &inputs).unwrap()).collect();
        for result in &results {
            assert!(
                error(result, &expected) < 0.02,
                "off by {} on {inputs:?}",
                error(result, &expected)
            );
            assert!(error(result, &results[0]) < 1e-3);
        }
    }
}

/// A row's product with itself is the largest sum that its length allows.
#[test]
fn int8_sums_do_not_overflow_on_rows_that_line_up() {
    for width in [64, 200, 768] {
        let eye = Tensor::eye(width, DType::F32, &Device::Cpu).unwrap();
        let rows = Tensor::cat(&[random(4, &[40, width]), eye.neg().unwrap(), eye], 0).unwrap();
        let inputs = [rows.clone(), rows.clone(), random(3, &[rows.dim(0).unwrap()])];
        let expected = project(&plain(), &inputs).unwrap();
        for backend in fused(Precision::Int8) {
            let actual = project(&backend, &inputs).unwrap();
            for row in 0..rows.dim(0).unwrap() {
                // One sum that wrapped would be off by twice its own size.
                let [actual, expected] = [&actual, &expected]
                    .map(|all| values(&all.get(row).unwrap())[row] - values(&inputs[2])[row]);
                assert!((actual / expected - 1.0).abs() < 0.03, "{actual} for {expected}");
            }
        }
    }
}

#[test]
fn one_huge_feature_does_not_drown_the_rest_in_int8() {
    let [x, weight, bias] = projection([16, 768, 64]);
    let spike = |height: f32| {
        Tensor::from_iter((0..768).map(|at| if at == 5 { height } else { 1.0 }), &Device::Cpu)
            .unwrap()
    };
    let inputs =
        [x.broadcast_mul(&spike(60.0)).unwrap(), weight.broadcast_mul(&spike(0.0)).unwrap(), bias];
    for backend in fused(Precision::Int8) {
        // One scale for the unrotated row would be off by 0.06.
        assert!(
            error(&project(&backend, &inputs).unwrap(), &project(&plain(), &inputs).unwrap())
                < 0.03
        );
    }
}

#[test]
fn a_product_row_does_not_depend_on_its_batch() {
    let [x, weight, bias] = projection([61, 200, 90]);
    for backend in fused(Precision::Int8).chain(fused(Precision::F32)) {
        let linear = backend.linear(weight.clone(), Some(bias.clone()), None).unwrap();
        let whole = linear.forward(&x).unwrap();
        for (start, rows) in [(0, 1), (60, 1), (7, 2), (3, 5), (20, 11)] {
            let part = linear.forward(&x.narrow(0, start, rows).unwrap()).unwrap();
            assert_eq!(values(&part), values(&whole.narrow(0, start, rows).unwrap()));
        }
    }
}

#[test]
fn a_nan_spoils_its_own_row_and_no_other() {
    let [x, weight, bias] = projection([3, 70, 9]);
    let mut spoiled = values(&x);
    spoiled[70] = f32::NAN;
    let inputs = [Tensor::from_vec(spoiled, (3, 70), &Device::Cpu).unwrap(), weight, bias];
    for backend in fused(Precision::Int8) {
        let nans: Vec<bool> = values(&project(&backend, &inputs).unwrap())
            .iter()
            .map(|value| value.is_nan())
            .collect();
        assert_eq!(nans, [[false; 9], [true; 9], [false; 9]].concat());
    }
}

#[test]
fn trainable_and_adapted_layers_have_gradients() {
    assert_differentiable(&projection([11, 37, 45]), &project);
    let [x, weight, bias] = projection([11, 37, 45]);
    assert_differentiable(&[x, random(4, &[5, 37]), random(5, &[5, 45])], &|backend, inputs| {
        let adapter = Adapter { down: inputs[1].clone(), up: inputs[2].clone() };
        backend.linear(weight.clone(), Some(bias.clone()), Some(adapter))?.forward(&inputs[0])
    });
}

#[test]
fn norms_match_candle() {
    for (width, biased) in [(7, true), (64, true), (50, false)] {
        let weight = random(1, &[width]);
        let norm = if biased {
            Norm::Layer { weight, bias: random(2, &[width]), epsilon: 1e-5 }
        } else {
            Norm::Rms { weight, epsilon: 1e-5 }
        };
        let inputs = [(random(3, &[9, width]) + 0.5).unwrap(), random(4, &[9, width])];
        assert_differentiable(&inputs, &|backend, inputs| {
            backend.norm(&inputs[0], Some(&inputs[1]), &norm)
        });
        assert_differentiable(&inputs[..1], &|backend, inputs| {
            backend.norm(&inputs[0], None, &norm)
        });
    }
}

#[test]
fn activations_match_candle() {
    assert_differentiable(&[(random(1, &[5, 38]) * 4.0).unwrap()], &|backend, inputs| {
        backend.gelu(&inputs[0])
    });
    let sweep = (Tensor::arange(-10_000f32, 10_000.0, &Device::Cpu).unwrap() / 100.0)
        .unwrap()
        .reshape((2, ()))
        .unwrap();
    assert_forward(std::slice::from_ref(&sweep), &|backend, inputs| backend.gated_silu(&inputs[0]));
    let exact =
        sweep.to_dtype(DType::F64).unwrap().gelu_erf().unwrap().to_dtype(DType::F32).unwrap();
    for backend in fused(Precision::F32) {
        for (actual, exact) in values(&backend.gelu(&sweep).unwrap()).iter().zip(values(&exact)) {
            assert!(
                (actual - exact).abs() < 1e-6 * exact.abs().max(1.0),
                "{actual} is not {exact}"
            );
        }
    }
}

const HEADS: Heads = Heads { query: 4, key_value: 2, size: 10 };

fn attend(backend: &Backend, qkv: &Tensor, sequences: &[(Range<usize>, usize)]) -> Result<Tensor> {
    let sequences =
        sequences.iter().map(|(rows, open)| Sequence::uncached(rows.clone(), *open)).collect();
    backend.attention(qkv, None, &backend.plan_attention(HEADS, sequences)?)
}

#[test]
fn attention_matches_candle_under_every_mask() {
    let sequences = [(0..1, 1), (1..71, 70), (71..80, 0), (80..120, 7)];
    assert_differentiable(&[random(1, &[120, 80])], &|backend, inputs| {
        attend(backend, &inputs[0], &sequences)
    });
}

#[test]
fn attention_does_not_depend_on_the_batch_or_on_what_is_masked() {
    let qkv = random(1, &[60, 80]);
    for backend in fused(Precision::F32) {
        let batched = attend(&backend, &qkv, &[(0..20, 20), (20..60, 9)]).unwrap();
        for length in [9, 10, 40] {
            let alone =
                attend(&backend, &qkv.narrow(0, 20, length).unwrap(), &[(0..length, 9)]).unwrap();
            assert_eq!(values(&alone), values(&batched.narrow(0, 20, length).unwrap()));
        }
    }
}

#[test]
fn attention_through_a_cache_equals_one_causal_pass() {
    let qkv = random(1, &[40, 80]);
    let expected = attend(&plain(), &qkv, &[(0..40, 0)]).unwrap();
    for backend in fused(Precision::F32).chain([plain()]) {
        let cache = Tensor::zeros((100, HEADS.cache_width()), DType::F32, &Device::Cpu).unwrap();
        let parts = tile([33, 1, 6]).into_iter().map(|part| {
            let sequence = Sequence {
                rows: 0..part.len(),
                keys: (0..part.end as u32).map(|at| 99 - 2 * at).collect(),
                open: 0,
            };
            let plan = backend.plan_attention(HEADS, vec![sequence]).unwrap();
            backend
                .attention(&qkv.narrow(0, part.start, part.len()).unwrap(), Some(&cache), &plan)
                .unwrap()
        });
        assert!(error(&Tensor::cat(&parts.collect::<Vec<_>>(), 0).unwrap(), &expected) < 1e-5);
    }
}

#[test]
fn rotary_matches_candle() {
    let inputs = [random(1, &[6, 80]), random(2, &[6, 5]), random(3, &[6, 5])];
    assert_forward(&inputs, &|backend, inputs| {
        backend.rotary(&inputs[0], HEADS, &inputs[1], &inputs[2])
    });
}

#[test]
fn gru_matches_candle_in_both_directions() {
    let weight = (random(2, &[57, 19]) * 0.3).unwrap();
    let inputs = [random(1, &[12, 57]), weight, random(3, &[57]), random(4, &[3, 19])];
    for reverse in [false, true] {
        assert_differentiable(&inputs, &|backend, inputs| {
            let recurrent = backend.linear(inputs[1].clone(), Some(inputs[2].clone()), None)?;
            backend.gru(&inputs[0], &recurrent, &inputs[3], &tile([4, 1, 7]), reverse)
        });
    }
}

#[test]
fn span_reductions_match_candle() {
    let x = [random(1, &[12, 21])];
    assert_differentiable(&x, &|backend, x| backend.span_means(&x[0], &[2..12, 3..4, 5..9]));
    assert_forward(&x, &|backend, x| {
        Tensor::new(backend.span_dots(&x[0].narrow(0, 3, 2)?, &x[0], &[0..12, 4..7])?, &Device::Cpu)
    });
}

#[test]
fn top_matches_a_full_sort() {
    let counts = [1, 64, 700, 2048, 5000, 3];
    for width in [2, 100, 4097, 49_152, 250_880] {
        let mut rows = vec![Vec::from_iter((0..width).map(|at| -(at as f32))); counts.len()];
        let mut random = seeded(width);
        rows.iter_mut().for_each(|row| row.shuffle(&mut random));
        let sorted = rows.iter().zip(counts).map(|(row, count)| {
            let mut all: Vec<(u32, f32)> = (0..).zip(row.iter().copied()).collect();
            all.sort_by(|a, b| b.1.total_cmp(&a.1));
            all.into_iter().take(count).collect::<Vec<_>>()
        });
        let expected: Vec<_> = sorted.collect();
        let x = Tensor::new(rows, &Device::Cpu).unwrap();
        for backend in fused(Precision::F32).take(1).chain([plain()]) {
            assert!(
                backend.top(&x, &counts).unwrap() == expected,
                "{width} {:?}",
                backend.kernels()
            );
        }
    }
}
