//! Latency histograms that share one logarithmic axis.

use crate::experiment::{Contender, Results};
use crate::units::Time;
use itertools::Itertools;

/// Anything faster goes in the first bin.
const FASTEST: Time = Time(1_000);

pub struct LogAxis {
    /// The axis runs from 10^`first` to 10^(`first` + `decades`) nanoseconds.
    first: u32,
    pub decades: usize,
    pub bins_per_decade: usize,
}

impl LogAxis {
    /// An axis of at most `most_bins` over all the latencies; `None` if there are none.
    pub fn fitting(results: &Results, most_bins: usize) -> Option<Self> {
        let latencies = results.contenders.iter().flat_map(|contender| contender.latencies.buckets());
        let (low, high) = latencies.map(|(latency, _)| latency.max(FASTEST).0.ilog10()).minmax().into_option()?;
        let decades = (high + 1 - low) as usize;
        Some(Self { first: low, decades, bins_per_decade: most_bins / decades })
    }

    pub fn bins(&self) -> usize {
        self.decades * self.bins_per_decade
    }

    /// Where a bin starts.
    pub fn edge(&self, bin: usize) -> Time {
        Time::from_nanos(libm::exp10(f64::from(self.first) + bin as f64 / self.bins_per_decade as f64))
    }

    pub fn counts(&self, contender: &Contender) -> Vec<u64> {
        let edges = (1..self.bins()).map(|bin| self.edge(bin)).collect_vec();
        let mut counts = vec![0; self.bins()];
        for (latency, count) in contender.latencies.buckets() {
            counts[edges.partition_point(|&edge| edge <= latency)] += count;
        }
        counts
    }
}

/// A bar's height from 0 to 1, on a log scale, so that a small value is still visible beside `top`.
pub fn log_height(value: f64, top: f64) -> f64 {
    if value > 0.0 { libm::log1p(value) / libm::log1p(top) } else { 0.0 }
}
