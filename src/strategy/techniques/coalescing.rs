//! One flight for each server and key, as in Go's singleflight: later misses share the leader's result.
//!
//! It leaves one query for each server, and the followers share the leader's fate: its error, or its cancellation.

use crate::strategy::host::{Answer, Error, Layer, Purpose, Technique, Waiting};
use crate::strategy::waiting::{DEFAULT_WAIT, GiveUp, Place, WaitQueues};
use crate::units::{Count, Limit, Time};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;

/// On each server, those who miss a key share one query and its result.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Coalescing {
    /// The longest wait for the leader's result.
    pub wait: Limit<Time>,
    /// Most that wait on one server for one key. One more gives up at once.
    pub waiters: Limit<Count>,
    /// What a waiter does when it gives up.
    pub on_timeout: GiveUp,
    /// If above zero, a load that stores nothing is not shared, and nor are the key's others for this long.
    pub pass_for: Time,
}

impl Default for Coalescing {
    fn default() -> Self {
        Self { wait: DEFAULT_WAIT, waiters: Limit(None), on_timeout: GiveUp::Fail, pass_for: Time::ZERO }
    }
}

impl Technique for Coalescing {
    fn synonyms(&self) -> &'static [&'static str] {
        &["singleflight", "single-flight", "request-coalescing", "collapsing"]
    }
}

impl Coalescing {
    pub fn layer<H: Waiting>(self) -> impl Layer<H> {
        Flights { settings: self, queues: WaitQueues::new(self.waiters), passing: RefCell::default() }
    }
}

struct Flights<H: Waiting> {
    settings: Coalescing,
    queues: WaitQueues<H>,
    /// For each server and key: until when each miss loads for itself.
    passing: RefCell<FxHashMap<u64, Time>>,
}

impl<H: Waiting> Layer<H> for Flights<H> {
    const IS_GUARD: bool = true;

    fn purposes(&self) -> &[Purpose] {
        &[Purpose::Miss]
    }

    async fn run(&self, host: &H) -> Answer {
        if !self.is_passing(host) {
            let heard = match self.queues.join(host, host.local_key()) {
                Place::Leader => return self.lead(host).await,
                Place::Queued(_permit) => host.wait(self.settings.wait).await.ok_or(Error::GaveUp),
                Place::TurnedAway => Err(Error::Crowded),
            };
            match heard {
                Ok(answer) if self.is_shared(host, answer) => return answer,
                Ok(_) => {}
                Err(why) => return self.settings.on_timeout.answer(host, why).await,
            }
        }
        self.note(host, host.load().await)
    }
}

impl<H: Waiting> Flights<H> {
    #[inline]
    async fn lead(&self, host: &H) -> Answer {
        // The followers get this however the leader ends.
        let mut answer = scopeguard::guard(Err(Error::LeaderCancelled), |answer| {
            self.queues.answer_all(host, host.local_key(), answer)
        });
        *answer = self.note(host, host.load().await);
        *answer
    }

    fn is_shared(&self, host: &H, answer: Answer) -> bool {
        self.settings.pass_for == Time::ZERO || (answer.is_ok() && host.is_cacheable())
    }

    fn is_passing(&self, host: &H) -> bool {
        self.settings.pass_for > Time::ZERO
            && self.passing.borrow().get(&host.local_key()).is_some_and(|&until| host.now() < until)
    }

    /// Starts or ends the key's passing, and gives the answer back.
    fn note(&self, host: &H, answer: Answer) -> Answer {
        if !self.is_shared(host, answer) {
            self.passing.borrow_mut().insert(host.local_key(), host.now() + self.settings.pass_for);
        } else if self.settings.pass_for > Time::ZERO {
            self.passing.borrow_mut().remove(&host.local_key());
        }
        answer
    }
}
