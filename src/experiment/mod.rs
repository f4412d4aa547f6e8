//! Many runs: seeds and strategies, sweeps, searches, and the threads that share them.

mod capacity;
mod range;
mod results;
mod sweep;
mod workers;

pub use capacity::{Capacity, DEFAULT_CHECKS, Search, Tried};
pub use range::{Range, Scale, read_amount};
pub use results::{Contender, Peak, Point, Results, Run};
pub use sweep::{Axis, Grid, Shard};
pub use workers::Workers;

use crate::failure::Failure;
use crate::metrics::{Outcome, Row};
use crate::scenario::{Scenario, Setup};
use crate::sim::{Progress, simulate};
use crate::units::words::printable;
use itertools::Itertools;
use std::sync::Arc;

/// One run still to be made.
pub struct Trial {
    /// The scenario's name.
    scenario: Arc<str>,
    pub setup: Arc<Setup>,
    pub seed: u64,
}

impl Trial {
    pub fn new(scenario: &Scenario, setup: &Arc<Setup>, seed: u64) -> Self {
        Self { scenario: scenario.name().into(), setup: setup.clone(), seed }
    }

    /// Every strategy with every seed, in the order of `summary.csv`.
    pub fn all(scenario: &Scenario) -> impl Iterator<Item = Self> + use<> {
        let (name, pairs) = (
            Arc::<str>::from(scenario.name()),
            scenario.setups.clone().into_iter().cartesian_product(scenario.seeds()),
        );
        pairs.map(move |(setup, seed)| Self { scenario: name.clone(), setup, seed })
    }

    pub fn count(scenario: &Scenario) -> u64 {
        scenario.setups.len() as u64 * scenario.fields.runs.0
    }

    /// Simulates [`Self::all`] on the workers, and hands the runs to `accept` in that order.
    pub fn simulate_all(
        scenario: &Scenario,
        workers: &Workers,
        accept: impl FnMut(Run) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        workers.map_in_order(Self::count(scenario), Self::all(scenario).map(Ok), Self::simulate, accept)
    }

    /// Simulates, and keeps only the rows of `summary.csv` and `groups.csv`.
    pub fn summarise(self, progress: Progress) -> Result<Row, Failure> {
        let scenario = self.scenario.to_string();
        let Run { setup, seed, outcome: Outcome { summary, groups, gap, .. } } = self.simulate(progress)?;
        Ok(Row { scenario, strategy: setup.name().into(), seed, summary, groups, gap })
    }

    fn simulate(self, progress: Progress) -> Result<Run, Failure> {
        let Self { scenario, setup, seed } = self;
        match simulate(&setup, seed, progress) {
            Ok(outcome) => Ok(Run { setup, seed, outcome }),
            Err(cause) => {
                Err(Failure::Run(format!("{}, {}, seed {seed}: {cause}", printable(&scenario), setup.name())))
            }
        }
    }
}
