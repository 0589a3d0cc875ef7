//! `POST /complete`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::events;
use crate::server::problem::{Problem, WorkProblems};
use crate::server::{Service, body};
use crate::tasks::{CompleteRequest, CompleteResponse};

/// The data of a `delta` event: text that is final.
#[derive(Serialize, ToSchema)]
pub struct Delta<'a> {
    /// The choice's place in `choices`.
    index: usize,
    #[schema(example = " but I was out.")]
    text: &'a str,
}

/// Continue a text so that it holds a relation
#[utoipa::path(post, path = "/complete", tag = "text", request_body = CompleteRequest,
    responses(
        (status = 200, description = "The completions. A stream has `delta` events, then `done` with the whole answer or `error` with a problem.",
            content((CompleteResponse = "application/json"),
                ("text/event-stream", example = "event: delta\ndata: {\"index\":0,\"text\":\" but I was out.\"}\n\n"))),
        WorkProblems))]
pub async fn complete(State(service): State<Service>, body: Body) -> Result<Response, Problem> {
    let engine = service.engine()?;
    let request: CompleteRequest =
        body::json(&service.read(body, engine.limits().max_prompt_chars()).await?)?;
    if request.stream != Some(true) {
        return Ok(Json(service.in_time(engine.complete(request)).await?).into_response());
    }
    let (events, outlet) = events::channel();
    let deltas = events.clone();
    let work = service.in_time(engine.complete_with(request, move |index, choice| {
        deltas.send(Some("delta"), Delta { index, text: &choice.text });
    })?);
    Ok(outlet
        .respond(async move {
            match work.await {
                Ok(response) => events.send(Some("done"), response),
                Err(problem) => events.send(Some("error"), problem),
            }
            events.close(None);
        })
        .await)
}
