use std::hash::Hash;
use std::sync::{Arc, Mutex, mpsc};

use anyhow::{Result, ensure};
use rand::prelude::*;

use super::models::Caches;
use super::*;
use crate::ops::{Backend, DeviceChoice};

/// One thread has passes of this many tokens.
const PASS: usize = 256;

type Passes = Arc<Mutex<Vec<Vec<usize>>>>;

/// Costs its number, and is answered with twice that. 13 fails, and 17 panics.
struct Double(usize, Passes);

impl Query for Double {
    type Answer = usize;
    const MODEL: Option<&str> = None;

    fn cost(&self) -> usize {
        self.0
    }

    fn key(&self) -> impl Hash + Eq {
        self.0
    }

    fn answer(_: &Models, _: &mut Caches, all: &[&Self]) -> Result<Vec<usize>> {
        let numbers = Vec::from_iter(all.iter().map(|own| own.0));
        all[0].1.lock().unwrap().push(numbers.clone());
        ensure!(!numbers.contains(&13), "unlucky");
        assert!(!numbers.contains(&17));
        Ok(numbers.iter().map(|number| 2 * number).collect())
    }
}

fn scheduler(permits: usize) -> Scheduler {
    let backend = Backend::new(DeviceChoice::Cpu, None, None).unwrap();
    let models = Models { backend, parser: None, language: None, syntax: None };
    let threads = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    Scheduler::start(models, threads, permits).unwrap()
}

/// Each request asks for its lists in turn. All arrive during one step, and the `cancelled` leave in it.
fn run(
    requests: &[Vec<Vec<usize>>],
    cancelled: usize,
) -> (Vec<Option<Vec<usize>>>, Vec<Vec<usize>>) {
    let scheduler = scheduler(requests.len() + 2);
    let passes = Passes::default();
    let (enter, entered) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let blocker = scheduler.admit().unwrap().submit(async |caller| {
        Ok(caller.run(PASS, move |_| Ok(enter.send(()).is_ok() && released.recv().is_ok())).await?)
    });
    entered.recv().unwrap();
    let submit = |lists: Vec<Vec<usize>>| {
        let passes = passes.clone();
        scheduler.admit().unwrap().submit(async move |caller| {
            let mut answers = Vec::new();
            for list in lists {
                answers
                    .extend(caller.ask(list.into_iter().map(|n| Double(n, passes.clone()))).await?);
            }
            Ok(answers)
        })
    };
    let mut pending: Vec<_> = requests.iter().cloned().map(submit).collect();
    // Requests start in order, so all are in the queue once this one has ended.
    submit(Vec::new()).wait().unwrap();
    pending.drain(..cancelled);
    release.send(()).unwrap();
    assert!(blocker.wait().unwrap());
    let answers = pending.into_iter().map(|own| own.wait().ok()).collect();
    assert_eq!(scheduler.free_permits(), requests.len() + 2);
    (answers, passes.lock().unwrap().clone())
}

#[test]
fn requests_share_a_pass_and_equal_queries_one_answer() {
    let (answers, passes) = run(&[vec![vec![1, 2]], vec![vec![2, 3]]], 0);
    assert_eq!(answers, [Some(vec![2, 4]), Some(vec![4, 6])]);
    assert_eq!(passes, [[1, 2, 3]]);
}

#[test]
fn a_failure_or_a_panic_costs_only_its_own_request() {
    for bad in [13, 17] {
        let (answers, _) = run(&[vec![vec![1]], vec![vec![2, bad]], vec![vec![3]]], 0);
        assert_eq!(answers, [Some(vec![2]), None, Some(vec![6])]);
    }
}

#[test]
fn a_short_request_waits_once_behind_a_long_one() {
    let (_, passes) = run(&[vec![vec![256, 255, 254]], vec![vec![5], vec![6], vec![7]]], 0);
    assert_eq!(passes.concat(), [256, 5, 6, 7, 255, 254]);
}

#[test]
fn a_request_that_is_dropped_is_not_run() {
    assert_eq!(run(&[vec![vec![1]], vec![vec![2]]], 1).1, [[2]]);
}

#[test]
fn a_full_queue_refuses_until_a_place_is_free() {
    let scheduler = scheduler(1);
    let permit = scheduler.admit().unwrap();
    assert!(matches!(scheduler.admit(), Err(Error::Busy)));
    let mut steps = 0..1000;
    let step = move |_: &Models| Ok(steps.next().filter(|step| *step == 999));
    assert_eq!(permit.submit(async |caller| Ok(caller.drive(step).await?)).wait().unwrap(), 999);
    assert!(scheduler.admit().is_ok());
}

#[test]
fn every_query_gets_its_own_answer_from_a_pass_within_the_budget() {
    for seed in 0..30 {
        let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(seed);
        let mut list =
            || (0..random.random_range(0..9)).map(|_| random.random_range(18..300)).collect();
        let requests: Vec<Vec<Vec<usize>>> = (0..8).map(|_| vec![list(), list()]).collect();
        let (answers, passes) = run(&requests, 0);
        let doubled =
            |lists: &Vec<Vec<usize>>| Some(lists.concat().iter().map(|n| 2 * n).collect());
        assert_eq!(answers, Vec::from_iter(requests.iter().map(doubled)));
        assert!(passes.iter().all(|pass| pass.len() == 1 || pass.iter().sum::<usize>() <= PASS));
    }
}
