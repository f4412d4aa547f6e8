//! What a bad request is put down to: where its time went, followed to the end.

use enum_map::Enum;

/// A request may have waited for a thread, whose holders waited behind a guard, whose leader met the `cause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Blame {
    pub thread: Thread,
    pub guard: Guard,
    pub cause: Cause,
    /// The key group of the job that met the cause, and why that job loaded.
    pub group: u16,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Thread {
    NoWait,
    /// With a thread it would have missed, and waited as the holders did.
    Queued,
    /// With a thread it would have been a hit.
    Starved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Guard {
    NoWait,
    /// For one load by another.
    Leader,
    /// For many holders in a row, any one of which was quick enough.
    Turns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    /// The database had more queries than it could carry.
    Overload,
    /// A query, with room for it on the database.
    Query,
    /// The same, but only a slowdown made it too long.
    Slowdown,
    /// One that stood still.
    HungQuery,
    /// The wait for a connection of its server's pool, with room on the database.
    Pool,
    DatabaseDown,
    /// The key's lock was left behind by its holder.
    StuckLock,
    /// The sleep between tries at a lock.
    Polling,
    /// It reached its guard's `wait`.
    GaveUp,
    /// Its guard had too many waiters.
    Crowded,
    /// Its server would not send the query.
    Rejected,
    /// The load that it had joined was cancelled.
    SharedCancellation,
    /// Its own client hung up.
    HungUp,
    /// The cache's operations.
    Cache,
    /// The same, while they queued for its `throughput`.
    CacheSaturated,
    /// Its server died, or none was up.
    Crash,
    /// A deploy had every server out of service.
    Deploy,
    /// For a probe: the system answered with an error, or with the wrong value.
    BadAnswer,
}

/// Why a load was needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Enum)]
pub enum Source {
    /// None was.
    #[default]
    Hit,
    Expired,
    /// There was no entry at all, not even an expired one. In a probe, every load has this source.
    Absent,
    /// The entry was pushed out while it was still fresh.
    Evicted,
    /// A deploy took a fresh entry from a server's own cache.
    Deployed,
    Uncacheable,
    DeadCache,
    /// The cache is up, but its answer would have come after `cache.timeout`.
    CacheTimeout,
    Refresh,
    Warmer,
}

impl Cause {
    /// Whether it was a wait behind other queries.
    pub fn is_contention(self) -> bool {
        matches!(self, Self::Overload | Self::Pool)
    }
}

impl Source {
    pub fn failed_cache(is_dead: bool) -> Self {
        if is_dead { Self::DeadCache } else { Self::CacheTimeout }
    }

    /// A key that is never cached needs its query whatever else happens.
    pub fn unless_uncacheable(self, other: Self) -> Self {
        if self == Self::Uncacheable { self } else { other }
    }
}

impl Blame {
    /// With no wait for a thread or a guard.
    pub fn new(cause: Cause, group: u32, source: Source) -> Self {
        Self { thread: Thread::NoWait, guard: Guard::NoWait, cause, group: group as u16, source }
    }
}
