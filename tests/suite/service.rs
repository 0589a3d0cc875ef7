//! The real server over HTTP.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_service_completes_and_parses() {
    let server = Server::start(&["--model", MODEL]);
    let reply = server
        .post("/complete", &json!({"prompt": "We stayed at home,", "relation": "cause_ns"}))
        .json();
    let choice = &reply["choices"][0];
    assert_eq!(
        (&choice["relation"], &choice["parsed_as"], &choice["satisfied"]),
        (&json!("Cause_NS"), &json!("Cause_NS"), &json!(true))
    );
    assert!(
        reply["usage"]["candidates_scored"].as_u64() > reply["usage"]["completion_tokens"].as_u64()
    );

    let tree = server.post("/parse", &json!({"text": "We stayed in, because it snowed."})).json();
    assert_eq!(
        tree["edus"],
        json!([{"text": "We stayed in,", "start": 0, "end": 13}, {"text": "because it snowed.", "start": 14, "end": 32}])
    );
    assert_eq!(
        (&tree["nodes"][0]["left"], &tree["nodes"][0]["relation"]),
        (&json!([0, 0]), &json!("Cause_NS"))
    );
    assert_eq!(
        (&tree["nodes"][0]["sense"], &tree["nodes"][0]["signals"]),
        (&json!("causal-cause"), &json!([{"start": 14, "end": 21}]))
    );
    assert_eq!(
        server
            .send("POST /parse", "text/plain; charset=utf-8", b"We stayed in, because it snowed.")
            .json(),
        tree
    );
    let batch = server
        .post("/parse", &json!({"texts": ["Hello", "We stayed in, because it snowed."]}))
        .json();
    assert_eq!((&batch["results"][0]["nodes"], &batch["results"][1]), (&json!([]), &tree));
    assert_eq!(
        server.post("/parse", &json!({"texts": ["Hello"], "format": "dmrst"})).json(),
        json!({"results": ["NONE\n"]})
    );
    assert!(
        server
            .send("POST /parse?format=svg", "text/plain", b"Hello")
            .head
            .contains("image/svg+xml")
    );

    for relation in server.get("/relations").json()["relations"].as_array().unwrap() {
        assert!(relation["meaning"].is_string() && relation["example"].is_array(), "{relation}");
        // GUM has no relation of this one class.
        assert_eq!(
            relation["senses"] == json!([]),
            relation["class"] == "Comparison",
            "{relation}"
        );
        // The dev sets have no pair with this one label.
        assert_eq!(relation["f1"].is_null(), relation["name"] == "Topic-Comment_NN", "{relation}");
    }
    assert_eq!(server.get("/info").json()["model"], MODEL);
    assert_eq!((server.get("/health/live").status, server.get("/health/ready").status), (200, 200));
    assert!(server.get("/docs/").body.contains("swagger"));
    assert_eq!(
        server.get("/openapi.json").json(),
        serde_json::from_str::<Value>(SPECIFICATION).unwrap()
    );
    server.get("/stayed?text=snowed");
    let log = server.stop();
    assert!(
        log.contains("/complete") && !log.contains("stayed") && !log.contains("snowed"),
        "{log}"
    );
}

const SPECIFICATION: &str = include_str!("../../openapi/openapi.json");

#[test]
fn the_stored_specification_is_current() {
    assert!(
        succeeds(&mut rhetor(&["openapi"])) == SPECIFICATION,
        "run `cargo run --release -- openapi > openapi/openapi.json`"
    );
}

