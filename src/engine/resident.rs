//! The step loop. Requests join and leave between any two passes.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;
use std::task::{Context, Poll, Waker};

use anyhow::{Result, anyhow};
use candle_core::Tensor;
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use super::{Error, Limits, Models};
use crate::models::dmrst::{Pair, Verdict, pick, tile};
use crate::models::{KvCache, LanguageModel, Prefix};

/// Tokens that running completions may hold in the language model's cache.
const CACHE_TOKENS: u32 = 4096;

pub type Job = Box<dyn for<'a> FnOnce(&'a Resident<'a>) -> LocalBoxFuture<'a, ()> + Send>;

/// Questions of one kind that wait for the next pass.
struct Asks<Q, A>(RefCell<Vec<(Q, oneshot::Sender<Result<A>>)>>);

impl<Q, A> Asks<Q, A> {
    fn new() -> Self {
        Self(RefCell::default())
    }

    async fn ask(&self, question: Q) -> Result<A> {
        let (reply, answer) = oneshot::channel();
        self.0.borrow_mut().push((question, reply));
        answer.await?
    }

    /// Answers all that wait with one `pass`, if any do. A pass that fails is run again for each
    /// alone, so that one request's fault is no other's.
    fn answer(&self, pass: impl Fn(&[Q]) -> Result<Vec<A>>) -> bool {
        let waiting = self.0.take().into_iter().filter(|(_, reply)| !reply.is_closed());
        let (questions, replies): (Vec<Q>, Vec<_>) = waiting.unzip();
        if questions.is_empty() {
            return false;
        }
        let pass = |questions: &[Q]| {
            catch_unwind(AssertUnwindSafe(|| pass(questions)))
                .map_err(|_| anyhow!("a model pass panicked"))?
        };
        let answers: Vec<Result<A>> = match pass(&questions) {
            Ok(answers) => answers.into_iter().map(Ok).collect(),
            Err(_) => questions.chunks(1).map(|alone| Ok(pass(alone)?.remove(0))).collect(),
        };
        for (reply, answer) in replies.into_iter().zip(answers) {
            reply.send(answer).ok();
        }
        true
    }
}

/// A resource that running requests share, so that memory has a bound however many there are.
pub struct Budget {
    size: u32,
    left: Semaphore,
}

impl Budget {
    fn new(size: u32) -> Self {
        Self { size, left: Semaphore::new(size as usize) }
    }

    /// Waits for `amount`. A request for more than there is runs alone, and a very small one never
    /// waits behind a large one.
    pub async fn take(&self, amount: usize) -> Result<SemaphorePermit<'_>> {
        let amount = amount.min(self.size as usize) as u32;
        Ok(self.left.acquire_many(if amount <= self.size / 128 { 0 } else { amount }).await?)
    }
}

pub struct Resident<'a> {
    pub models: &'a Models,
    pub limits: Limits,
    pub cache_tokens: Budget,
    pub text_chars: Budget,
    cache: RefCell<KvCache>,
    reads: Asks<(Prefix, Vec<u32>), (Prefix, Vec<f32>)>,
    judgements: Asks<Vec<Pair>, Vec<Verdict>>,
    turns: Asks<(), ()>,
}

impl<'a> Resident<'a> {
    pub fn new(models: &'a Models, limits: Limits) -> Self {
        Self {
            models,
            limits,
            cache_tokens: Budget::new(CACHE_TOKENS),
            // Room for short texts beside one of the greatest length.
            text_chars: Budget::new(limits.max_text_chars + limits.max_text_chars / 4),
            cache: RefCell::default(),
            reads: Asks::new(),
            judgements: Asks::new(),
            turns: Asks::new(),
        }
    }

    /// Runs until the queue is closed and empty.
    pub fn run(&'a self, queue: &Receiver<Job>) {
        let mut jobs = FuturesUnordered::new();
        loop {
            if jobs.is_empty() {
                let Ok(job) = queue.recv() else { return };
                jobs.push(job(self));
            }
            jobs.extend(queue.try_iter().map(|job| job(self)));
            while let Poll::Ready(Some(())) =
                jobs.poll_next_unpin(&mut Context::from_waker(Waker::noop()))
            {}
            // The parser goes first, so that every request is at its next token when the language
            // model's weights are read.
            if !self.judgements.answer(|batches| self.judge_all(batches)) {
                self.reads.answer(|reads| self.read_all(reads));
                self.turns.answer(|turns| Ok(turns.to_vec()));
            }
        }
    }

    pub async fn read(&self, prefix: Prefix, tokens: Vec<u32>) -> Result<(Prefix, Vec<f32>)> {
        self.reads.ask((prefix, tokens)).await
    }

    pub async fn judge(&self, pairs: Vec<Pair>) -> Result<Vec<Verdict>> {
        if pairs.is_empty() { Ok(Vec::new()) } else { self.judgements.ask(pairs).await }
    }

    /// Lets every other request take a step first.
    pub async fn take_turn(&self) -> Result<()> {
        self.turns.ask(()).await
    }

    fn judge_all(&self, batches: &[Vec<Pair>]) -> Result<Vec<Vec<Verdict>>> {
        let mut verdicts =
            self.models.parser.judge(&batches.iter().flatten().collect::<Vec<_>>())?.into_iter();
        Ok(batches.iter().map(|batch| verdicts.by_ref().take(batch.len()).collect()).collect())
    }

    fn read_all(&self, reads: &[(Prefix, Vec<u32>)]) -> Result<Vec<(Prefix, Vec<f32>)>> {
        let network = &self.models.language()?.network;
        let mut prefixes: Vec<Prefix> = reads.iter().map(|(prefix, _)| prefix.clone()).collect();
        let mut batch: Vec<_> = prefixes
            .iter_mut()
            .zip(reads)
            .map(|(prefix, (_, tokens))| (prefix, &tokens[..]))
            .collect();
        let states = network.read(&mut self.cache.borrow_mut(), &mut batch)?;
        let lasts =
            tile(reads.iter().map(|(_, tokens)| tokens.len())).into_iter().map(|rows| rows.end - 1);
        Ok(prefixes.into_iter().zip(network.logits(&pick(&states, lasts)?)?.to_vec2()?).collect())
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
                &mut self.cache.borrow_mut(),
                &mut [(&mut prefix, &tokens[..tokens.len() - 1])],
            )?;
            let next = Tensor::new(&tokens[1..], states.device())?;
            Ok(candle_nn::loss::cross_entropy(&model.network.logits(&states)?, &next)?
                .to_scalar()?)
        };
        Ok(f64::from(measure()?).exp())
    }
}

impl Models {
    pub(super) fn language(&self) -> Result<&LanguageModel, Error> {
        self.language.as_ref().ok_or_else(|| {
            Error::invalid("prompt", "no language model is loaded; start rhetor with --model")
        })
    }
}
