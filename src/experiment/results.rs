//! What reports keep of a scenario's runs. Timelines are thinned as they arrive, so this stays small.

use crate::metrics::{Evidence, Gap, Latencies, Metric, Mode, Outcome, Row, Second, Summary, Timeline};
use crate::scenario::{Scenario, Setup};
use std::sync::Arc;

/// The most points in a chart over time.
const POINTS: u32 = 180;

pub struct Run {
    pub setup: Arc<Setup>,
    pub seed: u64,
    pub outcome: Outcome,
}

/// The highest value in some seconds, and the first of them that had it.
#[derive(Clone, Copy)]
pub struct Peak {
    pub value: f64,
    pub second: u32,
}

/// One or more neighbouring seconds.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub db_load: Option<Peak>,
    pub db_queries: Option<Peak>,
    pub p99: Option<Peak>,
    pub error_rate: Option<Peak>,
    /// The share of requests that failed or exceeded the SLO.
    pub bad_rate: Option<Peak>,
}

/// One strategy, or a probe's target, over all its runs.
#[derive(Clone)]
pub struct Contender {
    pub setup: Arc<Setup>,
    /// The setup's name.
    pub label: String,
    pub runs: Vec<(Row, Evidence)>,
    /// The first run over time.
    pub points: Vec<Point>,
    /// All runs together.
    pub latencies: Latencies,
    /// For `live`: the simulator's result for each run.
    pub predicted: Vec<Summary>,
}

impl Contender {
    pub fn summaries(&self) -> impl Iterator<Item = &Summary> + Clone {
        self.runs.iter().map(|(row, _)| &row.summary)
    }

    pub fn highest(&self, metric: Metric) -> f64 {
        self.summaries().map(|run| run.or_zero(metric)).fold(0.0, f64::max)
    }

    pub fn lowest(&self, metric: Metric) -> f64 {
        self.summaries().map(|run| run.or_zero(metric)).fold(f64::INFINITY, f64::min)
    }

    /// What its first untested run left out.
    pub fn gap(&self) -> Option<&Gap> {
        self.runs.iter().find_map(|(row, _)| row.gap.as_ref())
    }
}

pub struct Results {
    pub scenario: Arc<Scenario>,
    pub mode: Mode,
    pub contenders: Vec<Contender>,
}

impl Results {
    pub fn new(scenario: Arc<Scenario>, mode: Mode) -> Self {
        Self { scenario, mode, contenders: Vec::new() }
    }

    /// The runs of one label must come together.
    pub fn add(&mut self, Run { setup, seed, outcome }: Run, predicted: Option<Summary>) {
        let label = setup.name().to_string();
        let Outcome { mut summary, mut groups, gap, timeline, latencies, evidence } = outcome;
        for summary in groups.iter_mut().map(|(_, figures)| figures).chain([&mut summary]) {
            for &metric in &self.mode.unmeasured {
                summary[metric] = None;
            }
        }
        if self.contenders.last().is_none_or(|last| last.label != label) {
            let points = Point::all(&timeline);
            self.contenders.push(Contender {
                setup,
                label: label.clone(),
                runs: Vec::new(),
                points,
                latencies: Latencies::default(),
                predicted: Vec::new(),
            });
        }
        let contender = self.contenders.last_mut().expect("one was just added");
        contender.runs.push((
            Row { scenario: self.scenario.name().into(), strategy: label, seed, summary, groups, gap },
            evidence,
        ));
        contender.predicted.extend(predicted);
        contender.latencies.merge(&latencies);
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.contenders.iter().flat_map(|contender| contender.runs.iter().map(|(row, _)| row))
    }
}

impl Point {
    pub fn seconds_in_each(seconds: u32) -> u32 {
        seconds.div_ceil(POINTS)
    }

    pub fn all(timeline: &Timeline) -> Vec<Self> {
        let seconds_per_point = Self::seconds_in_each(timeline.length);
        let mut points = vec![Point::default(); timeline.length.div_ceil(seconds_per_point) as usize];
        for Second { second, begun, activity } in timeline.seconds().take(timeline.length as usize) {
            let point = &mut points[(second / seconds_per_point) as usize];
            let raise = |peak: &mut Option<Peak>, value: f64| {
                if peak.is_none_or(|peak| value > peak.value) {
                    *peak = Some(Peak { value, second });
                }
            };
            raise(&mut point.db_load, activity.db_peak_load.into());
            raise(&mut point.db_queries, activity.db_queries as f64);
            if begun.requests > 0 {
                raise(&mut point.p99, begun.p99.as_millis());
                raise(&mut point.error_rate, begun.failed as f64 / begun.requests as f64);
                raise(&mut point.bad_rate, begun.bad as f64 / begun.requests as f64);
            }
        }
        points
    }
}
