//! Errors as RFC 9457 problem details.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::{IntoResponses, ToSchema};

use crate::engine::Error;

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[schema(example = "about:blank")]
    r#type: &'static str,
    #[schema(example = "Unprocessable Entity")]
    title: &'static str,
    #[schema(example = 422)]
    status: u16,
    /// The field at fault, and how to mend it.
    #[schema(example = "top_p: must be above 0 and at most 1")]
    detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status: status.as_u16(), detail: detail.to_string() }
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
            Error::Invalid(detail) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail),
            Error::Busy => Self::new(StatusCode::TOO_MANY_REQUESTS, error),
            Error::Internal(error) => {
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
            (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(self))
                .into_response();
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes responses")]
pub enum WorkProblems {
    /// The body is not JSON or not UTF-8.
    #[response(status = 400, content_type = "application/problem+json")]
    Malformed(Problem),
    /// The body is too large for any text within the limits.
    #[response(status = 413, content_type = "application/problem+json")]
    TooLarge(Problem),
    /// A field is missing, unknown, out of range or past a limit.
    #[response(status = 422, content_type = "application/problem+json")]
    Invalid(Problem),
    /// The queue is full. See `Retry-After`.
    #[response(status = 429, content_type = "application/problem+json")]
    Busy(Problem),
    /// The service failed.
    #[response(status = 500, content_type = "application/problem+json")]
    Internal(Problem),
}

/// The models are still loading. See `Retry-After`.
#[derive(IntoResponses)]
#[response(status = 503, content_type = "application/problem+json")]
#[expect(dead_code, reason = "it only describes a response")]
pub struct Loading(Problem);
