//! Runs the winner, its parts and the scenario's own strategies on seeds that the search did not use.
//!
//! These runs can only veto: an ingredient that does not help here goes, and so does a winner that a listed strategy beats.

use super::candidate::{ADVISED, Candidate, Ingredient};
use super::{Adviser, Fault, round};
use crate::failure::Failure;
use crate::metrics::{Evidence, Gap, Metric, Outcome, Row};
use crate::scenario::{Scenario, Setup};
use crate::sim::{Progress, simulate};
use itertools::Itertools;
use std::ops::Range;
use std::sync::Arc;
use toml::{Table, Value};

const SEEDS_APART: u64 = 1_000;
const FEWEST_RUNS: u64 = 3;
/// What a gate allows above the worst run: a share, and a few requests.
const HEADROOM: (f64, f64) = (0.2, 10.0);

/// One strategy's runs in one fault.
#[derive(Clone)]
pub struct Trials {
    pub setup: Arc<Setup>,
    pub runs: Vec<(Row, Evidence)>,
}

impl Trials {
    /// The first of the runs with the most of a metric.
    pub fn worst(&self, metric: Metric) -> &(Row, Evidence) {
        self.runs.iter().rev().max_by_key(|(row, _)| row.summary.or_zero(metric).to_bits()).expect("there is a run")
    }

    pub fn most(&self, metric: Metric) -> f64 {
        self.worst(metric).0.summary.or_zero(metric)
    }
}

#[derive(Clone)]
pub struct Entrant {
    pub label: String,
    /// For each fault; `None` where its work piled up.
    pub trials: Vec<Option<Trials>>,
}

impl Entrant {
    /// In the fault's worst run.
    pub fn bad_requests(&self, fault: usize) -> f64 {
        self.trials[fault].as_ref().map_or(f64::INFINITY, |trials| trials.most(Metric::BadRequests))
    }

    pub fn total(&self) -> f64 {
        (0..self.trials.len()).map(|fault| self.bad_requests(fault)).sum()
    }
}

pub struct Advice {
    pub faults: Arc<[Fault]>,
    pub winner: Candidate,
    pub advised: Entrant,
    /// The scenario's own strategies, and why any is outside the bounds.
    pub listed: Vec<(Entrant, Option<&'static str>)>,
    /// The winner less each of its ingredients.
    pub parts: Vec<(Ingredient, Entrant)>,
    pub seeds: Range<u64>,
    /// How many candidates the search ran.
    pub tried: usize,
}

/// `listed` has each of the scenario's own strategies, or why it cannot be advised.
pub fn confirm(
    adviser: &Adviser,
    faults: Arc<[Fault]>,
    mut winner: Candidate,
    listed: &[Result<Candidate, &'static str>],
    tried: usize,
) -> Result<Advice, Failure> {
    let fields = &adviser.scenario.fields;
    // A file cannot hold a seed above this.
    let first = (fields.seed.0 + SEEDS_APART) % (i64::MAX as u64 - SEEDS_APART);
    let seeds = first..first + fields.runs.0.max(FEWEST_RUNS);
    let judge = Judge { adviser, faults: &faults, seeds: seeds.clone() };
    let own = faults[0]
        .scenario
        .strategies()
        .enumerate()
        .map(|(place, name)| judge.run(name, |scenario| Some(scenario.setups[place].clone())));
    let own: Vec<Entrant> = own.try_collect()?;
    let rivals =
        own.iter().zip(listed).filter_map(|(entrant, candidate)| Some((entrant.total(), candidate.as_ref().ok()?)));
    let rival = rivals.min_by(|a, b| a.0.total_cmp(&b.0));
    let mut has_given_way = false;
    let (advised, parts) = loop {
        let advised = judge.run(ADVISED, |scenario| winner.setup(scenario))?;
        if let Some((_, rival)) = rival.filter(|(total, _)| *total < advised.total() && !has_given_way) {
            (winner, has_given_way) = (rival.clone(), true);
            continue;
        }
        let part = |ingredient: &Ingredient| {
            let (label, rest) = (format!("{ADVISED} without {}", ingredient.name), winner.without(ingredient));
            Ok::<_, Failure>((ingredient.clone(), judge.run(&label, |scenario| rest.setup(scenario))?))
        };
        let parts: Vec<_> = winner.ingredients().iter().map(part).try_collect()?;
        let least = parts.iter().min_by(|(_, a), (_, b)| a.total().total_cmp(&b.total()));
        match least.filter(|(_, rest)| rest.total() <= advised.total()) {
            Some((useless, _)) => winner = winner.without(useless),
            None => break (advised, parts),
        }
    };
    if advised.total().is_infinite() {
        return Err(Failure::Run(
            "on other seeds, work piled up under the best strategy found: lighten the load".into(),
        ));
    }
    let listed = own.into_iter().zip(listed.iter().map(|candidate| candidate.clone().err())).collect();
    Ok(Advice { faults, winner, advised, listed, parts, seeds, tried })
}

struct Judge<'a> {
    adviser: &'a Adviser<'a>,
    faults: &'a [Fault],
    seeds: Range<u64>,
}

impl Judge<'_> {
    fn run(&self, label: &str, setup: impl Fn(&Scenario) -> Option<Arc<Setup>>) -> Result<Entrant, Failure> {
        type Job = (usize, Arc<Setup>, u64);
        fn work((fault, setup, seed): Job, progress: Progress) -> Result<(usize, u64, Option<Outcome>), Failure> {
            Ok((fault, seed, simulate(&setup, seed, progress).ok()))
        }
        let start = |fault: &Fault| setup(&fault.scenario).map(|setup| Trials { setup, runs: Vec::new() });
        let mut trials = self.faults.iter().map(start).collect_vec();
        let setups = trials.iter().enumerate().filter_map(|(fault, each)| Some((fault, each.as_ref()?.setup.clone())));
        let jobs = setups
            .cartesian_product(self.seeds.clone())
            .map(|((fault, setup), seed)| Ok((fault, setup, seed)))
            .collect_vec();
        self.adviser.workers.map_in_order(jobs.len() as u64, jobs.into_iter(), work, |(fault, seed, outcome)| {
            match (outcome, &mut trials[fault]) {
                (Some(Outcome { summary, groups, gap, evidence, .. }), Some(Trials { runs, .. })) => {
                    let scenario = self.adviser.scenario.name().into();
                    runs.push((Row { scenario, strategy: label.into(), seed, summary, groups, gap }, evidence));
                }
                (_, piled_up) => *piled_up = None,
            }
            Ok(())
        })?;
        Ok(Entrant { label: label.into(), trials })
    }
}

