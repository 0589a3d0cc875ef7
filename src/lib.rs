//! Parse the rhetorical structure of text, and steer a language model by it.
//!
//! From the top down, each module uses only those after it: [`cli`], [`server`], [`train`],
//! [`eval`], [`corpus`], [`engine`], [`steer`], [`models`], [`punct`], [`rst`], [`text`],
//! [`ops`].

#![deny(unsafe_code)]

pub mod cli;
pub mod corpus;
pub mod engine;
pub mod eval;
pub mod models;
#[allow(unsafe_code)]
pub mod ops;
pub mod punct;
pub mod rst;
pub mod server;
pub mod steer;
pub mod text;
pub mod train;
