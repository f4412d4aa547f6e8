//! Simulates strategies under faults, on all cores and each run only once.
//!
//! A run is given up as soon as it has lost more than its bar. Bars are set beforehand, so no result depends on the threads.

use super::candidate::{Candidate, Today};
use super::menu::is_cache_ever_late;
use super::{Fault, Strike};
use crate::experiment::{Contender, Point, Workers};
use crate::failure::Failure;
use crate::metrics::{Evidence, Latencies, Outcome, Row};
use crate::scenario::Setup;
use crate::sim::{Progress, Standing, simulate_until};
use itertools::Itertools;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub enum Subject {
    Candidate(Candidate),
    /// One of the scenario's own rows.
    Listed(Arc<Setup>),
}

pub struct Wanted {
    pub subject: Subject,
    pub fault: Fault,
    pub seeds: Range<u64>,
    /// The most bad requests that are of interest in one run.
    pub bar: f64,
}

impl Wanted {
    pub fn new(candidate: &Candidate, fault: Fault, seeds: Range<u64>) -> Self {
        Self { subject: Subject::Candidate(candidate.clone()), fault, seeds, bar: f64::INFINITY }
    }

    pub fn up_to(self, bar: f64) -> Self {
        Self { bar, ..self }
    }
}

enum Known {
    Run(Box<(Row, Evidence, Vec<Point>)>),
    /// It was given up on passing this. One whose work piled up is above any.
    Above(f64),
}

/// A subject's name or lines, and a fault.
type Key = (String, Fault);

pub struct Runs<'a> {
    today: &'a Today<'a>,
    strike: &'a Strike,
    workers: &'a Workers,
    rows: HashMap<String, Option<Arc<Setup>>>,
    setups: HashMap<Key, Option<Arc<Setup>>>,
    known: HashMap<(Key, u64), Known>,
    /// For each step: where it last earned its place, which is the first place to look again.
    pub witnesses: HashMap<&'static str, Fault>,
}

impl<'a> Runs<'a> {
    pub fn new(today: &'a Today, strike: &'a Strike, workers: &'a Workers) -> Self {
        Self {
            today,
            strike,
            workers,
            rows: HashMap::new(),
            setups: HashMap::new(),
            known: HashMap::new(),
            witnesses: HashMap::new(),
        }
    }

    /// How many candidates have been run.
    pub fn tried(&self) -> usize {
        self.known.keys().map(|((name, _), _)| name).unique().count()
    }

    /// `None` if it cannot run in this scenario.
    pub fn row(&mut self, candidate: &Candidate) -> Option<Arc<Setup>> {
        self.rows
            .entry(self.today.changes(candidate).join("\n"))
            .or_insert_with(|| self.today.setup_of(candidate))
            .clone()
    }

    fn setup(&mut self, subject: &Subject, fault: Fault) -> (Key, Option<Arc<Setup>>) {
        let (name, row) = match subject {
            Subject::Listed(row) if row.name() == self.today.setup.name() => {
                return self.setup(&Subject::Candidate(Candidate::default()), fault);
            }
            Subject::Listed(row) => (row.name().into(), Some(row.clone())),
            Subject::Candidate(candidate) => (self.today.changes(candidate).join("\n"), self.row(candidate)),
        };
        let key = (name, fault);
        let made =
            self.setups.entry(key.clone()).or_insert_with(|| fault.apply(&*row?, self.strike).ok().map(Arc::new));
        (key, made.clone())
    }

    /// With the key of the plainest subject that has the very same runs.
    fn prepare(&mut self, Wanted { subject, fault, .. }: &Wanted) -> Option<(Key, Arc<Setup>)> {
        let (key, setup) = self.setup(subject, *fault);
        let setup = setup?;
        let is_idle =
            !is_cache_ever_late(&setup) && setup.fields.cache.timeout.get() > setup.fields.cache.lock_latency().mean();
        match subject {
            Subject::Candidate(candidate)
                if is_idle && candidate.adds("cache-timeout") && !self.today.has("cache-timeout") =>
            {
                Some((self.setup(&Subject::Candidate(candidate.without("cache-timeout")), *fault).0, setup))
            }
            _ => Some((key, setup)),
        }
    }

    /// `None` for one that cannot run, or of which a run passed its bar.
    pub fn get(&mut self, wanted: impl IntoIterator<Item = Wanted>) -> Result<Vec<Option<Contender>>, Failure> {
        let wanted = wanted.into_iter().map(|each| (self.prepare(&each), each)).collect_vec();
        let jobs =
            wanted.iter().filter_map(|(made, each)| Some((made.as_ref()?, each))).flat_map(|((key, setup), each)| {
                each.seeds.clone().map(|seed| Job { key: key.clone(), setup: setup.clone(), seed, bar: each.bar })
            });
        let is_open = |job: &Job| match self.known.get(&(job.key.clone(), job.seed)) {
            Some(Known::Above(passed)) => *passed < job.bar,
            known => known.is_none(),
        };
        // The highest bar of each run counts, and the longest runs start first.
        let jobs = jobs
            .filter(is_open)
            .sorted_by(|a, b| (b.key.1.is_whole(), b.bar.to_bits()).cmp(&(a.key.1.is_whole(), a.bar.to_bits())));
        let jobs = jobs.unique_by(|job| (job.key.clone(), job.seed)).collect_vec();
        self.workers.map_in_order(jobs.len() as u64, jobs.into_iter().map(Ok), Job::run, |(job, known)| {
            self.known.insert((job.key, job.seed), known);
            Ok(())
        })?;
        Ok(wanted.into_iter().map(|(made, each)| self.gather(made?, each.seeds)).collect())
    }

    fn gather(&self, (key, setup): (Key, Arc<Setup>), seeds: Range<u64>) -> Option<Contender> {
        let run = |seed| if let Known::Run(run) = &self.known[&(key.clone(), seed)] { Some(&**run) } else { None };
        let runs: Vec<_> = seeds.map(run).collect::<Option<_>>()?;
        Some(Contender {
            label: setup.name().into(),
            setup,
            points: runs.first()?.2.clone(),
            runs: runs.iter().map(|(row, evidence, _)| (row.clone(), evidence.clone())).collect(),
            latencies: Latencies::default(),
            predicted: Vec::new(),
        })
    }
}

struct Job {
    key: Key,
    setup: Arc<Setup>,
    seed: u64,
    bar: f64,
}

impl Job {
    fn run(self, progress: Progress) -> Result<(Self, Known), Failure> {
        let has_lost = |now: Standing| {
            progress(now.done);
            now.bad_requests as f64 > self.bar
        };
        let known = match simulate_until(&self.setup, self.seed, &has_lost) {
            Ok(Some(Outcome { summary, groups, gap, timeline, evidence, .. })) => {
                let row = Row { seed: self.seed, summary, groups, gap, ..Row::default() };
                Known::Run(Box::new((row, evidence, Point::all(&timeline))))
            }
            Ok(None) => Known::Above(self.bar),
            Err(_) => Known::Above(f64::INFINITY),
        };
        Ok((self, known))
    }
}
