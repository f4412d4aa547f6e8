//! Latencies: a buffer for the hot path, and the HdrHistogram that it is folded into.

use crate::units::Time;
use hdrhistogram::Histogram;
use std::sync::LazyLock;

const SIGNIFICANT_DIGITS: u8 = 3;
/// Past this many samples a histogram is smaller, and quicker to fold, than the samples.
const MOST_SAMPLES: usize = 8_192;
/// The percentiles that are kept of each second and of each key group, in parts per million.
const PERCENTILES: [u64; 2] = [500_000, 990_000];

/// The nearest rank of a percentile, in exact integer arithmetic.
fn rank(count: u64, per_million: u64) -> u64 {
    (count * per_million).div_ceil(1_000_000)
}

/// The roundest number in the bucket of `latency`, so that 1 ms reads 1 and not 1.000447.
fn label(latency: Time) -> Time {
    static BUCKETS: LazyLock<Latencies> = LazyLock::new(Latencies::default);
    let (buckets, nanos) = (&BUCKETS.histogram, latency.0 as u64);
    let (low, high) = (buckets.lowest_equivalent(nanos), buckets.highest_equivalent(nanos));
    let mut step = 10u64.pow((high - low + 1).ilog10());
    while step <= high / 10 && high / (step * 10) * (step * 10) >= low {
        step *= 10;
    }
    Time((high / step * step) as i64)
}

/// The latencies of one second's requests, or of one key group's.
#[derive(Default)]
pub struct Samples {
    /// The first latency and how often it came. Usually that is a hit's, and nearly all are the same.
    common: (Time, u64),
    others: Vec<Time>,
    /// Where `others` go each time that there are too many.
    overflow: Option<Box<Latencies>>,
}

impl Samples {
    #[inline]
    pub fn add(&mut self, latency: Time) {
        if latency == self.common.0 {
            self.common.1 += 1;
        } else if (1..MOST_SAMPLES).contains(&self.others.len()) && (self.common.1 > 1 || latency > self.common.0) {
            self.others.push(latency);
        } else {
            self.add_rare(latency);
        }
    }

    #[inline(never)]
    fn add_rare(&mut self, latency: Time) {
        if self.others.len() >= MOST_SAMPLES {
            self.overflow.get_or_insert_default().record_each(&self.others);
            self.others.clear();
        }
        // Keeping the fastest as the common one finds the hits, whichever request ends first.
        match self.common {
            (_, 0) => self.common = (latency, 1),
            (common, 1) if latency < common => {
                self.others.push(common);
                self.common = (latency, 1);
            }
            _ => self.others.push(latency),
        }
    }

    /// The p50, the p99 and the highest, of at least one sample. The samples are added to `whole`, if it is given.
    pub fn fold(mut self, whole: Option<&mut Latencies>) -> [Time; 3] {
        let record = |Self { common, others, .. }: &Self, latencies: &mut Latencies| {
            latencies.record(common.0, common.1);
            latencies.record_each(others);
        };
        let Some(mut own) = self.overflow.take() else {
            whole.into_iter().for_each(|whole| record(&self, whole));
            let max = self.others.iter().copied().fold(self.common.0, Time::max);
            let [p50, p99] = PERCENTILES.map(|per_million| label(self.select(per_million)).min(max));
            return [p50, p99, max];
        };
        record(&self, &mut own);
        whole.into_iter().for_each(|whole| whole.merge(&own));
        let [p50, p99] = PERCENTILES.map(|per_million| own.percentile(per_million).unwrap_or_default());
        [p50, p99, own.max]
    }

    /// Selecting is far quicker than sorting, or than a histogram of so few.
    fn select(&mut self, per_million: u64) -> Time {
        let (common, count) = self.common;
        let rank = rank(self.others.len() as u64 + count, per_million);
        let faster = self.others.iter().filter(|&&latency| latency < common).count() as u64;
        if faster < rank && rank <= faster + count {
            return common;
        }
        *self.others.select_nth_unstable(if rank <= faster { rank - 1 } else { rank - 1 - count } as usize).1
    }
}

