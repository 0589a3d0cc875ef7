//! The step loop. Requests join and leave between any two passes.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use anyhow::Result;
use candle_core::Tensor;
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use super::asks::{Ask, Asks};
use super::pulse::{Pulse, State};
use super::{Error, Limits, Models};
use crate::models::dmrst::{Glance, Pause, Verdict};
use crate::models::{KvCache, Prefix};
use crate::steer::{Judgement, Next};

/// Tokens that each pool of running completions may hold in the caches, for each in a pass.
const CACHED_PER_PASS_TOKEN: usize = 8;
/// The parser's passes after which the language model has one, whatever else waits.
const PARSER_PASSES_PER_STEP: usize = 2;
/// The language model does not wait for those at the parser, if it has this many waiting for each.
const READERS_PER_STRAGGLER: usize = 8;
/// Long work gives way at its first pause after this long.
const TURN: Duration = Duration::from_millis(25);
/// After a turn of long work, short work has this many times as long.
const SHORT_WORK_SHARE: u32 = 3;

pub type Job = Box<dyn for<'a> FnOnce(&'a Resident<'a>) -> LocalBoxFuture<'a, ()> + Send>;

/// The first EDU's last mark, and the second's text.
pub type GuessKey = (Option<char>, String);

/// What the language model has read, the tokens that follow, and how many next ones are wanted.
#[derive(Clone)]
pub struct Read {
    pub prefix: Prefix,
    pub tokens: Vec<u32>,
    pub count: usize,
}

impl Ask for Read {
    fn key(&self) -> impl Hash + Eq {
        (self.prefix.rows(), &self.tokens, self.count)
    }

    fn cost(&self) -> usize {
        self.tokens.len()
    }
}

impl Ask for Glance {
    fn key(&self) -> impl Hash + Eq {
        &self.pair
    }

    fn cost(&self) -> usize {
        self.unread()
    }
}

/// A resource that running requests share, so that memory has a bound however many there are.
pub struct Budget {
    /// A request for no more than this has a pool of its own, and never waits behind a large one.
    small: usize,
    /// No request is counted for more.
    most: usize,
    /// For small requests and for large ones.
    pools: [Semaphore; 2],
}

impl Budget {
    pub async fn take(&self, amount: usize) -> Result<SemaphorePermit<'_>> {
        let pool = &self.pools[usize::from(amount > self.small)];
        Ok(pool.acquire_many(amount.min(self.most) as u32).await?)
    }
}

pub struct Resident<'a> {
    pub models: &'a Models,
    pub limits: Limits,
    pub cache_tokens: Budget,
    pub text_chars: Budget,
    pub reads: Asks<Read, (Prefix, Next)>,
    pub glances: Asks<Glance, (Glance, Option<Verdict>)>,
    pub guesses: RefCell<HashMap<GuessKey, Judgement>>,
    turns: RefCell<VecDeque<oneshot::Sender<()>>>,
    language_cache: RefCell<KvCache>,
    parser_cache: RefCell<KvCache>,
}

impl<'a> Resident<'a> {
    pub fn new(models: &'a Models, limits: Limits) -> Self {
        let pass = models.parser.pass_tokens();
        let (tokens, chars) =
            ((CACHED_PER_PASS_TOKEN * pass).clamp(4096, 32_768), limits.max_text_chars as usize);
        Self {
            models,
            limits,
            cache_tokens: Budget {
                small: tokens / 8,
                most: tokens / 3,
                pools: [tokens, tokens].map(Semaphore::new),
            },
            text_chars: Budget {
                small: chars / 100,
                most: chars,
                pools: [chars / 4, chars].map(Semaphore::new),
            },
            reads: Asks::new("language", pass),
            glances: Asks::new("parser", pass),
            guesses: RefCell::default(),
            turns: RefCell::default(),
            language_cache: RefCell::default(),
            parser_cache: RefCell::default(),
        }
    }

