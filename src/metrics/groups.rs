//! The figures of each key group.

use super::latency::Samples;
use super::{Metric, Summary};

#[derive(Default)]
pub struct GroupTally {
    pub requests: u64,
    pub failed: u64,
    pub bad_requests: u64,
    pub hits: u64,
    pub stale: u64,
    pub misses: u64,
    pub db_queries: u64,
    pub latencies: Samples,
}

impl GroupTally {
    pub fn summary(self) -> Summary {
        let mut summary = Summary::default();
        for (metric, count) in [
            (Metric::Requests, self.requests),
            (Metric::Failed, self.failed),
            (Metric::BadRequests, self.bad_requests),
            (Metric::Hits, self.hits),
            (Metric::Stale, self.stale),
            (Metric::Misses, self.misses),
            (Metric::DbQueries, self.db_queries),
        ] {
            summary[metric] = Some(count as f64);
        }
        if self.requests > 0 {
            summary[Metric::ErrorRate] = Some(self.failed as f64 / self.requests as f64);
            for (metric, latency) in [Metric::P50, Metric::P99, Metric::Max].into_iter().zip(self.latencies.fold(None))
            {
                summary[metric] = Some(latency.as_millis());
            }
        }
        summary
    }
}
