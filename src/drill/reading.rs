//! The few figures by which a trial is judged, and when a real one differs from the simulated ones.

use super::Trial;
use crate::metrics::{Cause, Metric, Outcome};
use crate::scenario::Setup;
use crate::units::Time;
use enum_map::{Enum, EnumMap, enum_map};

#[derive(Clone, Copy, Debug, PartialEq, Enum)]
pub enum Figure {
    Queries,
    /// Queries at once.
    AtOnce,
    /// Requests that got an error or no answer, but for one that hung up.
    Failed,
    /// Those that failed sooner than a query takes.
    Refused,
    /// Those that failed or waited for a query.
    Waited,
    /// Those that failed, of the requests that came when the trouble was over.
    FailedLater,
    /// In milliseconds.
    Slowest,
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub figures: EnumMap<Figure, f64>,
    /// Those that `Failed` is out of.
    pub requests: f64,
    /// The part of `Failed` that got no answer.
    pub unanswered: f64,
}

impl Reading {
    pub fn of(trial: Trial, setup: &Setup, outcome: &Outcome) -> Self {
        let get = |metric| outcome.summary.or_zero(metric);
        let hung_up = outcome.evidence.blames.iter().filter(|(blame, _)| blame.cause == Cause::HungUp);
        let hung_up = hung_up.map(|(_, &count)| count as f64).sum::<f64>();
        let later = outcome.timeline.begun.iter().filter(|begun| begun.second > 0 && trial == Trial::FailedLoad);
        let (requests_later, failed_later) = later.fold((0.0, 0.0), |(requests, failed), begun| {
            (requests + begun.requests as f64, failed + begun.failed as f64)
        });
        let prompt = outcome.latencies.buckets().take_while(|&(latency, _)| latency <= setup.fields.slo);
        let prompt = prompt.map(|(_, count)| count as f64).sum::<f64>();
        let figures = enum_map! {
            Figure::Queries => get(Metric::DbQueries),
            Figure::AtOnce => outcome.evidence.peak_past_pools as f64,
            Figure::Failed => get(Metric::Failed) - hung_up - failed_later,
            Figure::Refused => (prompt - (get(Metric::Requests) - get(Metric::BadRequests))).max(0.0),
            Figure::Waited => get(Metric::BadRequests) - hung_up,
            Figure::FailedLater => failed_later,
            Figure::Slowest => get(Metric::Max),
        };
        let requests = get(Metric::Requests) - hung_up - requests_later;
        Self { figures, requests, unanswered: (outcome.evidence.client_timeouts as f64).min(figures[Figure::Failed]) }
    }
}

impl std::ops::Index<Figure> for Reading {
    type Output = f64;

    fn index(&self, figure: Figure) -> &f64 {
        &self.figures[figure]
    }
}

/// A real figure that no simulated run came near.
#[derive(Clone, Copy, Debug)]
pub struct Difference {
    pub trial: Trial,
    pub figure: Figure,
    pub measured: f64,
    /// In the usual run.
    pub predicted: f64,
}

impl Difference {
    pub fn is_worse(&self) -> bool {
        self.measured > self.predicted
    }

    /// For each trial, the one that says most.
    pub fn foremost(all: &[Self]) -> Vec<&Self> {
        let of_trial = |trial| all.iter().filter(|each| each.trial == trial).min_by_key(|each| !each.is_worse());
        Trial::ALL.into_iter().filter_map(of_trial).collect()
    }

    /// The usual run comes first. Small counts must be met exactly. In large ones, and in times, a real service wanders.
    pub fn all(trial: Trial, real: &Reading, simulated: &[Reading], query: Time) -> impl Iterator<Item = Self> {
        trial.figures().iter().filter_map(move |&figure| {
            let (measured, values) = (real[figure], simulated.iter().map(|reading| reading[figure]));
            let (lowest, highest) = (values.clone().reduce(f64::min)?, values.reduce(f64::max)?);
            let (below, above) = match figure {
                Figure::Slowest => (0.4 * lowest + 0.5 * query.as_millis(), 0.5 * highest + query.as_millis()),
                // That all failed must never be within the margin.
                Figure::Failed => {
                    ((0.2 * lowest).floor(), (0.1 * highest).min((real.requests - highest) / 2.0).floor())
                }
                _ => ((0.2 * lowest).floor(), (0.1 * highest).floor()),
            };
            let predicted = simulated[0][figure];
            (measured < lowest - below || measured > highest + above).then_some(Self {
                trial,
                figure,
                measured,
                predicted,
            })
        })
    }
}
