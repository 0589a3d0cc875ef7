//! `POST /punctuation/…`

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::de::DeserializeOwned;

use crate::server::problem::{Problem, WorkProblems};
use crate::server::{Service, body};
use crate::tasks::{Analysed, PunctuationRequest, RephraseRequest, Rephrased, Restored};

async fn read<T: DeserializeOwned>(service: &Service, body: Body) -> Result<T, Problem> {
    body::json(&service.read(body, service.engine()?.limits().max_text_chars as usize).await?)
}

/// Punctuate words that have no marks
#[utoipa::path(post, path = "/punctuation/restore", tag = "punctuation", request_body = PunctuationRequest,
    responses((status = 200, description = "The same words, with marks.", body = Restored), WorkProblems))]
pub async fn restore(
    State(service): State<Service>,
    body: Body,
) -> Result<Json<Restored>, Problem> {
    let request = read(&service, body).await?;
    Ok(Json(service.in_time(service.engine()?.punctuate(request)).await?))
}

/// Show the phrase that each mark belongs to, and the marks that were absorbed
#[utoipa::path(post, path = "/punctuation/analyze", tag = "punctuation", request_body = PunctuationRequest,
    responses((status = 200, description = "The likeliest underlying marks.", body = Analysed), WorkProblems))]
pub async fn analyze(
    State(service): State<Service>,
    body: Body,
) -> Result<Json<Analysed>, Problem> {
    let request = read(&service, body).await?;
    Ok(Json(service.in_time(service.engine()?.analyse(request)).await?))
}

/// Move or delete phrases with their marks, and mend the punctuation
#[utoipa::path(post, path = "/punctuation/rephrase", tag = "punctuation", request_body = RephraseRequest,
    responses((status = 200, description = "The new text.", body = Rephrased), WorkProblems))]
pub async fn rephrase(
    State(service): State<Service>,
    body: Body,
) -> Result<Json<Rephrased>, Problem> {
    let request = read(&service, body).await?;
    Ok(Json(service.in_time(service.engine()?.rephrase(request)).await?))
}
