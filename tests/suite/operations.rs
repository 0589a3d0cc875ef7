//! What an operator relies on: limits, stopping, keys, prefixes, logs, metrics and traces.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::support::*;

fn is_running(server: &Server, requests: usize) -> bool {
    server.get("/metrics").body.contains(&format!("rhetor_queue_requests {requests}\n"))
}

/// Sends a parse of so many sentences, and returns once the engine has it.
fn start_parse(server: &Server, sentences: usize) -> TcpStream {
    let stream = server.open("POST /parse", "text/plain", prose(sentences, 1).as_bytes());
    eventually(|| is_running(server, 1));
    stream
}

#[test]
fn a_full_queue_refuses_and_a_caller_who_leaves_frees_its_place() {
    let server = Server::start(&["--model=none", "--max-requests=1"]);
    let long = start_parse(&server, 15_000);
    let short = || server.post("/parse", &json!({"text": "Hello"}));
    let refusal = short();
    assert!(refusal.status == 429 && refusal.head.contains("retry-after: 1"));
    assert_eq!(server.get("/health/ready").status, 200);
    drop(long);
    eventually(|| is_running(&server, 0));
    assert_eq!(short().status, 200);
    assert!(server.post("/complete", &json!({"prompt": "a"})).body.contains("--model"));
    assert!(
        server
            .get("/metrics")
            .body
            .contains(r#"rhetor_requests_total{route="/parse",status="499"} 1"#)
    );
}

#[test]
fn small_requests_that_come_together_share_passes_and_answer_as_they_do_alone() {
    let server = Server::start(&["--model=none"]);
    let passes = |model: &str| -> usize {
        let metrics = server.get("/metrics").body;
        let name = format!("rhetor_batch_tokens_count{{model=\"{model}\"}} ");
        metrics.lines().find_map(|line| line.strip_prefix(&name)?.parse().ok()).unwrap()
    };
    for (model, path, fields) in [
        ("parser", "/parse", json!({})),
        ("syntax", "/punctuation/restore", json!({"language": "en"})),
    ] {
        let body = |seed| {
            let mut fields = fields.clone();
            fields["text"] = prose(1, seed).into();
            fields
        };
        let bodies: Vec<Value> = (0..64).map(body).collect();
        let open = |body: &Value| {
            server.open(&format!("POST {path}"), "application/json", body.to_string().as_bytes())
        };
        let streams: Vec<_> = bodies.iter().map(open).collect();
        let answers: Vec<_> =
            streams.into_iter().map(|stream| Reply::read(stream).json()).collect();
        assert!(passes(model) <= 24, "{} passes for {path}", passes(model));
        assert!(bodies.iter().map(|body| server.post(path, body).json()).eq(answers));
    }
}

#[test]
fn a_dependency_parser_that_cannot_load_stops_the_start() {
    let mut serve = rhetor(&["serve", "--port=0", "--model=none", "--syntax=missing.safetensors"]);
    fails(&mut serve, &["missing.safetensors"]);
    let server = Server::start(&["--model=none", "--syntax=none"]);
    let refusal = server.post("/punctuation/restore", &json!({"language": "en", "text": "hello"}));
    assert!(refusal.status == 422 && refusal.body.contains("--syntax"));
}

#[test]
fn short_work_overtakes_a_long_parse() {
    let server = Server::start(&["--model", &TINY_MODEL]);
    let _long = start_parse(&server, 15_000);
    server.post("/parse", &json!({"text": "Hello"})).json();
    server.post("/complete", &json!({"prompt": "It rained,", "max_tokens": 4})).json();
    assert!(is_running(&server, 1));
}

#[test]
fn late_requests_and_slow_clients_are_cut_off() {
    let server =
        Server::start(&["--model", &TINY_MODEL, "--request-timeout=0.02", "--client-timeout=1"]);
    let late = server.post("/parse", &json!({"text": prose(2000, 1)}));
    assert!(late.status == 504 && late.body.contains("0.02 s"), "{}", late.body);
    let stream = server
        .post("/complete", &json!({"prompt": "a", "relation": "cause", "n": 16, "stream": true}));
    assert!(matches!(stream.events().last(), Some(("error", problem)) if problem["status"] == 504));

    let beginnings = [
        "",
        "GET /info HT",
        "GET /info HTTP/1.1\r\nhost: a\r\n\r\n",
        "POST /parse HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n{",
    ];
    let clients = beginnings.map(|beginning| {
        let mut client = TcpStream::connect(&server.address).unwrap();
        client.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
        client.write_all(beginning.as_bytes()).map(|()| client).unwrap()
    });
    let answers = clients.map(|client| std::io::read_to_string(client).expect("it was left open"));
    assert!(answers[2].contains("200 OK") && answers[3].contains("408"), "{answers:?}");
}

#[test]
fn sigterm_turns_readiness_off_and_drains_within_its_deadline() {
    let server = Server::start(&["--model=none", "--drain-delay=3"]);
    let open = start_parse(&server, 300);
    server.terminate();
    eventually(|| server.get("/health/ready").status == 503);
    assert_eq!(server.get("/health/live").status, 200);
    assert!(!server.stop().contains("still open"));
    assert_eq!(Reply::read(open).status, 200);

    let server = Server::start(&["--model=none", "--drain-timeout=0.1"]);
    let _open = start_parse(&server, 15_000);
    assert!(server.stop().contains("still open"));
}

#[test]
fn it_is_live_and_can_be_stopped_while_its_models_load() {
    let silent_hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = rhetor(&["serve", "--port=0", "--encoder=owner/slow"]);
    command.env("HF_ENDPOINT", format!("http://{}", silent_hub.local_addr().unwrap()));
    let server = Server::until("loading", &mut command);
    let statuses = [
        server.get("/health/live"),
        server.get("/health/ready"),
        server.post("/parse", &json!({"text": "a"})),
    ];
    assert_eq!(statuses.map(|reply| reply.status), [200, 503, 503]);
    server.stop();
}

#[test]
fn keys_origins_and_a_prefix_hold_on_every_route() {
    let settings = "api_keys = ['first-key', 'second-key']\ncors_origins = ['https://Example.org/']\npath_prefix = 'rst/'";
    let config = format!("--config={}", write(&scratch("guarded"), "rhetor.toml", settings));
    let server = Server::start(&["--model=none", &config]);
    let with = |line: &str, headers: &str| {
        server.send(line, &format!("text/plain\r\n{headers}"), b"Hello")
    };
    let specification = server.get("/rst/openapi.json").json();
    assert_eq!(specification["servers"], json!([{"url": "/rst"}]));
    for (path, item) in specification["paths"].as_object().unwrap() {
        let (method, operation) = item.as_object().unwrap().iter().next().unwrap();
        let line = format!("{} /rst{path}", method.to_uppercase());
        let is_open = path.starts_with("/health");
        assert_eq!(operation["responses"]["401"].is_null(), is_open);
        for wrong in
            ["accept: */*", "authorization: Bearer first", "authorization: Basic first-key"]
        {
            assert_eq!(with(&line, wrong).status, if is_open { 200 } else { 401 }, "{line}");
        }
        assert_ne!(with(&line, "Authorization: bearer second-key").status, 401);
    }
    assert_eq!(
        ["/rst/", "/rst/docs/", "/health/ready", "/rst", "/", "/info"]
            .map(|path| server.get(path).status),
        [200, 200, 200, 307, 404, 404]
    );

    let preflight = |origin| {
        with(
            "OPTIONS /rst/parse",
            &format!("origin: {origin}\r\naccess-control-request-method: POST"),
        )
        .head
    };
    assert!(
        preflight("https://example.org")
            .contains("access-control-allow-origin: https://example.org")
    );
    assert!(!preflight("https://example.com").contains("access-control-allow-origin"));
    assert!(
        !(server.stop() + &succeeds(&mut rhetor(&["serve", "--help", &config])))
            .contains("first-key")
    );
    fails(rhetor(&["serve", "--port=0"]).env("RHETOR_API_KEYS", ""), &["--api-keys", "empty"]);
}

#[test]
fn a_request_is_logged_counted_and_traced_without_its_text() {
    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("--otlp-endpoint=http://{}", collector.local_addr().unwrap());
    let exported = std::thread::spawn(move || {
        let (mut stream, _) = collector.accept().unwrap();
        let mut bytes = Vec::new();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
        stream.read_to_end(&mut bytes).ok();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
        bytes
    });
    let server = Server::start(&["--model", &TINY_MODEL, "--log-format=json", &endpoint]);
    let headers = format!(
        "application/json\r\nx-request-id: mine-7\r\norigin: https://example.org\r\ntraceparent: 00-{TRACE}-00f067aa0ba902b7-01"
    );
    let reply = server.send(
        "POST /complete",
        &headers,
        br#"{"prompt": "It snowed,", "relation": "cause", "max_tokens": 4}"#,
    );
    assert!(
        reply.head.contains("x-request-id: mine-7")
            && reply.head.contains(&format!("traceparent: 00-{TRACE}-"))
    );
    assert!(!reply.head.contains("access-control") && !reply.head.contains("00f067aa0ba902b7"));
    assert!(
        !server
            .send("GET /snowed?snowed", "text/plain\r\nx-request-id: it snowed", b"")
            .head
            .contains("snowed")
    );

    let metrics = server.get("/metrics").body;
    let answer = reply.json();
    for line in [
        r#"rhetor_requests_total{route="/complete",status="200"} 1"#,
        r#"rhetor_request_seconds_count{route="/complete"} 1"#,
        &format!(r#"rhetor_tokens_total{{kind="prompt"}} {}"#, answer["usage"]["prompt_tokens"]),
        &format!(
            r#"rhetor_relations_total{{satisfied="{}"}} 1"#,
            answer["choices"][0]["satisfied"]
        ),
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    let log = server.stop();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().any(|line| line["span"]["id"] == "mine-7"
            && line["span"]["trace"] == TRACE
            && line["status"] == 200),
        "{log}"
    );
    let exported = exported.join().unwrap();
    assert!(
        exported
            .windows(16)
            .any(|bytes| bytes == u128::from_str_radix(TRACE, 16).unwrap().to_be_bytes())
    );
    let exported = String::from_utf8_lossy(&exported);
    assert!(exported.starts_with("POST /v1/traces") && exported.contains("POST /complete"));
    assert!(!(log + &metrics + &exported).contains("snowed"));
}
