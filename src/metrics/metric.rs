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
    ($($(#[$doc:meta])* $variant:ident $name:literal $unit:ident,)*) => {
        /// One column of `summary.csv`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Metric { $($(#[$doc])* $variant,)* }

        impl Metric {
            /// Every metric, in the order of `summary.csv`.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that checks use.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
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
    /// Failed requests over all requests.
    ErrorRate "error_rate" Ratio,
    /// Attempts after the first.
    Retries "retries" Count,
    /// First reads that found a fresh entry.
    Hits "hits" Count,
    /// First reads that found an entry past its TTL and served it.
    Stale "stale" Count,
    /// First reads that found nothing to serve.
    Misses "misses" Count,
    /// Answers whose query began to run before an invalidation that came before the attempt's first read.
    Outdated "outdated" Count,
    /// Queries sent, whatever became of them.
    DbQueries "db_queries" Count,
    /// Queries sent while another for the same key was waiting or running.
    DbDuplicates "db_duplicates" Count,
    /// Queries that ended in an error for their sender, or that it gave up.
    DbFailed "db_failed" Count,
    /// Most queries sent in one second.
    DbPeakQps "db_peak_qps" Count,
    /// Most queries waiting or running at once.
    DbPeakLoad "db_peak_load" Count,
    /// Time in which a query was waiting, or more ran than there are cores.
    DbSaturated "db_saturated" Millis,
    /// Cache reads, writes, lock attempts and releases.
    CacheOps "cache_ops" Count,
    /// Mean latency.
    Mean "mean" Millis,
    /// Median latency.
    P50 "p50" Millis,
    /// 90th percentile of latency.
    P90 "p90" Millis,
    /// 99th percentile of latency.
    P99 "p99" Millis,
    /// 99.9th percentile of latency.
    P999 "p999" Millis,
    /// Highest latency.
    Max "max" Millis,
    /// The highest p99 of any one second.
    WorstP99 "worst_p99" Millis,
    /// The furthest past its TTL that a first read found an entry to serve, or that a fallback was.
    MaxStaleness "max_staleness" Millis,
    /// Seconds in which over 1% of requests failed or exceeded `slo`, or in which the system stood still.
    BadSeconds "bad_seconds" Count,
    /// Whether the last tenth of the run was mostly good, and it did not end in five bad seconds.
    Recovered "recovered" Flag,
    /// Requests that failed or exceeded `slo`.
    BadRequests "bad_requests" Count,
    /// Attempts that `stale-if-error` answered with an old value.
    Fallbacks "fallbacks" Count,
    /// Loads that `shed` or `breaker` refused. They are not among the queries.
    Rejected "rejected" Count,
    /// Those hits that a server's own tier answered.
    LocalHits "local_hits" Count,
    /// Entries that a write pushed out of the cache. The local tier's are not counted.
    Evictions "evictions" Count,
    /// Whether the run put every hot key group to the test. If not, its figures prove nothing.
    Tested "tested" Flag,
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
    /// Each metric's median over `runs`. A flag holds only if it does in every run.
    pub fn typical<'a>(runs: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mut typical = Self::default();
        for &metric in Metric::ALL {
            let mut values: Vec<f64> = runs.clone().filter_map(|run| run[metric]).collect();
            values.sort_by(f64::total_cmp);
            typical[metric] = values.first().map(|&lowest| match metric.unit() {
                Unit::Flag => lowest,
                _ => values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]),
            });
        }
        typical
    }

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
