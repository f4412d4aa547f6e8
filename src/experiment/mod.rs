//! Many runs: seeds and strategies, sweeps, searches, and the threads that share them.

mod capacity;
mod pool;
mod range;
mod results;
mod sweep;

pub use capacity::{Capacity, DEFAULT_CHECKS, Search};
pub use pool::Pool;
pub use range::Range;
pub use results::{Contender, Point, Results, Run};
pub use sweep::{Axis, Grid, Shard};

use crate::failure::Failure;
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

    pub fn simulate(self, progress: Progress) -> Result<Run, Failure> {
        match simulate(&self.scenario, &self.strategy, self.seed, progress) {
            Ok(outcome) => Ok(Run { label: self.strategy.to_string(), seed: self.seed, outcome }),
            Err(cause) => Err(self.failure(&cause.to_string())),
        }
    }

    pub fn failure(&self, cause: &str) -> Failure {
        Failure::Run(format!("{}, {}, seed {}: {cause}", printable(self.scenario.name()), self.strategy, self.seed))
    }
}
