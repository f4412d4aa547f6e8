//! Where entries and locks are kept, and the in-process cache that keeps them.

use super::stage::Stage;
use crate::strategy::{Entry, Lock, Technique, Token};
use crate::units::{Ahead, Delay, Key, Random, Stream, Time};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, rc::Rc};

/// A cache with one or more copies of each key. An operation takes effect when it is sent.
pub trait Store: 'static {
    /// The in-process cache, which can answer without a task and can be made to fail.
    fn fake(&self) -> Option<&FakeCache>;
    /// Gives what `look` makes of the entry, which may have expired. `look` runs as soon as the entry is known,
    /// so that a waiting task holds no more than its result.
    fn read<T: Copy>(&self, copy: usize, key: Key, look: impl FnOnce(Option<Entry>) -> T) -> impl Future<Output = T>;
    /// The entry need not be kept past `keep_until`.
    fn write(&self, copy: usize, key: Key, entry: Entry, keep_until: Time) -> impl Future<Output = ()>;
    /// Tells `watch` the result as soon as it is known.
    fn try_lock(&self, key: Key, token: Token, ttl: Time, watch: impl FnOnce(Lock)) -> impl Future<Output = Lock>;
    fn release(&self, key: Key, owner: Option<Token>) -> impl Future<Output = ()>;

    // The rest is how the scenario itself reaches in. It takes no time and no outage stops it.
    fn peek(&self, copy: usize, key: Key) -> impl Future<Output = Option<Entry>>;
    fn put(&self, copy: usize, key: Key, entry: Entry, keep_until: Time);
    fn remove(&self, entries: impl Iterator<Item = (usize, Key)>);
}

/// Zero marks an absent entry, so that the system maps the memory of a cold cache only when it is used.
const PRESENT: i64 = i64::MIN;

struct Contents {
    /// Each field of the entries has its own array, and stays empty if the run never reads it.
    expires: Vec<i64>,
    query_took: Vec<i64>,
    query_sent: Vec<i64>,
    locks: FxHashMap<u32, (Token, Time)>,
    outages: Vec<Outage>,
    latencies: Ahead<Time>,
    failure_latencies: Random,
}

struct Outage {
    event: usize,
    share: f64,
    latency: Option<Delay>,
}

pub struct FakeCache {
    stage: Rc<Stage>,
    copies: usize,
    latency: Delay,
    lock_latency: Delay,
    contents: RefCell<Contents>,
}

impl FakeCache {
    pub fn new(stage: Rc<Stage>) -> Self {
        let scenario = &stage.scenario;
        let array = |needed: bool| vec![0; if needed { scenario.key_count() * scenario.copies() } else { 0 }];
        let contents = Contents {
            expires: array(true),
            query_took: array(stage.strategy.has(Technique::Xfetch)),
            query_sent: array(scenario.has_invalidations()),
            locks: FxHashMap::default(),
            outages: Vec::new(),
            latencies: Ahead::new(stage.random(Stream::CacheLatency)),
            failure_latencies: Random::numbered(stage.seed, Stream::CacheLatency, 1),
        };
        Self {
            copies: scenario.copies(),
            latency: scenario.cache_latency(),
            lock_latency: scenario.fields.cache.lock_latency(),
            contents: contents.into(),
            stage,
        }
    }

    fn place(&self, copy: usize, key: Key) -> usize {
        key.id as usize * self.copies + copy
    }

    /// Does `operation` now, unless the key's shard is dead, and says when its reply arrives.
    #[inline(always)]
    fn send<T>(&self, key: Key, usual: &Delay, operation: impl FnOnce(&mut Contents) -> T) -> (Option<T>, Time) {
        let contents = &mut *self.contents.borrow_mut();
        if !contents.outages.is_empty()
            && let Some(latency) = contents.failure(&self.stage, key, usual)
        {
            return (None, latency);
        }
        let result = operation(contents);
        (Some(result), usual.fixed().unwrap_or_else(|| contents.latencies.next(|random| usual.draw(random))))
    }

    #[inline(always)]
    pub fn read_now(&self, copy: usize, key: Key) -> (Option<Entry>, Time) {
        let (entry, latency) = self.send(key, &self.latency, |contents| contents.get(self.place(copy, key)));
        (entry.flatten(), latency)
    }

    /// Asks the processor to fetch a key's entry: among millions, it is in no cache of its own.
    #[inline]
    pub fn prefetch(&self, key: Key) {
        branches::prefetch_read_data::<_, 0>(self.contents.borrow().expires.as_ptr().wrapping_add(self.place(0, key)));
    }

