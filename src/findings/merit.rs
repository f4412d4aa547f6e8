//! Which strategies did best: what users feel first, and then what the database carries. `docs/findings.md` has the rule.

use crate::metrics::Figure::{self, Of};
use crate::metrics::{Metric, Summary};
use itertools::Itertools;

/// One way in which a strategy can be worse than another.
struct Harm {
    /// The figures that show it.
    shown_by: &'static [Figure],
    /// Its size in one run, given the number of requests to which counts are scaled.
    of: fn(&Summary, f64) -> f64,
    /// The most that still ties with the best.
    ties_with: fn(f64) -> f64,
}

const fn harm(shown_by: &'static [Figure], of: fn(&Summary, f64) -> f64, ties_with: fn(f64) -> f64) -> Harm {
    Harm { shown_by, of, ties_with }
}

const HARMS: [Harm; 9] = [
    harm(
        &[Of(Metric::ErrorRate)],
        |run, requests| run.or_zero(Metric::ErrorRate) * requests,
        |best| 1.1 * best + chance(best),
    ),
    // One race can outdate thousands of answers, so these vary far more than their count suggests.
    harm(&[Figure::Slow, Of(Metric::Outdated)], slow_or_outdated, |best| 1.5 * best + chance(best)),
    harm(&[Of(Metric::BadSeconds)], |run, _| run.or_zero(Metric::BadSeconds), |best| 1.1 * best),
    harm(&[Of(Metric::DbSaturated), Of(Metric::DbPeakLoad)], overload, |best| 1.1 * best + 100.0),
    harm(&[Of(Metric::WorstP99)], |run, _| run.or_zero(Metric::WorstP99), |best| 1.1 * best + 1.0),
    harm(&[Of(Metric::Mean)], |run, _| run.or_zero(Metric::Mean), |best| 1.1 * best + 0.1),
    harm(&[Of(Metric::DbPeakLoad)], |run, _| run.or_zero(Metric::DbPeakLoad), |best| 1.1 * best + 2.0),
    harm(&[Of(Metric::DbQueries)], |run, _| run.or_zero(Metric::DbQueries), |best| 1.1 * best + 2.0),
    harm(&[Of(Metric::MaxStaleness)], |run, _| run.or_zero(Metric::MaxStaleness), |best| 1.1 * best),
];

/// Two standard deviations of a count.
fn chance(count: f64) -> f64 {
    2.0 * count.sqrt()
}

fn slow_or_outdated(run: &Summary, requests: f64) -> f64 {
    let slow = Figure::Slow.value(run).unwrap_or(0.0);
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

/// Those of `candidates` that tie for first place, in their given order, and the figures that put the others out.
pub fn leaders(scores: &[Score], mut candidates: Vec<usize>) -> (Vec<usize>, Vec<Figure>) {
    let mut decided_by = Vec::new();
    for (step, harm) in HARMS.iter().enumerate() {
        let best = candidates.iter().map(|&candidate| scores[candidate].0[step]).fold(f64::INFINITY, f64::min);
        let before = candidates.len();
        candidates.retain(|&candidate| scores[candidate].0[step] <= (harm.ties_with)(best));
        if candidates.len() < before {
            decided_by.extend(harm.shown_by);
        }
    }
    (candidates, decided_by)
}

/// The places of all the strategies, best first.
pub fn best_first(strategies: &[Vec<&Summary>]) -> Vec<usize> {
    let (scores, mut left, mut order) = (scores(strategies), (0..strategies.len()).collect_vec(), Vec::new());
    while !left.is_empty() {
        let (next, _) = leaders(&scores, left.clone());
        left.retain(|candidate| !next.contains(candidate));
        order.extend(next);
    }
    order
}
