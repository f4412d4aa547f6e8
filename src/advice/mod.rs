//! Finds the steps that take today's strategy through a scenario's likely faults. `docs/advise.md` states the rules.
//!
//! It `search`es a `menu` of steps within the user's `bounds`, `judge`s each `candidate` by its `score` in the `faults`,
//! and has the best `confirm`ed on other seeds.

mod bounds;
mod candidate;
mod confirm;
mod faults;
mod judge;
mod menu;
mod round;
mod runs;
pub mod score;
mod search;
mod strike;

pub use bounds::{Bounds, excludable, most_hiding, most_staleness};
pub use candidate::{ADVISED, Candidate, FIELD_STEPS, Step, Today, field_of, spell_line};
pub use confirm::{Confirmed, Reason};
pub use faults::Fault;
pub use judge::{Entrant, Objections};
pub use round::up as round_up;
pub use strike::Strike;

use crate::experiment::Workers;
use crate::failure::Failure;
use crate::scenario::{Setup, most_requests};
use enum_map::EnumMap;
use itertools::Itertools;
use judge::Judge;
use runs::{Runs, Subject, Wanted};
use search::{Prospect, Search};
use std::ops::Range;
use std::sync::Arc;

/// A small fault is searched on more seeds, up to about this many requests.
const REQUESTS_TO_SPEND: f64 = 100_000.0;
const MOST_SEEDS: f64 = 5.0;
/// With more requests than this in all the faults, what only illustrates the advice runs on one seed.
const LARGE: f64 = 2_000_000.0;
const SEEDS_APART: u64 = 1_000;
const FEWEST_RUNS: u64 = 3;
/// After so many vetoes the search is not repeated, and a vetoed step just goes.
const MOST_SEARCHES: usize = 4;
/// What a variant of the user's that is called `advised` is called here.
const EARLIER: &str = "advised-before";

/// The question that is asked.
pub struct Brief<'a> {
    pub today: Today<'a>,
    pub bounds: Bounds,
    pub strike: Strike,
    pub faults: Vec<Fault>,
    /// Is told of each stage.
    progress: &'a dyn Fn(&str),
    menu: Vec<Step>,
    /// The steps without which today's strategy is outside the bounds.
    required: Candidate,
    /// The scenario's other rows, as far as steps lead to them.
    listed: Vec<Candidate>,
    /// The strategies that the checks name.
    compared_with: Vec<(String, Arc<Setup>)>,
    /// Roughly what a run of each fault costs.
    requests: EnumMap<Fault, f64>,
}

pub struct Advice {
    pub winner: Candidate,
    pub steps: Vec<Confirmed>,
    pub today: Entrant,
    pub advised: Entrant,
    /// They are empty unless the bounds cost something, or a check could not be met.
    pub objections: Objections,
    pub left_out: Option<LeftOut>,
    /// What `run` picks, unless that is the advised strategy.
    pub pick: Option<Entrant>,
    pub seeds: Range<u64>,
    /// How many candidates were run.
    pub tried: usize,
}

/// The change that came nearest to being advised.
pub struct LeftOut {
    pub change: Vec<Step>,
    /// Where it saves most.
    pub fault: Fault,
    /// The advice with it and without it, on the same seeds.
    pub with: Entrant,
    pub without: Entrant,
    pub objections: Objections,
}

impl<'a> Brief<'a> {
    pub fn new(today: Today<'a>, bounds: Bounds, progress: &'a dyn Fn(&str)) -> Result<Self, Failure> {
        let (scenario, setup, strike) = (today.scenario, &today.setup, Strike::on(&today.setup));
        if most_requests(setup) == 0.0 {
            return Err(scenario.refuse(setup, "clients", "no request is made, so there is nothing to defend").into());
        }
        let faults =
            Fault::all().filter(|fault| fault.can_strike(setup, &strike, bounds.allows("local-tier"))).collect_vec();
        let mut requests = EnumMap::default();
        for &fault in &faults {
            let refuse = |cause| {
                Failure::Input(format!("the fault `{}` cannot be made from this scenario: {cause}", fault.name()))
            };
            let struck = fault.apply(setup, &strike).map_err(refuse)?;
            requests[fault] = most_requests(&struck) + (struck.key_count() * struck.copies()) as f64;
        }
        let names = bounds.checks.iter().filter_map(|check| check.relative_to.clone()).unique();
        let compared_with = names.map(|name| scenario.setup(&name).map(|setup| (name, setup))).try_collect()?;
        let menu = menu::steps(&today, &bounds);
        let required = bounds.required_steps(&today, &menu)?;
        let listed = scenario.setups.iter().filter_map(|other| today.steps_to(other)).collect();
        Ok(Self { today, bounds, strike, faults, progress, menu, required, listed, compared_with, requests })
    }