    pub fn is_down_for(&self, key: Key) -> bool {
        self.contents.borrow().outages.iter().any(|outage| self.stage.keys.is_in_share(key, outage.share))
    }

    pub fn start_outage(&self, event: usize, share: f64, latency: Option<Delay>) {
        self.contents.borrow_mut().outages.push(Outage { event, share, latency });
    }

    pub fn end_outage(&self, event: usize) {
        self.contents.borrow_mut().outages.retain(|outage| outage.event != event);
    }
}

impl Contents {
    /// How long an operation takes to fail, if the key's shard is dead. The latest outage decides.
    #[inline(never)]
    fn failure(&mut self, stage: &Stage, key: Key, usual: &Delay) -> Option<Time> {
        let outage = self.outages.iter().rfind(|outage| stage.keys.is_in_share(key, outage.share))?;
        Some(outage.latency.unwrap_or(*usual).draw(&mut self.failure_latencies))
    }

    #[inline(always)]
    fn get(&self, place: usize) -> Option<Entry> {
        let field = |array: &[i64]| Time(array.get(place).copied().unwrap_or(0));
        let expires = Some(self.expires[place]).filter(|&stored| stored != 0)?;
        Some(Entry {
            expires: Time(expires ^ PRESENT),
            query_took: field(&self.query_took),
            query_sent: field(&self.query_sent),
        })
    }

    #[inline(always)]
    fn try_lock(&mut self, key: Key, token: Token, now: Time, ttl: Time) -> Lock {
        if self.locks.get(&key.id).is_some_and(|&(_, expires)| now < expires) {
            Lock::Taken
        } else {
            self.lock(key, token, now + ttl)
        }
    }

    #[inline(never)]
    fn lock(&mut self, key: Key, token: Token, expires: Time) -> Lock {
        self.locks.insert(key.id, (token, expires));
        Lock::Won(token)
    }

    fn set(&mut self, place: usize, entry: Entry) {
        self.expires[place] = entry.expires.0 ^ PRESENT;
        self.query_took.get_mut(place).into_iter().for_each(|field| *field = entry.query_took.0);
        self.query_sent.get_mut(place).into_iter().for_each(|field| *field = entry.query_sent.0);
    }
}

impl Store for FakeCache {
    #[inline]
    fn fake(&self) -> Option<&FakeCache> {
        Some(self)
    }

    #[inline(always)]
    fn read<T: Copy>(&self, copy: usize, key: Key, look: impl FnOnce(Option<Entry>) -> T) -> impl Future<Output = T> {
        let (entry, latency) = self.read_now(copy, key);
        self.stage.executor.sleep_then(latency, look(entry))
    }

    fn write(&self, copy: usize, key: Key, entry: Entry, _: Time) -> impl Future<Output = ()> {
        self.stage
            .executor
            .sleep(self.send(key, &self.latency, |contents| contents.set(self.place(copy, key), entry)).1)
    }

    #[inline(always)]
    fn try_lock(&self, key: Key, token: Token, ttl: Time, watch: impl FnOnce(Lock)) -> impl Future<Output = Lock> {
        let now = self.stage.now();
        let (lock, latency) = self.send(
            key,
            &self.lock_latency,
            #[inline(always)]
            |contents| contents.try_lock(key, token, now, ttl),
        );
        let lock = lock.unwrap_or(Lock::Unavailable);
        watch(lock);
        self.stage.executor.sleep_then(latency, lock)
    }

    fn release(&self, key: Key, owner: Option<Token>) -> impl Future<Output = ()> {
        let (_, latency) = self.send(key, &self.lock_latency, |Contents { locks, .. }| {
            if locks.get(&key.id).is_some_and(|&(holder, _)| owner.is_none_or(|owner| owner == holder)) {
                locks.remove(&key.id);
            }
        });
        self.stage.executor.sleep(latency)
    }

    async fn peek(&self, copy: usize, key: Key) -> Option<Entry> {
        self.contents.borrow().get(self.place(copy, key))
    }

    fn put(&self, copy: usize, key: Key, entry: Entry, _: Time) {
        self.contents.borrow_mut().set(self.place(copy, key), entry);
    }

    fn remove(&self, entries: impl Iterator<Item = (usize, Key)>) {
        let expires = &mut self.contents.borrow_mut().expires;
        entries.for_each(|(copy, key)| expires[self.place(copy, key)] = 0);
    }
}
