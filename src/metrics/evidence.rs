//! What a run saw besides its metrics.

use super::excess::Excess;
use crate::units::Time;
use enum_map::{Enum, EnumMap};
use std::collections::BTreeMap;

/// What a request that failed or was slow is put down to.
#[derive(Clone, Copy, Debug, PartialEq, Enum)]
pub enum Cause {
    /// The database had more queries than it could carry.
    Overload,
    /// One load took too long even with room for it.
    SlowQuery,
    DatabaseDown,
    /// The key's lock was left behind by its holder.
    StuckLock,
    /// It waited behind others for longer than one load takes.
    Turns,
    /// It reached its guard's `wait`.
    GaveUp,
    /// Its guard had too many waiters.
    Crowded,
    /// Its server would not send the query.
    Rejected,
    /// The load that it had joined was cancelled.
    SharedCancellation,
    SlowCache,
    Threads,
    /// Its server died, or none was up.
    Crash,
    /// A deploy had every server out of service.
    Deploy,
    /// For a probe: the system answered with an error, or with the wrong value.
    BadAnswer,
}

/// Why a load was needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Enum)]
pub enum Source {
    #[default]
    Expired,
    /// There was no entry at all, not even an expired one.
    Absent,
    /// The entry was pushed out while it was still fresh.
    Evicted,
    /// A deploy took a fresh entry from a server's own cache.
    Deployed,
    Uncacheable,
    DeadCache,
    Refresh,
    /// A waiter gave up, and loaded for itself.
    GaveUp,
    Warmer,
}

impl Source {
    /// A key that is never cached needs its query whatever else happens.
    pub fn unless_uncacheable(self, other: Self) -> Self {
        if self == Self::Uncacheable { self } else { other }
    }
}

/// Observations that explain a result, and that show whether it can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// When each of the scenario's events started: `"expiry"` differs between strategies.
    pub event_times: Vec<Time>,
    /// Every bad request, under its cause.
    pub bad_requests: EnumMap<Cause, u64>,
    pub misses: EnumMap<Source, u64>,
    pub excess: Excess,
    /// The part of that which was sent while a request suffered from overload.
    pub harmful_excess: Excess,
    /// Whether the run counts as tested only because keys were pre-warmed.
    pub rests_on_prewarming: bool,
    /// For each key group, the queries made before time 0.
    pub prewarmed: Vec<u64>,
    /// Local hits on a value that had been invalidated.
    pub outdated_local_hits: u64,
    /// Attempts that the client gave up on.
    pub client_timeouts: u64,
    /// Queries that were given up, or whose result was thrown away, because their client had cancelled.
    pub loads_cancelled: u64,
    /// Requests that failed with retries left, because the budget was spent.
    pub retries_denied: u64,
    /// Writes that were refused because their row had changed.
    pub writes_refused: u64,
    /// Queries that the server gave up on at the database's `wait` or `timeout`.
    pub query_timeouts: u64,
    /// Attempts that waited for a thread, and those that did while loads held all of their server's.
    pub queued_for_thread: u64,
    pub starved: u64,
    /// Lock attempts that found the lock taken.
    pub locks_lost: u64,
    /// Locks that expired while their holder was still waiting for its query.
    pub locks_outlived: u64,
    /// Locks whose holder crashed or was cancelled.
    pub locks_orphaned: u64,
    /// Locks that could not be released, because the cache was down.
    pub releases_lost: u64,
    /// Most queries for one cacheable key waiting or running at once.
    pub peak_key_load: u64,
    /// Queries waiting or running in the last second of `duration`, at most.
    pub final_load: u64,
    /// The fewest that were left at the end of any of the last ten seconds.
    pub lasting_load: u64,
    /// Requests begun in the quietest whole second.
    pub quietest_second: Option<u64>,
    /// When the first and the last bad second began.
    pub first_bad_second: Option<u32>,
    pub last_bad_second: Option<u32>,
    /// For a probe: what attempts got in place of their value, and how often.
    pub failures: BTreeMap<String, u64>,
    /// For a probe of several keys: queries that named none of them.
    pub unnamed_queries: u64,
    /// In real time: the longest that herdsim itself delayed a request.
    pub worst_lag: Time,
    /// In real time: requests whose latency was mostly herdsim's own delay.
    pub distorted: u64,
}
