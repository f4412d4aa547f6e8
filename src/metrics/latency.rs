//! Latency samples, histograms and percentiles.

use super::histogram::{Histogram, label};
use crate::units::Time;

/// Past this many samples a histogram is smaller, and quicker to fold, than the samples.
const MOST_SAMPLES: usize = 8_192;
/// The percentiles that are kept of each second, in parts per million.
const PER_SECOND: [u64; 2] = [500_000, 990_000];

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
    /// Where `others` go each time that there are too many.
    overflow: Distribution,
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
            self.overflow.add_each(&self.others);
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
}

/// The latencies of a whole run.
#[derive(Default)]
pub struct Distribution {
    histogram: Histogram,
    count: u64,
    total: i128,
    max: Time,
}

impl Distribution {
    fn add(&mut self, latency: Time, count: u64) {
        self.histogram.add(latency, count);
        self.count += count;
        self.total += i128::from(latency.0) * i128::from(count);
        self.max = self.max.max(latency);
    }

    fn add_each(&mut self, latencies: &[Time]) {
        for &latency in latencies {
            self.histogram.add(latency, 1);
        }
        self.count += latencies.len() as u64;
        self.total += latencies.iter().map(|latency| i128::from(latency.0)).sum::<i128>();
        self.max = latencies.iter().copied().fold(self.max, Time::max);
    }

    /// Takes in a finished second, and gives its p50, its p99 and its highest.
    pub fn absorb(&mut self, Samples { common, mut others, overflow: mut second }: Samples) -> [Time; 3] {
        let max = others.iter().copied().fold(second.max.max(common.0), Time::max);
        let [p50, p99] = if second.count == 0 {
            self.add(common.0, common.1);
            self.add_each(&others);
            PER_SECOND.map(|per_million| select(&mut others, common, per_million))
        } else {
            second.add(common.0, common.1);
            second.add_each(&others);
            self.histogram.add_all(&second.histogram);
            (self.count, self.total, self.max) =
                (self.count + second.count, self.total + second.total, self.max.max(max));
            let sorted: Vec<_> = second.histogram.buckets().collect();
            PER_SECOND.map(|per_million| percentile(&sorted, per_million).unwrap_or_default())
        };
        [label(p50).min(max), label(p99).min(max), max]
    }

    pub fn buckets(&self) -> Vec<(Time, u64)> {
        self.histogram.buckets().map(|(latency, count)| (label(latency).min(self.max), count)).collect()
    }

    pub fn mean(&self) -> Option<Time> {
        self.total.checked_div(self.count.into()).map(|mean| Time(mean as i64))
    }

    pub fn max(&self) -> Option<Time> {
        (self.count > 0).then_some(self.max)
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
            let (mut samples, mut run) = (Samples::default(), Distribution::default());
            for &latency in &latencies {
                samples.add(latency);
            }
            latencies.sort();
            for (got, percent) in run.absorb(samples).into_iter().zip([50, 99, 100]) {
                let exact = latencies[(count * percent).div_ceil(100) - 1];
                assert!((got.as_nanos() / exact.as_nanos() - 1.0).abs() < 1e-3, "{got:?} {exact:?}");
            }
            assert_eq!(run.max(), latencies.last().copied());
            assert_eq!(run.mean().unwrap().0, latencies.iter().map(|latency| latency.0).sum::<i64>() / count as i64);
        }
    }
}
