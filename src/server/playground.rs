//! The page at `/`. Its files are in the binary, and it may reach only this service.

use axum::Router;
use axum::http::header;
use axum::response::Redirect;
use axum::routing::get;

use super::Service;

const POLICY: &str = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($path:literal: $kind:literal from $file:literal),* $(,)?) => {
        [$(($path, concat!("text/", $kind, "; charset=utf-8"), include_str!(concat!("../../playground/", $file)))),*]
    };
}

pub fn router(prefix: &str) -> Router<Service> {
    let files = files![
        "": "html" from "index.html",
        "playground/style.css": "css" from "style.css",
        "playground/main.js": "javascript" from "main.js",
        "playground/shared.js": "javascript" from "shared.js",
        "playground/complete.js": "javascript" from "complete.js",
        "playground/parse.js": "javascript" from "parse.js",
        "playground/compose.js": "javascript" from "compose.js",
        "playground/punctuate.js": "javascript" from "punctuate.js",
    ];
    let router = files.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(&format!("{prefix}/{path}"), get((headers, content)))
    });
    // The page's addresses are relative, and need the closing slash.
    if prefix.is_empty() {
        router
    } else {
        router.route(prefix, get(Redirect::temporary(&format!("{prefix}/"))))
    }
}
