//! The handlers.

pub mod complete;
mod compose;
mod events;
pub mod openai;
mod parse;
mod punctuation;
mod status;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Service;

/// The routes that need a key, where the service has keys.
pub fn guarded() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(complete::complete))
        .routes(routes!(parse::parse))
        .routes(routes!(compose::compose))
        .routes(routes!(punctuation::restore))
        .routes(routes!(punctuation::analyze))
        .routes(routes!(punctuation::rephrase))
        .routes(routes!(openai::completions))
        .routes(routes!(status::relations))
        .routes(routes!(status::info))
        .routes(routes!(status::metrics))
}

pub fn probes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(status::live)).routes(routes!(status::ready))
}
