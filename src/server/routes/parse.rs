//! `POST /parse`

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::engine::{Error, Input, Inputs, Markup};
use crate::rst::Tree;
use crate::rst::write::{Format, JsonTree, Labels, Written};
use crate::server::problem::{Problem, WorkProblems};
use crate::server::{Service, body};

/// Give exactly one of `text`, `edus`, `texts` and `conllu`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"text": "We stayed in, because it snowed."}))]
pub struct ParseRequest {
    text: Option<String>,
    /// A text that is already segmented. Offsets refer to these joined by single spaces.
    edus: Option<Vec<String>>,
    /// Several texts, answered in order as `results`.
    texts: Option<Vec<String>>,
    /// A CoNLL-U file, whose words and sentences are kept. Several documents are answered as
    /// `texts` are, except in the `conllu` format, which gives the one file back.
    conllu: Option<String>,
    /// How `text` or `texts` are marked up.
    markup: Option<Markup>,
    format: Option<Format>,
    /// What names a relation in rs3, dis, rsd, dmrst, svg and conllu. Only conllu has senses by default.
    labels: Option<Labels>,
}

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
    let trees = service.in_time(engine.parse(inputs)).await?;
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
        let markup = self.markup.unwrap_or_default();
        let mut answer = Answer {
            format: self.format.or(query.format).unwrap_or_default(),
            labels: self.labels.or(query.labels),
            is_batch: self.texts.is_some(),
        };
        let inputs = match (self.text, self.edus, self.texts, self.conllu) {
            (Some(text), None, None, None) => Inputs::One(Input::marked_up(text, markup)),
            (None, None, Some(texts), None) => Inputs::Batch(
                texts.into_iter().map(|text| Input::marked_up(text, markup)).collect(),
            ),
            (None, Some(_), None, None) | (None, None, None, Some(_)) if markup != Markup::None => {
                return Err(Error::invalid(
                    "markup",
                    "it is only for text and texts; leave it out",
                )
                .into());
            }
            (None, Some(edus), None, None) => Inputs::One(Input::Edus(edus)),
            (None, None, None, Some(conllu)) => {
                let documents =
                    Input::from_conllu(&conllu).map_err(|error| Error::invalid("conllu", error))?;
                answer.is_batch = documents.len() > 1 && answer.format != Format::Conllu;
                Inputs::Batch(documents)
            }
            _ => {
                return Err(Error::invalid(
                    "text",
                    "give exactly one of text, edus, texts and conllu",
                )
                .into());
            }
        };
        Ok((inputs, answer))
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
                let results = trees.iter().map(|tree| format.embed(tree, labels)).collect();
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
