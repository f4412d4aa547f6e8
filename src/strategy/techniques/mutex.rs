//! One FIFO lock for each server and key. Each holder reads the cache again, so only the first loads.
//!
//! It leaves one query for each server, and it serialises a key that is never cached: every holder misses in turn.

use crate::strategy::host::{Answer, Error, Host, Layer, Purpose, Technique};
use crate::strategy::waiting::{DEFAULT_WAIT, GiveUp, Lines, Place};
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
    pub fn layer<H: Host>(self) -> impl Layer<H> {
        Mutexes { settings: self, lines: Lines::new(self.waiters) }
    }
}

struct Mutexes<H: Host> {
    settings: Mutex,
    lines: Lines<H>,
}

impl<H: Host> Layer<H> for Mutexes<H> {
    const IS_GUARD: bool = true;

    fn purposes(&self) -> &[Purpose] {
        if self.settings.covers_refreshes { &[Purpose::Miss, Purpose::Refresh] } else { &[Purpose::Miss] }
    }

    async fn run(&self, host: &H) -> Answer {
        let gave_up = match self.lines.join(host) {
            Place::Leader => None,
            Place::InLine(_seat) => host.wait(self.settings.wait).await.is_none().then_some(Error::GaveUp),
            Place::TurnedAway => Some(Error::Crowded),
        };
        if let Some(why) = gave_up {
            return self.settings.on_timeout.answer(host, why).await;
        }
        let _unlock = scopeguard::guard((), |()| self.lines.hand_over(host));
        if let Some(entry) = host.read().await.filter(|entry| host.is_new(entry)) {
            return Ok(entry.value);
        }
        host.load().await
    }
}
