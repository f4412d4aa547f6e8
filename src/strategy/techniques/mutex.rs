//! One FIFO lock for each server and key. Each holder reads the cache again, so only the first loads.
//!
//! It leaves one query for each server, and it serialises a key that is never cached: every holder misses in turn.

use crate::strategy::host::{Answer, Host, Layer, Purpose, Technique};
use crate::strategy::waiting::{DEFAULT_WAIT, GiveUp, Lines, Place};
use crate::units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A lock in each server.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mutex {
    /// The longest wait for the lock.
    pub wait: Time,
    pub on_timeout: GiveUp,
}

impl Default for Mutex {
    fn default() -> Self {
        Self { wait: DEFAULT_WAIT, on_timeout: GiveUp::Fail }
    }
}

impl Technique for Mutex {}

impl Mutex {
    pub fn layer<H: Host>(self) -> impl Layer<H> {
        Mutexes { settings: self, lines: Lines::new() }
    }
}

struct Mutexes<H: Host> {
    settings: Mutex,
    lines: Lines<H>,
}

impl<H: Host> Layer<H> for Mutexes<H> {
    const PURPOSES: &[Purpose] = &[Purpose::Miss];
    const IS_GUARD: bool = true;

    async fn run(&self, host: &H) -> Answer {
        if let Place::InLine = self.lines.join(host)
            && host.wait(self.settings.wait).await.is_none()
        {
            return self.settings.on_timeout.answer(host).await;
        }
        let _unlock = scopeguard::guard((), |()| self.lines.hand_over(host));
        if let Some(entry) = host.read().await {
            return Ok(entry.value);
        }
        host.load().await
    }
}
