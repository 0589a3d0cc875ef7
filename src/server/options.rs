//! How the service meets its callers.

use std::time::Duration;

use axum::http::HeaderValue;

#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Server")]
pub struct Options {
    /// Bearer keys, one of which a request must carry [default: none is needed]
    #[arg(long, value_delimiter = ',', value_name = "KEYS", hide_default_value = true)]
    pub api_keys: Vec<String>,
    /// Origins whose pages may call the service, or `*` [default: none]
    #[arg(long, value_delimiter = ',', value_name = "ORIGINS", value_parser = origin)]
    pub cors_origins: Vec<HeaderValue>,
    /// The path that all routes stand under, such as /rhetor
    #[arg(long, default_value = "/", value_name = "PATH", value_parser = prefix)]
    pub path_prefix: String,
    /// Seconds that a request may wait and run
    #[arg(long, default_value = "300", value_name = "SECONDS", value_parser = timeout)]
    pub request_timeout: Duration,
    /// Seconds that a client may take over its headers, over its body, or to read on; and stay idle
    #[arg(long, default_value = "30", value_name = "SECONDS", value_parser = timeout)]
    pub client_timeout: Duration,
    /// Seconds between turning readiness off and closing the port, for a gateway to notice
    #[arg(long, default_value = "0", value_name = "SECONDS", value_parser = seconds)]
    pub drain_delay: Duration,
    /// Seconds that open requests then have to finish
    #[arg(long, default_value = "25", value_name = "SECONDS", value_parser = seconds)]
    pub drain_timeout: Duration,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give seconds, from 0 to 86400")
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    seconds(text).ok().filter(|time| !time.is_zero()).ok_or("give seconds, above 0 and up to 86400")
}

/// Empty, or with a slash before each part.
fn prefix(text: &str) -> Result<String, &'static str> {
    let parts = text.split('/').filter(|part| !part.is_empty());
    let is_plain = |part: &str| {
        !part.starts_with('.')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match parts.clone().all(is_plain) {
        true => Ok(parts.flat_map(|part| ["/", part]).collect()),
        false => Err("use letters, digits, - and _ between slashes"),
    }
}

/// As a browser sends it.
fn origin(text: &str) -> Result<HeaderValue, &'static str> {
    let origin = text.trim().trim_end_matches('/').to_ascii_lowercase();
    let is_origin =
        origin == "*" || origin.split_once("://").is_some_and(|(_, host)| !host.contains('/'));
    origin
        .parse()
        .ok()
        .filter(|_| is_origin)
        .ok_or("give a scheme and host, such as https://example.org")
}
