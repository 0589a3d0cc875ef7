//! The networks, and how they are found and loaded. One definition serves CPU, CUDA and training.

mod checkpoint;
pub mod dmrst;
mod encoder;
mod kv_cache;
mod language;
mod llama;
mod source;

pub use checkpoint::{Checkpoint, serialize, write_atomically};
pub use encoder::{Backbone, Encoder, EncoderBatch};
pub use kv_cache::{KvCache, Prefix};
pub use language::LanguageModel;
pub use llama::Llama;
pub use source::Source;
