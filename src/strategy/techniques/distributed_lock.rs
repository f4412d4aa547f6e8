//! One lock in the cache for each key, over all servers. The winner loads. A loser sleeps, reads, and on a miss
//! tries for the lock again.
//!
//! If the lock expires before the query ends, another server loads too. If the holder dies, everyone waits
//! for the lock to expire. While the cache is down, it protects nothing.

use crate::strategy::host::{
    Answer, Caching, Error, Layer, Lock, Locking, Polled, Polling, Purpose, Technique, require,
};
use crate::strategy::semaphores::Semaphores;
use crate::strategy::waiting::{DEFAULT_WAIT, GiveUp};
use crate::units::{Count, Delay, Limit, Time, not_zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One lock for each key over all servers: its holder loads, and the rest wait.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DistributedLock {
    /// How long a loser keeps trying.
    pub wait: Limit<Time>,
    /// Most that wait on one server for one key. One more gives up at once.
    pub waiters: Limit<Count>,
    /// What a waiter does when it gives up.
    pub on_timeout: GiveUp,
    /// How long the lock lasts if it is not released.
    #[schemars(transform = not_zero)]
    pub ttl: Limit<Time>,
    /// The holder extends its lock each third of `ttl`.
    pub renew: bool,
    /// A loser's sleep between tries.
    #[schemars(transform = not_zero)]
    pub poll: Delay,
    /// Release the lock only if it is still one's own.
    pub owner_check: bool,
    /// If false, a loser polls only the lock and not the value, so each must hold the lock once.
    pub poll_value: bool,
    /// If false, each server has a lock of its own.
    pub shared: bool,
    /// If false, it covers only absent keys, and the readers of an expired entry all load.
    pub covers_expired: bool,
}

impl Default for DistributedLock {
    fn default() -> Self {
        Self {
            wait: DEFAULT_WAIT,
            waiters: Limit(None),
            on_timeout: GiveUp::Fail,
            ttl: Limit(Some(Time::secs(10))),
            renew: false,
            poll: Delay::millis(50),
            owner_check: true,
            poll_value: true,
            shared: true,
            covers_expired: true,
        }
    }
}

impl Technique for DistributedLock {
    fn synonyms(&self) -> &'static [&'static str] {
        &["lock", "redlock", "lease"]
    }

    fn check(&self, _: &[(&str, Time)]) -> Result<(), (&'static str, String)> {
        require(self.ttl.get() > Time::ZERO, "ttl", "must be above zero")?;
        require(!self.renew || self.ttl.get() >= Time::millis(1), "ttl", "must be at least 1ms to be renewed")?;
        require(self.poll.mean() > Time::ZERO, "poll", "must be above zero")
    }
}

impl DistributedLock {
    pub fn layer<H: Locking + Caching>(self) -> impl Layer<H> {
        let polling = Polling {
            lock_ttl: self.ttl.get(),
            renew_every: self.ttl.0.filter(|_| self.renew).map(|ttl| Time(ttl.0 / 3)),
            is_shared: self.shared,
            checks_owner: self.owner_check,
            pause: self.poll,
            reads: self.poll_value,
        };
        Locks { settings: self, polling, semaphores: Semaphores::new(self.waiters) }
    }
}

struct Locks {
    settings: DistributedLock,
    polling: Polling,
    semaphores: Semaphores,
}

impl<H: Locking + Caching> Layer<H> for Locks {
    const IS_GUARD: bool = true;

    fn purposes(&self) -> &[Purpose] {
        &[Purpose::Miss, Purpose::Refresh]
    }

    async fn run(&self, host: &H) -> Answer {
        let settings = &self.settings;
        if !settings.covers_expired && host.old_value().is_some() {
            return host.load().await;
        }
        // A refresh has a value to serve, so it tries once, and leaves the work to whoever holds the lock.
        let is_refresh = host.purpose() == Purpose::Refresh;
        let give_up_at = if is_refresh { host.now() } else { host.now() + settings.wait.get() };
        // Under a cap it stops after one try, since only a loser needs a permit.
        let stop_at = if settings.waiters.0.is_some() { host.now() } else { give_up_at };
        let mut polled = host.lock_or_value(self.polling, stop_at, false).await;
        if matches!(polled, Polled::Lock(Lock::Taken)) && host.now() < give_up_at {
            let Some(_permit) = self.semaphores.try_acquire(host.local_key()) else {
                return settings.on_timeout.answer(host, Error::Crowded).await;
            };
            polled = host.lock_or_value(self.polling, give_up_at, true).await;
        }
        match polled {
            Polled::Value(value) => Ok(value),
            // The last holder may have done the work.
            Polled::Lock(Lock::Won) => match host.read_new().await {
                Some(served) => Ok(served),
                None => host.load().await,
            },
            Polled::Lock(Lock::Unavailable) => host.load().await,
            Polled::Lock(Lock::Taken) if is_refresh => Ok(host.old_value().unwrap_or_default()),
            Polled::Lock(Lock::Taken) => settings.on_timeout.answer(host, Error::GaveUp).await,
        }
    }
}
