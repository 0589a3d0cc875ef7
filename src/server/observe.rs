//! Each request's id, trace, log line and metrics. None of them holds a caller's text.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Instant;

use axum::body::{Body, HttpBody};
use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderMap, HeaderName, Method};
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::BodyExt;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use prometheus::{HistogramVec, IntCounterVec};
use tracing::field::{Empty, display};
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::engine::metrics::{counter, histogram};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];
/// nginx's status for a caller who left before the answer.
const CALLER_LEFT: u16 = 499;

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter("rhetor_requests_total", "Requests, by route and status.", &["route", "status"])
});
static SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    histogram("rhetor_request_seconds", "The time of a successful request.", &["route"], 0.005, 17)
});

/// Reports a request when it is dropped: after its last byte, or when its caller leaves.
struct Report {
    span: Span,
    route: String,
    status: u16,
    started: Instant,
}

impl Drop for Report {
    fn drop(&mut self) {
        let Self { span, route, status, started } = &*self;
        let seconds = started.elapsed().as_secs_f64();
        REQUESTS.with_label_values(&[route, &status.to_string()]).inc();
        if *status == 200 {
            SECONDS.with_label_values(&[route]).observe(seconds);
        }
        span.set_attribute("http.response.status_code", i64::from(*status));
        if *status >= 500 {
            span.set_status(Status::error(""));
        }
        let milliseconds = (seconds * 1e4).round() / 10.0;
        match route.contains("/health/") || route.ends_with("/metrics") {
            true => tracing::debug!(parent: span, status, milliseconds, "answered"),
            false => tracing::info!(parent: span, status, milliseconds, "answered"),
        }
    }
}

pub async fn request(request: Request, next: Next) -> Response {
    // The route, not the address: a caller may put text in a path or a query.
    let route =
        request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let (span, headers) = open_span(&request, &route);
    let mut report =
        Report { span: span.clone(), route, status: CALLER_LEFT, started: Instant::now() };
    let mut response = next.run(request).instrument(span).await;
    report.status = response.status().as_u16();
    response.headers_mut().extend(headers);
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    response.map(|stream| {
        Body::new(stream.inspect_frame(move |_| {
            let _until_the_end = &report;
        }))
    })
}

/// The request's span, under the caller's if it names one, and the headers that name it in turn.
fn open_span(request: &Request, route: &str) -> (Span, HeaderMap) {
    let known =
        [Method::GET, Method::POST, Method::HEAD, Method::OPTIONS].contains(request.method());
    let method = if known { request.method().as_str() } else { "other" };
    let header = |name: &str| request.headers().get(name)?.to_str().ok().map(str::to_owned);
    let id = header(REQUEST_ID.as_str())
        .filter(|id| is_id(id))
        .unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()));
    let span =
        tracing::info_span!("request", method, route, id, trace = Empty, otel.kind = "server");
    span.set_attribute("http.route", route.to_owned());

    let propagator = TraceContextPropagator::new();
    let mut carrier: HashMap<String, String> =
        TRACE_HEADERS.iter().filter_map(|name| Some((name.to_string(), header(name)?))).collect();
    span.set_parent(propagator.extract(&carrier)).ok();
    let context = span.context();
    context.span().update_name(format!("{method} {route}"));
    span.record("trace", display(context.span().span_context().trace_id()));
    propagator.inject_context(&context, &mut carrier);
    carrier.retain(|_, value| !value.is_empty());
    carrier.insert(REQUEST_ID.to_string(), id);
    (span, HeaderMap::try_from(&carrier).unwrap_or_default())
}

fn is_id(id: &str) -> bool {
    (1..=128).contains(&id.len())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:=".contains(c))
}
