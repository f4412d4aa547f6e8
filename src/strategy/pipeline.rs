//! Joins a strategy's techniques: read, then the server's guard, then the distributed lock, then the load.

use super::coalescing::Flights;
use super::distributed_lock::Turn;
use super::mutex::Mutexes;
use super::settings::GiveUp;
use super::swr::{Refreshes, Refreshing};
use super::{Answer, Entry, Failed, Host, Settings, Strategy, Technique};
use crate::units::{Key, Random, Stream, Time};
use std::cell::RefCell;

/// What to do about an attempt's first read.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Serve,
    /// Serve the entry that expires at `seen`, and refresh it.
    Refresh {
        seen: Time,
    },
    Miss,
}

/// The right to refresh a key, for as long as it is held.
pub struct Claim {
    _exclusive: Option<Refreshing>,
}

struct Lifetime {
    /// `None` if the group is never cached.
    ttl: Option<Time>,
    stale: Time,
}

/// One strategy, with the local state of every server.
pub struct Pipeline {
    strategy: Strategy,
    settings: Settings,
    groups: Vec<Lifetime>,
    mutexes: Mutexes,
    flights: Flights,
    refreshes: Refreshes,
    jitter_random: RefCell<Random>,
    xfetch_random: RefCell<Random>,
    poll_random: RefCell<Random>,
}

impl Pipeline {
    /// `ttls` has each key group's TTL, or `None` for a group that is never cached.
    pub fn new(strategy: &Strategy, settings: &Settings, ttls: impl Iterator<Item = Option<Time>>, seed: u64) -> Self {
        let stale =
            |ttl: Option<Time>| ttl.filter(|_| strategy.has(Technique::Swr)).map(|ttl| settings.swr.stale.of(ttl));
        Self {
            strategy: strategy.clone(),
            settings: settings.clone(),
            groups: ttls.map(|ttl| Lifetime { ttl, stale: stale(ttl).unwrap_or_default() }).collect(),
            mutexes: Mutexes::default(),
            flights: Flights::default(),
            refreshes: Refreshes::default(),
            jitter_random: Random::new(seed, Stream::Jitter).into(),
            xfetch_random: Random::new(seed, Stream::Xfetch).into(),
            poll_random: Random::new(seed, Stream::Poll).into(),
        }
    }

    #[inline]
    fn has(&self, technique: Technique) -> bool {
        self.strategy.has(technique)
    }

    fn draw_ttl(&self, ttl: Time) -> Time {
        if self.has(Technique::Jitter) {
            self.settings.jitter.draw(ttl, &mut self.jitter_random.borrow_mut())
        } else {
            ttl
        }
    }

    /// From when an entry counts as absent.
    #[inline]
    pub fn served_until(&self, key: Key, entry: &Entry) -> Time {
        entry.expires + self.groups[key.group as usize].stale
    }

    #[inline(always)]
    pub fn judge(&self, key: Key, entry: Option<&Entry>, now: Time) -> Verdict {
        let Some(entry) = entry else { return Verdict::Miss };
        let refresh = if now < entry.expires {
            self.has(Technique::Xfetch)
                && self.settings.xfetch.refreshes(entry, now, &mut self.xfetch_random.borrow_mut())
        } else if now < self.served_until(key, entry) {
            true
        } else {
            return Verdict::Miss;
        };
        if refresh { Verdict::Refresh { seen: entry.expires } } else { Verdict::Serve }
    }

    /// Whether a miss starts at [`Self::load_under_guard`]. If not, it starts at [`Self::load_under_lock`].
    pub fn has_guard(&self) -> bool {
        self.has(Technique::Mutex) || self.has(Technique::Coalescing)
    }

    pub async fn load_under_guard(&self, host: &impl Host, key: Key) -> Answer {
        let Settings { mutex, coalescing, .. } = &self.settings;
        let inner = move || self.load_under_lock(host, key);
        let (answer, on_timeout) = if self.has(Technique::Mutex) {
            (self.mutexes.run(host, key, mutex.wait, inner).await, mutex.on_timeout)
        } else {
            (self.flights.run(host, key, coalescing.wait, inner).await, coalescing.on_timeout)
        };
        match (answer, on_timeout) {
            (Some(answer), _) => answer,
            (None, GiveUp::Fail) => Err(Failed),
            (None, GiveUp::Query) => self.load(host, key).await,
        }
    }

    /// Loads, under the distributed lock if the strategy has one.
    pub async fn load_under_lock(&self, host: &impl Host, key: Key) -> Answer {
        if self.has(Technique::DistributedLock) {
            let lock = &self.settings.distributed_lock;
            match lock.acquire(host, key, &self.poll_random).await {
                Turn::Holding(token) => {
                    // Boxed, so that the many tasks that only poll are not as large as the one that wins.
                    return Box::pin(lock.load_and_release(host, key, token, None, move || self.load(host, key))).await;
                }
                Turn::Answered(answer) => return answer,
                Turn::WithoutLock => {}
            }
        }
        self.load(host, key).await
    }

    /// Queries and writes the entry, past all guards.
    pub async fn load(&self, host: &impl Host, key: Key) -> Answer {
        let query_sent = host.now();
        host.query(key).await?;
        if let Some(ttl) = self.groups[key.group as usize].ttl {
            let expires = host.now() + self.draw_ttl(ttl);
            host.write(key, Entry { expires, query_took: host.now() - query_sent, query_sent }).await;
        }
        Ok(())
    }

    pub fn refreshes_in_background(&self) -> bool {
        self.has(Technique::Swr) && self.settings.swr.background
    }

    /// `None` if the server skips this refresh because it is running one for the key already.
    pub fn claim_refresh(&self, server: u32, key: Key) -> Option<Claim> {
        let dedupe = self.has_guard() || (self.has(Technique::Swr) && self.settings.swr.dedupe);
        Some(Claim { _exclusive: if dedupe { Some(self.refreshes.begin(server, key)?) } else { None } })
    }

    /// Reloads the entry that expires at `seen`. It never fails, because the request has a value to serve.
    pub async fn refresh(&self, host: &impl Host, key: Key, seen: Time, _claim: Claim) -> Answer {
        let lock = &self.settings.distributed_lock;
        let turn =
            if self.has(Technique::DistributedLock) { lock.try_once(host, key).await } else { Turn::WithoutLock };
        let _ = match turn {
            Turn::Holding(token) => {
                lock.load_and_release(host, key, token, Some(seen), move || self.load(host, key)).await
            }
            Turn::Answered(answer) => answer,
            Turn::WithoutLock => self.load(host, key).await,
        };
        Ok(())
    }
}
