//! The OpenAPI description.

use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{self, Server};

use super::routes;

#[derive(OpenApi)]
#[openapi(
    info(title = "rhetor", license(name = "Apache-2.0", identifier = "Apache-2.0")),
    components(schemas(
        crate::rst::write::Format,
        crate::rst::write::Labels,
        crate::tasks::Markup,
        routes::complete::Delta,
        super::Problem
    ))
)]
struct Api;

pub fn describe(prefix: &str) -> openapi::OpenApi {
    let mut guarded = routes::guarded().into_openapi();
    let items = guarded.paths.paths.values_mut();
    for operation in items.flat_map(|item| item.get.iter_mut().chain(&mut item.post)) {
        // The empty requirement says that an operator may ask for no key.
        operation.security =
            Some(vec![SecurityRequirement::new("key", [""; 0]), SecurityRequirement::default()]);
    }
    let mut api = Api::openapi().merge_from(guarded).merge_from(routes::probes().into_openapi());
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("key", scheme);
    api.servers = (!prefix.is_empty()).then(|| vec![Server::new(prefix)]);
    api
}

/// What `/openapi.json` serves when there is no path prefix.
pub fn openapi() -> anyhow::Result<String> {
    Ok(describe("").to_pretty_json()? + "\n")
}
