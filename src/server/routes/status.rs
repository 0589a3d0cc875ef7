//! What the service says about itself.

use std::sync::LazyLock;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus::{IntGauge, TextEncoder, register_int_gauge};
use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::Models;
use crate::ops::{Kernels, Precision};
use crate::server::Service;
use crate::server::problem::{Problem, Unauthorised, Unavailable};
use crate::tasks::{Limits, PunctuationLanguage, Relation, Steering};

#[derive(Serialize, ToSchema)]
pub struct RelationList {
    relations: Vec<Relation>,
}

/// List the parser's labels
#[utoipa::path(get, path = "/relations", tag = "service",
    responses((status = 200, description = "Every label.", body = RelationList), Unauthorised, Unavailable))]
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
    punctuation: Vec<PunctuationLanguage>,
    #[schema(example = "cpu")]
    device: &'static str,
    precision: Precision,
    kernels: Kernels,
    threads: usize,
    steering: Steering,
    limits: Limits,
}

/// Describe the models, hardware, defaults and limits
#[utoipa::path(get, path = "/info", tag = "service",
    responses((status = 200, description = "What is running.", body = Info), Unauthorised, Unavailable))]
pub async fn info(State(service): State<Service>) -> Result<Json<Info>, Problem> {
    let engine = service.engine()?;
    let Models { backend, language, .. } = engine.models();
    let parser = engine.models().parser()?;
    Ok(Json(Info {
        version: env!("CARGO_PKG_VERSION"),
        model: language.as_ref().map(|model| model.name.clone()),
        parser: parser.name.clone(),
        encoder: parser.config.architecture.encoder.clone(),
        punctuation: engine.punctuation_languages(),
        device: if backend.device().is_cpu() { "cpu" } else { "cuda" },
        precision: backend.precision(),
        kernels: backend.kernels(),
        threads: engine.threads(),
        steering: engine.steering(),
        limits: engine.limits(),
    }))
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "service",
    responses((status = 200, description = "In Prometheus's text format.", body = String, content_type = "text/plain",
        example = "rhetor_queue_requests 3\n"), Unauthorised))]
pub async fn metrics(State(service): State<Service>) -> Result<impl IntoResponse, Problem> {
    static QUEUE: LazyLock<[IntGauge; 2]> = LazyLock::new(|| {
        [
            ("rhetor_queue_requests", "Requests running or waiting."),
            ("rhetor_queue_capacity", "The most that may be."),
        ]
        .map(|(name, help)| register_int_gauge!(name, help).expect("a name used once"))
    });
    if let Ok(engine) = service.engine() {
        QUEUE[0].set(engine.requests() as i64);
        QUEUE[1].set(engine.limits().max_requests.into());
    }
    let text =
        TextEncoder.encode_to_string(&prometheus::gather()).map_err(|_| Problem::internal())?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Whether the process works, even if its models are still loading
#[utoipa::path(get, path = "/health/live", tag = "service",
    responses((status = 200, description = "It does.", body = Health), Unavailable))]
pub async fn live(State(service): State<Service>) -> Result<Json<Health>, Problem> {
    match service.engine().is_ok_and(|engine| !engine.is_alive()) {
        true => Err(Problem::unavailable("the engine has stopped; restart the service")),
        false => Ok(Json(Health { status: "ok" })),
    }
}

/// Whether it should be sent requests
#[utoipa::path(get, path = "/health/ready", tag = "service",
    responses((status = 200, description = "It should.", body = Health), Unavailable))]
pub async fn ready(State(service): State<Service>) -> Result<Json<Health>, Problem> {
    if service.is_draining() {
        return Err(Problem::unavailable("the service is stopping"));
    }
    service.engine()?;
    live(State(service)).await
}
