//! The in-process cache. It knows each reply at once, and says how long that takes to arrive.

use super::{Change, Command, Entries, Outage, Reply, Store};
use crate::model::{Keyspace, Ticket, World};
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
}

impl FakeCache {
    pub fn new<E>(entries: Entries, world: &World<E>) -> Self {
        let (setup, seed, cache) = (&world.setup, world.seed, &world.setup.fields.cache);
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
        }
    }

    /// The latest outage that has the key's shard dead.
    fn outage_of(&self, key: Key) -> Option<Outage> {
        self.outages.iter().map(|&(_, outage)| outage).rfind(|outage| self.keys.is_in_share(key, outage.share))
    }

    /// How long an operation takes to fail, if the key's shard is dead.
    #[inline(never)]
    fn time_to_fail(&mut self, key: Key, is_lock: bool) -> Option<Time> {
        let outage = self.outage_of(key)?;
        let usual = if is_lock { self.lock_latency } else { self.latency };
        Some(outage.latency.unwrap_or(usual).draw(&mut self.failure_latencies))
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
        let is_peek = matches!(command, Command::Peek { .. });
        if !self.outages.is_empty()
            && !is_peek
            && let Some(takes) = self.time_to_fail(key, is_lock)
        {
            return Some((Reply::Failed, takes));
        }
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
        // A latency that is not fixed is the same for locks and entries, so they can share a batch.
        let takes = match if is_lock { &self.lock_latency } else { &self.latency } {
            _ if is_peek => Time::ZERO,
            Delay::Fixed(latency) => *latency,
            latency => self.latencies.next(|random| latency.draw(random)),
        };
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
    }

    #[inline]
    fn prefetch(&self, key: Key) {
        self.entries.prefetch(key);
    }
}
