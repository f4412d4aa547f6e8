//! The list of metrics.

use crate::units::{Time, words};
use std::{ops, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Count,
    /// From 0 to 1.
    Ratio,
    Millis,
    /// 1 for true and 0 for false.
    Flag,
}

macro_rules! metrics {
    ($(#[doc = $doc:literal] $variant:ident $name:literal $unit:ident,)*) => {
        /// One column of `summary.csv`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Metric { $(#[doc = $doc] $variant,)* }

        impl Metric {
            /// Every metric, in the order of `summary.csv`.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that checks use.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// One sentence, for a reader who has never run herdsim.
            pub(crate) fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $doc.trim(),)* }
            }

            pub(crate) fn unit(self) -> Unit {
                match self { $(Self::$variant => Unit::$unit,)* }
            }
        }
    };
}

metrics! {
    /// Requests begun.
    Requests "requests" Count,
    /// Requests whose last attempt failed.
    Failed "failed" Count,
    /// The share of requests that failed.
    ErrorRate "error_rate" Ratio,
    /// Attempts after the first.
    Retries "retries" Count,
    /// Attempts that found a fresh value in the cache.
    Hits "hits" Count,
    /// Attempts that found an expired value in the cache, which the strategy may still serve.
    Stale "stale" Count,
    /// Attempts that found nothing to serve in the cache.
    Misses "misses" Count,
    /// Answers that clients got with an old value, though the row had changed before the attempt began.
    Outdated "outdated" Count,
    /// Queries sent to the database over the whole run, whatever became of them.
    DbQueries "db_queries" Count,
    /// Queries sent while another for the same key was waiting or running.
    DbDuplicates "db_duplicates" Count,
    /// Queries that ended in an error for their sender, or that it gave up.
    DbFailed "db_failed" Count,
    /// Most queries sent in one second.
    DbPeakQps "db_peak_qps" Count,
    /// The most queries waiting or running in the database at one moment.
    DbPeakLoad "db_peak_load" Count,
    /// For how long the database had more queries than it could run at full speed.
    DbSaturated "db_saturated" Millis,
    /// Cache reads, writes, lock attempts and releases.
    CacheOps "cache_ops" Count,
    /// How long a request took on average.
    Mean "mean" Millis,
    /// Half of all requests took at most this long.
    P50 "p50" Millis,
    /// 90% of all requests took at most this long.
    P90 "p90" Millis,
    /// 99% of all requests took at most this long.
    P99 "p99" Millis,
    /// 99.9% of all requests took at most this long.
    P999 "p999" Millis,
    /// How long the slowest request took.
    Max "max" Millis,
    /// In the worst second, 99% of requests took at most this long. It shows a short stampede that a whole run hides.
    WorstP99 "worst_p99" Millis,
    /// How long ago the stalest value that a client got had expired.
    MaxStaleness "max_staleness" Millis,
    /// Seconds in which over 1% of requests failed or were slower than the SLO, or in which everything stood still.
    BadSeconds "bad_seconds" Count,
    /// Whether the run ended well: its last tenth was mostly good, and its last five seconds were not all bad.
    Recovered "recovered" Flag,
    /// Requests that failed or were slower than the SLO.
    BadRequests "bad_requests" Count,
    /// Requests that were answered with an expired value because their load failed or was late.
    Fallbacks "fallbacks" Count,
    /// Loads that `shed` or `breaker` refused. They are not among the queries.
    Rejected "rejected" Count,
    /// Those hits that a server's own tier answered.
    LocalHits "local_hits" Count,
    /// Entries that a write pushed out of the cache. The local tier's are not counted.
    Evictions "evictions" Count,
    /// Whether the run met the misses that its key groups can have. If not, its figures prove nothing.
    Tested "tested" Flag,
    /// The highest share of failed requests in any key group with 20 requests or more.
    WorstGroupErrorRate "worst_group_error_rate" Ratio,
}

