//! The largest inputs that herdsim accepts. `docs/scenarios.md` lists them.

use crate::units::Time;

pub const FILE_BYTES: u64 = 4 << 20;
/// For `duration` and for the clients' `timeout`.
pub const DURATION: Time = Time::secs(31 * 86_400);
pub const RUNS: u64 = 10_000;
pub const CLIENTS: u64 = 50_000_000;
pub const RETRIES: u64 = 100;
pub const BACKOFF: Time = Time::secs(3_600);
pub const BACKOFF_FACTOR: f64 = 1_000.0;
/// Arrivals or invalidations a second.
pub const RATE: f64 = 1e8;
/// Requests that one run could make.
pub const REQUESTS: f64 = 1e12;
pub const BURST: u64 = 1_000_000_000;
/// For key groups and for events.
pub const LIST: u64 = 10_000;
/// Keys times copies of the cache.
pub const ENTRIES: u64 = 100_000_000;
pub const ZIPF: f64 = 100.0;
pub const WEIGHT: f64 = 1e12;
pub const SERVERS: u64 = 100_000;
pub const SLOWDOWN: f64 = 1e9;
/// Points in a rate's curve.
pub const CURVE: usize = 100_000;
/// Batches of all deploys together.
pub const BATCHES: usize = 1_000_000;
pub const VARIANTS: u64 = 200;
/// Attempts, queries and timers open at once during a run.
pub const OPEN: usize = 6_000_000;
