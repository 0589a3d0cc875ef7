//! Who may call: bearer keys, and pages of other origins.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::observe::REQUEST_ID;
use super::{Problem, Service};

pub async fn authorise(
    State(service): State<Service>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let keys = &service.options().api_keys;
    let header = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let given = header
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let fits = |key: &String| {
        given.is_some_and(|(_, given)| given.trim().as_bytes().ct_eq(key.trim().as_bytes()).into())
    };
    if !keys.is_empty() && !keys.iter().any(fits) {
        return Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "authorization: send `Bearer` and one of the service's keys",
        ));
    }
    Ok(next.run(request).await)
}

pub fn cors(origins: &[HeaderValue]) -> Option<CorsLayer> {
    let allowed = match origins {
        [] => return None,
        _ if origins.iter().any(|origin| origin == "*") => AllowOrigin::any(),
        _ => AllowOrigin::list(origins.to_vec()),
    };
    let layer = CorsLayer::new().allow_origin(allowed).allow_methods([Method::GET, Method::POST]);
    Some(
        layer
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([REQUEST_ID, header::RETRY_AFTER]),
    )
}
