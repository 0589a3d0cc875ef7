//! The handlers.

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::problem::{Loading, Problem, WorkProblems};
use super::{Service, body};
use crate::engine::{CompleteRequest, CompleteResponse, Error, Input, Inputs, Limits, Relation};
use crate::ops::{Kernels, Precision};
use crate::rst::Tree;
use crate::rst::write::{Format, JsonTree, Written};

/// Continue a text so that it holds a relation
#[utoipa::path(post, path = "/complete", tag = "text", request_body = CompleteRequest,
    responses((status = 200, description = "The completions.", body = CompleteResponse), WorkProblems, Loading))]
pub async fn complete(
    State(service): State<Service>,
    body: Body,
) -> Result<Json<CompleteResponse>, Problem> {
    let engine = service.engine()?;
    let request = body::json(&body::text(body, engine.limits().max_prompt_chars()).await?)?;
    Ok(Json(engine.complete(request).await?))
}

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
        WorkProblems, Loading))]
pub async fn parse(
    State(service): State<Service>,
    query: Result<Query<ParseQuery>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let engine = service.engine()?;
    let query =
        query.map_err(|error| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, error.body_text()))?;
    let text = body::text(body, engine.limits().max_text_chars as usize).await?;
    let kind =
        headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let is_plain = kind.to_ascii_lowercase().starts_with("text/plain");
    let request = if is_plain {
        ParseRequest { text: Some(text), ..ParseRequest::default() }
    } else {
        body::json(&text)?
    };
    let (format, is_batch) =
        (request.format.or(query.format).unwrap_or_default(), request.texts.is_some());
    let inputs = match (request.text, request.edus, request.texts) {
        (Some(text), None, None) => Inputs::One(Input::Text(text)),
        (None, Some(edus), None) => Inputs::One(Input::Edus(edus)),
        (None, None, Some(texts)) => Inputs::Batch(texts.into_iter().map(Input::Text).collect()),
        _ => return Err(Error::invalid("text", "give exactly one of text, edus and texts").into()),
    };
    let trees = engine.parse(inputs).await?;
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

#[derive(Serialize, ToSchema)]
pub struct RelationList {
    relations: Vec<Relation>,
}

/// List the parser's labels
#[utoipa::path(get, path = "/relations", tag = "service", responses((status = 200, description = "Every label.", body = RelationList), Loading))]
pub async fn relations(State(service): State<Service>) -> Result<Json<RelationList>, Problem> {
    Ok(Json(RelationList { relations: service.engine()?.relations() }))
}

#[derive(Serialize, ToSchema)]
pub struct Info {
    version: &'static str,
    /// Null if the service only parses.
    model: Option<String>,
    parser: String,
    encoder: String,
    #[schema(example = "cpu")]
    device: &'static str,
    precision: Precision,
    kernels: Kernels,
    threads: usize,
    limits: Limits,
}

/// Describe the models, hardware and limits
#[utoipa::path(get, path = "/info", tag = "service", responses((status = 200, description = "What is running.", body = Info), Loading))]
pub async fn info(State(service): State<Service>) -> Result<Json<Info>, Problem> {
    let engine = service.engine()?;
    let (models, backend) = (engine.models(), engine.models().parser.backend());
    Ok(Json(Info {
        version: env!("CARGO_PKG_VERSION"),
        model: models.language.as_ref().map(|model| model.name.clone()),
        parser: models.parser.name.clone(),
        encoder: models.parser.config.architecture.encoder.clone(),
        device: if backend.device().is_cpu() { "cpu" } else { "cuda" },
        precision: backend.precision(),
        kernels: backend.kernels(),
        threads: rayon::current_num_threads(),
        limits: engine.limits(),
    }))
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Whether the process answers
#[utoipa::path(get, path = "/health/live", tag = "service", responses((status = 200, description = "It does.", body = Health)))]
pub async fn live() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether the models are loaded
#[utoipa::path(get, path = "/health/ready", tag = "service", responses((status = 200, description = "They are.", body = Health), Loading))]
pub async fn ready(State(service): State<Service>) -> Result<Json<Health>, Problem> {
    service.engine()?;
    Ok(live().await)
}
