//! Request bodies, with errors that name the field.

use axum::body::Body;
use axum::http::StatusCode;
use http_body_util::LengthLimitError;
use serde::de::DeserializeOwned;

use super::Problem;
use crate::engine::Limits;

/// The body, if a request with `chars` characters of text could be so large.
pub async fn text(body: Body, chars: usize) -> Result<String, Problem> {
    let limit = Limits::bytes_for(chars);
    let bytes = axum::body::to_bytes(body, limit).await.map_err(|error| {
        match error.into_inner().is::<LengthLimitError>() {
            true => Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("body: it is over {limit} bytes; send less text"),
            ),
            false => Problem::new(
                StatusCode::BAD_REQUEST,
                "body: it did not arrive whole; send it again",
            ),
        }
    })?;
    String::from_utf8(bytes.into()).map_err(|error| {
        Problem::new(StatusCode::BAD_REQUEST, format!("body: {error}; send UTF-8"))
    })
}

pub fn json<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    let malformed = |error| {
        Problem::new(StatusCode::BAD_REQUEST, format!("body: {error}; send one JSON object"))
    };
    let text = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    // serde would also fill a struct from a list, by position.
    if !text.starts_with('{') {
        return Err(malformed("it does not start with {".to_owned()));
    }
    let mut source = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut source).map_err(|error| {
        let path = error.path().to_string();
        match error.into_inner() {
            error if !error.is_data() => malformed(error.to_string()),
            error => Problem::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!("{}: {error}", if path == "." { "body" } else { &path }),
            ),
        }
    })?;
    source.end().map_err(|error| malformed(error.to_string()))?;
    Ok(value)
}
