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

pub type Answer = Result<Value, Error>;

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
    Won(Token),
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
    Value(Value),
}

/// Why a load is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Miss,
    /// The first read found an entry to serve, and it should be replaced.
    Refresh,
    /// The cache was flushed, and no request is waiting.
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

/// A technique that stands between the wish for a load and the query.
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
pub trait Host {
    /// A load that is waiting in [`Self::wait`].
    type Waiter: Copy;

    fn now(&self) -> Time;
    /// The server's number and the key: what a server keeps its own guards under.
    fn local_key(&self) -> u64;
    /// Names the server until it crashes: what it keeps its other state under.
    fn server(&self) -> u64;
    fn purpose(&self) -> Purpose;
    /// Whether a load of this key that succeeds is stored.
    fn is_cacheable(&self) -> bool;
    /// The expiry and the value of the entry that the first read found, if it found one.
    fn first_read(&self) -> Option<(Time, Value)>;

    /// Whether an entry is not the one that the first read found.
    fn is_new(&self, entry: &Entry) -> bool {
        self.first_read().is_none_or(|(seen, _)| seen != entry.expires)
    }

    /// Runs the layers below this one, and then queries and writes the entry.
    fn load(&self) -> impl Future<Output = Answer>;
    fn load_past_guards(&self) -> impl Future<Output = Answer>;
    /// What it loads from now on is not written.
    fn store_nothing(&self);
    /// The answer of a load that is refused.
    fn reject(&self) -> Answer;

    /// The entry, if there is one that may still be served.
    fn read(&self) -> impl Future<Output = Option<Entry>>;
    /// Claims the refresh of the entry that the first read found, if it is still there.
    fn claim(&self, until: Time) -> impl Future<Output = ()>;
    /// Tries the lock: `SET key token NX PX ttl`. While it is taken, and until `give_up_at`, it sleeps, reads, and on
    /// a miss tries again. If it `has_tried`, it starts with the sleep. A run must always give the same `polling`.
    fn lock_or_value(&self, polling: Polling, give_up_at: Time, has_tried: bool) -> impl Future<Output = Polled>;
    /// Deletes the lock when this layer returns, and holds its answer back until that is done. Given an `owner`, only
    /// if the lock is still theirs.
    fn release_on_return(&self, owner: Option<Token>);

    /// Names the wait that this load starts next.
    fn waiter(&self) -> Self::Waiter;
    /// What [`Self::wake`] hands over, or `None` if `limit` passes first. A layer must always give the same limit.
    fn wait(&self, limit: Limit<Time>) -> impl Future<Output = Option<Answer>>;
    fn is_waiting(&self, waiter: Self::Waiter) -> bool;
    /// Says whether it was still waiting.
    fn wake(&self, waiter: Self::Waiter, answer: Answer) -> bool;

    /// For warming: which flush this load follows.
    fn flush_number(&self) -> usize;
    /// For warming: each copy of the hottest `keys` cacheable keys, hottest first.
    fn hottest_entries(&self, keys: usize) -> Box<dyn Iterator<Item = (Key, usize)>>;
    /// For warming: makes this load that entry's, and says whether it is absent from a cache that is running. The
    /// look takes no time and is no cache operation.
    fn turn_to_absent(&self, key: Key, copy: usize) -> impl Future<Output = bool>;
}

/// The cache just before time 0.
pub trait StartingCache {
    /// As [`Host::hottest_entries`].
    fn hottest_entries(&self, keys: usize) -> Box<dyn Iterator<Item = (Key, usize)>>;
    fn can_serve(&self, key: Key, copy: usize) -> bool;
    /// Queries and writes the entry, in no time.
    fn load(&mut self, key: Key, copy: usize);
}
