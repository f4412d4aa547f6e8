//! One lock in the cache for each key, over all servers. The winner loads and the losers poll.
//!
//! If the lock expires before the query ends, another server loads too. If the holder dies, everyone waits
//! for the lock to expire. While the cache is down, it protects nothing.

use super::settings::{GiveUp, Patience};
use super::{Answer, Entry, Host, Lock, Token};
use crate::units::{Delay, Key, Random, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;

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
        let Patience { wait, on_timeout } = Patience::default();
        Self { wait, on_timeout, ttl: Time::secs(10), poll: Delay::millis(50), owner_check: true }
    }
}

impl DistributedLock {
    /// `None` if neither the lock nor the value came within `wait`.
    pub async fn run(
        &self,
        host: &impl Host,
        key: Key,
        random: &RefCell<Random>,
        load: impl AsyncFnOnce() -> Answer,
    ) -> Option<Answer> {
        let give_up_at = host.now() + self.wait;
        let token = loop {
            match host.try_lock(key, self.ttl).await {
                Lock::Won(token) => break token,
                Lock::Unavailable => return Some(load().await),
                Lock::Taken if host.now() >= give_up_at => return None,
                Lock::Taken => {}
            }
            let pause = self.poll.draw(&mut random.borrow_mut()).max(Time::TICK);
            host.sleep(pause).await;
            if host.read(key).await.is_some() {
                return Some(Ok(()));
            }
        };
        let answer = if host.read(key).await.is_some() { Ok(()) } else { load().await };
        self.release(host, key, token).await;
        Some(answer)
    }

    /// A refresh has a value to serve, so it tries once and leaves the work to whoever holds the lock.
    pub async fn refresh(&self, host: &impl Host, key: Key, seen: Time, load: impl AsyncFnOnce() -> Answer) -> Answer {
        let token = match host.try_lock(key, self.ttl).await {
            Lock::Won(token) => token,
            Lock::Unavailable => return load().await,
            Lock::Taken => return Ok(()),
        };
        let rewritten = host.read(key).await.is_some_and(|Entry { expires, .. }| expires != seen);
        let answer = if rewritten { Ok(()) } else { load().await };
        self.release(host, key, token).await;
        answer
    }

    async fn release(&self, host: &impl Host, key: Key, token: Token) {
        host.release(key, self.owner_check.then_some(token)).await;
    }
}
