//! Hub downloads, against a stand-in hub on loopback.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::Path as Route;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;

use crate::support::*;
use crate::training::TINY_PARSER;

#[test]
fn the_hub_variables_are_honoured_and_a_cached_model_needs_no_network() {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let cuts = Arc::new(AtomicBool::new(true));
    let seen = requests.clone();
    let cutting = cuts.clone();
    let serve_file = async move |Route((revision, file)): Route<(String, String)>,
                                 headers: HeaderMap| {
        seen.lock().unwrap().push((revision, headers.get("authorization").cloned()));
        match std::fs::read(Path::new(&*TINY_MODEL).join(&file)) {
            Ok(mut bytes) => {
                let headers = [
                    ("etag", format!("\"{file}\"")),
                    ("x-repo-commit", "a".repeat(40)),
                    ("content-length", bytes.len().to_string()),
                ];
                if cutting.load(Ordering::Relaxed) && file.ends_with("safetensors") {
                    bytes.truncate(bytes.len() / 2);
                }
                (headers, Body::from_stream(futures::stream::iter([Ok::<_, String>(bytes)])))
                    .into_response()
            }
            Err(_) => StatusCode::NOT_FOUND.into_response(),
        }
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(
        axum::serve(
            listener,
            Router::new().route("/owner/tiny/resolve/{revision}/{file}", get(serve_file)),
        )
        .into_future(),
    );

    let home = scratch("hub-home");
    let complete = |offline: &str| {
        let mut command = rhetor(&[
            "complete",
            "It rained,",
            "--max-tokens=2",
            "--model=owner/tiny@v2",
            "--parser",
            &TINY_PARSER,
        ]);
        command.env("HF_HOME", &home).env_remove("HF_HUB_CACHE").env("HF_ENDPOINT", &endpoint);
        command.env("HF_TOKEN", "made-up").env("HF_HUB_OFFLINE", offline);
        command
    };
    fails(&mut complete("1"), &["owner/tiny@v2", "HF_HUB_OFFLINE"]);
    assert!(requests.lock().unwrap().is_empty());

    // A download that breaks off leaves nothing that a later start would take for the file.
    fails(&mut complete("0"), &["cannot download model.safetensors"]);
    fails(&mut complete("1"), &["model.safetensors", "not in the cache"]);
    cuts.store(false, Ordering::Relaxed);

    let first = complete("0").output().unwrap();
    let log = String::from_utf8_lossy(&first.stderr);
    assert!(
        first.status.success()
            && log.contains("owner/tiny/model.safetensors: 100%")
            && !log.contains("made-up"),
        "{log}"
    );
    assert!(home.join("hub/models--owner--tiny").is_dir());
    let made = std::mem::take(&mut *requests.lock().unwrap());
    assert!(made.iter().all(|(revision, key)| revision == "v2"
        && key.as_ref().is_some_and(|key| key == "Bearer made-up")));

    for offline in ["0", "true"] {
        assert_eq!(succeeds(&mut complete(offline)).as_bytes(), first.stdout);
    }
    assert!(requests.lock().unwrap().is_empty());
}
