//! Errors as RFC 9457 problem details.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::openapi::{self, ContentBuilder, Ref, RefOr, ResponseBuilder};
use utoipa::{IntoResponses, ToSchema};

use crate::tasks::Error;

const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Problem {
    #[schema(example = "about:blank")]
    r#type: &'static str,
    #[schema(example = "Unprocessable Entity")]
    title: &'static str,
    #[schema(example = 422)]
    pub status: u16,
    /// The field at fault, and how to mend it.
    #[schema(example = "top_p: must be above 0 and at most 1")]
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status: status.as_u16(), detail: detail.to_string() }
    }

    pub fn unavailable(detail: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn internal() -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the request failed inside the service; see its log",
        )
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid { .. } => Self::new(StatusCode::UNPROCESSABLE_ENTITY, error),
            Error::Busy => Self::new(StatusCode::TOO_MANY_REQUESTS, error),
            Error::Load(error) | Error::Internal(error) => {
                tracing::error!("{error:#}");
                Self::internal()
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response =
            (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(&self)).into_response();
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response.extensions_mut().insert(self);
        response
    }
}

/// Each status, its meaning and an example of its detail.
const STATUSES: [(StatusCode, &str, &str); 9] = [
    (
        StatusCode::BAD_REQUEST,
        "The body is not one JSON object, or not UTF-8.",
        "body: it does not start with {; send one JSON object",
    ),
    (
        StatusCode::UNAUTHORIZED,
        "The service has keys, and the request has none of them.",
        "authorization: send `Bearer` and one of the service's keys",
    ),
    (
        StatusCode::REQUEST_TIMEOUT,
        "The body came too slowly.",
        "body: it took over 30 s to arrive; send it faster",
    ),
    (
        StatusCode::PAYLOAD_TOO_LARGE,
        "The body is too large for any text within the limits.",
        "body: it is over 262144 bytes; send less text",
    ),
    (
        StatusCode::UNPROCESSABLE_ENTITY,
        "A field is missing, unknown, out of range or past a limit.",
        "top_p: must be above 0 and at most 1",
    ),
    (
        StatusCode::TOO_MANY_REQUESTS,
        "The queue is full. See `Retry-After`.",
        "too many requests are waiting; try again shortly",
    ),
    (
        StatusCode::INTERNAL_SERVER_ERROR,
        "The service failed on this request.",
        "the request failed inside the service; see its log",
    ),
    (
        StatusCode::SERVICE_UNAVAILABLE,
        "The service is loading, stopping or broken. See `Retry-After`.",
        "the models are loading; try again shortly",
    ),
    (
        StatusCode::GATEWAY_TIMEOUT,
        "The request passed its deadline.",
        "the request took over 300 s; ask for less, or try again later",
    ),
];

/// Describes the problem with one status, or with every one for zero.
pub struct Problems<const STATUS: u16>;
pub type WorkProblems = Problems<0>;
pub type Unauthorised = Problems<401>;
pub type Unavailable = Problems<503>;

impl<const STATUS: u16> IntoResponses for Problems<STATUS> {
    fn responses() -> BTreeMap<String, RefOr<openapi::Response>> {
        let own =
            STATUSES.into_iter().filter(|(status, ..)| [0, status.as_u16()].contains(&STATUS));
        let describe = |(status, meaning, detail): (StatusCode, &str, &str)| {
            let example = serde_json::to_value(Problem::new(status, detail)).ok();
            let content = ContentBuilder::new()
                .schema(Some(Ref::from_schema_name(Problem::name())))
                .example(example);
            let response =
                ResponseBuilder::new().description(meaning).content(MEDIA_TYPE, content.build());
            (status.as_str().to_owned(), response.build().into())
        };
        own.map(describe).collect()
    }
}
