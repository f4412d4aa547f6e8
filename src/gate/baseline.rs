//! Compares results with a baseline.

use crate::metrics::{Metric, Row};
use crate::strategy::Strategy;
use crate::units::Share;
use crate::units::words::{listed, printable, quoted};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

/// The metrics that are judged, each with the largest change that is too small to matter.
const FLOORS: [(Metric, f64); 10] = [
    (Metric::DbQueries, 2.0),
    (Metric::DbPeakLoad, 2.0),
    (Metric::ErrorRate, 0.000_1),
    (Metric::P99, 1.0),
    (Metric::WorstP99, 5.0),
    (Metric::BadSeconds, 0.5),
    (Metric::Recovered, 0.0),
    (Metric::MaxStaleness, 10.0),
    (Metric::Outdated, 2.0),
    (Metric::CacheOps, 10.0),
];

/// Two means differ by noise alone up to this many standard errors. It is high because one comparison
/// judges about a hundred pairs.
const STANDARD_ERRORS: f64 = 4.0;
/// On the same seeds an unchanged simulation cannot differ at all, so less room is needed.
const STANDARD_ERRORS_ON_SAME_SEEDS: f64 = 2.0;

pub struct Matching {
    pub tolerance: Share,
    /// Baseline strategies, and the current ones that replace them.
    pub pairs: Vec<(String, String)>,
    /// The strategies that the command line asked for: others may be missing.
    pub only: Option<Vec<Strategy>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Worse,
    Better,
    /// Worse by more than the tolerance, but not by more than the runs differ among themselves.
    WithinNoise,
    /// The current results are a probe's, which cannot see into the cache.
    Unmeasured,
}

/// A metric whose mean moved by more than the tolerance, or which is gone.
#[derive(Clone, Debug)]
pub struct Change {
    pub metric: Metric,
    pub before: f64,
    pub after: Option<f64>,
    pub direction: Direction,
}

/// One strategy of one scenario, on both sides.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub scenario: String,
    pub strategy: String,
    pub outcome: Compared,
}

#[derive(Clone, Debug)]
pub enum Compared {
    Both(Vec<Change>),
    /// Only in the baseline.
    Missing,
    /// Only in the baseline, because the command line left it out.
    LeftOut,
    /// Not in the baseline.
    New,
}

impl Comparison {
    pub fn failed(&self) -> bool {
        match &self.outcome {
            Compared::Both(changes) => changes.iter().any(|change| change.direction == Direction::Worse),
            Compared::Missing => true,
            Compared::LeftOut | Compared::New => false,
        }
    }
}

pub fn compare(baseline: &[Row], current: &[Row], matching: &Matching) -> Result<Vec<Comparison>, String> {
    let by_scenario = ![baseline, current].iter().all(|rows| rows.iter().map(|row| &row.scenario).all_equal());
    let name = |row: &Row, strategy: &str| (by_scenario.then(|| row.scenario.clone()), Strategy::identity(strategy));
    let (before, after) = (Row::by_strategy(baseline), Row::by_strategy(current));
    for (old, new) in &matching.pairs {
        for (label, side, groups) in [(old, "baseline", &before), (new, "current results", &after)] {
            if !groups.iter().any(|runs| Strategy::identity(&runs[0].strategy) == Strategy::identity(label)) {
                return Err(format!("--pair: there is no {} in the {side}, only {}", quoted(label), names(groups)));
            }
        }
    }
    let index: HashMap<_, _> = after.iter().map(|runs| (name(runs[0], &runs[0].strategy), runs)).collect();
    let (mut comparisons, mut matched) = (Vec::new(), HashSet::new());
    for runs in &before {
        let old = &runs[0].strategy;
        let paired = matching.pairs.iter().filter(|(from, _)| Strategy::identity(from) == Strategy::identity(old));
        for new in paired.map(|(_, to)| to).pad_using(1, |_| old) {
            let wanted = matching.only.as_ref().is_none_or(|only| new.parse().is_ok_and(|new| only.contains(&new)));
            let outcome = match index.get(&name(runs[0], new)) {
                Some(now) => Compared::Both(changes(runs, now, matching.tolerance)),
                None if wanted => Compared::Missing,
                None => Compared::LeftOut,
            };
            let scenario = if by_scenario { &runs[0].scenario } else { &current[0].scenario };
            matched.insert(name(runs[0], new));
            let strategy = if new == old { old.clone() } else { format!("{old} -> {new}") };
            comparisons.push(Comparison { scenario: scenario.clone(), strategy, outcome });
        }
    }
    if !comparisons.iter().any(|comparison| matches!(comparison.outcome, Compared::Both(_))) {
        let (before, after) = (names(&before), names(&after));
        return Err(format!(
            "nothing in common: the baseline has {before}, and the current results have {after}; --pair OLD=NEW matches two strategies"
        ));
    }
    for row in after.iter().map(|runs| runs[0]).filter(|row| !matched.contains(&name(row, &row.strategy))) {
        comparisons.push(Comparison {
            scenario: row.scenario.clone(),
            strategy: row.strategy.clone(),
            outcome: Compared::New,
        });
    }
    Ok(comparisons)
}

