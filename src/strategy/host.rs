//! What a technique needs from the server that it runs on.

use crate::units::{Delay, Key, Limit, Time};

/// A row's contents: how often it had been invalidated when it was queried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(pub u32);

/// Why a server has no value to give.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    DatabaseDown,
    /// The database's queue was full, or no connection came within its `wait`.
    DatabaseFull,
    QueryTimedOut,
    /// It waited too long for another's load.
    GaveUp,
    /// Too many were waiting for that load already.
    Crowded,
    /// The load that it had joined was cancelled.
    LeaderCancelled,
    /// The server would not send the query.
    Rejected,
}

pub type Answer = Result<Served, Error>;

/// A value on its way to a client.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Served {
    pub value: Value,
    pub via: Via,
    /// How far past its TTL it was when the server chose it.
    pub stale_by: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Via {
    /// The database or the cache.
    #[default]
    Plain,
    LocalTier,
    /// `stale-if-error`.
    Fallback,
}

impl Served {
    #[inline]
    pub fn cached(value: Value, expires: Time, now: Time) -> Self {
        Self { stale_by: (now - expires).max(Time::ZERO), ..value.into() }
    }
}

/// Straight from a query.
impl From<Value> for Served {
    fn from(value: Value) -> Self {
        Self { value, ..Self::default() }
    }
}

/// A cached value, as plain data that Redis can hold too.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry {
    /// When it goes stale. A rewritten entry has another expiry, so this also tells two entries apart.
    pub expires: Time,
    /// How long its query took: XFetch's Δ.
    pub query_took: Time,
    pub value: Value,
    /// Until then, one reader has claimed its refresh. Zero if none has.
    pub claimed_until: Time,
}

/// Proves who took a lock.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Token(pub u32);

#[derive(Clone, Copy)]
pub enum Lock {
    Won,
    Taken,
    /// The cache could not be reached.
    Unavailable,
}

/// How to wait for a distributed lock, and how to hold it.
#[derive(Clone, Copy)]
pub struct Polling {
    pub lock_ttl: Time,
    /// How often its holder extends it.
    pub renew_every: Option<Time>,
    /// If not, each server has a lock of its own.
    pub is_shared: bool,
    /// Whether a release leaves a lock that has become another's.
    pub checks_owner: bool,
    /// The sleep between tries.
    pub pause: Delay,
    /// Whether a read comes before each further try.
    pub reads: bool,
}

/// How waiting for a distributed lock ends.
#[derive(Clone, Copy)]
pub enum Polled {
    /// What the last try gave.
    Lock(Lock),
    /// A read found the entry.
    Value(Served),
}

/// Why a load is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Miss,
    /// The first read found an entry to serve, and it should be replaced.
    Refresh,
    /// The cache was flushed or its server restarted, and no request is waiting.
    Warming,
}

/// What every technique's settings say of themselves.
pub trait Technique {
    /// What other tools and articles call it.
    fn synonyms(&self) -> &'static [&'static str] {
        &[]
    }

    /// The setting that is not valid, and why not. `ttls` has the name and the TTL of each cacheable key group.
    fn check(&self, _ttls: &[(&str, Time)]) -> Result<(), (&'static str, String)> {
        Ok(())
    }
}

/// For [`Technique::check`].
pub fn require(holds: bool, setting: &'static str, rule: &str) -> Result<(), (&'static str, String)> {
    if holds { Ok(()) } else { Err((setting, rule.into())) }
}

/// A technique that stands between a miss or a refresh and its query.
pub trait Layer<H: Host> {
    /// Whether [`Host::load_past_guards`] passes it by.
    const IS_GUARD: bool = false;
    /// If so, its [`Host::load`] ends with the query, and the write follows its return. Such layers come last.
    const WRAPS_ONLY_QUERY: bool = false;

    /// Other loads pass it by.
    fn purposes(&self) -> &[Purpose];

    /// It is dropped half-way if its server crashes or its client cancels, so it must tidy up in `Drop`.
    fn run(&self, host: &H) -> impl Future<Output = Answer>;
}

/// One application server, as one load of one key sees it. Await each future at once, and one at a time.
///
/// Every layer needs this much. It names any of the roles below that it needs too.
pub trait Host {
    fn now(&self) -> Time;
    /// The server's number and the key: what a server keeps its own guards under.
    fn local_key(&self) -> u64;
    /// The same, with the key hashed onto so many slots.
    fn local_slot(&self, slots: u64) -> u64;
    /// Names the server until it crashes: what it keeps its other state under.
    fn server(&self) -> u64;
    fn purpose(&self) -> Purpose;
    /// Whether a load of this key that succeeds is stored.
    fn is_cacheable(&self) -> bool;

    /// Runs the layers below this one, and then queries and writes the entry.
    fn load(&self) -> impl Future<Output = Answer>;
    fn load_past_guards(&self) -> impl Future<Output = Answer>;
    /// What it loads from now on is not written.
    fn store_nothing(&self);
    /// The answer of a load that is refused.
    fn reject(&self) -> Answer;
}

/// The key's entry in the cache.
pub trait Caching: Host {
    /// What the first read found, fresh or not.
    fn old_value(&self) -> Option<Served>;
    /// Reads again, for an entry that may be served and is not the one that the first read found.
    fn read_new(&self) -> impl Future<Output = Option<Served>>;
    /// Claims the refresh of the entry that the first read found, if it is still there.
    fn claim(&self, until: Time) -> impl Future<Output = ()>;
}

/// The key's distributed lock.
pub trait Locking: Host {
    /// Tries the lock: `SET key token NX PX ttl`. While it is taken, and until `give_up_at`, it sleeps, reads, and on
    /// a miss tries again. If it `has_tried`, it starts with the sleep. A run must always give the same `polling`.
    ///
    /// A lock that is won is released when this layer returns, and the answer waits for that.
    fn lock_or_value(&self, polling: Polling, give_up_at: Time, has_tried: bool) -> impl Future<Output = Polled>;
}

/// Waiting for another load on the same server.
pub trait Waiting: Host {
    /// A load that is in [`Self::wait`].
    type Waiter: Copy;

    /// Names the wait that this load starts next.
    fn waiter(&self) -> Self::Waiter;
    /// What [`Self::wake`] hands over, or `None` if `limit` passes first.
    fn wait(&self, limit: Limit<Time>) -> impl Future<Output = Option<Answer>>;
    fn is_waiting(&self, waiter: Self::Waiter) -> bool;
    /// Says whether it was still waiting.
    fn wake(&self, waiter: Self::Waiter, answer: Answer) -> bool;
}

/// Loads with the purpose of warming.
pub trait Warming: Host {
    /// The same for all the workers that share one pass over the keys.
    fn round(&self) -> u64;
    /// The copies to fill of the hottest `keys` cacheable keys, hottest first.
    fn hottest_entries(&self, keys: usize) -> Box<dyn Iterator<Item = (Key, usize)>>;
    /// Makes this load that entry's, and says whether it is absent from a cache that is running. The look takes no
    /// time and is no cache operation, unless it fills a local tier.
    fn turn_to_absent(&self, key: Key, copy: usize) -> impl Future<Output = bool>;
}

/// The cache just before time 0.
pub trait StartingCache {
    /// As [`Warming::hottest_entries`].
    fn hottest_entries(&self, keys: usize) -> Box<dyn Iterator<Item = (Key, usize)>>;
    fn can_serve(&self, key: Key, copy: usize) -> bool;
    /// Queries and writes the entry, in no time.
    fn load(&mut self, key: Key, copy: usize);
}
