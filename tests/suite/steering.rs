//! The strategies and composition, on the bundled parser and a small language model through HTTP.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, Weak};

use rhetor::models::dmrst::Text;
use serde_json::{Value, json};

use crate::support::*;

const PROMPT: &str = "We stayed at home,";

/// One server for the tests that run together, which stops with the last of them.
pub fn server() -> Arc<Server> {
    static SHARED: Mutex<Weak<Server>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap();
    let server = shared.upgrade().unwrap_or_else(|| Arc::new(Server::start(&["--model", MODEL])));
    *shared = Arc::downgrade(&server);
    server
}

/// The choices for `fields`, with [`PROMPT`] unless they have their own.
pub fn choices(server: &Server, mut fields: Value) -> Vec<Value> {
    fields.as_object_mut().unwrap().entry("prompt").or_insert(PROMPT.into());
    serde_json::from_value(server.post("/complete", &fields).json()["choices"].take()).unwrap()
}

pub fn text(choice: &Value) -> &str {
    choice["text"].as_str().unwrap()
}

/// What `/parse` makes of two texts as two EDUs.
fn scores(server: &Server, left: &str, right: &str) -> Value {
    server.post("/parse", &json!({"edus": [left, right]})).json()["nodes"][0].take()
}

/// Their label's probability in a parse, before it is calibrated.
fn label_probability(left: &str, right: &str) -> f32 {
    let parser = crate::real_text::ENGINE.models().parser().unwrap();
    let text = format!("{left} {right}");
    let tokens = parser.tokenizer().tokenise(&text, &[left.len()]).unwrap();
    let given = Some(vec![0..left.len(), left.len() + 1..text.len()]);
    parser.parse(vec![Text { given, ..Text::plain(text, tokens) }]).unwrap()[0].evidence[0].label
}

#[test]
fn search_finishes_a_sentence_that_parse_agrees_with_after_any_kind_of_prompt() {
    let server = server();
    for (earlier, last) in [
        ("", PROMPT),
        ("", "We stayed at home"),
        ("", "We stayed at home."),
        (
            "The trip was long planned. Dr. Lee had paid for it.\n\nThen the snow came. ",
            "Mr. Lee stayed at home,",
        ),
    ] {
        let prompt = format!("{earlier}{last}");
        for choice in
            choices(&server, json!({"prompt": prompt, "relation": ["Contrast_NN", "Cause_NS"]}))
        {
            assert!(
                choice["satisfied"] == true && choice["finish_reason"] == "sentence",
                "{choice}"
            );
            assert!(
                text(&choice).ends_with(['.', '!', '?']) && text(&choice).split(' ').count() > 3
            );
            // A comma that opens the completion belongs to the first EDU.
            let right = text(&choice).trim_start_matches(',');
            let left = &format!("{last}{}", &text(&choice)[..text(&choice).len() - right.len()]);
            let node = scores(&server, left, right);
            assert_eq!(node["relation"], choice["relation"]);
            let probability = choice["probability"].as_f64().unwrap() as f32;
            assert!((label_probability(left, right) - probability).abs() < 1e-6);
        }
    }
    let after = |prompt| {
        text(&choices(&server, json!({"prompt": prompt, "relation": "cause"}))[0]).to_owned()
    };
    assert_eq!(after("We stayed at home, "), after(PROMPT)[1..]);
    let opening = json!({"prompt": "We stayed at home.\n\n", "relation": "contrast"});
    assert!(text(&choices(&server, opening)[0]).starts_with(char::is_uppercase));
}

#[test]
fn a_choice_is_the_same_alone_in_a_list_and_beside_other_callers() {
    let server = server();
    let relations = ["contrast", "Cause_NS", "Elaboration_NS"];
    for strategy in ["search", "sample", "paper"] {
        let ask = |relation: Value| {
            choices(&server, json!({"relation": relation, "strategy": strategy, "seed": 5}))
        };
        let together = ask(json!(relations));
        assert_eq!(together[0]["relation"], "Contrast");
        std::thread::scope(|scope| {
            scope.spawn(|| server.post("/parse", &json!({"text": prose(40, 1)})).json());
            for (relation, expected) in relations.iter().zip(&together) {
                scope.spawn(move || assert_eq!(&ask(json!(relation))[0], expected));
            }
        });
    }
}

#[test]
fn paper_is_unsteered_once_any_setting_silences_the_parser() {
    let server = server();
    let unsteered = choices(&server, json!({"strategy": "paper"})).remove(0);
    assert!(unsteered["relation"].is_null() && unsteered["satisfied"].is_null());
    let steered = json!({"relation": "Cause_NS", "strategy": "paper"});
    assert_ne!(choices(&server, steered.clone())[0]["text"], unsteered["text"]);
    for (field, value) in
        [("alpha", json!(0)), ("top_k", json!(1)), ("top_p", json!(1e-6)), ("tau", json!(1000))]
    {
        let mut fields = steered.clone();
        fields[field] = value;
        assert_eq!(choices(&server, fields)[0]["text"], unsteered["text"]);
    }
    let short = json!({"prompt": PROMPT, "context": "A storm was coming.", "max_tokens": 2});
    let short = server.post("/complete", &short).json();
    assert!(
        short["choices"][0]["finish_reason"] == "length" && short["usage"]["prompt_tokens"] == 10
    );
}

