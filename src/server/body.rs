//! Request bodies, with errors that name the field.

use axum::body::Body;
use axum::http::StatusCode;
use futures::TryStreamExt;
use serde::de::DeserializeOwned;

use super::{Problem, Service};
use crate::tasks::{Error, Limits};

/// What all the bodies that are still arriving may hold together, past [`FREE_BYTES`] each.
pub const BYTES_IN_FLIGHT: usize = 1 << 28;
const FREE_BYTES: usize = 1 << 16;

impl Service {
    /// The body, if a request with `chars` characters of text could be so large. It takes no place
    /// in the queue, so slow senders keep nobody out.
    pub(super) async fn read(&self, body: Body, chars: usize) -> Result<String, Problem> {
        let limit = Limits::bytes_for(chars);
        let time = self.options().client_timeout;
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        let mut room = Vec::new();
        let cut = |_| {
            Problem::new(StatusCode::BAD_REQUEST, "body: it did not arrive whole; send it again")
        };
        let reading = async {
            while let Some(chunk) = chunks.try_next().await.map_err(cut)? {
                bytes.extend_from_slice(&chunk);
                if bytes.len() > limit {
                    let detail = format!("body: it is over {limit} bytes; send less text");
                    return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
                }
                // One body alone is never refused for want of room.
                if (FREE_BYTES..BYTES_IN_FLIGHT).contains(&bytes.len()) {
                    room.push(
                        self.0
                            .body_bytes
                            .try_acquire_many(chunk.len() as u32)
                            .map_err(|_| Error::Busy)?,
                    );
                }
            }
            Ok(())
        };
        tokio::time::timeout(time, reading).await.map_err(|_| {
            let detail =
                format!("body: it took over {} s to arrive; send it faster", time.as_secs_f64());
            Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
        })??;
        String::from_utf8(bytes).map_err(|error| {
            Problem::new(StatusCode::BAD_REQUEST, format!("body: {error}; send UTF-8"))
        })
    }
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
            // The reader has no other sign of it.
            error if error.to_string().starts_with("recursion limit") => Problem::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "body: it nests too deeply; send a shallower plan",
            ),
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
