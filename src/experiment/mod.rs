//! Many runs: seeds and strategies, sweeps, searches, and the threads that share them.

mod capacity;
mod pool;
mod range;
mod results;
mod sweep;

pub use capacity::{Capacity, DEFAULT_CHECKS, Search, Tried};
pub use pool::Pool;
pub use range::Range;
pub use results::{Contender, Point, Results, Run};
pub use sweep::{Axis, Grid, Shard};

use crate::failure::Failure;
use crate::metrics::Row;
use crate::scenario::Scenario;
use crate::sim::{Progress, simulate};
use crate::strategy::Strategy;
use crate::units::words::printable;
use itertools::Itertools;
use std::sync::Arc;

/// One run still to be made.
pub struct Trial {
    pub scenario: Arc<Scenario>,
    pub strategy: Strategy,
    pub seed: u64,
}

impl Trial {
    /// Every strategy with every seed, in the order of `summary.csv`.
    pub fn all(scenario: &Arc<Scenario>) -> impl Iterator<Item = Self> + use<> {
        let scenario = scenario.clone();
        let pairs = scenario.fields.strategies.clone().into_iter().cartesian_product(scenario.seeds());
        pairs.map(move |(strategy, seed)| Self { scenario: scenario.clone(), strategy, seed })
    }

    pub fn count(scenario: &Scenario) -> u64 {
        scenario.fields.strategies.len() as u64 * scenario.fields.runs.0
    }

    /// Simulates [`Self::all`] on the pool, and hands the runs to `accept` in that order.
    pub fn simulate_all(
        scenario: &Arc<Scenario>,
        pool: &Pool,
        accept: impl FnMut(Run) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        pool.map_in_order(Self::count(scenario), Self::all(scenario).map(Ok), Self::simulate, accept)
    }

    /// Simulates, and keeps only the row of `summary.csv`.
    pub fn summarise(self, progress: Progress) -> Result<Row, Failure> {
        let scenario = self.scenario.name().into();
        let Run { label, seed, outcome } = self.simulate(progress)?;
        Ok(Row { scenario, strategy: label, seed, summary: outcome.summary, groups: outcome.groups, gap: outcome.gap })
    }

    fn simulate(self, progress: Progress) -> Result<Run, Failure> {
        match simulate(&self.scenario, &self.strategy, self.seed, progress) {
            Ok(outcome) => Ok(Run { label: self.strategy.to_string(), seed: self.seed, outcome }),
            Err(cause) => Err(self.failure(&cause.to_string())),
        }
    }

    fn failure(&self, cause: &str) -> Failure {
        Failure::Run(format!("{}, {}, seed {}: {cause}", printable(self.scenario.name()), self.strategy, self.seed))
    }
}
