//! Tells a regression from noise. `docs/ci.md` states the rule, and `benches/false_alarms.rs` measures it.

use crate::metrics::{Metric, Row};
use crate::units::Share;
use itertools::Itertools;
use std::collections::HashMap;

/// With fewer runs on either side, a regression is worth a second look.
pub const ENOUGH_RUNS: usize = 10;
pub const RUNS_TO_LEARN_NOISE: usize = 20;
/// A baseline with fewer runs says too little of its own spread.
const RUNS_TO_SHOW_SPREAD: usize = 5;
/// A run has collapsed if it is this many times worse than the baseline's worst, plus the metric's margin.
const COLLAPSE_FACTOR: f64 = 5.0;

/// HTTP caches round an expiry to the second, so a probe's staleness varies by this much by chance.
const ROUNDED_EXPIRY_MS: f64 = 1_000.0;

/// A metric that baselines judge.
struct Watched {
    metric: Metric,
    /// The largest change that is too small to matter.
    floor: f64,
    /// `None` for latencies, which can jump a hundredfold when one more request waits for a load.
    collapse_margin: Option<f64>,
}

const fn watch(metric: Metric, floor: f64, collapse_margin: Option<f64>) -> Watched {
    Watched { metric, floor, collapse_margin }
}

const WATCHED: [Watched; 12] = [
    watch(Metric::DbQueries, 2.0, Some(100.0)),
    watch(Metric::DbPeakLoad, 2.0, Some(100.0)),
    watch(Metric::ErrorRate, 0.000_1, Some(0.001)),
    watch(Metric::WorstGroupErrorRate, 0.000_1, Some(0.001)),
    watch(Metric::BadRequests, 10.0, Some(100.0)),
    watch(Metric::P99, 1.0, None),
    watch(Metric::WorstP99, 5.0, None),
    watch(Metric::BadSeconds, 0.5, Some(2.0)),
    watch(Metric::Recovered, 0.0, Some(0.0)),
    watch(Metric::MaxStaleness, 10.0, None),
    watch(Metric::Outdated, 2.0, None),
    watch(Metric::CacheOps, 10.0, None),
];

/// The metrics without which a file cannot serve as a baseline: those that every version has written.
pub fn required_metrics() -> impl Iterator<Item = Metric> {
    WATCHED
        .iter()
        .map(|watched| watched.metric)
        .filter(|metric| ![Metric::BadRequests, Metric::WorstGroupErrorRate].contains(metric))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Worse,
    /// So many runs were far worse than any of the baseline's.
    Collapsed {
        runs: usize,
        of: usize,
    },
    Better,
    /// Worse by more than the tolerance, but no more than the seeds alone could make it.
    WithinNoise,
    /// Worse by more than the tolerance, but the baseline has too few runs to tell that from noise.
    Unclear,
    /// The current results never had it: they are a probe's, or an older version's.
    Unmeasured,
}

/// A metric whose mean moved by more than the tolerance, which collapsed, or which is gone.
#[derive(Clone, Debug)]
pub struct Change {
    pub metric: Metric,
    pub before: f64,
    pub after: Option<f64>,
    pub direction: Direction,
}

impl Change {
    pub fn is_regression(&self) -> bool {
        matches!(self.direction, Direction::Worse | Direction::Collapsed { .. })
    }
}

/// The runs in `more` were made only to learn the noise, and are in no mean that is shown.
pub fn changes(before: &[&Row], after: &[&Row], more: &[&Row], tolerance: Share) -> Vec<Change> {
    let Some(first) = after.first() else { return Vec::new() };
    let is_probe = first.summary.is_probe();
    let (all, is_unchanged) = ([after, more].concat(), agree_on_shared_seeds(before, after));
    let change = |watched: &Watched| {
        let metric = watched.metric;
        let old = Sample::of(before, metric)?;
        let mut change = Change { metric, before: harm(metric, old.mean()), after: None, direction: Direction::Worse };
        // A metric that can no longer be measured must not pass for one that did not get worse.
        let Some((shown, new)) = Sample::of(after, metric).zip(Sample::of(&all, metric)) else {
            let is_hidden = Metric::INSIDE_CACHE.contains(&metric) || Metric::OF_VERSIONS.contains(&metric);
            if (is_probe && is_hidden) || !required_metrics().contains(&metric) {
                change.direction = Direction::Unmeasured;
            }
            return Some(change);
        };
        let floor = if is_probe && metric == Metric::MaxStaleness { ROUNDED_EXPIRY_MS } else { watched.floor };
        let allowed = (tolerance.ratio() * change.before).max(floor) * (1.0 + 1e-12);
        let (moved, collapsed) = (shown.mean() - old.mean(), watched.collapsed_runs(&old, &new, tolerance));
        let is_real = |old, new| !is_unchanged && watched.is_beyond_noise(old, new, allowed);
        change.after = Some(harm(metric, shown.mean()));
        change.direction = if collapsed > 0 {
            Direction::Collapsed { runs: collapsed, of: new.0.len() }
        } else if moved > allowed && is_real(&old, &new) {
            Direction::Worse
        } else if moved > allowed {
            if is_unchanged || old.0.len() >= RUNS_TO_SHOW_SPREAD { Direction::WithinNoise } else { Direction::Unclear }
        } else if -moved > allowed && is_real(&new, &old) {
            Direction::Better
        } else {
            return None;
        };
        Some(change)
    };
    // With one key group, the two error rates are the same figure.
    let repeats_error_rate = |run: &&Row| run.summary[Metric::WorstGroupErrorRate] == run.summary[Metric::ErrorRate];
    let is_repeat = before.iter().chain(&all).all(repeats_error_rate);
    WATCHED
        .iter()
        .filter(|watched| !(is_repeat && watched.metric == Metric::WorstGroupErrorRate))
        .filter_map(change)
        .collect()
}

