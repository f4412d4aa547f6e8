//! The in-process cache. It knows each reply at once, and says how long that takes to arrive.

use super::{Backlog, Change, Command, Entries, Outage, Reply, Store};
use crate::model::{Keyspace, Ticket, World};
use crate::scenario::{FailsAfter, Scope};
use crate::strategy::{Token, Value};
use crate::units::{Batched, Delay, Key, Random, Stream, Time};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry::Occupied;
use std::rc::Rc;

pub struct FakeCache {
    entries: Entries,
    /// Each key's lock: its holder, and when it expires.
    locks: FxHashMap<u64, (Token, Time)>,
    /// Of the rows that have changed, if writes are checked against them.
    versions: FxHashMap<u32, Value>,
    keys: Rc<Keyspace>,
    /// With their events, in the order in which they began.
    outages: Vec<(usize, Outage)>,
    latency: Delay,
    lock_latency: Delay,
    latencies: Batched<Time>,
    failure_latencies: Random,
    backlog: Rc<Backlog>,
    /// Whether entries are in the shared cache, and whether locks are.
    is_shared: bool,
    are_locks_shared: bool,
    timeout: Time,
    /// Whether there is no outage, throughput or timeout to think of.
    is_plain: bool,
    has_limits: bool,
}

impl FakeCache {
    pub fn new<E>(entries: Entries, world: &World<E>) -> Self {
        let (setup, seed, cache) = (&world.setup, world.seed, &world.setup.fields.cache);
        let has_limits = cache.throughput.0.is_some() || cache.timeout.0.is_some();
        Self {
            entries,
            locks: FxHashMap::default(),
            versions: FxHashMap::default(),
            keys: world.keys.clone(),
            outages: Vec::new(),
            latency: cache.latency(),
            lock_latency: if setup.strategy.techniques.share_locks() { cache.lock_latency() } else { cache.latency() },
            latencies: Batched::new(Random::new(seed, Stream::CacheLatency)),
            failure_latencies: Random::numbered(seed, Stream::CacheLatency, 1),
            backlog: world.cache_backlog.clone(),
            is_shared: cache.scope == Scope::Shared,
            are_locks_shared: cache.scope == Scope::Shared || setup.strategy.techniques.share_locks(),
            timeout: cache.timeout.get(),
            is_plain: !has_limits,
            has_limits,
        }
    }

    /// The latest outage that has the key's shard dead.
    fn outage_of(&self, key: Key) -> Option<Outage> {
        self.outages.iter().map(|&(_, outage)| outage).rfind(|outage| self.keys.is_in_share(key, outage.share))
    }

    #[inline(always)]
    fn draw_latency(&mut self, is_lock: bool) -> Time {
        // A latency that is not fixed is the same for locks and entries, so they can share a batch.
        match if is_lock { &self.lock_latency } else { &self.latency } {
            Delay::Fixed(latency) => *latency,
            latency => self.latencies.next(|random| latency.draw(random)),
        }
    }

    /// How long an operation takes, and its reply if it fails.
    #[inline(never)]
    fn meet_limits(&mut self, now: Time, key: Key, is_lock: bool) -> (Time, Option<Reply>) {
        if let Some(outage) = self.outage_of(key) {
            let takes = match outage.fails_after {
                FailsAfter::Usual => {
                    if is_lock { self.lock_latency } else { self.latency }.draw(&mut self.failure_latencies)
                }
                FailsAfter::Delay(delay) => delay.draw(&mut self.failure_latencies),
                FailsAfter::Outage => (outage.ends - now).max(Time::ZERO),
            };
            return (takes.min(self.timeout), Some(Reply::Failed { is_dead: true }));
        }
        let is_shared = if is_lock { self.are_locks_shared } else { self.is_shared };
        let takes = if is_shared { self.backlog.join(now) } else { Time::ZERO } + self.draw_latency(is_lock);
        (takes.min(self.timeout), (takes > self.timeout).then_some(Reply::Failed { is_dead: false }))
    }

