//! What the techniques that make loads wait for one another have in common.

use super::{Answer, Error, Host};
use crate::units::Time;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::collections::hash_map::Entry::{Occupied, Vacant};

pub const DEFAULT_WAIT: Time = Time::secs(30);

/// What a waiter does when it gives up.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GiveUp {
    /// Answer with an error.
    Fail,
    /// Load for itself, past all guards.
    Query,
}

impl GiveUp {
    pub async fn answer(self, host: &impl Host) -> Answer {
        match self {
            Self::Fail => Err(Error::GaveUp),
            Self::Query => host.load_past_guards().await,
        }
    }
}

/// For each server and key that has a leader: who waits behind it, first come first.
pub struct Lines<H: Host>(RefCell<FxHashMap<u64, VecDeque<H::Waiter>>>);

pub enum Place {
    Leader,
    /// It must now call [`Host::wait`].
    InLine,
}

impl<H: Host> Lines<H> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn join(&self, host: &H) -> Place {
        match self.0.borrow_mut().entry(host.local_key()) {
            Vacant(nobody) => {
                nobody.insert(VecDeque::new());
                Place::Leader
            }
            Occupied(line) => {
                let line = line.into_mut();
                // Behind a leader that never ends, those who have left must not pile up.
                while line.pop_front_if(|first| !host.is_waiting(*first)).is_some() {}
                line.push_back(host.waiter());
                Place::InLine
            }
        }
    }

    /// Makes the first who is still waiting the leader, or else ends the line.
    pub fn hand_over(&self, host: &H) {
        if let Occupied(mut line) = self.0.borrow_mut().entry(host.local_key()) {
            while let Some(next) = line.get_mut().pop_front() {
                if host.wake(next, Ok(Default::default())) {
                    return;
                }
            }
            line.remove();
        }
    }

    /// Ends the line, and gives everyone in it the same answer.
    pub fn answer_all(&self, host: &H, answer: Answer) {
        for waiter in self.0.borrow_mut().remove(&host.local_key()).unwrap_or_default() {
            host.wake(waiter, answer);
        }
    }
}
