//! The HTTP service and its OpenAPI description.

mod access;
mod body;
mod description;
mod listen;
mod observe;
mod options;
mod playground;
mod problem;
mod routes;
mod schemas;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::{Router, middleware};
use tokio::sync::Semaphore;
use tower_http::catch_panic::CatchPanicLayer;
use utoipa_swagger_ui::{Config, SwaggerUi};

pub use description::openapi;
pub use options::Options;

use crate::tasks::{Engine, Error};
use problem::Problem;

#[derive(Clone)]
pub struct Service(Arc<State>);

struct State {
    options: Options,
    /// Until the models have loaded, the service is live but not ready.
    engine: OnceLock<Engine>,
    is_draining: AtomicBool,
    body_bytes: Semaphore,
}

impl Service {
    pub fn new(options: Options) -> Self {
        let body_bytes = Semaphore::new(body::BYTES_IN_FLIGHT);
        Self(Arc::new(State {
            options,
            engine: OnceLock::new(),
            is_draining: false.into(),
            body_bytes,
        }))
    }

    pub fn set_ready(&self, engine: Engine) {
        self.0.engine.get_or_init(|| engine);
    }

    fn options(&self) -> &Options {
        &self.0.options
    }

    fn engine(&self) -> Result<&Engine, Problem> {
        self.0
            .engine
            .get()
            .ok_or_else(|| Problem::unavailable("the models are loading; try again shortly"))
    }

    fn is_draining(&self) -> bool {
        self.0.is_draining.load(Ordering::Relaxed)
    }

    /// `work`, unless it passes the deadline. It is then dropped, and costs no more.
    fn in_time<T, F: Future<Output = Result<T, Error>>>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T, Problem>> + use<T, F> {
        let limit = self.options().request_timeout;
        async move {
            let late = |_| {
                let detail = format!(
                    "the request took over {} s; ask for less, or try again later",
                    limit.as_secs_f64()
                );
                Problem::new(StatusCode::GATEWAY_TIMEOUT, detail)
            };
            Ok(tokio::time::timeout(limit, work).await.map_err(late)??)
        }
    }

    fn router(&self) -> Router {
        let prefix = &self.options().path_prefix;
        let guarded = Router::from(routes::guarded())
            .route_layer(from_fn_with_state(self.clone(), access::authorise));
        let mut router = guarded.merge(routes::probes());
        if !prefix.is_empty() {
            // A container's health check knows nothing of the gateway's paths.
            router = Router::new().nest(prefix, router).merge(routes::probes());
        }
        let docs = SwaggerUi::new(format!("{prefix}/docs"))
            .url(format!("{prefix}/openapi.json"), description::describe(prefix))
            .config(Config::default().validator_url("none"));
        let mut router = router
            .merge(docs)
            .merge(playground::router(prefix))
            .fallback(async || {
                Problem::new(StatusCode::NOT_FOUND, "there is no such route; see /docs")
            })
            .method_not_allowed_fallback(async || {
                Problem::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this route takes another method; see the Allow header",
                )
            })
            .layer(CatchPanicLayer::custom(|_| Problem::internal().into_response()))
            .layer(middleware::from_fn(routes::openai::restyle_errors));
        if let Some(cors) = access::cors(&self.options().cors_origins) {
            router = router.layer(cors);
        }
        router.layer(middleware::from_fn(observe::request)).with_state(self.clone())
    }
}
