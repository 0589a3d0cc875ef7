//! Questions of one kind that wait for a model's next pass.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

/// What a pass can answer.
pub trait Ask: Clone {
    /// Questions with equal keys get one answer between them.
    fn key(&self) -> impl Hash + Eq;

    /// The tokens that it adds to a pass.
    fn cost(&self) -> usize;
}

struct Waiting<Q, A> {
    questions: Vec<Q>,
    cost: usize,
    reply: oneshot::Sender<Result<Vec<A>>>,
}

pub struct Asks<Q, A> {
    /// Its name in the metrics.
    model: &'static str,
    waiting: RefCell<VecDeque<Waiting<Q, A>>>,
    /// The tokens in a pass, unless one question has more.
    budget: usize,
}

impl<Q: Ask, A: Clone> Asks<Q, A> {
    pub fn new(model: &'static str, budget: usize) -> Self {
        Self { model, waiting: RefCell::default(), budget }
    }

    /// How many requests wait, roughly: one request's searches and lines each count.
    pub fn askers(&self) -> usize {
        self.waiting.borrow().len()
    }

    /// More than a pass of questions queue a part at a time, so that others get in between.
    pub async fn ask(&self, questions: Vec<Q>) -> Result<Vec<A>> {
        let (mut answers, mut rest) = (Vec::new(), questions.into_iter().peekable());
        while let Some(first) = rest.next() {
            let (mut cost, mut questions) = (first.cost(), vec![first]);
            while let Some(next) = rest.next_if(|next| cost + next.cost() <= self.budget) {
                cost += next.cost();
                questions.push(next);
            }
            let (reply, answer) = oneshot::channel();
            self.waiting.borrow_mut().push_back(Waiting { questions, cost, reply });
            answers.extend(answer.await??);
        }
        Ok(answers)
    }

    /// Answers the longest waiting with one `pass`, and returns its tokens. A pass that fails is run
    /// again for each asker alone, so that one request's fault is no other's.
    pub fn answer(&self, pass: impl Fn(Vec<Q>) -> Result<Vec<A>>) -> Option<usize> {
        let (mut waiting, mut tokens, mut askers) = (self.waiting.borrow_mut(), 0, Vec::new());
        waiting.retain(|asker| !asker.reply.is_closed());
        while let Some(asker) =
            waiting.pop_front_if(|next| askers.is_empty() || tokens + next.cost <= self.budget)
        {
            tokens += asker.cost;
            askers.push(asker);
        }
        if askers.is_empty() {
            return None;
        }
        let pass = |questions| {
            catch_unwind(AssertUnwindSafe(|| pass(questions)))
                .map_err(|_| anyhow!("a model pass panicked"))?
        };
        let started = Instant::now();
        let (distinct, places) = distinct(askers.iter().flat_map(|asker| &asker.questions));
        let (tokens, shared, mut places) =
            (distinct.iter().map(Q::cost).sum(), pass(distinct), places.into_iter());
        for Waiting { questions, reply, .. } in askers {
            let own = match &shared {
                Ok(answers) => Ok(places
                    .by_ref()
                    .take(questions.len())
                    .map(|at| answers[at].clone())
                    .collect()),
                Err(_) => pass(questions),
            };
            reply.send(own).ok();
        }
        super::metrics::pass(self.model, tokens, started.elapsed());
        Some(tokens)
    }
}

/// Each question once, and the place of every one among those.
fn distinct<'a, Q: Ask + 'a>(questions: impl Iterator<Item = &'a Q>) -> (Vec<Q>, Vec<usize>) {
    let (mut seen, mut distinct) = (FxHashMap::default(), Vec::new());
    let places = questions.map(|question| {
        *seen.entry(question.key()).or_insert_with(|| {
            distinct.push(question.clone());
            distinct.len() - 1
        })
    });
    let places = places.collect();
    (distinct, places)
}
