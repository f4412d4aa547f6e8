//! One FIFO lock for each server and key. Each holder reads the cache again, so only the first loads.
//!
//! It leaves one query for each server, and it serialises a key that is never cached: every holder misses in turn.

use crate::strategy::host::{Answer, Caching, Error, Layer, Purpose, Technique, Waiting};
use crate::strategy::waiting::{DEFAULT_WAIT, GiveUp, Place, WaitQueues};
use crate::units::{Count, Limit, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// On each server, those who miss a key take turns, so only the first asks the database.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mutex {
    /// The longest wait for the lock.
    pub wait: Limit<Time>,
    /// Most that wait on one server for one key. One more gives up at once.
    pub waiters: Limit<Count>,
    /// What a waiter does when it gives up.
    pub on_timeout: GiveUp,
    /// If true, a refresh waits for the lock too, and is not skipped because another is running.
    pub covers_refreshes: bool,
}

impl Default for Mutex {
    fn default() -> Self {
        Self { wait: DEFAULT_WAIT, waiters: Limit(None), on_timeout: GiveUp::Fail, covers_refreshes: false }
    }
}

impl Technique for Mutex {}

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
        let gave_up = match self.queues.join(host) {
            Place::Leader => None,
            Place::Queued(_permit) => host.wait(self.settings.wait).await.is_none().then_some(Error::GaveUp),
            Place::TurnedAway => Some(Error::Crowded),
        };
        if let Some(why) = gave_up {
            return self.settings.on_timeout.answer(host, why).await;
        }
        let _unlock = scopeguard::guard((), |()| self.queues.hand_over(host));
        if let Some(served) = host.read_new().await {
            return Ok(served);
        }
        host.load().await
    }
}