impl Metric {
    /// What only the cache itself knows, and so a probe cannot measure.
    pub(crate) const INSIDE_CACHE: [Self; 8] = [
        Self::Hits,
        Self::Misses,
        Self::Outdated,
        Self::CacheOps,
        Self::Fallbacks,
        Self::Rejected,
        Self::LocalHits,
        Self::Evictions,
    ];

    /// What a probe knows only from the values of its own origin.
    pub(crate) const OF_VERSIONS: [Self; 2] = [Self::Stale, Self::MaxStaleness];

    /// The columns of `groups.csv`.
    pub(crate) const OF_GROUP: [Self; 11] = [
        Self::Requests,
        Self::Failed,
        Self::ErrorRate,
        Self::BadRequests,
        Self::Hits,
        Self::Stale,
        Self::Misses,
        Self::DbQueries,
        Self::P50,
        Self::P99,
        Self::Max,
    ];

    pub(crate) fn is_latency(self) -> bool {
        matches!(self, Self::Mean | Self::P50 | Self::P90 | Self::P99 | Self::P999 | Self::Max | Self::WorstP99)
    }

    /// The name in files, where times carry their unit.
    pub(crate) fn column(self) -> String {
        format!("{}{}", self.name(), if self.unit() == Unit::Millis { "_ms" } else { "" })
    }

    /// Two values, with all their digits if rounding would make them look the same.
    pub(crate) fn show_both(self, first: Option<f64>, second: Option<f64>) -> [String; 2] {
        let unit = if self.unit() == Unit::Millis { "ms" } else { "" };
        match [first, second].map(|value| if value.is_some() { self.show(value) } else { "empty".into() }) {
            [a, b] if a == b && first != second => {
                [first, second].map(|value| format!("{}{unit}", value.unwrap_or_default()))
            }
            shown => shown,
        }
    }

    /// A value of this metric, for people.
    pub(crate) fn show(self, value: Option<f64>) -> String {
        let Some(value) = value else { return "-".into() };
        match self.unit() {
            Unit::Count => words::significant(value),
            Unit::Ratio => words::percent(value),
            Unit::Millis => Time::from_millis(value).rounded(),
            Unit::Flag if value == 0.0 || value == 1.0 => (value == 1.0).to_string(),
            Unit::Flag => format!("{} of runs", words::percent(value)),
        }
    }
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|metric| metric.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            if let Some(metric) = Self::ALL.iter().find(|metric| metric.column() == name) {
                return format!(
                    "`{name}` is a column's name: a check says `{}`, and gives the unit, as in 300ms",
                    metric.name()
                );
            }
            let names: Vec<&str> = Self::ALL.iter().map(|metric| metric.name()).collect();
            let synonyms =
                [("errors", "error_rate"), ("median", "p50"), ("p99.9", "p999"), ("peak_load", "db_peak_load")];
            words::unknown("metric", name, &names, &synonyms)
        })
    }
}

/// One value for each metric; `None` where there is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary([Option<f64>; Metric::ALL.len()]);

impl Summary {
    /// A summary without the `tested` column shows at least whether anything was asked for and loaded.
    pub fn is_tested(&self) -> bool {
        [Metric::Tested, Metric::Requests].iter().all(|&metric| self[metric] != Some(0.0))
            && (self[Metric::Tested].is_some() || self[Metric::DbQueries] != Some(0.0))
    }

    /// A probe cannot see into the cache.
    pub fn is_probe(&self) -> bool {
        Metric::INSIDE_CACHE.iter().all(|&metric| self[metric].is_none())
    }

    pub fn or_zero(&self, metric: Metric) -> f64 {
        self[metric].unwrap_or(0.0)
    }

    pub fn show(&self, metric: Metric) -> String {
        metric.show(self[metric])
    }
}

impl ops::Index<Metric> for Summary {
    type Output = Option<f64>;
    fn index(&self, metric: Metric) -> &Option<f64> {
        &self.0[metric as usize]
    }
}

impl ops::IndexMut<Metric> for Summary {
    fn index_mut(&mut self, metric: Metric) -> &mut Option<f64> {
        &mut self.0[metric as usize]
    }
}