    /// What reports call one of the scenario's rows.
    pub fn label(row: &Setup) -> &str {
        if row.name().eq_ignore_ascii_case(ADVISED) { EARLIER } else { row.name() }
    }

    /// `on_better` is told of each candidate that is the best so far. `pick` names the row that `run` would choose.
    pub fn advise(
        &'a self,
        workers: &'a Workers,
        pick: Picker,
        on_better: &dyn Fn(&Candidate),
    ) -> Result<Advice, Failure> {
        let fields = &self.today.scenario.fields;
        let searched = EnumMap::from_fn(|fault| {
            fields.seed.0..fields.seed.0 + (REQUESTS_TO_SPEND / self.requests[fault]).clamp(1.0, MOST_SEEDS) as u64
        });
        // A file cannot hold a seed above this.
        let first = (fields.seed.0 + SEEDS_APART) % (i64::MAX as u64 - SEEDS_APART);
        let seeds = first..first + fields.runs.0.max(FEWEST_RUNS);
        let confirming = EnumMap::from_fn(|_| seeds.clone());
        let (mut runs, mut vetoed) = (Runs::new(&self.today, &self.strike, workers), Vec::<Step>::new());
        let (mut winner, mut nearest) = (Candidate::default(), None);
        let reasons = loop {
            let judge = Judge { brief: self, runs: &mut runs, seeds: searched.clone() };
            (winner, nearest) = match vetoed.last().filter(|_| vetoed.len() >= MOST_SEARCHES) {
                Some(step) => (winner.without(step.name), nearest),
                None => Search { judge, vetoed: &vetoed, on_better }.find()?,
            };
            on_better(&winner);
            (self.progress)("Confirming that on other seeds.");
            let mut judge = Judge { brief: self, runs: &mut runs, seeds: confirming.clone() };
            match judge.reasons(&winner)? {
                Ok(reasons) => break reasons,
                Err(step) => vetoed.push(step),
            }
        };

        let mut judge = Judge { brief: self, runs: &mut runs, seeds: confirming };
        let advised = judge.in_every_fault(&winner)?;
        if advised.total().is_infinite() {
            return Err(Failure::Run("work piled up under every strategy that was tried: lighten the load".into()));
        }
        let today =
            judge.run(Self::label(&self.today.setup), Subject::Listed(self.today.setup.clone()), &self.faults)?;
        let objections = judge.objections(&winner)?;
        if self.requests.values().sum::<f64>() > LARGE {
            judge.seeds = EnumMap::from_fn(|_| first..first + 1);
        }
        let steps = judge.put_in_order(reasons)?;
        let left_out = nearest.map(|prospect| self.left_out(&mut judge, &winner, prospect)).transpose()?.flatten();
        let pick = self.runs_pick(&mut judge, &winner, pick)?;
        Ok(Advice { winner, steps, today, advised, objections, left_out, pick, seeds, tried: runs.tried() })
    }

    /// `None` if it saves nothing on these seeds.
    fn left_out(
        &self,
        judge: &mut Judge,
        winner: &Candidate,
        Prospect { change, .. }: Prospect,
    ) -> Result<Option<LeftOut>, Failure> {
        let candidate = self.today.changed(winner, &change);
        let with = judge.run("advised with the next step", Subject::Candidate(candidate.clone()), &self.faults)?;
        let (without, objections) = (judge.in_every_fault(winner)?, judge.objections(&candidate)?);
        let saved = |&fault: &Fault| without.lost(fault) - with.lost(fault);
        let fault = self
            .faults
            .iter()
            .copied()
            .max_by(|a, b| saved(a).total_cmp(&saved(b)))
            .filter(|fault| saved(fault) >= 1.0);
        Ok(fault.map(|fault| LeftOut { change, fault, with, without, objections }))
    }

    fn runs_pick(&self, judge: &mut Judge, winner: &Candidate, pick: Picker) -> Result<Option<Entrant>, Failure> {
        let scenario = self.today.scenario;
        let as_written = |row: &Arc<Setup>| Wanted {
            subject: Subject::Listed(row.clone()),
            fault: Fault::AsWritten,
            seeds: scenario.seeds(),
            bar: f64::INFINITY,
        };
        let all = judge.runs.get(scenario.setups.iter().map(as_written))?.into_iter().flatten().collect_vec();
        let row = pick(&all).and_then(|name| scenario.setups.iter().find(|row| row.name() == name));
        let row = row.filter(|row| self.today.steps_to(row).as_ref() != Some(winner));
        row.map(|row| judge.run(Self::label(row), Subject::Listed(row.clone()), &self.faults)).transpose()
    }
}

/// Names the best of a scenario's rows, if any stands out.
pub type Picker = fn(&[crate::experiment::Contender]) -> Option<String>;

#[cfg(test)]
mod harmlessness;
