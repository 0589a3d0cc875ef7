//! One test binary, so that the real models load and the crate links only once.

mod commands;
mod corpus_work;
mod downloads;
mod formats;
mod models;
mod ops;
mod real_text;
mod service;
mod steering;
mod support;
mod training;
