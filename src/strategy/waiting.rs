//! What the techniques that make loads wait for one another have in common.

use super::semaphores::{Permit, Semaphores};
use super::{Answer, Error, Host, Waiting};
use crate::units::{Count, Limit, Time};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::collections::hash_map::Entry::{Occupied, Vacant};

pub const DEFAULT_WAIT: Limit<Time> = Limit(Some(Time::secs(30)));

/// What a waiter does when it gives up.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GiveUp {
    /// Answer with an error.
    Fail,
    /// Load for itself, past all guards.
    Query,
    /// The same, but store nothing.
    Bypass,
}

impl GiveUp {
    pub async fn answer(self, host: &impl Host, why: Error) -> Answer {
        match self {
            Self::Fail => return Err(why),
            Self::Bypass => host.store_nothing(),
            Self::Query => {}
        }
        host.load_past_guards().await
    }
}

/// A FIFO queue of waiters for each key that has a leader, such as a [`Host::local_key`].
pub struct WaitQueues<H: Waiting> {
    queues: RefCell<FxHashMap<u64, VecDeque<H::Waiter>>>,
    semaphores: Semaphores,
}

pub enum Place<'a> {
    Leader,
    /// It must now call [`Waiting::wait`], and keep the permit meanwhile.
    Queued(Permit<'a>),
    TurnedAway,
}

impl<H: Waiting> WaitQueues<H> {
    pub fn new(waiters: Limit<Count>) -> Self {
        Self { queues: RefCell::default(), semaphores: Semaphores::new(waiters) }
    }

    pub fn join(&self, host: &H, key: u64) -> Place<'_> {
        match self.queues.borrow_mut().entry(key) {
            Vacant(nobody) => {
                nobody.insert(VecDeque::new());
                Place::Leader
            }
            Occupied(queue) => {
                let Some(permit) = self.semaphores.try_acquire(key) else { return Place::TurnedAway };
                let queue = queue.into_mut();
                // Behind a leader that never ends, those who have left must not pile up.
                while queue.pop_front_if(|first| !host.is_waiting(*first)).is_some() {}
                queue.push_back(host.waiter());
                Place::Queued(permit)
            }
        }
    }

    /// Makes the first who is still waiting the leader, or else ends the queue.
    pub fn hand_over(&self, host: &H, key: u64) {
        if let Occupied(mut queue) = self.queues.borrow_mut().entry(key) {
            while let Some(next) = queue.get_mut().pop_front() {
                if host.wake(next, Ok(Default::default())) {
                    return;
                }
            }
            queue.remove();
        }
    }

    /// Ends the queue, and gives everyone in it the same answer.
    pub fn answer_all(&self, host: &H, key: u64, answer: Answer) {
        for waiter in self.queues.borrow_mut().remove(&key).unwrap_or_default() {
            host.wake(waiter, answer);
        }
    }
}
