//! Counts of latencies, in buckets at most 0.1% wide.
//!
//! The buckets are HdrHistogram's for three digits. That library's own recording took a tenth of a miss's time.

use crate::units::Time;
use std::ops::RangeInclusive;

/// Each doubling has 2¹⁰ buckets.
const FINE_BITS: u32 = 10;

#[derive(Default)]
pub struct Histogram {
    counts: Vec<u64>,
}

#[inline]
fn bucket_of(latency: Time) -> usize {
    let nanos = latency.0 as u64;
    let dropped_bits = (nanos | 1 << FINE_BITS).ilog2() - FINE_BITS;
    (u64::from(dropped_bits << FINE_BITS) + (nanos >> dropped_bits)) as usize
}

fn nanos_in(bucket: usize) -> RangeInclusive<u64> {
    let dropped_bits = (bucket >> FINE_BITS).saturating_sub(1);
    let lowest = ((bucket - (dropped_bits << FINE_BITS)) as u64) << dropped_bits;
    lowest..=lowest + (1 << dropped_bits) - 1
}

/// The roundest number in the bucket of `latency`, so that 1 ms reads 1 and not 1.000447.
pub fn label(latency: Time) -> Time {
    let (low, high) = nanos_in(bucket_of(latency)).into_inner();
    let mut step = 10u64.pow((high - low + 1).ilog10());
    while step <= high / 10 && high / (step * 10) * (step * 10) >= low {
        step *= 10;
    }
    Time((high / step * step) as i64)
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, latency: Time, count: u64) {
        let bucket = bucket_of(latency);
        if bucket >= self.counts.len() {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += count;
    }

    pub fn add_all(&mut self, other: &Self) {
        self.counts.resize(self.counts.len().max(other.counts.len()), 0);
        for (own, count) in self.counts.iter_mut().zip(&other.counts) {
            *own += count;
        }
    }

    /// The highest latency and the count of each bucket that has any, fastest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Time, u64)> {
        let used = self.counts.iter().enumerate().filter(|(_, count)| **count > 0);
        used.map(|(bucket, &count)| (Time(*nanos_in(bucket).end() as i64), count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buckets_follow_one_another_and_are_narrow() {
        for bucket in 0..=bucket_of(Time::LONGEST) {
            let (low, high) = nanos_in(bucket).into_inner();
            assert_eq!([low, high, high + 1].map(|nanos| bucket_of(Time(nanos as i64))), [bucket, bucket, bucket + 1]);
            assert!((high - low) * 1_000 <= low && (low..=high).contains(&(label(Time(low as i64)).0 as u64)));
        }
    }
}