fn names(groups: &[Vec<&Row>]) -> String {
    let shown = groups.iter().take(10).map(|runs| printable(&format!("{}/{}", runs[0].scenario, runs[0].strategy)));
    listed(shown.chain((groups.len() > 10).then(|| "more".into())))
}

fn changes(before: &[&Row], after: &[&Row], tolerance: Share) -> Vec<Change> {
    let is_probe = Metric::INSIDE_CACHE.iter().all(|&metric| after[0].summary[metric].is_none());
    let [old_seeds, new_seeds] = [before, after].map(|runs| runs.iter().map(|run| run.seed).sorted().collect_vec());
    let standard_errors = if old_seeds == new_seeds { STANDARD_ERRORS_ON_SAME_SEEDS } else { STANDARD_ERRORS };
    let change = |(metric, floor)| {
        let (old, new) = (Sample::of(before, metric)?, Sample::of(after, metric));
        // A metric that can no longer be measured must not pass for one that did not get worse.
        let Some(new) = new else {
            let direction = if is_probe && Metric::INSIDE_CACHE.contains(&metric) {
                Direction::Unmeasured
            } else {
                Direction::Worse
            };
            return Some(Change { metric, before: old.mean, after: None, direction });
        };
        let gap = (new.mean - old.mean).abs();
        if gap <= (tolerance.ratio() * old.mean).max(floor) * (1.0 + 1e-12) {
            return None;
        }
        let worse = (new.mean > old.mean) != (metric == Metric::Recovered);
        let direction = match (worse, old.is_noise(&new, standard_errors)) {
            (true, false) => Direction::Worse,
            (true, true) => Direction::WithinNoise,
            (false, false) => Direction::Better,
            (false, true) => return None,
        };
        Some(Change { metric, before: old.mean, after: Some(new.mean), direction })
    };
    FLOORS.into_iter().filter_map(change).collect()
}

/// One metric over the runs of one strategy.
struct Sample {
    mean: f64,
    lowest: f64,
    highest: f64,
    /// The square of the mean's standard error; `None` with one run.
    error_squared: Option<f64>,
}

impl Sample {
    fn of(runs: &[&Row], metric: Metric) -> Option<Self> {
        let values = runs.iter().filter_map(|run| run.summary[metric]).collect_vec();
        let (lowest, highest) = values.iter().copied().minmax().into_option()?;
        let count = values.len() as f64;
        let mean = values.iter().map(|value| value / count).sum::<f64>().clamp(lowest, highest);
        let squares: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
        Some(Self { mean, lowest, highest, error_squared: (count > 1.0).then(|| squares / (count - 1.0) / count) })
    }

    /// Runs that do not overlap at all are never noise, however widely one side scatters.
    fn is_noise(&self, other: &Self, standard_errors: f64) -> bool {
        let overlap = self.lowest <= other.highest && other.lowest <= self.highest;
        let errors = self.error_squared.zip(other.error_squared);
        overlap && errors.is_some_and(|(a, b)| (self.mean - other.mean).abs() <= standard_errors * (a + b).sqrt())
    }
}

/// The metrics without which a file cannot serve as a baseline.
pub fn judged_metrics() -> impl Iterator<Item = Metric> {
    FLOORS.into_iter().map(|(metric, _)| metric)
}
