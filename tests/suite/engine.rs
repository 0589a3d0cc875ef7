//! Faults inside the engine, through the library.

use std::path::Path;
use std::sync::mpsc;

use candle_core::{Device, Tensor};
use futures::executor::block_on;
use futures::future::join3;
use rhetor::{CompleteRequest, Engine, Error, Limits, Steering};

use crate::support::*;
use crate::training::TINY_PARSER;

fn start(model: &str) -> Engine {
    let limits = Limits { max_step_seconds: 1, ..Limits::default() };
    let builder = Engine::builder().model(model).parser(&TINY_PARSER).without_syntax();
    builder
        .limits(limits)
        .steering(Steering { max_tokens: 4, ..Steering::default() })
        .build()
        .unwrap()
}

fn request(prompt: &str) -> CompleteRequest {
    CompleteRequest { prompt: prompt.to_owned(), ..CompleteRequest::default() }
}

#[test]
fn a_panic_or_a_nan_fails_its_own_request_alone() {
    const WORDS: &str = "model.embed_tokens.weight";
    let folder = scratch("poisoned");
    let original = Path::new(&*TINY_MODEL);
    for name in ["config.json", "tokenizer.json"] {
        std::fs::copy(original.join(name), folder.join(name)).unwrap();
    }
    let sound = start(&TINY_MODEL);
    let token = sound.models().language.as_ref().unwrap().encode("Poison").unwrap()[0] as usize;
    let tensors =
        candle_core::safetensors::load(original.join("model.safetensors"), &Device::Cpu).unwrap();
    tensors[WORDS]
        .slice_set(&Tensor::full(f32::NAN, (1, 24), &Device::Cpu).unwrap(), 0, token)
        .unwrap();
    candle_core::safetensors::save(&tensors, folder.join("model.safetensors")).unwrap();

    let engine = start(folder.to_str().unwrap());
    let expected = block_on(sound.complete(request("It rained,"))).unwrap().choices.remove(0).text;
    for _ in 0..2 {
        let panicking = engine.complete_with(request("It rained,"), |_, _| panic!("on purpose"));
        let (poisoned, panicked, neighbour) = block_on(join3(
            engine.complete(request("Poison,")),
            panicking.unwrap(),
            engine.complete(request("It rained,")),
        ));
        assert!(matches!((poisoned, panicked), (Err(Error::Internal(_)), Err(Error::Internal(_)))));
        assert_eq!(neighbour.unwrap().choices[0].text, expected);
    }
    assert!(engine.is_alive() && engine.requests() == 0);
}

#[test]
fn an_engine_that_is_stuck_in_a_step_is_not_alive() {
    let engine = start(&TINY_MODEL);
    let (release, released) = mpsc::channel::<()>();
    let stuck =
        engine.complete_with(request("It rained,"), move |_, _| released.recv().unwrap()).unwrap();

    eventually(|| !engine.is_alive());
    release.send(()).unwrap();
    stuck.wait().unwrap();
    eventually(|| engine.is_alive());
}
