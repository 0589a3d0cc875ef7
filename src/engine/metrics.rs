//! The engine's counts, in Prometheus's default registry.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus::{
    HistogramVec, IntCounterVec, exponential_buckets, register_histogram_vec,
    register_int_counter_vec,
};

/// A histogram whose buckets double `count` times from `first`.
pub fn histogram(
    name: &str,
    help: &str,
    labels: &[&str],
    first: f64,
    count: usize,
) -> HistogramVec {
    let buckets = exponential_buckets(first, 2.0, count).expect("fixed buckets");
    register_histogram_vec!(name, help, labels, buckets).expect("a name used once")
}

pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register_int_counter_vec!(name, help, labels).expect("a name used once")
}

static PASS_TOKENS: LazyLock<HistogramVec> = LazyLock::new(|| {
    histogram("rhetor_batch_tokens", "Tokens in a pass of a model.", &["model"], 1.0, 15)
});
static PASS_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    histogram("rhetor_batch_seconds", "The time of a pass of a model.", &["model"], 0.001, 13)
});
static TOKENS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "rhetor_tokens_total",
        "Tokens in prompts, completions and parsed texts, and words punctuated.",
        &["kind"],
    )
});
static RELATIONS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "rhetor_relations_total",
        "Steered choices and composed nodes, by whether they held.",
        &["satisfied"],
    )
});

pub(super) fn pass(model: &str, tokens: usize, time: Duration) {
    PASS_TOKENS.with_label_values(&[model]).observe(tokens as f64);
    PASS_SECONDS.with_label_values(&[model]).observe(time.as_secs_f64());
}

pub(crate) fn tokens(kind: &str, count: usize) {
    TOKENS.with_label_values(&[kind]).inc_by(count as u64);
}

pub(crate) fn relation(satisfied: bool) {
    RELATIONS.with_label_values(&[satisfied.to_string()]).inc();
}
