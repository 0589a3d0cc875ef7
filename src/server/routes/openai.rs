//! `POST /v1/completions`, in OpenAI's fields and error envelope.

use std::time::SystemTime;

use axum::Json;
use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::events;
use crate::decode::FinishReason;
use crate::server::problem::Problem;
use crate::server::{Service, body};
use crate::tasks::{Choice, CompleteRequest, CompleteResponse, Error, Strategy};

const PATH: &str = "/v1/completions";
const MAX_PROMPTS: usize = 8;

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a text or a list of texts")]
enum Texts {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

/// OpenAI's fields, and `relation`, `strategy` and `context` as in `/complete`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = OpenAiRequest, example = json!({"model": "rhetor", "prompt": "He came to my house,", "relation": "Contrast_NN"}))]
pub struct Fields {
    /// One text, or up to 8.
    prompt: Texts,
    relation: Option<String>,
    strategy: Option<Strategy>,
    context: Option<String>,
    /// Any name: the service has one model.
    #[serde(rename = "model")]
    _model: Option<String>,
    #[schema(minimum = 1, maximum = 128)]
    max_tokens: Option<usize>,
    #[schema(minimum = 0, maximum = 2)]
    temperature: Option<f32>,
    #[schema(exclusive_minimum = 0, maximum = 1)]
    top_p: Option<f32>,
    #[schema(minimum = 1, maximum = 16)]
    n: Option<usize>,
    seed: Option<i64>,
    echo: Option<bool>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// Not used.
    #[serde(rename = "user")]
    _user: Option<String>,
    /// This and the fields after it are taken only at the values that change nothing.
    best_of: Option<usize>,
    frequency_penalty: Option<f32>,
    presence_penalty: Option<f32>,
    #[schema(value_type = Option<Object>)]
    logit_bias: Option<Map<String, Value>>,
    logprobs: Option<usize>,
    stop: Option<Texts>,
    suffix: Option<String>,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = OpenAiCompletion)]
struct Reply {
    #[schema(example = "cmpl-5f0c")]
    id: String,
    #[schema(example = "text_completion")]
    object: &'static str,
    created: u64,
    model: String,
    choices: Vec<Written>,
    usage: Option<Usage>,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = OpenAiChoice)]
struct Written {
    index: usize,
    #[schema(example = " but I was out.")]
    text: String,
    /// `stop` or `length`.
    #[schema(example = "stop")]
    finish_reason: &'static str,
    /// Always null.
    logprobs: Option<f32>,
    /// This and the next two are as in `/complete`.
    satisfied: Option<bool>,
    parsed_as: Option<String>,
    probability: f32,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = OpenAiUsage)]
struct Usage {
    prompt_tokens: usize,
    completion_tokens: usize,
    total_tokens: usize,
}

#[derive(Serialize, ToSchema)]
#[schema(as = OpenAiError)]
struct Envelope {
    #[schema(inline)]
    error: Fault,
}

#[derive(Serialize, ToSchema)]
struct Fault {
    #[schema(example = "top_p: must be above 0 and at most 1")]
    message: String,
    #[schema(example = "invalid_request_error")]
    r#type: &'static str,
    param: Option<String>,
    code: Option<String>,
}

impl Fields {
    /// A request for each prompt.
    fn requests(self) -> Result<Vec<CompleteRequest>, Error> {
        let unsupported = [
            ("best_of", self.best_of.is_some_and(|count| count > self.n.unwrap_or(1))),
            ("frequency_penalty", self.frequency_penalty.is_some_and(|penalty| penalty != 0.0)),
            ("presence_penalty", self.presence_penalty.is_some_and(|penalty| penalty != 0.0)),
            ("logit_bias", self.logit_bias.is_some_and(|bias| !bias.is_empty())),
            ("logprobs", self.logprobs.is_some()),
            ("stop", self.stop.is_some_and(|stop| !stop.list().is_empty())),
            ("suffix", self.suffix.is_some_and(|suffix| !suffix.is_empty())),
        ];
        if let Some((field, _)) = unsupported.iter().find(|(_, is_used)| *is_used) {
            return Err(Error::invalid(field, "is not supported; leave it out"));
        }
        let prompts = self.prompt.list();
        if !(1..=MAX_PROMPTS).contains(&prompts.len()) {
            return Err(Error::invalid("prompt", format_args!("give 1 to {MAX_PROMPTS} texts")));
        }
        let shared = CompleteRequest {
            relation: self.relation.map(crate::tasks::Relations::One),
            context: self.context,
            strategy: self.strategy,
            top_p: self.top_p,
            max_tokens: self.max_tokens,
            n: self.n,
            temperature: self.temperature,
            seed: self.seed,
            ..CompleteRequest::default()
        };
        Ok(prompts.into_iter().map(|prompt| CompleteRequest { prompt, ..shared.clone() }).collect())
    }
}

