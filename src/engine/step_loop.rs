//! The step loop. It runs every request as far as it can go, and then chooses the next pass.

use std::any::TypeId;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::executor::LocalPool;
use futures::future::LocalBoxFuture;
use futures::task::LocalSpawnExt;
use rayon::ThreadPool;
use tokio::sync::OwnedSemaphorePermit;

use super::caller::{Caller, Shared};
use super::heartbeat::{Heartbeat, State};
use super::models::{Caches, Models};
use super::queries::NextTokens;
use super::queue::BatchQueue;
use crate::models::dmrst::CachedPair;

/// The parser's passes after which the language model has one, whatever else waits.
const PARSER_PASSES_PER_STEP: usize = 2;
/// The language model does not wait for those at the parser, if it has this many waiting for each.
const READERS_PER_STRAGGLER: usize = 8;
/// After a pass of other work, steering has this many times as long, since its passes are many and short.
const STEERING_SHARE: u32 = 3;

pub type Job =
    (OwnedSemaphorePermit, Box<dyn FnOnce(Caller) -> LocalBoxFuture<'static, ()> + Send>);

pub struct StepLoop {
    pub models: Arc<Models>,
    pub model_threads: ThreadPool,
    pub pass_tokens: usize,
    pub heartbeat: Heartbeat,
}

impl StepLoop {
    /// Runs until `jobs` is closed and every request has ended.
    pub fn run(self, mut jobs: mpsc::UnboundedReceiver<Job>) -> Result<()> {
        let Self { models, model_threads, pass_tokens, heartbeat } = self;
        let shared = Rc::new(Shared::default());
        let mut requests = LocalPool::new();
        let spawner = requests.spawner();
        let intake = shared.clone();
        requests.spawner().spawn_local(async move {
            while let Some((permit, job)) = jobs.next().await {
                spawner.spawn_local(job(Caller::new(intake.clone(), pass_tokens, permit))).ok();
            }
            intake.changed.notify_one();
        })?;
        let mut caches = Caches::default();
        let mut policy = Policy::default();
        while Rc::strong_count(&shared) > 1 {
            heartbeat.set(State::Busy(Instant::now()));
            requests.run_until_stalled();
            let kind = policy.choose(&shared.queue.borrow_mut().kinds(), pass_tokens);
            let pass = kind.and_then(|kind| shared.queue.borrow_mut().take(kind, pass_tokens));
            let Some((kind, pass)) = kind.zip(pass) else {
                caches.language.release();
                caches.parser.release();
                heartbeat.set(State::Idle);
                requests.run_until(shared.changed.notified());
                continue;
            };
            let started = Instant::now();
            let cost = pass.cost();
            let (finish, finished) = oneshot::channel();
            let models = models.clone();
            model_threads.spawn(move || {
                pass.run(&models, &mut caches);
                // After a fatal error a GPU fails every call, so the loop ends and liveness fails.
                finish.send(models.backend.device().synchronize().map(|()| caches)).ok();
            });
            // Meanwhile requests arrive, tokenise and leave.
            caches = requests
                .run_until(finished)?
                .inspect_err(|error| tracing::error!("the device is lost: {error}"))?;
            policy.record(kind, cost, started.elapsed());
        }
        Ok(())
    }
}

#[derive(Default)]
struct Policy {
    /// The time that steering is owed.
    owed: Duration,
    /// The tokens of pairs since the language model's last pass.
    judged: usize,
}

impl Policy {
    /// A pass costs much the same for a few rows as for one, and the language model's costs most,
    /// so that waits until most requests are at their next token.
    fn choose(&self, waiting: &[TypeId], pass_tokens: usize) -> Option<TypeId> {
        let steering @ [read, judge] = Self::steering();
        let [readers, judges] =
            steering.map(|own| waiting.iter().filter(|kind| **kind == own).count());
        let other = waiting.iter().copied().find(|kind| !steering.contains(kind));
        if readers + judges == 0 || (other.is_some() && self.owed.is_zero()) {
            return other;
        }
        let is_due = self.judged >= PARSER_PASSES_PER_STEP * pass_tokens
            || (self.judged > 0 && readers >= READERS_PER_STRAGGLER * judges);
        Some(if judges == 0 || (is_due && readers > 0) { read } else { judge })
    }

    fn record(&mut self, kind: TypeId, cost: usize, time: Duration) {
        match Self::steering() {
            [read, _] if kind == read => self.judged = 0,
            [_, judge] if kind == judge => self.judged += cost,
            _ => return self.owed = STEERING_SHARE * time,
        }
        self.owed = self.owed.saturating_sub(time);
    }

    fn steering() -> [TypeId; 2] {
        [BatchQueue::kind_of::<NextTokens>(), BatchQueue::kind_of::<CachedPair>()]
    }
}
