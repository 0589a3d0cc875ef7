//! Parse the rhetorical structure of text, steer a language model by it, and restore punctuation.
//!
//! ```
//! use rhetor::{CompleteRequest, Engine, PunctuationRequest};
//!
//! let engine = Engine::builder().model("HuggingFaceTB/SmolLM2-360M").build()?;
//! let tree = engine.parse("We stayed in, because it snowed.").wait()?;
//! let answer = engine.complete(CompleteRequest::new("We stayed in,", "contrast")).wait()?;
//! let restored = engine.punctuate(PunctuationRequest::new("en", "what do you think")).wait()?;
//!
//! assert_eq!(tree.nodes[0].label.class, "Cause");
//! assert_eq!(answer.choices[0].satisfied, Some(true));
//! assert_eq!(restored.text, "What do you think?");
//! # Ok::<(), rhetor::Error>(())
//! ```
//!
//! [`Engine`] and the types in [`tasks`] and [`rst`] are the interface. The other modules are open
//! to research, and may change in any release.

#![deny(unsafe_code)]

#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "train")]
pub mod corpus;
pub mod decode;
pub mod engine;
#[cfg(feature = "train")]
pub mod eval;
pub mod models;
#[allow(unsafe_code)]
pub mod ops;
pub mod punct;
#[cfg(feature = "python")]
mod python;
pub mod rst;
#[cfg(feature = "server")]
pub mod server;
pub mod tasks;
pub mod text;
#[cfg(feature = "train")]
pub mod train;

pub use rst::Tree;
pub use rst::write::Format;
pub use tasks::{
    Builder, CompleteRequest, ComposeRequest, Engine, Error, Input, Inputs, Limits, Pending,
    PunctuationRequest, RephraseRequest, Steering,
};

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
