//! One lock in the cache for each key, over all servers. The winner loads. A loser sleeps, reads, and on a miss
//! tries for the lock again.
//!
//! If the lock expires before the query ends, another server loads too. If the holder dies, everyone waits
//! for the lock to expire. While the cache is down, it protects nothing.

use crate::strategy::host::{Answer, Entry, Host, Layer, Lock, Polled, Polling, Purpose, Technique, Token, require};
use crate::strategy::waiting::{DEFAULT_WAIT, GiveUp};
use crate::units::{Delay, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A lock in the cache, shared by all servers.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DistributedLock {
    /// How long a loser keeps trying.
    pub wait: Time,
    pub on_timeout: GiveUp,
    /// How long the lock lasts if it is not released.
    pub ttl: Time,
    /// A loser's sleep between tries.
    pub poll: Delay,
    /// Release the lock only if it is still one's own.
    pub owner_check: bool,
}

impl Default for DistributedLock {
    fn default() -> Self {
        Self {
            wait: DEFAULT_WAIT,
            on_timeout: GiveUp::Fail,
            ttl: Time::secs(10),
            poll: Delay::millis(50),
            owner_check: true,
        }
    }
}

impl Technique for DistributedLock {
    fn synonyms(&self) -> &'static [&'static str] {
        &["lock", "redlock", "lease"]
    }

    fn check(&self, _: &[(&str, Time)]) -> Result<(), (&'static str, String)> {
        require(self.ttl > Time::ZERO, "ttl", "must be above zero")?;
        require(self.poll.mean() > Time::ZERO, "poll", "must be above zero")
    }
}

impl<H: Host> Layer<H> for DistributedLock {
    const PURPOSES: &[Purpose] = &[Purpose::Miss, Purpose::Refresh];
    const IS_GUARD: bool = true;

    async fn run(&self, host: &H) -> Answer {
        // A refresh has a value to serve, so it tries once, and leaves the work to whoever holds the lock.
        let is_refresh = host.purpose() == Purpose::Refresh;
        let give_up_at = if is_refresh { host.now() } else { host.now() + self.wait };
        match host.lock_or_value(Polling { lock_ttl: self.ttl, pause: self.poll }, give_up_at).await {
            Polled::Value(value) => Ok(value),
            Polled::Lock(Lock::Won(token)) => self.load_and_release(host, token).await,
            Polled::Lock(Lock::Unavailable) => host.load().await,
            Polled::Lock(Lock::Taken) if is_refresh => Ok(host.first_read().unwrap_or_default().1),
            Polled::Lock(Lock::Taken) => self.on_timeout.answer(host).await,
        }
    }
}

impl DistributedLock {
    /// Reads again, since the last holder may have done the work: any entry will do but the one seen at first.
    async fn load_and_release(&self, host: &impl Host, token: Token) -> Answer {
        host.release_on_return(self.owner_check.then_some(token));
        let is_new = |entry: &Entry| host.first_read().is_none_or(|(seen, _)| seen != entry.expires);
        if let Some(entry) = host.read().await.filter(is_new) {
            return Ok(entry.value);
        }
        host.load().await
    }
}