#[test]
fn several_choices_differ_and_a_seed_repeats_them() {
    let server = server();
    let fields =
        json!({"prompt": PROMPT, "relation": ["contrast", "cause"], "n": 3, "temperature": 0.9});
    let mut first = server.post("/complete", &fields).json();
    let seeded = |seed: u64| {
        let mut fields = fields.clone();
        fields["seed"] = seed.into();
        choices(&server, fields)
    };
    assert_eq!(Value::from(seeded(first["seed"].as_u64().unwrap())), first["choices"].take());
    let sampled = seeded(1);
    let searched = choices(&server, json!({"relation": "cause", "n": 3}));
    assert!(
        sampled
            .iter()
            .map(|choice| &choice["relation"])
            .eq([["Contrast"; 3], ["Cause"; 3]].as_flattened())
    );
    for choices in [sampled, searched] {
        assert_eq!(choices.iter().map(text).collect::<HashSet<_>>().len(), choices.len());
        assert!(choices.iter().all(|choice| choice["satisfied"] == true), "{choices:?}");
    }
}

#[test]
fn a_stream_and_a_trace_both_add_up_to_the_answer() {
    let server = server();
    for strategy in ["search", "paper"] {
        let mut fields =
            json!({"prompt": PROMPT, "relation": ["contrast", "joint"], "strategy": strategy});
        let plain = choices(&server, fields.clone());
        (fields["stream"], fields["trace"]) = (true.into(), true.into());
        let reply = server.post("/complete", &fields);
        let [("delta", first), ("delta", second), ("done", done)] = &reply.events()[..] else {
            panic!("{}", reply.body)
        };
        assert_ne!(first["index"], second["index"]);
        for delta in [first, second] {
            let index = delta["index"].as_u64().unwrap() as usize;
            assert_eq!(
                (text(delta), text(&done["choices"][index])),
                (text(&plain[index]), text(delta))
            );
            let steps = done["choices"][index]["trace"].as_array().unwrap();
            let chosen = |step: &Value| {
                text(&step["candidates"][step["chosen"].as_u64().unwrap() as usize]).to_owned()
            };
            assert!(steps.iter().map(chosen).collect::<String>().starts_with(text(delta)));
            let rival = &steps[0]["candidates"][1];
            assert!(
                rival["log_probability"].as_f64().unwrap() < 0.0 && rival["probability"].is_f64()
            );
        }
    }
}

#[test]
fn a_passage_keeps_its_given_leaves_and_reports_what_parse_finds_at_each_node() {
    // This plan is a close call, which int8's rounding can tip.
    let server = Server::start(&["--model", MODEL, "--precision=f32"]);
    let plan = json!({"relation": "contrast",
        "left": {"relation": "Cause_NS", "left": {"text": "The café stayed shut,"}, "right": {}},
        "right": {"relation": "Condition_SN", "left": {}, "right": {"text": "we will eat there tomorrow."}}});
    let passage = server.post("/compose", &json!({"plan": plan})).json();
    let characters: Vec<char> = text(&passage).chars().collect();
    let edus = passage["edus"].as_array().unwrap();
    let at = |value: &Value| value.as_u64().unwrap() as usize;
    let slice = |first: &Value, last: &Value| {
        String::from_iter(&characters[at(&first["start"])..at(&last["end"])])
    };
    assert_eq!(edus.iter().map(text).collect::<Vec<_>>().join(" "), text(&passage));
    assert!(edus.iter().all(|edu| slice(edu, edu) == text(edu)));
    assert_eq!(
        (text(&edus[0]), text(&edus[3])),
        ("The café stayed shut,", "we will eat there tomorrow.")
    );
    let nodes = passage["nodes"].as_array().unwrap();
    assert!(nodes.iter().map(|node| &node["relation"]).eq(&[
        "Contrast",
        "Cause_NS",
        "Condition_SN"
    ]));
    for node in nodes {
        let [left, right] = ["left", "right"]
            .map(|side| slice(&edus[at(&node[side][0])], &edus[at(&node[side][1])]));
        assert_eq!(scores(&server, &left, &right)["relation"], node["parsed_as"]);
        let holds =
            node["parsed_as"].as_str().unwrap().starts_with(node["relation"].as_str().unwrap());
        assert!(holds && node["satisfied"] == true, "{passage}");
    }

    let impossible = json!({"relation": "Condition_NS", "left": {"text": PROMPT}, "right": {"text": "because it snowed."}});
    let file = write(&scratch("plan"), "plan.json", format!("\u{feff}{impossible}\r\n"));
    let output = rhetor(&["compose", &file, "--model", &TINY_MODEL]).output().unwrap();
    assert_eq!(output.stdout, b"We stayed at home, because it snowed.\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("as Cause_NS, not Condition_NS"));
}
