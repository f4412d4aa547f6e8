//! What a run saw besides its metrics.

use crate::units::Time;
use std::collections::BTreeMap;

/// Observations that explain a result, and that show whether it can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// When each of the scenario's events started: `"expiry"` differs between strategies.
    pub event_times: Vec<Time>,
    /// Whether the run counts as tested only because keys were pre-warmed.
    pub rests_on_prewarming: bool,
    /// For each key group, the queries made before time 0.
    pub prewarmed: Vec<u64>,
    /// First reads of a cacheable key that had no entry at all, not even an expired one.
    pub cold_misses: u64,
    /// First reads that failed because the key's shard was down.
    pub failed_reads: u64,
    /// First reads of a key that is never cached.
    pub uncacheable_misses: u64,
    /// Attempts that the client gave up on.
    pub client_timeouts: u64,
    /// Queries that the server gave up on at the database's `wait` or `timeout`.
    pub query_timeouts: u64,
    /// Attempts that waited for a thread while misses held all of their server's.
    pub starved: u64,
    /// Lock attempts that found the lock taken.
    pub locks_lost: u64,
    /// Locks that expired while their holder was still waiting for its query.
    pub locks_outlived: u64,
    /// Locks whose holder crashed or was cancelled.
    pub locks_orphaned: u64,
    /// Most queries for one key waiting or running at once.
    pub peak_key_load: u64,
    /// Most queries running at once.
    pub peak_running: u64,
    /// Queries waiting or running in the last second of `duration`, at most.
    pub final_load: u64,
    /// Requests begun in the quietest whole second.
    pub quietest_second: Option<u64>,
    /// When the first bad second began.
    pub first_bad_second: Option<u32>,
    /// For a probe: what attempts got in place of their value, and how often.
    pub failures: BTreeMap<String, u64>,
    /// In real time: the longest that herdsim itself delayed a request.
    pub worst_lag: Time,
    /// In real time: requests whose latency was mostly herdsim's own delay.
    pub distorted: u64,
}
