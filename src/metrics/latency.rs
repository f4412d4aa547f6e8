//! Latency samples, histograms and percentiles.

use crate::units::Time;
use hdrhistogram::Histogram;

/// Past this many samples a histogram is smaller, and quicker to fold, than the samples.
const MOST_SAMPLES: usize = 8_192;
/// The percentiles that are kept of each second, in parts per million.
const PER_SECOND: [u64; 2] = [500_000, 990_000];

fn histogram() -> Histogram<u64> {
    Histogram::new(3).expect("three digits are within hdrhistogram's range")
}

#[inline]
fn record(histogram: &mut Histogram<u64>, latency: Time, count: u64) {
    histogram.record_n(latency.0 as u64, count).expect("the histogram grows to fit");
}

fn recorded(histogram: &Histogram<u64>) -> impl Iterator<Item = (Time, u64)> {
    histogram.iter_recorded().map(|bucket| (Time(bucket.value_iterated_to() as i64), bucket.count_at_value()))
}

/// The nearest-rank percentile of sorted `(latency, count)` pairs, in exact integer arithmetic.
pub fn percentile(sorted: &[(Time, u64)], per_million: u64) -> Option<Time> {
    let rank = (sorted.iter().map(|(_, count)| count).sum::<u64>() * per_million).div_ceil(1_000_000);
    let mut seen = 0;
    sorted.iter().find_map(|&(latency, count)| {
        seen += count;
        (seen >= rank).then_some(latency)
    })
}

/// As [`percentile`], for unsorted samples and one more that came many times. Selecting is far quicker than sorting.
fn select(others: &mut [Time], (common, count): (Time, u64), per_million: u64) -> Time {
    let rank = ((others.len() as u64 + count) * per_million).div_ceil(1_000_000);
    let faster = others.iter().filter(|&&latency| latency < common).count() as u64;
    if faster < rank && rank <= faster + count {
        return common;
    }
    *others.select_nth_unstable(if rank <= faster { rank - 1 } else { rank - 1 - count } as usize).1
}

/// The latencies of one second's requests.
#[derive(Default)]
pub struct Samples {
    /// The first latency and how often it came. Usually that is a hit's, and nearly all are the same.
    common: (Time, u64),
    others: Vec<Time>,
    overflow: Option<Box<Histogram<u64>>>,
    others_total: i128,
    pub max: Time,
}

impl Samples {
    #[inline]
    pub fn add(&mut self, latency: Time) {
        if latency == self.common.0 {
            self.common.1 += 1;
        } else {
            self.add_uncommon(latency);
        }
    }

    fn add_uncommon(&mut self, latency: Time) {
        self.max = self.max.max(latency);
        // Keeping the fastest as the common one finds the hits, whichever request ends first.
        let (latency, count) = if self.common.1 == 0 || (self.common.1 == 1 && latency < self.common.0) {
            std::mem::replace(&mut self.common, (latency, 1))
        } else {
            (latency, 1)
        };
        if count == 0 {
            return;
        }
        self.others_total += i128::from(latency.0);
        match &mut self.overflow {
            Some(overflow) => record(overflow, latency, 1),
            None => self.others.push(latency),
        }
        if self.others.len() == MOST_SAMPLES {
            let overflow = self.overflow.insert(Box::new(histogram()));
            for latency in std::mem::take(&mut self.others) {
                record(overflow, latency, 1);
            }
        }
    }
}

/// The latencies of a whole run.
pub struct Distribution {
    histogram: Histogram<u64>,
    total: i128,
    max: Time,
}

impl Distribution {
    pub fn new() -> Self {
        Self { histogram: histogram(), total: 0, max: Time::ZERO }
    }

    /// Takes in a finished second, and gives its p50 and p99.
    pub fn absorb(&mut self, samples: Samples) -> [Time; 2] {
        let Samples { common, mut others, overflow, others_total, max } = samples;
        self.total += others_total + i128::from(common.0.0) * i128::from(common.1);
        self.max = self.max.max(max);
        record(&mut self.histogram, common.0, common.1);
        let percentiles = match overflow {
            Some(overflow) => {
                let mut sorted: Vec<(Time, u64)> = recorded(&overflow).collect();
                for &(latency, count) in &sorted {
                    record(&mut self.histogram, latency, count);
                }
                sorted.insert(sorted.partition_point(|(latency, _)| *latency < common.0), common);
                PER_SECOND.map(|per_million| percentile(&sorted, per_million).unwrap_or_default())
            }
            None => {
                for &latency in &others {
                    record(&mut self.histogram, latency, 1);
                }
                PER_SECOND.map(|per_million| select(&mut others, common, per_million))
            }
        };
        percentiles.map(|latency| self.label(latency).min(max))
    }

    /// The roundest number in the bucket of `latency`, so that 1 ms reads 1 and not 1.000447.
    fn label(&self, latency: Time) -> Time {
        let low = self.histogram.lowest_equivalent(latency.0 as u64);
        let high = self.histogram.highest_equivalent(latency.0 as u64);
        let mut step = 10u64.pow((high - low + 1).ilog10());
        while step <= high / 10 && high / (step * 10) * (step * 10) >= low {
            step *= 10;
        }
        Time((high / step * step) as i64)
    }

    pub fn buckets(&self) -> Vec<(Time, u64)> {
        recorded(&self.histogram).map(|(latency, count)| (self.label(latency).min(self.max), count)).collect()
    }

    pub fn mean(&self) -> Option<Time> {
        self.total.checked_div(self.histogram.len().into()).map(|mean| Time(mean as i64))
    }

    pub fn max(&self) -> Option<Time> {
        (!self.histogram.is_empty()).then_some(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::{Random, Stream};

    #[test]
    fn percentiles_are_nearest_rank() {
        let sorted = [(Time(1), 99), (Time(2), 1)];
        assert_eq!(
            [500_000, 990_000, 999_000].map(|per_million| percentile(&sorted, per_million).unwrap().0),
            [1, 1, 2]
        );
        assert_eq!(percentile(&[], 500_000), None);
    }

    #[test]
    fn a_second_agrees_with_its_sorted_samples_to_three_digits() {
        for count in [1, 2, 100, MOST_SAMPLES + 1, 50_000] {
            let mut random = Random::new(count as u64, Stream::Queries);
            let mut latencies: Vec<Time> = (0..count).map(|_| Time::millis(7).times(random.exponential())).collect();
            let (mut samples, mut run) = (Samples::default(), Distribution::new());
            latencies.iter().for_each(|&latency| samples.add(latency));
            latencies.sort();
            for (got, percent) in run.absorb(samples).into_iter().zip([50, 99]) {
                let exact = latencies[(count * percent).div_ceil(100) - 1];
                assert!((got.as_nanos() / exact.as_nanos() - 1.0).abs() < 1e-3, "{got:?} {exact:?}");
            }
            assert_eq!(run.max(), latencies.last().copied());
            assert_eq!(run.mean().unwrap().0, latencies.iter().map(|latency| latency.0).sum::<i64>() / count as i64);
        }
    }
}