/// A histogram in nanoseconds, with the exact mean and maximum beside it.
#[derive(Clone, Debug, PartialEq)]
pub struct Latencies {
    pub histogram: Histogram<u64>,
    total: i128,
    max: Time,
}

impl Default for Latencies {
    fn default() -> Self {
        Self {
            histogram: Histogram::new(SIGNIFICANT_DIGITS).expect("three digits are allowed"),
            total: 0,
            max: Time::ZERO,
        }
    }
}

impl Latencies {
    const GROWS: &str = "the histogram grows to fit";

    fn record(&mut self, latency: Time, count: u64) {
        self.histogram.record_n(latency.0 as u64, count).expect(Self::GROWS);
        self.total += i128::from(latency.0) * i128::from(count);
        self.max = self.max.max(latency);
    }

    fn record_each(&mut self, latencies: &[Time]) {
        for latency in latencies {
            self.histogram.record(latency.0 as u64).expect(Self::GROWS);
        }
        self.total += latencies.iter().map(|latency| i128::from(latency.0)).sum::<i128>();
        self.max = latencies.iter().copied().fold(self.max, Time::max);
    }

    pub fn merge(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect(Self::GROWS);
        (self.total, self.max) = (self.total + other.total, self.max.max(other.max));
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub fn percentile(&self, per_million: u64) -> Option<Time> {
        // Half a rank less, since the library rounds a product of floats up.
        let quantile = (rank(self.count(), per_million) as f64 - 0.5) / self.count() as f64;
        (self.count() > 0).then(|| self.label(self.histogram.value_at_quantile(quantile)))
    }

    /// Each bucket that is not empty and its count, fastest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Time, u64)> {
        self.histogram.iter_recorded().map(|bucket| (self.label(bucket.value_iterated_to()), bucket.count_at_value()))
    }

    fn label(&self, nanos: u64) -> Time {
        label(Time(nanos as i64)).min(self.max)
    }

    pub fn mean(&self) -> Option<Time> {
        self.total.checked_div(self.count().into()).map(|mean| Time(mean as i64))
    }

    pub fn max(&self) -> Option<Time> {
        (self.count() > 0).then_some(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::{Random, Stream};

    #[test]
    fn percentiles_are_nearest_rank() {
        let mut latencies = Latencies::default();
        assert_eq!(latencies.percentile(500_000), None);
        latencies.record_each(&(1..=100).map(Time).collect::<Vec<_>>());
        // In floats, 0.07 × 100 is above 7.
        assert_eq!(
            [70_000, 990_000, 999_000].map(|per_million| latencies.percentile(per_million).unwrap().0),
            [7, 99, 100]
        );
    }

    #[test]
    fn a_second_agrees_with_its_sorted_samples_to_three_digits() {
        for count in [1, 2, 100, MOST_SAMPLES + 1, 50_000] {
            let mut random = Random::new(count as u64, Stream::Queries);
            let mut latencies: Vec<Time> = (0..count).map(|_| Time::millis(7).times(random.exponential())).collect();
            let (mut samples, mut run) = (Samples::default(), Latencies::default());
            for &latency in &latencies {
                samples.add(latency);
            }
            latencies.sort();
            for (got, percent) in samples.fold(Some(&mut run)).into_iter().zip([50, 99, 100]) {
                let exact = latencies[(count * percent).div_ceil(100) - 1];
                assert!((got.as_nanos() / exact.as_nanos() - 1.0).abs() < 1e-3, "{got:?} {exact:?}");
            }
            assert_eq!((run.count(), run.max()), (count as u64, latencies.last().copied()));
            assert_eq!(run.mean().unwrap().0, latencies.iter().map(|latency| latency.0).sum::<i64>() / count as i64);
        }
    }
}
