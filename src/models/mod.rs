//! The networks, and how they are found and loaded. One definition serves CPU, CUDA and training.
//! Every call is synchronous, and work that can be long is offered in bounded steps.

mod checkpoint;
mod decoder;
mod described;
pub mod dmrst;
pub mod embedded;
mod encoder;
mod kv_cache;
mod language;
mod layers;
pub mod ranker;
mod source;
pub mod syntax;
mod windowed;

pub use checkpoint::{Checkpoint, serialize, write_atomically};
pub use decoder::Decoder;
pub use described::Description;
pub use encoder::{Adapters, Backbone, Encoder, EncoderBatch};
pub use kv_cache::{KvCache, Prefix};
pub use language::LanguageModel;
pub use source::Source;
pub use windowed::{Window, Windows};