impl Advice {
    pub fn advised_in(&self, fault: usize) -> &Trials {
        self.advised.trials[fault].as_ref().expect("advice has run in every fault")
    }

    /// Whether any key was loaded in each run of the fault, without which no gate can pass.
    pub fn is_tested(&self, fault: usize) -> bool {
        self.advised_in(fault).runs.iter().all(|(row, evidence)| {
            let did_anything = row.summary.or_zero(Metric::DbQueries) > evidence.prewarmed.iter().sum::<u64>() as f64;
            row.gap.is_none() || (matches!(row.gap, Some(Gap::Groups(_))) && did_anything)
        }) && self.faults[fault].scenario.refuse_idle_gate().is_ok()
    }

    /// The values of a scenario that repeats a fault's runs. It has a gate, but not yet the winner's variant.
    pub fn repetition(&self, fault: usize) -> Table {
        let (mut values, trials) = (self.faults[fault].scenario.as_written().1.clone(), self.advised_in(fault));
        let listed = self.listed.iter().filter(|(entrant, _)| entrant.trials[fault].is_some());
        let strategies = listed.map(|(entrant, _)| entrant.label.as_str()).chain([ADVISED]).collect_vec();
        values.insert("strategies".into(), strategies.into());
        values.insert("seed".into(), (self.seeds.start as i64).into());
        values.insert("runs".into(), (self.seeds.clone().count() as i64).into());
        if !self.is_tested(fault) {
            return values;
        }
        // A fault that leaves a group alone does not test it, and its gate must not claim to.
        let gaps = trials.runs.iter().filter_map(|(row, _)| row.gap.as_ref());
        let untouched = gaps.flat_map(Gap::groups).map(|(_, name)| name).collect_vec();
        for (index, group) in trials.setup.fields.keys.iter().enumerate() {
            if let Some(lines) = values["keys"][index].as_table_mut().filter(|_| untouched.contains(&&group.name)) {
                lines.insert("background".into(), true.into());
            }
        }
        let most = round::up((1.0 + HEADROOM.0) * trials.most(Metric::BadRequests) + HEADROOM.1);
        let mut checks = vec![format!("bad_requests <= {most}")];
        checks.extend(
            trials.runs.iter().all(|(row, _)| row.summary[Metric::Recovered] == Some(1.0)).then(|| "recovered".into()),
        );
        values.insert("gate".into(), Value::Table(Table::from_iter([(ADVISED.into(), checks.into())])));
        values
    }
}