    #[inline(always)]
    fn try_lock(&mut self, lock: u64, token: Token, now: Time, ttl: Time) -> Reply {
        if self.locks.get(&lock).is_some_and(|&(_, expires)| now < expires) {
            return Reply::Refused;
        }
        self.take_lock(lock, token, now + ttl);
        Reply::Done
    }

    #[inline(never)]
    fn take_lock(&mut self, lock: u64, token: Token, expires: Time) {
        self.locks.insert(lock, (token, expires));
    }

    fn renew(&mut self, lock: u64, owner: Token, now: Time, ttl: Time) -> Reply {
        if !self.locks.get(&lock).is_some_and(|&(holder, expires)| holder == owner && now < expires) {
            return Reply::Refused;
        }
        self.take_lock(lock, owner, now + ttl);
        Reply::Done
    }

    fn release(&mut self, lock: u64, owner: Option<Token>) {
        if let Occupied(lock) = self.locks.entry(lock)
            && owner.is_none_or(|owner| owner == lock.get().0)
        {
            lock.remove();
        }
    }
}

impl Store for FakeCache {
    // Each caller sends one kind of command, so inlining leaves it only that kind's code.
    #[inline(always)]
    fn send(&mut self, now: Time, key: Key, command: Command, _: Ticket) -> Option<(Reply, Time)> {
        let is_lock = matches!(command, Command::TryLock { .. } | Command::Renew { .. } | Command::Release { .. });
        let takes = match command {
            Command::Peek { .. } => Time::ZERO,
            _ if self.is_plain => self.draw_latency(is_lock),
            _ => match self.meet_limits(now, key, is_lock) {
                (takes, None) => takes,
                (takes, Some(failure)) => return Some((failure, takes)),
            },
        };
        let (mut reply, lock) = (Reply::Done, |copy| (copy as u64) << 32 | u64::from(key.id));
        match command {
            Command::Read { copy } => reply = self.entries.read(key, copy, now),
            Command::Peek { copy } => reply = self.entries.get(key, copy).map_or(Reply::Miss, Reply::Found),
            Command::Write { version: Some(seen), .. }
                if self.versions.get(&key.id).is_some_and(|&row| row != seen) =>
            {
                reply = Reply::Refused;
            }
            Command::Write { copy, entry, .. } => self.entries.write(key, copy, entry),
            Command::Claim { copy, expires, until, .. } => self.entries.claim(key, copy, expires, until),
            Command::Delete { copy } => self.entries.remove(key, copy),
            Command::TryLock { copy, token, ttl } => reply = self.try_lock(lock(copy), token, now, ttl),
            Command::Renew { copy, owner, ttl } => reply = self.renew(lock(copy), owner, now, ttl),
            Command::Release { copy, owner } => self.release(lock(copy), owner),
        }
        Some((reply, takes))
    }

    fn remove(&mut self, entries: &mut dyn Iterator<Item = (Key, usize)>) {
        for (key, copy) in entries {
            self.entries.remove(key, copy);
        }
    }

    fn change(&mut self, now: Time, key: Key, copy: usize, change: Change) {
        match change {
            Change::Expire => self.entries.expire(key, copy, now),
            Change::Update { entry, .. } => self.entries.write(key, copy, entry),
            Change::Deploy => self.entries.lose_to_deploy(key, copy, now),
            Change::Version(version) => _ = self.versions.insert(key.id, version),
        }
    }

    fn has_fresh(&self, now: Time, key: Key, copy: usize) -> bool {
        self.outage_of(key).is_none() && self.entries.get(key, copy).is_some_and(|entry| now < entry.expires)
    }

    fn evictions(&self) -> u64 {
        self.entries.evictions
    }

    fn set_outage(&mut self, event: usize, outage: Option<Outage>) {
        self.outages.retain(|&(other, _)| other != event);
        self.outages.extend(outage.map(|outage| (event, outage)));
        self.is_plain = self.outages.is_empty() && !self.has_limits;
    }

    #[inline]
    fn prefetch(&self, key: Key) {
        self.entries.prefetch(key);
    }
}
