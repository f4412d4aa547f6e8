//! Finds the defence that survives a scenario's likely faults. `docs/advise.md` states the rules.
//!
//! It derives `faults`, `search`es a `menu` of ingredients within the user's `bounds` for the best `candidate`, and
//! has it `confirm`ed on other seeds.

mod bounds;
mod candidate;
mod confirm;
mod faults;
mod menu;
mod round;
mod search;

pub use bounds::{Bounds, WITHOUT};
pub use candidate::{ADVISED, Candidate};
pub use confirm::{Advice, Entrant};
pub use faults::{Fault, NAMES as FAULT_NAMES};

use crate::experiment::Workers;
use crate::failure::Failure;
use crate::scenario::Scenario;
use crate::sim::{Standing, simulate_until};
use crate::units::Time;
use itertools::Itertools;
use search::Search;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// About how many runs a search and its confirmation make for each fault and seed of the search.
const USUAL_RUNS: f64 = 100.0;

pub struct Adviser<'a> {
    pub scenario: &'a Scenario,
    pub bounds: &'a Bounds,
    pub workers: &'a Workers,
    /// Is told of each stage.
    pub progress: &'a dyn Fn(&str),
}

impl Adviser<'_> {
    pub fn advise(&self) -> Result<Advice, Failure> {
        let faults: Arc<[Fault]> = faults::derive(self.scenario, self.bounds)?.into();
        let own = &faults[0].scenario;
        let listed = own.setups.iter().map(|setup| Candidate::of_listed(setup, &own.plain, self.bounds)).collect_vec();
        let mut search = Search::new(self, faults.clone());
        if let Some(takes) = self.estimate(&faults, &search) {
            (self.progress)(&format!("This may take about {}.", humantime::format_duration(takes)));
        }
        let winner = search.find(listed.iter().flatten().cloned().collect())?;
        (self.progress)("Confirming the winner on other seeds.");
        confirm::confirm(self, faults, winner, &listed, search.tried())
    }

    /// From the time of one run; `None` if it is too short to mention.
    fn estimate(&self, faults: &[Fault], search: &Search) -> Option<Duration> {
        let (began, scenario) = (Instant::now(), &faults[0].scenario);
        let setup = search.usual_start().setup(scenario)?;
        // A part of the run is enough where the whole would itself be a long wait.
        let done = std::cell::Cell::new(1.0);
        let is_enough = |now: Standing| {
            let is_enough = began.elapsed().as_secs() >= 2 && now.done > 0.0;
            done.set(if is_enough { now.done } else { 1.0 });
            is_enough
        };
        simulate_until(&setup, 0, &is_enough).ok()?;
        let runs = USUAL_RUNS * (faults.len() * search.seeds().count()) as f64 / self.workers.threads() as f64;
        let takes = round::span(Time::from(began.elapsed()).times(runs / done.get()));
        (takes >= Time::secs(10)).then(|| takes.into())
    }
}
