//! What a run saw besides its metrics.

use super::{Blame, Source, Spell, Workload};
use crate::units::Time;
use enum_map::EnumMap;
use std::collections::BTreeMap;

/// Observations that explain a result, and that show whether it can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// When each of the scenario's events started: `"expiry"` differs between strategies.
    pub event_times: Vec<Time>,
    /// Every bad request, under its blame.
    pub blames: BTreeMap<Blame, u64>,
    /// The worst spells of bad requests, in order of time, and how many spells there were in all.
    pub spells: Vec<Spell>,
    pub spell_count: usize,
    pub misses: EnumMap<Source, u64>,
    /// What was sent in the seconds in which the database was saturated.
    pub saturation: Workload,
    /// The part of that which made requests suffer from overload.
    pub overload: Workload,
    /// For each key group, the queries made before time 0.
    pub prewarmed: Vec<u64>,
    /// For each key group: its part of `db_failed`, and its `max_staleness`.
    pub failed_queries: Vec<u64>,
    pub stalest: Vec<Time>,
    /// The nanoseconds that closed-loop clients spent waiting, and so not thinking, within `duration`.
    pub clients_waited: f64,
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
    /// Waiters that gave up on their guard, and loaded for themselves.
    pub guards_bypassed: u64,
    /// The longest wait for a turn at the cache, if it was saturated.
    pub longest_cache_wait: Time,
    /// The most cache operations in one second.
    pub peak_cache_ops: u64,
    /// Lock attempts that found the lock taken.
    pub locks_lost: u64,
    /// Locks that expired while their holder was still waiting for its query.
    pub locks_outlived: u64,
    /// Locks whose holder crashed or was cancelled.
    pub locks_orphaned: u64,
    /// Locks that could not be released, because the cache was down.
    pub releases_lost: u64,
    /// For each key group: the most queries for one cacheable key waiting or running at once.
    pub peak_key_loads: Vec<u32>,
    /// The peak load without the queries that waited in a server's pool, which a real database never sees.
    pub peak_past_pools: usize,
    /// The fewest queries that were left at the end of any of the last ten seconds.
    pub lasting_load: u64,
    /// Requests begun in the quietest whole second.
    pub quietest_second: Option<u64>,

    pub last_bad_second: Option<u32>,
    /// For a probe: what attempts got in place of their value, and how often.
    pub failures: BTreeMap<String, u64>,
    /// For a probe of several keys: queries that named none of them.
    pub unnamed_queries: u64,
    /// For a probe: requests that were sent again, because their connection was closed before they were read.
    pub resent: u64,
    /// For a probe: logins that an outage refused. Each counts as a failed query.
    pub logins_refused: u64,
    /// In real time: the longest that herdsim itself delayed a request.
    pub worst_lag: Time,
    /// In real time: requests whose latency was mostly herdsim's own delay.
    pub distorted: u64,
    /// In real time: the longest that herdsim overslept, during which it relayed nothing.
    pub worst_stall: Time,
}

impl Evidence {
    pub fn note_stall(&mut self, late_by: Time) {
        self.worst_stall = self.worst_stall.max(late_by);
    }
}
