//! A request's way to the models.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::channel::oneshot;
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::models::Models;
use super::queue::{BatchQueue, Entry, Query, without_panic};
use crate::ops::batches;

/// Work in steps gives way after this long.
const TURN: Duration = Duration::from_millis(25);

/// What the requests share with the step loop, on its thread.
#[derive(Default)]
pub(super) struct Shared {
    pub queue: RefCell<BatchQueue>,
    /// Told of each new entry, and of each request that ends.
    pub changed: Notify,
    tickets: Cell<u64>,
}

pub struct Caller {
    shared: Rc<Shared>,
    pass_tokens: usize,
    permit: Arc<OwnedSemaphorePermit>,
    /// Its place in the queue, and the tokens that it may still ask for there.
    ticket: Cell<(u64, usize)>,
}

impl Caller {
    pub(super) fn new(
        shared: Rc<Shared>,
        pass_tokens: usize,
        permit: OwnedSemaphorePermit,
    ) -> Self {
        Self { shared, pass_tokens, permit: Arc::new(permit), ticket: Cell::default() }
    }

    /// The tokens in a pass, unless one query has more.
    pub fn pass_tokens(&self) -> usize {
        self.pass_tokens
    }

    /// More than a pass of queries wait a part at a time, so that other requests get in between.
    pub async fn ask<Q: Query>(
        &self,
        queries: impl IntoIterator<Item = Q>,
    ) -> Result<Vec<Q::Answer>> {
        let mut answers = Vec::new();
        for part in batches(queries, self.pass_tokens, Q::cost) {
            let (reply, answer) = oneshot::channel();
            answers.extend(self.wait(Entry::queries((part, reply)), answer).await?);
        }
        Ok(answers)
    }

    pub async fn ask_one<Q: Query>(&self, query: Q) -> Result<Q::Answer> {
        Ok(self.ask([query]).await?.remove(0))
    }

    /// Runs a short step on the model threads. It counts as `cost` tokens.
    pub async fn run<T: Send + 'static>(
        &self,
        cost: usize,
        step: impl FnOnce(&Models) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let step = move |models: &Models| drop(reply.send(without_panic(|| step(models))));
        self.wait(Entry::step(cost, Box::new(step)), answer).await
    }

    /// Runs `step` there until it returns something, a turn at a time.
    pub async fn drive<T: Send + 'static>(
        &self,
        mut step: impl FnMut(&Models) -> Result<Option<T>> + Send + 'static,
    ) -> Result<T> {
        loop {
            let turn = self.run(self.pass_tokens, |models| {
                let started = Instant::now();
                loop {
                    let result = step(models)?;
                    if result.is_some() || started.elapsed() > TURN {
                        return Ok((result, step));
                    }
                }
            });
            match turn.await? {
                (Some(result), _) => return Ok(result),
                (None, rest) => step = rest,
            }
        }
    }

    /// Runs work that needs no network, on a thread of its own if it `is_long`.
    pub async fn offload<T: Send + 'static>(
        &self,
        is_long: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        if !is_long {
            return Ok(work());
        }
        let (reply, answer) = oneshot::channel();
        // A caller who leaves frees no place until the thread has ended.
        let permit = self.permit.clone();
        std::thread::Builder::new().spawn(move || {
            let result = work();
            drop(permit);
            reply.send(result).ok();
        })?;
        answer.await.context("the request panicked")
    }

    /// A request keeps its ticket for half a pass, so a short one waits once behind a long one.
    async fn wait<T>(&self, entry: Entry, answer: oneshot::Receiver<Result<T>>) -> Result<T> {
        let (mut ticket, mut credit) = self.ticket.get();
        if credit == 0 {
            ticket = self.shared.tickets.replace(self.shared.tickets.get() + 1);
            credit = self.pass_tokens / 2;
        }
        self.ticket.set((ticket, credit.saturating_sub(entry.cost.max(1))));
        let asker = Rc::new(());
        self.shared.queue.borrow_mut().push(ticket, Rc::downgrade(&asker), entry);
        self.shared.changed.notify_one();
        answer.await?
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.shared.changed.notify_one();
    }
}
