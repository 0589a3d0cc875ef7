//! Work that waits for the models, and how it is gathered into passes.

use std::any::{Any, TypeId};
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Weak;
use std::time::Instant;

use anyhow::{Result, anyhow};
use futures::channel::oneshot;
use rustc_hash::FxHashMap;

use super::metrics;
use super::models::{Caches, Models};
use crate::ops::batches;

/// Something that a pass answers for many requests at once.
pub trait Query: Send + 'static {
    type Answer: Clone + Send;
    /// Its name in the metrics, if a pass of it runs a whole network.
    const MODEL: Option<&str>;

    /// The tokens that it adds to a pass.
    fn cost(&self) -> usize;

    /// Queries with equal keys get one answer between them.
    fn key(&self) -> impl Hash + Eq {
        std::ptr::from_ref(self).addr()
    }

    fn answer(models: &Models, caches: &mut Caches, queries: &[&Self])
    -> Result<Vec<Self::Answer>>;
}

type Work = Box<dyn Any + Send>;
type Asked<Q> = (Vec<Q>, oneshot::Sender<Result<Vec<<Q as Query>::Answer>>>);
type Step = Box<dyn FnOnce(&Models) + Send>;

/// One request's share of a pass.
pub struct Entry {
    pub cost: usize,
    work: Work,
    run: fn(&Models, &mut Caches, Vec<Work>),
}

impl Entry {
    pub fn queries<Q: Query>(asked: Asked<Q>) -> Self {
        Self { cost: asked.0.iter().map(Q::cost).sum(), work: Box::new(asked), run: answer::<Q> }
    }

    /// Work that cannot be shared.
    pub fn step(cost: usize, step: Step) -> Self {
        let run = |models: &Models, _: &mut Caches, works| {
            unpack::<Step>(works).for_each(|step| step(models));
        };
        Self { cost, work: Box::new(step), run }
    }

    fn kind(&self) -> TypeId {
        (*self.work).type_id()
    }
}

/// Entries of one kind, which the model thread runs together.
pub struct Pass(Vec<Entry>);

impl Pass {
    pub fn cost(&self) -> usize {
        self.0.iter().map(|entry| entry.cost).sum()
    }

    pub fn run(self, models: &Models, caches: &mut Caches) {
        (self.0[0].run)(models, caches, self.0.into_iter().map(|entry| entry.work).collect());
    }
}

/// Entries by their tickets, lowest first. Each stays only while its asker lives.
#[derive(Default)]
pub struct BatchQueue(Vec<(u64, Weak<()>, Entry)>);

impl BatchQueue {
    pub fn kind_of<Q: Query>() -> TypeId {
        TypeId::of::<Asked<Q>>()
    }

    pub fn push(&mut self, ticket: u64, asker: Weak<()>, entry: Entry) {
        let place = self.0.partition_point(|(own, ..)| *own <= ticket);
        self.0.insert(place, (ticket, asker, entry));
    }

    /// The kind of each entry that is still wanted, in order.
    pub fn kinds(&mut self) -> Vec<TypeId> {
        self.0.retain(|(_, asker, _)| asker.strong_count() > 0);
        self.0.iter().map(|(.., entry)| entry.kind()).collect()
    }

    /// The first entries of a kind, up to `budget` tokens.
    pub fn take(&mut self, kind: TypeId, budget: usize) -> Option<Pass> {
        let own = self.0.iter().map(|(.., entry)| entry).filter(|entry| entry.kind() == kind);
        let count = batches(own, budget, |entry| entry.cost).next()?.len();
        let taken = self.0.extract_if(.., |(.., entry)| entry.kind() == kind).take(count);
        Some(Pass(taken.map(|(.., entry)| entry).collect()))
    }
}

fn unpack<T: 'static>(works: Vec<Work>) -> impl Iterator<Item = T> {
    works.into_iter().map(|work| *work.downcast().expect("a pass has one kind"))
}

pub fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| anyhow!("a model pass panicked"))?
}

/// A pass that fails is run again for each asker alone, so that one request's fault is no other's.
fn answer<Q: Query>(models: &Models, caches: &mut Caches, works: Vec<Work>) {
    let started = Instant::now();
    let (asked, replies): (Vec<_>, Vec<_>) = unpack::<Asked<Q>>(works).unzip();
    let mut pass = |queries: &[&Q]| without_panic(|| Q::answer(models, caches, queries));
    let mut seen = FxHashMap::default();
    let mut distinct = Vec::new();
    for query in asked.iter().flatten() {
        seen.entry(query.key()).or_insert_with(|| {
            distinct.push(query);
            distinct.len() - 1
        });
    }
    let shared = pass(&distinct);
    if let Some(model) = Q::MODEL {
        metrics::pass(model, distinct.iter().map(|query| query.cost()).sum(), started.elapsed());
    }
    for (queries, reply) in asked.iter().zip(replies) {
        let own = match &shared {
            Ok(answers) => {
                Ok(queries.iter().map(|own| answers[seen[&own.key()]].clone()).collect())
            }
            Err(_) => pass(&Vec::from_iter(queries)),
        };
        reply.send(own).ok();
    }
}
