//! What a column of a report shows: a metric, or something worked out from several.

use super::{Metric, Summary};
use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    Of(Metric),
    HitRatio,
    Slow,
}

impl Figure {
    pub fn value(self, run: &Summary) -> Option<f64> {
        match self {
            Self::Of(metric) => run[metric],
            Self::HitRatio => {
                let reads = run[Metric::Hits]? + run[Metric::Stale]? + run[Metric::Misses]?;
                (reads > 0.0).then(|| run.or_zero(Metric::Hits) / reads)
            }
            Self::Slow => Some((run[Metric::BadRequests]? - run[Metric::Failed]?).max(0.0)),
        }
    }

    pub fn show(self, value: Option<f64>) -> String {
        match (self, value) {
            (Self::Of(Metric::Recovered), Some(0.0)) => "no".into(),
            (Self::Of(Metric::Recovered), Some(1.0)) => "yes".into(),
            (Self::Of(metric), _) => metric.show(value),
            (Self::HitRatio, _) => Metric::ErrorRate.show(value),
            (Self::Slow, _) => Metric::Requests.show(value),
        }
    }

    /// Its name at the head of a column.
    pub fn heading(self) -> &'static str {
        match self {
            Self::HitRatio => "hit ratio",
            Self::Slow => "slow",
            Self::Of(Metric::DbQueries) => "db queries",
            Self::Of(Metric::DbPeakLoad) => "peak load",
            Self::Of(Metric::DbSaturated) => "db saturated",
            Self::Of(Metric::ErrorRate) => "errors",
            Self::Of(Metric::WorstP99) => "worst p99",
            Self::Of(Metric::BadSeconds) => "bad secs",
            Self::Of(Metric::MaxStaleness) => "stalest",
            Self::Of(other) => other.name(),
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Of(metric) => metric.meaning(),
            Self::HitRatio => "The share of attempts that found a fresh value in the cache.",
            Self::Slow => "Requests that succeeded, but were slower than the SLO.",
        }
    }

    /// `None` if no run has it.
    pub fn over<'a>(self, runs: impl IntoIterator<Item = &'a Summary>) -> Option<Spread> {
        let values = runs.into_iter().filter_map(|run| self.value(run)).sorted_by(f64::total_cmp).collect_vec();
        let (lowest, highest) = (*values.first()?, *values.last()?);
        let typical = match self {
            // These hold only if they do in every run.
            Self::Of(Metric::Recovered | Metric::Tested) => lowest,
            _ => values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]),
        };
        Some(Spread { typical, lowest, highest })
    }
}

/// A figure over several runs.
#[derive(Clone, Copy)]
pub struct Spread {
    /// The median.
    pub typical: f64,
    pub lowest: f64,
    pub highest: f64,
}
