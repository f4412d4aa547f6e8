//! One lock in the cache for each key, over all servers. The winner loads and the losers poll.
//!
//! If the lock expires before the query ends, another server loads too. If the holder dies, everyone waits
//! for the lock to expire. While the cache is down, it protects nothing.

use super::settings::{GiveUp, Patience};
use super::{Answer, Failed, Host, Lock, Token};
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

/// How asking for the lock ends.
pub enum Turn {
    Holding(Token),
    /// Load without it.
    WithoutLock,
    /// There is nothing left to load.
    Answered(Answer),
}

impl DistributedLock {
    /// Polls until the lock or the value comes, or `wait` has passed.
    pub async fn acquire(&self, host: &impl Host, key: Key, random: &RefCell<Random>) -> Turn {
        let give_up_at = host.now() + self.wait;
        loop {
            match host.try_lock(key, self.ttl).await {
                Lock::Won(token) => return Turn::Holding(token),
                Lock::Unavailable => return Turn::WithoutLock,
                Lock::Taken if host.now() < give_up_at => {}
                Lock::Taken if self.on_timeout == GiveUp::Query => return Turn::WithoutLock,
                Lock::Taken => return Turn::Answered(Err(Failed)),
            }
            let pause = self.poll.draw(&mut random.borrow_mut()).max(Time::TICK);
            host.sleep(pause).await;
            if host.read(key).await.is_some() {
                return Turn::Answered(Ok(()));
            }
        }
    }

    /// A refresh has a value to serve, so it leaves the work to whoever holds the lock.
    pub async fn try_once(&self, host: &impl Host, key: Key) -> Turn {
        match host.try_lock(key, self.ttl).await {
            Lock::Won(token) => Turn::Holding(token),
            Lock::Unavailable => Turn::WithoutLock,
            Lock::Taken => Turn::Answered(Ok(())),
        }
    }

    /// Reads again, since the last holder may have done the work: any entry will do but the one `seen` before.
    pub async fn load_and_release(
        &self,
        host: &impl Host,
        key: Key,
        token: Token,
        seen: Option<Time>,
        load: impl AsyncFnOnce() -> Answer,
    ) -> Answer {
        let done = host.read(key).await.is_some_and(|version| Some(version) != seen);
        let answer = if done { Ok(()) } else { load().await };
        host.release(key, self.owner_check.then_some(token)).await;
        answer
    }
}
