//! `POST /parse`

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::engine::{Error, Input, Inputs};
use crate::rst::Tree;
use crate::rst::write::{Format, JsonTree, Written};
use crate::server::problem::{Problem, WorkProblems};
use crate::server::{Service, body};

/// Give exactly one of `text`, `edus` and `texts`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"text": "We stayed in, because it snowed."}))]
pub struct ParseRequest {
    text: Option<String>,
    /// A text that is already segmented. Offsets refer to these joined by single spaces.
    edus: Option<Vec<String>>,
    /// Several texts, answered in order as `results`.
    texts: Option<Vec<String>>,
    format: Option<Format>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ParseQuery {
    /// The format, where the body does not give one.
    format: Option<Format>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum ParseResponse {
    Tree(JsonTree),
    Batch { results: Vec<Written> },
}

/// Parse a text into its RST tree
#[utoipa::path(post, path = "/parse", tag = "text", params(ParseQuery),
    request_body(content((ParseRequest = "application/json"), (String = "text/plain"))),
    responses(
        (status = 200, description = "The tree in the chosen format. A batch is always JSON.", content(
            (ParseResponse = "application/json"), (String = "application/xml"), (String = "image/svg+xml"), (String = "text/plain"))),
        WorkProblems))]
pub async fn parse(
    State(service): State<Service>,
    query: Result<Query<ParseQuery>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let engine = service.engine()?;
    let query =
        query.map_err(|error| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, error.body_text()))?;
    let text = service.read(body, engine.limits().max_text_chars as usize).await?;
    let kind =
        headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let is_plain = kind.to_ascii_lowercase().starts_with("text/plain");
    let request = if is_plain {
        ParseRequest { text: Some(text), ..ParseRequest::default() }
    } else {
        // By value, so that the body is not held while the request waits.
        body::json(&{ text })?
    };
    let (format, is_batch) =
        (request.format.or(query.format).unwrap_or_default(), request.texts.is_some());
    let inputs = match (request.text, request.edus, request.texts) {
        (Some(text), None, None) => Inputs::One(Input::Text(text)),
        (None, Some(edus), None) => Inputs::One(Input::Edus(edus)),
        (None, None, Some(texts)) => Inputs::Batch(texts.into_iter().map(Input::Text).collect()),
        _ => return Err(Error::invalid("text", "give exactly one of text, edus and texts").into()),
    };
    let trees = service.in_time(engine.parse(inputs)).await?;
    tokio::task::spawn_blocking(move || respond(&trees, format, is_batch))
        .await
        .map_err(|_| Problem::internal())
}

fn respond(trees: &[Tree], format: Format, is_batch: bool) -> Response {
    let kind = match format {
        _ if is_batch => {
            let results = trees.iter().map(|tree| format.embed(tree)).collect();
            return Json(ParseResponse::Batch { results }).into_response();
        }
        Format::Json => return Json(ParseResponse::Tree((&trees[0]).into())).into_response(),
        Format::Rs3 => "application/xml",
        Format::Svg => "image/svg+xml",
        Format::Dis | Format::Rsd | Format::Dmrst => "text/plain; charset=utf-8",
    };
    (
        [(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")],
        format.write(&trees[0]),
    )
        .into_response()
}
