//! Asking in plain words, and the table of openings from `rhetor train openings` to a completion.

use serde_json::{Value, json};

use crate::steering::{choices, server, text};
use crate::support::*;

/// What `/parse` makes of a prompt and a choice.
fn node(server: &Server, prompt: &str, choice: &Value) -> Value {
    server.post("/parse", &json!({"edus": [prompt, text(choice)]})).json()["nodes"][0].take()
}

#[test]
fn a_plain_name_or_a_sense_gets_what_parse_then_finds() {
    let server = server();
    let prompt = "The road was flooded,";
    let names = ["cause", "Result", "adversative-concession"];
    let found = choices(&server, json!({"prompt": prompt, "relation": names}));
    let read = |at: usize| {
        let node = node(&server, prompt, &found[at]);
        assert_eq!(found[at]["satisfied"], true, "{found:?}");
        format!("{} {}", node["relation"], node["sense"]).replace('"', "")
    };
    assert!(found.iter().map(|choice| &choice["relation"]).eq(&["Cause", "result", names[2]]));
    assert_eq!(read(0), "Cause_NS causal-cause");
    assert!(["Cause_NS causal-result", "Cause_SN causal-cause"].contains(&&read(1)[..]));
    assert_eq!(read(2), "Contrast_NS adversative-concession");

    let relations = server.get("/relations").json()["relations"].take();
    let listed =
        relations.as_array().unwrap().iter().flat_map(|own| own["names"].as_array().unwrap());
    let listed = Vec::from_iter(listed.map(|name| name.as_str().unwrap()));
    let all = "cause result reason purpose condition concession contrast example evidence manner time sequence summary";
    assert!(all.split(' ').all(|name| listed.contains(&name)), "{listed:?}");
    let example = json!({"prompt": "Many fruits are rich in fibre.", "relation": "example"});
    assert_eq!(choices(&server, example)[0]["opening"], "For example,");
}

#[test]
fn a_callers_openings_are_used_as_written_or_refused_by_name() {
    let server = server();
    let openings = ["On the other hand,", "Yet"];
    let fields = json!({"prompt": "The flat is small.", "relation": "contrast", "openings": openings, "n": 3});
    for choice in choices(&server, fields) {
        let opening = choice["opening"].as_str().unwrap();
        assert!(
            openings.contains(&opening) && text(&choice).starts_with(&format!(" {opening} ")),
            "{choice}"
        );
    }
    for (openings, strategy, field) in [
        (json!([]), "search", "openings: list 1 to"),
        (json!(["Yet", " "]), "search", "openings[1]:"),
        (json!(["Yet"]), "paper", "openings: paper"),
    ] {
        let reply = server.post(
            "/complete",
            &json!({"prompt": "So,", "openings": openings, "strategy": strategy}),
        );
        assert!(reply.status == 422 && reply.body.contains(field), "{}", reply.body);
    }
}

#[test]
fn openings_come_from_the_prompts_language() {
    let server = server();
    for (prompt, expected) in
        [("Nous sommes restés à la maison,", "mais"), ("Wir sind zu Hause geblieben,", "aber")]
    {
        let fields = json!({"prompt": prompt, "relation": "contrast", "trace": true, "max_tokens": 4, "top_k": 8});
        let weighed = choices(&server, fields)[0]["trace"][0]["candidates"].take();
        assert!(
            weighed.as_array().unwrap().iter().any(|own| text(own).trim() == expected),
            "{weighed}"
        );
    }
}

#[test]
fn a_learned_table_steers_and_a_relation_that_it_lacks_still_holds() {
    let folder = scratch("openings");
    let document = |noun| {
        let edus = json!([{"text": "We left,", "start": 0}, {"text": format!("owing to {noun}."), "start": 9}]);
        let nodes =
            json!([{"left": [0, 0], "right": [1, 1], "relation": "Cause_NS", "sense": null}]);
        format!("{}\r\n\r\n", json!({"edus": edus, "nodes": nodes}))
    };
    let documents = ["rain", "snow", "fog", "work", "ice"].map(document).concat();
    let parsed = write(&folder, "EN.jsonl", format!("\u{feff}{}", documents.repeat(3)));
    let table = folder.join("table.json").display().to_string();
    succeeds(&mut rhetor(&["train", "openings", &parsed, "-o", &table]));

    let complete = |table: &str| {
        let mut command =
            rhetor(&["complete", "We stayed at home,", "-r", "Cause_NS,contrast", "--trace"]);
        command.args(["--model", MODEL, "--openings", table]);
        command
    };
    let answer: Value = serde_json::from_str(&succeeds(&mut complete(&table))).unwrap();
    let weighed = answer["choices"][0]["trace"][0]["candidates"].as_array().unwrap();
    assert!(weighed.iter().any(|own| text(own) == " owing to"), "{weighed:?}");
    assert_eq!(answer["choices"][1]["satisfied"], true);

    fails(
        &mut complete(&write(&folder, "later.json", r#"{"format": 2}"#)),
        &["later.json", "upgrade"],
    );
    fails(&mut rhetor(&["train", "openings", &table, "-o", &parsed]), &["line 1 of", "table.json"]);
    let few = write(&folder, "fr.jsonl", document("rain"));
    fails(&mut rhetor(&["train", "openings", &few, "-o", &table]), &["of fr", "parse more text"]);
}
