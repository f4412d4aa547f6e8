//! What the techniques that make loads wait for one another have in common.

use super::seats::{Seat, Seats};
use super::{Answer, Error, Host};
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

/// For each server and key that has a leader: who waits behind it, first come first.
pub struct Lines<H: Host> {
    lines: RefCell<FxHashMap<u64, VecDeque<H::Waiter>>>,
    seats: Seats,
}

pub enum Place<'a> {
    Leader,
    /// It must now call [`Host::wait`], and keep the seat meanwhile.
    InLine(Seat<'a>),
    TurnedAway,
}

impl<H: Host> Lines<H> {
    pub fn new(waiters: Limit<Count>) -> Self {
        Self { lines: RefCell::default(), seats: Seats::new(waiters) }
    }

    pub fn join(&self, host: &H) -> Place<'_> {
        match self.lines.borrow_mut().entry(host.local_key()) {
            Vacant(nobody) => {
                nobody.insert(VecDeque::new());
                Place::Leader
            }
            Occupied(line) => {
                let Some(seat) = self.seats.take(host.local_key()) else { return Place::TurnedAway };
                let line = line.into_mut();
                // Behind a leader that never ends, those who have left must not pile up.
                while line.pop_front_if(|first| !host.is_waiting(*first)).is_some() {}
                line.push_back(host.waiter());
                Place::InLine(seat)
            }
        }
    }

    /// Makes the first who is still waiting the leader, or else ends the line.
    pub fn hand_over(&self, host: &H) {
        if let Occupied(mut line) = self.lines.borrow_mut().entry(host.local_key()) {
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
        for waiter in self.lines.borrow_mut().remove(&host.local_key()).unwrap_or_default() {
            host.wake(waiter, answer);
        }
    }
}
