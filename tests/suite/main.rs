//! One test binary, so that the real models load and the crate links only once.

mod accuracy;
mod commands;
mod corpus_work;
mod downloads;
mod engine;
mod formats;
mod layout;
mod markup;
mod models;
mod openings;
mod operations;
mod ops;
mod paper;
mod punctuation;
mod punctuation_model;
mod ranker;
mod real_text;
mod search;
mod service;
mod steering;
mod support;
mod training;