    /// Runs until the queue is closed and empty.
    pub fn run(&'a self, queue: &Receiver<Job>, pulse: &Pulse) {
        let mut jobs = FuturesUnordered::new();
        // The time that short work is owed, and the parser's tokens since the language model's pass.
        let (mut owed, mut parsed) = (Duration::ZERO, 0);
        loop {
            if jobs.is_empty() {
                pulse.set(State::Idle);
                self.language_cache.borrow_mut().release();
                self.parser_cache.borrow_mut().release();
                let Ok(job) = queue.recv() else { return };
                jobs.push(job(self));
            }
            let started = Instant::now();
            pulse.set(State::Busy(started));
            let turn = owed.is_zero().then(|| self.turns.borrow_mut().pop_front()).flatten();
            let is_turn = turn.is_some_and(|turn| turn.send(()).is_ok());
            let has_passed = !is_turn && self.pass(&mut parsed);
            jobs.extend(queue.try_iter().map(|job| job(self)));
            settle(&mut jobs);
            owed = match (is_turn, has_passed) {
                (true, _) => SHORT_WORK_SHARE * started.elapsed(),
                (_, true) => owed.saturating_sub(started.elapsed()),
                _ => Duration::ZERO,
            };
        }
    }

    /// Runs a model, if anyone waits for one. A pass costs much the same for a few rows as for one,
    /// and the language model's costs most, so that waits until most requests are at their next token.
    fn pass(&self, parsed: &mut usize) -> bool {
        let parser = &self.models.parser;
        let (readers, parsers) = (self.reads.askers(), self.glances.askers());
        let is_due = *parsed >= PARSER_PASSES_PER_STEP * parser.pass_tokens()
            || (*parsed > 0 && readers >= READERS_PER_STRAGGLER * parsers)
            || parsers == 0;
        if is_due && readers > 0 {
            *parsed = 0;
            return self.reads.answer(|reads| self.read_all(reads)).is_some();
        }
        let tokens = self.glances.answer(|mut glances| {
            let verdicts = parser.consider(&mut self.parser_cache.borrow_mut(), &mut glances)?;
            Ok(glances.into_iter().zip(verdicts).collect())
        });
        tokens.inspect(|tokens| *parsed += tokens).is_some()
    }

    /// What long work awaits between its slices, so that short work goes first.
    pub fn pause(&self) -> impl Pause {
        let began = Cell::new(None);
        async move || {
            if began.get().is_none_or(|began: Instant| began.elapsed() > TURN) {
                let (turn, granted) = oneshot::channel();
                self.turns.borrow_mut().push_back(turn);
                granted.await?;
                began.set(Some(Instant::now()));
            }
            Ok(())
        }
    }

    fn read_all(&self, mut reads: Vec<Read>) -> Result<Vec<(Prefix, Next)>> {
        let counts: Vec<usize> = reads.iter().map(|read| read.count).collect();
        let mut batch: Vec<_> =
            reads.iter_mut().map(|read| (&mut read.prefix, &read.tokens[..])).collect();
        let network = &self.models.language()?.network;
        let tops = network.next(&mut self.language_cache.borrow_mut(), &mut batch, &counts)?;
        Ok(reads
            .into_iter()
            .map(|read| read.prefix)
            .zip(tops.into_iter().map(Next::from))
            .collect())
    }

    pub fn perplexity(&self, text: &str) -> Result<f64, Error> {
        let model = self.models.language()?;
        let tokens = model.encode(text)?;
        Error::unless(
            (2..=model.network.max_length).contains(&tokens.len()),
            "text",
            "is too short or too long to score",
        )?;
        let measure = || -> Result<f32> {
            let mut prefix = Prefix::default();
            let states = model.network.read(
                &mut self.language_cache.borrow_mut(),
                &mut [(&mut prefix, &tokens[..tokens.len() - 1])],
            )?;
            let next = Tensor::new(&tokens[1..], states.device())?;
            Ok(candle_nn::loss::nll(&model.network.log_probabilities(&states)?, &next)?
                .to_scalar()?)
        };
        Ok(f64::from(measure()?).exp())
    }
}

/// Runs every job as far as it can go. The set hands control back after a few, and asks to be polled
/// again; a pass that began then would be short of most requests.
fn settle(jobs: &mut FuturesUnordered<LocalBoxFuture<'_, ()>>) {
    struct Woken(AtomicBool);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let woken = Arc::new(Woken(false.into()));
    let waker = Waker::from(woken.clone());
    while jobs.poll_next_unpin(&mut Context::from_waker(&waker)) == Poll::Ready(Some(()))
        || woken.0.swap(false, Ordering::Relaxed)
    {}
}
