//! `POST /compose`

use axum::Json;
use axum::body::Body;
use axum::extract::State;

use crate::server::problem::{Problem, WorkProblems};
use crate::server::{Service, body};
use crate::tasks::{ComposeRequest, ComposeResponse};

/// Write a passage from an RST tree whose leaves are given or open
#[utoipa::path(post, path = "/compose", tag = "text", request_body = ComposeRequest,
    responses((status = 200, description = "The passage, and whether each relation held.", body = ComposeResponse), WorkProblems))]
pub async fn compose(
    State(service): State<Service>,
    body: Body,
) -> Result<Json<ComposeResponse>, Problem> {
    let engine = service.engine()?;
    let request = body::json(&service.read(body, engine.limits().max_prompt_chars()).await?)?;
    Ok(Json(service.in_time(engine.compose(request)).await?))
}