/// Whether one side only adds seeds to the other, whose runs it repeats exactly.
fn agree_on_shared_seeds(before: &[&Row], after: &[&Row]) -> bool {
    let by_seed: HashMap<u64, &Row> = before.iter().map(|&run| (run.seed, run)).collect();
    let repeats = |new: &Row, old: &Row| {
        Metric::ALL.iter().all(|&metric| old.summary[metric].zip(new.summary[metric]).is_none_or(|(a, b)| a == b))
    };
    let repeated = after.iter().filter(|new| by_seed.get(&new.seed).is_some_and(|old| repeats(new, old))).count();
    repeated == before.len().min(after.len())
}

impl Watched {
    fn collapsed_runs(&self, old: &Sample, new: &Sample, tolerance: Share) -> usize {
        let Some(margin) = self.collapse_margin else { return 0 };
        new.count_above(old.worst() * COLLAPSE_FACTOR.max(1.0 + tolerance.ratio()) + margin)
    }

    /// Whether `new` is worse than `old` by more than chance. The allowance is always on the scale of `old`, so that
    /// a change cannot excuse itself by making the runs differ more.
    fn is_beyond_noise(&self, old: &Sample, new: &Sample, allowed: f64) -> bool {
        let (old_runs, new_runs) = (old.0.len() as f64, new.0.len() as f64);
        if old.0.len() < RUNS_TO_SHOW_SPREAD {
            // Even the best new run must be clearly worse than the baseline.
            let spread = old.deviation().max(new.relative_spread_below_median() * old.mean());
            return new.best() - old.mean() > allowed.max(2.0 * spread / old_runs.sqrt());
        }
        // Student's t for about one chance in 1,500. It is so strict because one gate judges dozens of pairs.
        let standard_errors = 3.2 + 12.0 / (old_runs - 1.0);
        let (old_spread, new_spread) = (old.deviation(), if new_runs > 1.0 { new.deviation() } else { f64::INFINITY });
        let error = libm::hypot(old_spread / old_runs.sqrt(), old_spread.min(new_spread) / new_runs.sqrt());
        // A rare outcome that the baseline happened not to draw can move a mean, but not many runs.
        let share_above = |limit: f64| new.count_above(limit.max(old.mean() + allowed)) as f64 / new_runs;
        let is_widespread = match self.collapse_margin {
            Some(_) => share_above(0.0) >= 0.3,
            // These are often zero or far from it, so that half of the runs pass the mean by chance.
            None => share_above(0.0) >= 0.8 || share_above(old.high()) >= 0.5,
        };
        new.mean() - old.mean() > standard_errors * error && is_widespread
    }
}

/// Turns a value into one for which more is worse, and back.
fn harm(metric: Metric, value: f64) -> f64 {
    if metric == Metric::Recovered { 1.0 - value } else { value }
}

/// One metric's harm in each run, least first. It is never empty.
struct Sample(Vec<f64>);

impl Sample {
    fn of(runs: &[&Row], metric: Metric) -> Option<Self> {
        let values = runs.iter().filter_map(|run| run.summary[metric]).map(|value| harm(metric, value));
        Some(Self(values.sorted_by(f64::total_cmp).collect())).filter(|sample| !sample.0.is_empty())
    }

    fn best(&self) -> f64 {
        self.0[0]
    }

    fn worst(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    /// At most a tenth of the runs are worse. Of ten, it is the worst.
    fn high(&self) -> f64 {
        self.0[self.0.len() * 9 / 10]
    }

    fn mean(&self) -> f64 {
        self.0.iter().map(|value| value / self.0.len() as f64).sum::<f64>().clamp(self.best(), self.worst())
    }

    fn count_above(&self, limit: f64) -> usize {
        self.0.iter().filter(|&&value| value > limit).count()
    }

    /// The standard deviation; 0 for one run.
    fn deviation(&self) -> f64 {
        root_mean_square(&self.0, self.mean(), self.0.len() - 1)
    }

    /// How far the better half lies from the median, as a share of it. Runs that got far worse do not add to it.
    fn relative_spread_below_median(&self) -> f64 {
        let (better, median) = (&self.0[..self.0.len() / 2], self.0[self.0.len() / 2]);
        if median > 0.0 { root_mean_square(better, median, better.len()) / median } else { 0.0 }
    }
}

fn root_mean_square(values: &[f64], centre: f64, count: usize) -> f64 {
    (values.iter().map(|value| (value - centre) * (value - centre)).sum::<f64>() / count.max(1) as f64).sqrt()
}
