//! Which strategies did best: what users feel first, and then what the database carries. `docs/findings.md` has the rule.

use crate::metrics::{Metric, Summary};
use itertools::Itertools;

/// One way in which a strategy can be worse than another.
struct Harm {
    /// Its size in one run, given the number of requests to which counts are scaled.
    of: fn(&Summary, f64) -> f64,
    /// The most that still ties with the best.
    ties_with: fn(f64) -> f64,
}

const HARMS: [Harm; 9] = [
    Harm { of: |run, requests| run.or_zero(Metric::ErrorRate) * requests, ties_with: |best| 1.1 * best + chance(best) },
    // One race can outdate thousands of answers, so these vary far more than their count suggests.
    Harm { of: slow_or_outdated, ties_with: |best| 1.5 * best + chance(best) },
    Harm { of: |run, _| run.or_zero(Metric::BadSeconds), ties_with: |best| 1.1 * best },
    Harm { of: overload, ties_with: |best| 1.1 * best + 100.0 },
    Harm { of: |run, _| run.or_zero(Metric::WorstP99), ties_with: |best| 1.1 * best + 1.0 },
    Harm { of: |run, _| run.or_zero(Metric::Mean), ties_with: |best| 1.1 * best + 0.1 },
    Harm { of: |run, _| run.or_zero(Metric::DbPeakLoad), ties_with: |best| 1.1 * best + 2.0 },
    Harm { of: |run, _| run.or_zero(Metric::DbQueries), ties_with: |best| 1.1 * best + 2.0 },
    Harm { of: |run, _| run.or_zero(Metric::MaxStaleness), ties_with: |best| 1.1 * best },
];

/// Two standard deviations of a count.
fn chance(count: f64) -> f64 {
    2.0 * count.sqrt()
}

fn slow_or_outdated(run: &Summary, requests: f64) -> f64 {
    let slow = (run.or_zero(Metric::BadRequests) - run.or_zero(Metric::Failed)).max(0.0);
    (slow + run.or_zero(Metric::Outdated)) * requests / run[Metric::Requests].unwrap_or(requests).max(1.0)
}

/// The peak load, if it kept the database saturated for a second or more.
fn overload(run: &Summary, _: f64) -> f64 {
    if run.or_zero(Metric::DbSaturated) >= 1_000.0 { run.or_zero(Metric::DbPeakLoad) } else { 0.0 }
}

/// One strategy's harms, each the mean over its runs, so that a rare collapse counts.
pub struct Score([f64; HARMS.len()]);

/// `strategies` has the runs of each.
pub fn scores(strategies: &[Vec<&Summary>]) -> Vec<Score> {
    // Closed-loop clients send fewer requests to a strategy that keeps them waiting, which must not flatter it.
    let requests = strategies.iter().flatten().filter_map(|run| run[Metric::Requests]).reduce(f64::max).unwrap_or(1e6);
    let mean = |runs: &[&Summary], harm: &Harm| {
        runs.iter().map(|run| (harm.of)(run, requests)).sum::<f64>() / runs.len() as f64
    };
    strategies.iter().map(|runs| Score(HARMS.each_ref().map(|harm| mean(runs, harm)))).collect()
}

/// Those of `candidates` that tie for first place, in their given order.
pub fn leaders(scores: &[Score], mut candidates: Vec<usize>) -> Vec<usize> {
    for (step, harm) in HARMS.iter().enumerate() {
        let best = candidates.iter().map(|&candidate| scores[candidate].0[step]).fold(f64::INFINITY, f64::min);
        candidates.retain(|&candidate| scores[candidate].0[step] <= (harm.ties_with)(best));
    }
    candidates
}

/// The places of all the strategies, best first.
pub fn best_first(strategies: &[Vec<&Summary>]) -> Vec<usize> {
    let (scores, mut left, mut order) = (scores(strategies), (0..strategies.len()).collect_vec(), Vec::new());
    while !left.is_empty() {
        let next = leaders(&scores, left.clone());
        left.retain(|candidate| !next.contains(candidate));
        order.extend(next);
    }
    order
}
