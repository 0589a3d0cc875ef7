//! The ranker, from `rhetor train ranker` to the completion that it chooses.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_ranker_prefers_what_its_raters_did_and_serves_only_its_own_model() {
    let folder = scratch("ranker");
    let prompts = [
        "We left early,",
        "The shop shut,",
        "I sold my car,",
        "She moved away,",
        "The match ended,",
    ];
    let endings = [
        (" but it was late.", 0),
        (" but we did not mind.", 0),
        (" although it was late.", 2),
        (" although we did not mind.", 2),
    ];
    let rate = |prompt| {
        endings.map(|(text, rating)| {
            format!("{}\n", json!({"prompt": prompt, "completion": text, "rating": rating}))
        })
    };
    let ratings = write(&folder, "ratings.jsonl", prompts.map(rate).concat().concat());
    let ranker = folder.join("ranker.safetensors").display().to_string();
    succeeds(&mut rhetor(&["train", "ranker", &ratings, "--model", MODEL, "-o", &ranker]));

    let complete = |model: &str| {
        let mut command = rhetor(&[
            "complete",
            "We stayed at home,",
            "-r",
            "contrast",
            "--json",
            "--model",
            model,
        ]);
        command.args(["--opening=but", "--opening=although"]);
        command
    };
    let opening = |flags: &[&str]| {
        let mut answer: Value =
            serde_json::from_str(&succeeds(complete(MODEL).args(flags))).unwrap();
        answer["choices"][0]["opening"].take()
    };
    assert_eq!([opening(&[]), opening(&["--ranker", &ranker])], ["but", "although"]);
    fails(complete(&TINY_MODEL).args(["--ranker", &ranker]), &["ranks for", "SmolLM2-360M"]);
    std::fs::remove_file(&ranker).unwrap();
    let unrated = write(&folder, "unrated.jsonl", r#"{"prompt": "So,", "completion": " go."}"#);
    fails(
        &mut rhetor(&["train", "ranker", &unrated, "--model", &TINY_MODEL, "-o", &ranker]),
        &["line 1 of", "rating"],
    );
}