#[test]
fn bad_input_gets_a_problem_that_names_the_field_and_the_mend() {
    let server = Server::start(&[
        "--model",
        &TINY_MODEL,
        "--max-text-chars=300",
        "--max-edus=3",
        "--max-prompt-tokens=20",
    ]);
    let specification: Value = serde_json::from_str(SPECIFICATION).unwrap();
    let check = |path: &str, body: &[u8], status: u16, words: &[&str]| {
        let reply = server.send(&format!("POST {path}"), "application/json", body);
        let problem: Value = serde_json::from_str(&reply.body).unwrap();
        assert!(
            reply.status == status
                && problem["status"] == status
                && reply.head.contains("application/problem+json"),
            "{problem}"
        );
        assert!(
            words.iter().all(|word| problem["detail"].as_str().unwrap().contains(word)),
            "{words:?} are not all in {problem}"
        );
        let route = path.split('?').next().unwrap();
        assert!(specification["paths"][route]["post"]["responses"][status.to_string()].is_object());
    };
    let completions = [
        (json!({}), ["missing", "prompt"]),
        (json!({"prompt": " \n"}), ["prompt:", "give the text"]),
        (json!({"prompt": "\u{200b}"}), ["prompt:", "give the text"]),
        (json!({"prompt": 3}), ["prompt:", "a string"]),
        (json!({"prompt": "a ".repeat(30)}), ["prompt:", "shorten them to 20"]),
        (json!({"prompt": "a", "context": "a".repeat(400)}), ["context", "shorten"]),
        (json!({"prompt": "a", "topp": 1}), ["topp", "top_p"]),
        (json!({"prompt": "a", "top_p": 0}), ["top_p:", "above 0"]),
        (json!({"prompt": "a", "top_k": -1}), ["top_k:", "1"]),
        (json!({"prompt": "a", "top_k": 1001}), ["top_k:", "1 to 1000"]),
        (json!({"prompt": "a", "tau": 1e300}), ["tau:", "to 1000"]),
        (json!({"prompt": "a", "alpha": 1.5}), ["alpha:", "0 to 1"]),
        (json!({"prompt": "a", "max_tokens": 0}), ["max_tokens:", "1 to 128"]),
        (json!({"prompt": "a", "strategy": "beam"}), ["strategy:", "paper"]),
        (json!({"prompt": "a", "n": 17, "stream": true}), ["n:", "1 to 16"]),
        (json!({"prompt": "a", "n": 2, "strategy": "paper"}), ["n:", "another strategy"]),
        (json!({"prompt": "a", "n": 16, "relation": vec!["joint"; 5]}), ["relation:", "1 to 4"]),
        (json!({"prompt": "a", "temperature": 3}), ["temperature:", "0 to 2"]),
        (
            json!({"prompt": "a", "temperature": 1, "strategy": "search"}),
            ["temperature:", "sample"],
        ),
        (json!({"prompt": "a", "relation": 7}), ["relation:", "name"]),
        (json!({"prompt": "a", "relation": []}), ["relation:", "leave it out"]),
        (
            json!({"prompt": "a", "relation": ["cause", "Irony"]}),
            ["relation[1]: \"Irony\" is unknown", "Contrast"],
        ),
        (json!({"prompt": "a", "relation": "Condition_NN"}), ["trained on", "Condition_NS"]),
        (json!({"prompt": "a", "relation": "same-unit"}), ["relation:", "choose another"]),
    ];
    let parses = [
        (json!({}), ["text", "exactly one"]),
        (json!({"text": "a", "edus": ["a"]}), ["text", "exactly one"]),
        (json!({"text": ""}), ["text:", "empty"]),
        (json!({"text": "a".repeat(301)}), ["text:", "limit is 300"]),
        (json!({"text": "a\n\nb\n\nc\n\nd"}), ["text:", "more than 3 EDUs"]),
        (json!({"edus": []}), ["edus:", "at least one"]),
        (json!({"edus": ["a", " "]}), ["edus[1]:", "empty"]),
        (json!({"edus": ["a", "\u{200b}", "b"]}), ["edus[1]:", "invisible"]),
        (json!({"texts": ["a", ""]}), ["texts[1]:", "empty"]),
        (json!({"texts": [""]}), ["texts[0]:", "empty"]),
        (json!({"text": "a", "format": "pdf"}), ["format:", "rs3"]),
        (json!({"text": "a", "labels": "fine"}), ["labels:", "sense"]),
        (json!({"text": "***\n\n<!-- a -->", "markup": "markdown"}), ["text:", "only markup"]),
        (json!({"edus": ["a"], "markup": "markdown"}), ["markup:", "leave it out"]),
        (json!({"conllu": "# a\n1 We"}), ["conllu:", "line 2"]),
        (json!({"conllu": "# a"}), ["conllu:", "no words"]),
    ];
    let joint =
        |left: &Value, right: &Value| json!({"relation": "joint", "left": left, "right": right});
    let open = json!({});
    let chain = |depth| (0..depth).fold(json!({}), |plan, _| joint(&json!({}), &plan));
    let plans = [
        (json!({"plan": {"relation": "joint", "left": {}}}), ["plan:", "left and right"]),
        (
            json!({"plan": joint(&open, &json!({"text": " "}))}),
            ["plan.right.text:", "leave it out"],
        ),
        (
            json!({"plan": joint(&json!({"relation": "x", "left": {}, "right": {}}), &open)}),
            ["plan.left.relation:", "unknown"],
        ),
        (json!({"plan": joint(&open, &json!({"txt": "a"}))}), ["plan.right.txt:", "text"]),
        (json!({"plan": chain(17)}), ["plan:", "16 relations deep"]),
        (json!({"plan": chain(200)}), ["too deeply", "plan"]),
        (
            json!({"plan": (0..6).fold(open.clone(), |plan, _| joint(&plan, &plan))}),
            ["plan:", "32 leaves"],
        ),
        (json!({"plan": chain(9), "max_tokens": 128}), ["plan:", "lower max_tokens"]),
        (json!({"plan": {"text": "a ".repeat(30)}}), ["plan:", "shorten them to 20"]),
    ];
    for (path, cases) in
        [("/complete", &completions[..]), ("/parse", &parses[..]), ("/compose", &plans[..])]
    {
        cases.iter().for_each(|(body, words)| check(path, body.to_string().as_bytes(), 422, words));
        for body in [&b"{\"text"[..], b"", b"[\"a\"]", b"{\"text\": \"\xff\"}"] {
            check(path, body, 400, &["body:", "send"]);
        }
    }
    check("/parse", b"{\"text\": \"a\"} x", 400, &["trailing"]);
    check("/parse?format=pdf", b"{\"text\": \"a\"}", 422, &["format", "rs3"]);
    check("/parse", &vec![b' '; 12 * 300 + (1 << 16) + 1], 413, &["body:", "send less"]);
    for (reply, status) in [(server.get("/nowhere"), 404), (server.get("/complete"), 405)] {
        assert!(reply.status == status && reply.head.contains("application/problem+json"));
    }
    assert!(
        server
            .post("/complete", &json!({"prompt": "<|endoftext|> 雪", "relation": "joint"}))
            .json()["choices"][0]["text"]
            .is_string()
    );
}
