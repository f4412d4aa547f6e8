//! What a run records, and the one list of metrics that every report and the gate read.

mod blame;
mod coverage;
mod evidence;
mod figure;
mod groups;
mod latency;
mod metric;
mod mode;
mod recent;
mod recorder;
mod row;
mod spells;
mod timeline;
mod workload;

pub use blame::{Blame, Cause, Guard, Source, Thread};
pub use coverage::{Coverage, Gap, Requirement, Untested};
pub use evidence::Evidence;
pub use figure::{Figure, Spread};
pub use latency::Latencies;
pub use metric::{Metric, Summary, Unit};
pub use mode::Mode;
pub use recent::RecentCounts;
pub use recorder::{Found, Recorder};
pub use row::Row;
pub use spells::Spell;
pub use timeline::{Second, Timeline};
pub use workload::Workload;

use std::time::Duration;

/// Everything that one run of one strategy measured.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub(crate) summary: Summary,
    /// Each key group's name and figures.
    pub(crate) groups: Vec<(String, Summary)>,
    pub(crate) gap: Option<Gap>,
    pub(crate) timeline: Timeline,
    pub(crate) latencies: Latencies,
    pub(crate) evidence: Evidence,
}

impl Outcome {
    /// The metric's value as in `summary.csv`: times in milliseconds, `recovered` and `tested` as 1 or 0.
    /// It is `None` where the run has none, such as a latency without requests.
    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.summary[metric]
    }

    /// The latency histogram as in `latency.csv`: each non-empty bucket and its count, fastest first.
    pub fn histogram(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.latencies.buckets().map(|(latency, count)| (latency.into(), count))
    }

    /// For a probe, when so many queries named no key: what depends on a query's key is not known.
    pub(crate) fn forget_queries_keys(&mut self, unnamed: u64) {
        self.evidence.unnamed_queries = unnamed;
        self.evidence.peak_key_loads.fill(0);
        self.summary[Metric::DbDuplicates] = None;
        if self.groups.len() > 1 {
            for (_, figures) in &mut self.groups {
                figures[Metric::DbQueries] = None;
            }
        }
    }

    pub(crate) fn mark_untested(&mut self, gap: Gap) {
        self.summary[Metric::Tested] = Some(0.0);
        self.gap = Some(gap);
    }
}
