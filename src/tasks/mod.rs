//! What the engine does for its callers: parsing, completing, composing and punctuating.

mod builder;
mod complete;
mod compose;
mod context;
mod limits;
mod parse;
mod punctuation;
mod relations;
mod scores;
mod steering;

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};

pub use builder::{Builder, DEFAULT_MODEL};
pub use complete::{Choice, CompleteRequest, CompleteResponse, Relations, Usage};
pub use compose::{ComposeRequest, ComposeResponse, ComposedNode, Plan};
pub use limits::Limits;
pub use parse::{BATCH_CHARS, Input, Inputs, Markup, ParseRequest};
pub use punctuation::{
    Analysed, Move, Phrase, PunctuationLanguage, PunctuationRequest, Reference, RephraseRequest,
    Rephrased, Restored, Rewrite, RewriteStep,
};
pub use relations::{Relation, is_structural};
pub use steering::{Steering, Strategy};

use crate::decode::openings::Openings;
use crate::engine::{Budget, Caller, Models, Scheduler};
pub use crate::engine::{Error, Pending};
use crate::punct::Model;

/// A request with more characters is read on a thread of its own.
const SHORT_CHARS: usize = 2048;
/// Requests of one caller that are enough to fill the passes.
const AT_ONCE: usize = 16;

/// The loaded models, behind one scheduler. Clones share them, and requests from all threads share passes.
#[derive(Clone)]
pub struct Engine(Arc<State>);

struct State {
    scheduler: Scheduler,
    /// They come before the bundled ones.
    punctuation: Vec<Arc<Model>>,
    limits: Limits,
    steering: Steering,
    cache_tokens: Budget,
    text_chars: Budget,
    openings: Openings,
}

impl Engine {
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn new(
        scheduler: Scheduler,
        punctuation: Vec<Arc<Model>>,
        openings: Openings,
        limits: Limits,
        steering: Steering,
    ) -> Self {
        Self(Arc::new(State {
            cache_tokens: Budget::cache_tokens(scheduler.pass_tokens),
            text_chars: Budget::text_chars(limits.max_text_chars as usize),
            openings,
            scheduler,
            punctuation,
            limits,
            steering,
        }))
    }

    pub fn models(&self) -> &Models {
        &self.0.scheduler.models
    }

    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    pub fn steering(&self) -> Steering {
        self.0.steering
    }

    pub fn threads(&self) -> usize {
        self.0.scheduler.threads
    }

    /// The parser's labels.
    pub fn relations(&self) -> Vec<Relation> {
        self.models().parser.iter().flat_map(|own| relations::describe(&own.config)).collect()
    }

    /// Requests running or waiting.
    pub fn requests(&self) -> usize {
        self.limits().max_requests as usize - self.0.scheduler.free_permits()
    }

    pub fn is_alive(&self) -> bool {
        self.0.scheduler.is_alive(Duration::from_secs(self.limits().max_step_seconds.into()))
    }

    /// The answers to any number of requests, in order. They are started a few at a time, as the
    /// iterator yields them, and take at most half the queue.
    pub fn each<F: Future>(
        &self,
        requests: impl IntoIterator<Item = F>,
    ) -> impl Stream<Item = F::Output> {
        stream::iter(requests).buffered((self.limits().max_requests as usize / 4).clamp(1, AT_ONCE))
    }

    /// Admits a request and runs `check` on this thread, and then `run` on the scheduler's.
    fn submit<C: Send + 'static, T: Send + 'static>(
        &self,
        check: impl FnOnce() -> Result<C, Error>,
        run: impl AsyncFnOnce(C, &Self, &Caller) -> Result<T, Error> + Send + 'static,
    ) -> Result<Pending<T>, Error> {
        let permit = self.0.scheduler.admit()?;
        let checked = check()?;
        let engine = self.clone();
        Ok(permit.submit(async move |caller| run(checked, &engine, caller).await))
    }

    /// Refuses a text that either model cannot take with `more` tokens after it. Returns the
    /// language model's count of its tokens.
    fn measure(&self, field: &str, text: &str, more: usize) -> Result<usize, Error> {
        let language = self.models().language()?;
        let longest = self.limits().max_prompt_chars();
        let mend = format_args!("with its context it has over {longest} characters; shorten them");
        Error::unless(text.chars().count() <= longest, field, mend)?;
        let count = language.encode(text)?.len();
        let length = count.max(self.models().parser()?.tokenizer().tokenise(text, &[])?.len());
        let mend = format_args!(
            "it asks for {more} tokens, which the language model cannot hold; lower max_tokens"
        );
        let room = language.network.max_length.checked_sub(more + 2);
        let room = room.ok_or_else(|| Error::invalid(field, mend))?;
        let limit = room.min(self.limits().max_prompt_tokens as usize);
        let mend = format_args!("with its context it has {length} tokens; shorten them to {limit}");
        Error::unless(length <= limit, field, mend).map(|()| count)
    }
}
