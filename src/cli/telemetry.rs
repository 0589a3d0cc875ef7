//! Logs, and traces for a collector.

use std::io::IsTerminal;

use anyhow::Result;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    /// One object a line
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "General")]
pub struct Telemetry {
    /// What to log to standard error, as a tracing filter
    #[arg(long, global = true, default_value = "warn,rhetor=info")]
    log: String,
    /// The form of a log line
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "text")]
    log_format: LogFormat,
}

impl Telemetry {
    /// Requests' spans go to the OTLP/HTTP `collector`, if there is one. Dropping the result sends the last.
    pub fn start(&self, collector: Option<&str>) -> Result<Flush> {
        let mut resource = Resource::builder();
        if std::env::var_os("OTEL_SERVICE_NAME").is_none() {
            resource = resource.with_service_name("rhetor");
        }
        let mut traces = SdkTracerProvider::builder().with_resource(resource.build());
        if let Some(collector) = collector {
            let endpoint = format!(
                "{}/v1/traces",
                collector.trim_end_matches('/').trim_end_matches("/v1/traces")
            );
            traces = traces.with_batch_exporter(
                SpanExporter::builder().with_http().with_endpoint(endpoint).build()?,
            );
        }
        let traces = traces.build();
        let spans = tracing_opentelemetry::layer()
            .with_tracer(traces.tracer("rhetor"))
            .with_location(false)
            .with_threads(false);
        let log = fmt::layer().with_target(false).with_writer(std::io::stderr);
        let log = match self.log_format {
            LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry()
            .with(log.with_filter(EnvFilter::try_new(&self.log)?))
            .with(spans.with_filter(filter_fn(|about| {
                about.is_span() && about.target().starts_with("rhetor::server")
            })))
            .init();
        Ok(Flush(traces))
    }
}

pub struct Flush(SdkTracerProvider);

impl Drop for Flush {
    fn drop(&mut self) {
        self.0.shutdown().ok();
    }
}