impl Texts {
    fn list(self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text],
            Self::Several(texts) => texts,
        }
    }
}

impl Written {
    fn new(index: usize, echoed: &str, choice: &Choice) -> Self {
        Self {
            index,
            text: [echoed, &choice.text].concat(),
            finish_reason: if choice.finish_reason == FinishReason::Length {
                "length"
            } else {
                "stop"
            },
            logprobs: None,
            satisfied: choice.satisfied,
            parsed_as: choice.parsed_as.clone(),
            probability: choice.probability,
        }
    }
}

impl Usage {
    fn of(responses: &[CompleteResponse]) -> Self {
        let prompt_tokens = responses.iter().map(|response| response.usage.prompt_tokens).sum();
        let completion_tokens =
            responses.iter().map(|response| response.usage.completion_tokens).sum();
        Self { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens }
    }
}

impl From<Problem> for Envelope {
    fn from(Problem { status, detail, .. }: Problem) -> Self {
        let r#type = match status {
            401 => "authentication_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let param =
            detail.split_once(": ").map(|(field, _)| field.to_owned()).filter(|_| status == 422);
        Self { error: Fault { message: detail, r#type, param, code: None } }
    }
}

/// Complete a text, for OpenAI's clients
#[utoipa::path(post, path = "/v1/completions", tag = "text", request_body = Fields,
    responses(
        (status = 200, description = "The completions. A stream has one event for each, and then `[DONE]`.",
            content((Reply = "application/json"), ("text/event-stream"))),
        (status = 400, description = "The body or a field is at fault.", body = Envelope),
        (status = 401, description = "The key is missing or wrong.", body = Envelope),
        (status = 408, description = "The body came too slowly.", body = Envelope),
        (status = 413, description = "The body is too large.", body = Envelope),
        (status = 429, description = "The queue is full. See `Retry-After`.", body = Envelope),
        (status = 500, description = "The service failed.", body = Envelope),
        (status = 503, description = "The models are still loading.", body = Envelope),
        (status = 504, description = "The request passed its deadline.", body = Envelope)))]
pub async fn completions(State(service): State<Service>, body: Body) -> Result<Response, Problem> {
    let engine = service.engine()?;
    let fields: Fields =
        body::json(&service.read(body, MAX_PROMPTS * engine.limits().max_prompt_chars()).await?)?;
    let echoes = fields.echo == Some(true);
    let streams = fields.stream == Some(true);
    let n = fields.n.unwrap_or(1);
    let wants_usage =
        fields.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true));
    let blank = Reply {
        id: format!("cmpl-{:032x}", rand::random::<u128>()),
        object: "text_completion",
        created: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        model: engine
            .models()
            .language
            .as_ref()
            .map(|model| model.name.clone())
            .unwrap_or_default(),
        choices: Vec::new(),
        usage: None,
    };
    let (events, outlet) = events::channel();
    let mut runs = Vec::new();
    let mut echoed = Vec::new();
    for (place, request) in fields.requests()?.into_iter().enumerate() {
        echoed.push(if echoes { request.prompt.clone() } else { String::new() });
        let events = events.clone();
        let blank = blank.clone();
        let echoed = echoed[place].clone();
        runs.push(engine.complete_with(request, move |index, choice| {
            events.send(
                None,
                Reply {
                    choices: vec![Written::new(place * n + index, &echoed, choice)],
                    ..blank.clone()
                },
            );
        })?);
    }
    let work = service.in_time(try_join_all(runs));
    if !streams {
        let responses = work.await?;
        let choices = responses.iter().flat_map(|response| &response.choices).enumerate();
        let choices = choices
            .map(|(index, choice)| Written::new(index, &echoed[index / n], choice))
            .collect();
        return Ok(
            Json(Reply { choices, usage: Some(Usage::of(&responses)), ..blank }).into_response()
        );
    }
    Ok(outlet
        .respond(async move {
            match work.await {
                Ok(responses) if wants_usage => {
                    events.send(None, Reply { usage: Some(Usage::of(&responses)), ..blank })
                }
                Ok(_) => {}
                Err(problem) => events.send(None, Envelope::from(problem)),
            }
            events.close(Some("[DONE]"));
        })
        .await)
}

/// Puts this route's problems, whichever layer raised them, in OpenAI's envelope.
pub async fn restyle_errors(request: Request, next: Next) -> Response {
    let is_ours =
        request.extensions().get::<MatchedPath>().is_some_and(|path| path.as_str().ends_with(PATH));
    let (mut head, body) = next.run(request).await.into_parts();
    let Some(problem) = head.extensions.remove::<Problem>().filter(|_| is_ours) else {
        return Response::from_parts(head, body);
    };
    if head.status == StatusCode::UNPROCESSABLE_ENTITY {
        head.status = StatusCode::BAD_REQUEST;
    }
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    (head, Json(Envelope::from(problem))).into_response()
}
