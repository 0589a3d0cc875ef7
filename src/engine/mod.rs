//! Admission and scheduling. One thread runs every request as a future, and gathers what they ask
//! of the models into passes. Only the model threads run a network.

mod budget;
mod caller;
mod error;
mod heartbeat;
pub mod metrics;
mod models;
pub mod queries;
mod queue;
mod step_loop;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::anyhow;
use futures::FutureExt;
use futures::channel::{mpsc, oneshot};
use futures::future::{Either, select};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use budget::Budget;
pub use caller::Caller;
pub use error::Error;
pub use models::Models;
pub use queue::Query;

use heartbeat::{Heartbeat, State};
use step_loop::{Job, StepLoop};

/// Its threads end when it is dropped and the last request has ended.
pub struct Scheduler {
    pub models: Arc<Models>,
    pub threads: usize,
    pub pass_tokens: usize,
    jobs: mpsc::UnboundedSender<Job>,
    permits: Arc<Semaphore>,
    heartbeat: Heartbeat,
}

impl Scheduler {
    pub fn start(
        models: Models,
        model_threads: ThreadPool,
        permits: usize,
    ) -> anyhow::Result<Self> {
        let (jobs, queue) = mpsc::unbounded();
        let scheduler = Self {
            threads: model_threads.current_num_threads(),
            pass_tokens: model_threads.install(|| models.backend.pass_tokens()),
            models: Arc::new(models),
            jobs,
            permits: Arc::new(Semaphore::new(permits)),
            heartbeat: Heartbeat::default(),
        };
        let heartbeat = scheduler.heartbeat.clone();
        let steps = StepLoop {
            models: scheduler.models.clone(),
            model_threads,
            pass_tokens: scheduler.pass_tokens,
            heartbeat: heartbeat.clone(),
        };
        // In a pool of one, the little that a request does with tensors wakes no other thread.
        let thread = ThreadPoolBuilder::new().num_threads(1).thread_name(|_| "requests".into());
        thread.build()?.spawn(move || {
            catch_unwind(AssertUnwindSafe(|| steps.run(queue))).ok();
            heartbeat.set(State::Stopped);
        });
        Ok(scheduler)
    }

    pub fn free_permits(&self) -> usize {
        self.permits.available_permits()
    }

    pub fn is_alive(&self, longest_step: Duration) -> bool {
        self.heartbeat.is_alive(longest_step)
    }

    /// A place for one request, if one is free.
    pub fn admit(&self) -> Result<Permit<'_>, Error> {
        let permit = self.permits.clone().try_acquire_owned().map_err(|_| Error::Busy)?;
        Ok(Permit { jobs: &self.jobs, permit })
    }
}

pub struct Permit<'a> {
    jobs: &'a mpsc::UnboundedSender<Job>,
    permit: OwnedSemaphorePermit,
}

impl Permit<'_> {
    pub fn submit<T: Send + 'static>(
        self,
        request: impl AsyncFnOnce(&Caller) -> Result<T, Error> + Send + 'static,
    ) -> Pending<T> {
        let (mut reply, answer) = oneshot::channel();
        let job = move |caller: Caller| {
            async move {
                let result = {
                    let work = pin!(AssertUnwindSafe(request(&caller)).catch_unwind());
                    // A caller who has left stops costing compute.
                    let Either::Right((result, _)) = select(reply.cancellation(), work).await
                    else {
                        return;
                    };
                    result.unwrap_or_else(|_| Err(anyhow!("the request panicked").into()))
                };
                // Whoever has an answer finds its place free.
                drop(caller);
                reply.send(result).ok();
            }
            .boxed_local()
        };
        self.jobs.unbounded_send((self.permit, Box::new(job))).ok();
        Pending(answer)
    }
}

/// A request that is under way. Await it on any runtime, or [`wait`](Self::wait). Dropping it cancels the request.
#[must_use]
pub struct Pending<T>(oneshot::Receiver<Result<T, Error>>);

impl<T> Pending<T> {
    /// Blocks this thread until the answer comes.
    pub fn wait(self) -> Result<T, Error> {
        futures::executor::block_on(self)
    }
}

impl<T> From<Result<Self, Error>> for Pending<T> {
    fn from(started: Result<Self, Error>) -> Self {
        started.unwrap_or_else(|error| {
            let (reply, answer) = oneshot::channel();
            reply.send(Err(error)).ok();
            Self(answer)
        })
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let stopped = |_| Err(anyhow!("the engine has stopped").into());
        self.0.poll_unpin(context).map(|answer| answer.unwrap_or_else(stopped))
    }
}
