//! Whether the step loop still turns.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default)]
pub enum State {
    #[default]
    Idle,
    /// In a step that began then.
    Busy(Instant),
    Stopped,
}

#[derive(Clone, Default)]
pub struct Heartbeat(Arc<Mutex<State>>);

impl Heartbeat {
    pub fn set(&self, state: State) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = state;
    }

    pub fn is_alive(&self, longest_step: Duration) -> bool {
        match *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            State::Idle => true,
            State::Busy(since) => since.elapsed() < longest_step,
            State::Stopped => false,
        }
    }
}
