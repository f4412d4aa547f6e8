//! One FIFO lock for each server and key. Each holder reads the cache again, so only the first loads.
//!
//! It leaves one query for each server, and it serialises a key that is never cached: every holder misses in turn.

use crate::strategy::host::{Answer, Caching, Error, Layer, Purpose, Technique, Waiting, require};
use crate::strategy::waiting::{DEFAULT_WAIT, GiveUp, Place, WaitQueues};
use crate::units::{Count, Limit, Time, not_zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// On each server, those who miss a key take turns, so only the first asks the database.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mutex {
    /// The longest wait for the lock.
    pub wait: Limit<Time>,
    /// Most that wait on one server for one mutex. One more gives up at once.
    pub waiters: Limit<Count>,
    /// What a waiter does when it gives up.
    pub on_timeout: GiveUp,
    /// If true, a refresh waits for the lock too, and is not skipped because another is running.
    pub covers_refreshes: bool,
    /// Keys are hashed onto this many mutexes in each server, so that one waits for another's load.
    #[schemars(transform = not_zero)]
    pub slots: Limit<Count>,
}

impl Default for Mutex {
    fn default() -> Self {
        Self {
            wait: DEFAULT_WAIT,
            waiters: Limit(None),
            on_timeout: GiveUp::Fail,
            covers_refreshes: false,
            slots: Limit(None),
        }
    }
}

impl Technique for Mutex {
    fn check(&self, _: &[(&str, Time)]) -> Result<(), (&'static str, String)> {
        require(self.slots.get() >= 1, "slots", "must be at least 1")
    }
}

impl Mutex {
    pub fn layer<H: Waiting + Caching>(self) -> impl Layer<H> {
        Mutexes { settings: self, queues: WaitQueues::new(self.waiters) }
    }
}

struct Mutexes<H: Waiting> {
    settings: Mutex,
    queues: WaitQueues<H>,
}

impl<H: Waiting + Caching> Layer<H> for Mutexes<H> {
    const IS_GUARD: bool = true;

    fn purposes(&self) -> &[Purpose] {
        if self.settings.covers_refreshes { &[Purpose::Miss, Purpose::Refresh] } else { &[Purpose::Miss] }
    }

    async fn run(&self, host: &H) -> Answer {
        let lock = self.settings.slots.0.map_or(host.local_key(), |Count(slots)| host.local_slot(slots));
        let gave_up = match self.queues.join(host, lock) {
            Place::Leader => None,
            Place::Queued(_permit) => host.wait(self.settings.wait).await.is_none().then_some(Error::GaveUp),
            Place::TurnedAway => Some(Error::Crowded),
        };
        if let Some(why) = gave_up {
            return self.settings.on_timeout.answer(host, why).await;
        }
        let _unlock = scopeguard::guard((), |()| self.queues.hand_over(host, lock));
        if let Some(served) = host.read_new().await {
            return Ok(served);
        }
        host.load().await
    }
}
