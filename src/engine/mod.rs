//! The resident models behind a bounded queue. One thread runs every request as a future and
//! batches what they ask of the models.

mod asks;
mod complete;
mod compose;
mod error;
pub mod metrics;
mod parse;
mod pulse;
mod punctuation;
mod relations;
mod resident;
mod session;
mod steering;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use utoipa::ToSchema;

pub use complete::{Choice, CompleteRequest, CompleteResponse, Relations, Usage};
pub use compose::{ComposeRequest, ComposeResponse, ComposedNode, Plan};
pub use error::Error;
pub use parse::{Input, Inputs, Markup};
pub use punctuation::{
    Analysed, Move, PunctuationLanguage, PunctuationRequest, Punctuator, Reference,
    RephraseRequest, Rephrased, Restored,
};
pub use relations::{Relation, is_structural};
pub use steering::{Steering, Strategy};

use crate::models::LanguageModel;
use crate::models::dmrst::{BUNDLED, Parser};
use crate::rst::Tree;
use pulse::{Pulse, State};
use resident::{Job, Resident};

/// What one request may ask for, and how many may wait.
#[derive(Clone, Copy, Debug, clap::Args, Serialize, ToSchema)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Characters in one request to parse or punctuate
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
    /// Seconds in one step of the engine, after which it counts as dead and liveness fails
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_step_seconds: u32,
}

impl Limits {
    /// A longer prompt is refused without being tokenised.
    pub fn max_prompt_chars(self) -> usize {
        16 * self.max_prompt_tokens as usize
    }

    fn check_chars(self, field: &str, chars: usize) -> Result<(), Error> {
        let limit = self.max_text_chars as usize;
        let mend = format_args!(
            "it has {chars} characters and the limit is {limit}; split it into smaller parts"
        );
        Error::unless(chars <= limit, field, mend)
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
    pub punctuation: Punctuator,
}

impl Models {
    /// With the bundled punctuation models.
    pub fn new(parser: Parser, language: Option<LanguageModel>) -> anyhow::Result<Self> {
        Ok(Self {
            punctuation: Punctuator::new(parser.backend(), &[], BUNDLED, None)?,
            parser,
            language,
        })
    }

    fn language(&self) -> Result<&LanguageModel, Error> {
        self.language.as_ref().ok_or_else(|| {
            Error::invalid("prompt", "no language model is loaded; start rhetor with --model")
        })
    }
}

#[derive(Clone)]
pub struct Engine {
    models: Arc<Models>,
    limits: Limits,
    steering: Steering,
    jobs: mpsc::Sender<Job>,
    places: Arc<Semaphore>,
    pulse: Pulse,
}

impl Engine {
    /// Starts the engine's threads, as many as the current thread pool has. They end with its last clone.
    pub fn start(models: Models, limits: Limits, steering: Steering) -> anyhow::Result<Self> {
        steering.check(false)?;
        let (models, (jobs, queue)) = (Arc::new(models), mpsc::channel());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
        let pulse = Pulse::default();
        let (shared, beating) = (models.clone(), pulse.clone());
        // The loop runs inside the pool, so that a kernel starts without waking a thread.
        pool.thread_name(|index| format!("engine-{index}")).build()?.spawn(move || {
            catch_unwind(AssertUnwindSafe(|| Resident::new(&shared, limits).run(&queue, &beating)))
                .ok();
            beating.set(State::Stopped);
        });
        Ok(Self {
            models,
            limits,
            steering,
            jobs,
            pulse,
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

    pub fn steering(&self) -> Steering {
        self.steering
    }

    /// Requests running or waiting.
    pub fn requests(&self) -> usize {
        self.limits.max_requests as usize - self.places.available_permits()
    }

    pub fn is_alive(&self) -> bool {
        self.pulse.is_alive(Duration::from_secs(self.limits.max_step_seconds.into()))
    }

    /// A place in the queue, if one is free.
    pub fn admit(&self) -> Result<Place, Error> {
        let permit = self.places.clone().try_acquire_owned().map_err(|_| Error::Busy)?;
        Ok(Place { engine: self.clone(), _permit: permit })
    }

    pub async fn complete(&self, request: CompleteRequest) -> Result<CompleteResponse, Error> {
        self.admit()?.complete(request, |_, _| ())?.await
    }

    pub async fn compose(&self, request: ComposeRequest) -> Result<ComposeResponse, Error> {
        let place = self.admit()?;
        let checked = request.check(self)?;
        place.submit(|resident| checked.run(resident).boxed_local()).await
    }

    /// A tree for each input, in order.
    pub async fn parse(&self, inputs: Inputs) -> Result<Vec<Tree>, Error> {
        let place = self.admit()?;
        let size = inputs.check(&self.models.parser, self.limits)?;
        place.submit(move |resident| inputs.run(resident, size).boxed_local()).await
    }

    /// The language model's perplexity over all of `text` but its first token.
    pub async fn perplexity(&self, text: String) -> Result<f64, Error> {
        self.admit()?
            .submit(|resident| async move { resident.perplexity(&text) }.boxed_local())
            .await
    }

    /// Refuses a text that either model cannot take with `more` tokens after it. Returns the
    /// language model's count of its tokens.
    fn measure(&self, field: &str, text: &str, more: usize) -> Result<usize, Error> {
        let (language, longest) = (self.models.language()?, self.limits.max_prompt_chars());
        let mend = format_args!("with its context it has over {longest} characters; shorten them");
        Error::unless(text.chars().count() <= longest, field, mend)?;
        let count = language.encode(text)?.len();
        let length = count.max(self.models.parser.reader().read(text, &[])?.len());
        let mend = format_args!(
            "it asks for {more} tokens, which the language model cannot hold; lower max_tokens"
        );
        let room = language
            .network
            .max_length
            .checked_sub(more + 2)
            .ok_or_else(|| Error::invalid(field, mend))?;
        let limit = room.min(self.limits.max_prompt_tokens as usize);
        let mend = format_args!("with its context it has {length} tokens; shorten them to {limit}");
        Error::unless(length <= limit, field, mend).map(|()| count)
    }
}

/// A place in the queue, which serves one request. Dropping it, or that request's future, frees it.
pub struct Place {
    engine: Engine,
    _permit: OwnedSemaphorePermit,
}

impl Place {
    /// A faulty request is refused before the future is made. `announce` is told each choice and its
    /// index as soon as it is final.
    pub fn complete<A: Fn(usize, &Choice) + Send + 'static>(
        self,
        request: CompleteRequest,
        announce: A,
    ) -> Result<impl Future<Output = Result<CompleteResponse, Error>> + use<A>, Error> {
        let checked = request.check(&self.engine)?;
        Ok(self.submit(|resident| checked.run(resident, announce).boxed_local()))
    }

    async fn submit<T: Send + 'static>(
        self,
        work: impl for<'a> FnOnce(&'a Resident<'a>) -> LocalBoxFuture<'a, Result<T, Error>>
        + Send
        + 'static,
    ) -> Result<T, Error> {
        let (mut reply, answer) = oneshot::channel();
        let job: Job =
            Box::new(move |resident| {
                async move {
                    // A caller who has left stops costing compute.
                    let result = tokio::select! {
                        biased;
                        () = reply.closed() => return,
                        result = AssertUnwindSafe(work(resident)).catch_unwind() => result,
                    };
                    reply
                        .send(result.unwrap_or_else(|_| {
                            Err(anyhow::anyhow!("the request panicked").into())
                        }))
                        .ok();
                }
                .boxed_local()
            });
        let stopped = || Error::Internal(anyhow::anyhow!("the engine has stopped"));
        self.engine.jobs.send(job).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}
