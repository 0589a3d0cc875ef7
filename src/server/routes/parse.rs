//! `POST /parse`

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::rst::Tree;
use crate::rst::write::{Format, JsonTree, Labels};
use crate::server::problem::{Problem, WorkProblems};
use crate::server::{Service, body};
use crate::tasks::{Inputs, Markup, ParseRequest};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ParseQuery {
    /// The format, where the body does not give one.
    format: Option<Format>,
    /// The labels, where the body does not give them.
    labels: Option<Labels>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum ParseResponse {
    Tree(JsonTree),
    Batch { results: Vec<Written> },
}

/// A tree inside a JSON answer: its JSON form, or a string in another format.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Written {
    Json(JsonTree),
    Other(String),
}

/// Parse a text into its RST tree
#[utoipa::path(post, path = "/parse", tag = "text", params(ParseQuery),
    request_body(content((ParseRequest = "application/json"), (String = "text/plain"), ("text/markdown"), ("text/x-conllu"))),
    responses(
        (status = 200, description = "The tree in the chosen format. A batch is always JSON.", content(
            (ParseResponse = "application/json"), (String = "application/xml"), (String = "image/svg+xml"), (String = "text/tab-separated-values"), (String = "text/plain"))),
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
    let kind = kind.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    // Reading a large body takes too long for the threads that serve connections.
    let (inputs, answer) =
        blocking(move || ParseRequest::read(&kind, text)?.check(&query)).await??;
    let trees = service.in_time(engine.parse_all(inputs)).await?;
    blocking(move || answer.of(&trees)).await
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Problem::internal())
}

impl ParseRequest {
    fn read(kind: &str, body: String) -> Result<Self, Problem> {
        Ok(match kind {
            "text/plain" => Self { text: Some(body), ..Self::default() },
            "text/markdown" => {
                Self { text: Some(body), markup: Some(Markup::Markdown), ..Self::default() }
            }
            "text/x-conllu" => Self { conllu: Some(body), ..Self::default() },
            _ => body::json(&body)?,
        })
    }

    fn check(self, query: &ParseQuery) -> Result<(Inputs, Answer), Problem> {
        let format = self.format.or(query.format).unwrap_or_default();
        let labels = self.labels.or(query.labels);
        let has_texts = self.texts.is_some();
        let inputs = Inputs::try_from(self)?;
        let is_batch = has_texts || (inputs.all().len() > 1 && format != Format::Conllu);
        Ok((inputs, Answer { format, labels, is_batch }))
    }
}

struct Answer {
    format: Format,
    labels: Option<Labels>,
    is_batch: bool,
}

impl Answer {
    fn of(self, trees: &[Tree]) -> Response {
        let Self { format, labels, is_batch } = self;
        let kind = match format {
            _ if is_batch => {
                let embed = |tree: &Tree| match format {
                    Format::Json => Written::Json(tree.into()),
                    _ => Written::Other(format.write_with(tree, labels)),
                };
                let results = trees.iter().map(embed).collect();
                return Json(ParseResponse::Batch { results }).into_response();
            }
            Format::Json => return Json(ParseResponse::Tree((&trees[0]).into())).into_response(),
            Format::Rs3 => "application/xml",
            Format::Svg => "image/svg+xml",
            Format::Tsv => "text/tab-separated-values; charset=utf-8",
            Format::Dis | Format::Rsd | Format::Dmrst | Format::Conllu => {
                "text/plain; charset=utf-8"
            }
        };
        let body: String = trees.iter().map(|tree| format.write_with(tree, labels)).collect();
        ([(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
            .into_response()
    }
}
