//! The resident models behind a bounded queue. One thread runs every request as a future and
//! batches what they ask of the models.

mod complete;
mod error;
mod parse;
mod relations;
mod resident;
mod session;

use std::sync::{Arc, mpsc};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde::Serialize;
use tokio::sync::{Semaphore, oneshot};
use utoipa::ToSchema;

pub use complete::{Choice, CompleteRequest, CompleteResponse, Relations, Strategy, Usage};
pub use error::Error;
pub use parse::{Input, Inputs};
pub use relations::Relation;

use crate::models::LanguageModel;
use crate::models::dmrst::Parser;
use crate::rst::Tree;
use resident::{Job, Resident};

/// What one request may ask for, and how many may wait.
#[derive(Clone, Copy, Debug, clap::Args, Serialize, ToSchema)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Characters in one request to parse
    #[arg(long, default_value_t = 1_200_000, value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    pub max_text_chars: u32,
    /// EDUs in one request to parse
    #[arg(long, default_value_t = 30_000, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_edus: u32,
    /// Tokens in a prompt and its context, for either model
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub max_prompt_tokens: u32,
    /// Requests running or waiting; further ones are refused
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_requests: u32,
}

impl Limits {
    /// A longer prompt is refused without being tokenised.
    pub fn max_prompt_chars(self) -> usize {
        16 * self.max_prompt_tokens as usize
    }

    /// The most bytes that a request with `chars` characters of text can need. JSON may spell one
    /// character as two six-byte escapes.
    pub fn bytes_for(chars: usize) -> usize {
        12 * chars + (1 << 16)
    }
}

pub struct Models {
    pub parser: Parser,
    /// Without one, the engine only parses.
    pub language: Option<LanguageModel>,
}

#[derive(Clone)]
pub struct Engine {
    models: Arc<Models>,
    limits: Limits,
    jobs: mpsc::Sender<Job>,
    places: Arc<Semaphore>,
}

impl Engine {
    /// Starts the engine's threads, as many as the current thread pool has. They end with its last clone.
    pub fn start(models: Models, limits: Limits) -> anyhow::Result<Self> {
        let (models, (jobs, queue)) = (Arc::new(models), mpsc::channel());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
        let shared = models.clone();
        // The loop runs inside the pool, so that a kernel starts without waking a thread.
        pool.thread_name(|index| format!("engine-{index}"))
            .build()?
            .spawn(move || Resident::new(&shared, limits).run(&queue));
        Ok(Self {
            models,
            limits,
            jobs,
            places: Arc::new(Semaphore::new(limits.max_requests as usize)),
        })
    }

    pub fn models(&self) -> &Models {
        &self.models
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn relations(&self) -> Vec<Relation> {
        relations::describe(&self.models.parser.config)
    }

    pub async fn complete(&self, request: CompleteRequest) -> Result<CompleteResponse, Error> {
        let checked = request.check(&self.models, self.limits)?;
        self.submit(|resident| checked.run(resident).boxed_local()).await
    }

    /// A tree for each input, in order.
    pub async fn parse(&self, inputs: Inputs) -> Result<Vec<Tree>, Error> {
        let size = inputs.check(&self.models.parser, self.limits)?;
        self.submit(move |resident| inputs.run(resident, size).boxed_local()).await
    }

    /// The language model's perplexity over all of `text` but its first token.
    pub async fn perplexity(&self, text: String) -> Result<f64, Error> {
        self.submit(|resident| async move { resident.perplexity(&text) }.boxed_local()).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        work: impl for<'a> FnOnce(&'a Resident<'a>) -> LocalBoxFuture<'a, Result<T, Error>>
        + Send
        + 'static,
    ) -> Result<T, Error> {
        let _place = self.places.try_acquire().map_err(|_| Error::Busy)?;
        let (mut reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |resident| {
            async move {
                // A caller who has left stops costing compute.
                let result = tokio::select! {
                    biased;
                    () = reply.closed() => return,
                    result = std::panic::AssertUnwindSafe(work(resident)).catch_unwind() => result,
                };
                reply
                    .send(
                        result.unwrap_or_else(|_| {
                            Err(anyhow::anyhow!("the request panicked").into())
                        }),
                    )
                    .ok();
            }
            .boxed_local()
        });
        let stopped = || Error::Internal(anyhow::anyhow!("the engine has stopped"));
        self.jobs.send(job).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}
