//! The HTTP service and its OpenAPI description.

mod body;
mod problem;
mod routes;

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use tower::ServiceBuilder;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::trace::{DefaultOnResponse, TraceLayer};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::engine::Engine;
use problem::Problem;

/// The engine, once its models have loaded. Until then the service is live but not ready.
#[derive(Clone, Default)]
pub struct Service(Arc<OnceLock<Engine>>);

#[derive(OpenApi)]
#[openapi(
    info(title = "rhetor", license(name = "Apache-2.0", identifier = "Apache-2.0")),
    components(schemas(crate::rst::write::Format))
)]
struct Api;

fn described() -> OpenApiRouter<Service> {
    OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(routes::complete))
        .routes(routes!(routes::parse))
        .routes(routes!(routes::relations))
        .routes(routes!(routes::info))
        .routes(routes!(routes::live))
        .routes(routes!(routes::ready))
}

/// What `/openapi.json` serves.
pub fn openapi() -> anyhow::Result<String> {
    Ok(described().into_openapi().to_pretty_json()? + "\n")
}

impl Service {
    pub fn set_ready(&self, engine: Engine) {
        self.0.get_or_init(|| engine);
    }

    fn engine(&self) -> Result<&Engine, Problem> {
        self.0.get().ok_or_else(|| {
            Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the models are loading; try again shortly",
            )
        })
    }

    pub fn router(&self) -> Router {
        let (router, description) = described().split_for_parts();
        // The route, not the address: a caller may put text in a path or a query.
        let span = |request: &Request| {
            let route =
                request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str);
            tracing::info_span!("request", method = %request.method(), route)
        };
        let layers = ServiceBuilder::new()
            .layer(
                TraceLayer::new_for_http()
                    .make_span_with(span)
                    .on_response(DefaultOnResponse::new().level(tracing::Level::INFO))
                    .on_failure(()),
            )
            .layer(CatchPanicLayer::custom(|_| Problem::internal().into_response()));
        router
            .merge(
                SwaggerUi::new("/docs")
                    .url("/openapi.json", description)
                    .config(Config::default().validator_url("none")),
            )
            .fallback(async || {
                Problem::new(StatusCode::NOT_FOUND, "there is no such route; see /docs")
            })
            .method_not_allowed_fallback(async || {
                Problem::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this route takes another method; see the Allow header",
                )
            })
            .layer(layers)
            .with_state(self.clone())
    }
}
