//! Shows what a cache stampede does to a database, and which defence stops it.
//!
//! Load a [`Scenario`], [`simulate`] a strategy, and read any [`Metric`] from the [`Outcome`]. The figures are
//! those that `herdsim run` writes to `summary.csv`.
//!
//! ```
//! use herdsim::{Metric, Scenario, simulate};
//!
//! let scenario = Scenario::load("scenarios/concert.toml")?.with("clients.count=5000")?;
//! let unprotected = simulate(&scenario, "none", 1)?;
//! let locked = simulate(&scenario, "swr+distributed-lock", 1)?;
//!
//! assert!(unprotected.get(Metric::DbQueries) > Some(5_000.0));
//! assert_eq!(locked.get(Metric::DbPeakLoad), Some(1.0));
//! # Ok::<(), herdsim::Error>(())
//! ```
#![warn(missing_docs)]

mod advice;
mod cli;
mod connect;
mod drill;
mod executor;
mod experiment;
mod failure;
mod findings;
mod gate;
mod live;
mod log;
mod metrics;
mod model;
mod probe;
mod realtime;
mod report;
mod scenario;
mod sim;
mod strategy;
mod units;

#[doc(hidden)]
pub use cli::command_line;
pub use metrics::{Metric, Outcome};
pub use model::RunError;
pub use scenario::{Scenario, ScenarioError};

/// Why [`simulate`] gave no outcome.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The scenario or the strategy's name is not valid, or they do not fit together.
    #[error(transparent)]
    Scenario(#[from] ScenarioError),
    /// The run was stopped because work piled up without bound.
    #[error(transparent)]
    Run(#[from] RunError),
}

/// Runs one strategy, such as `"swr+distributed-lock"` or the name of one of the scenario's variants, on the virtual clock and on this thread.
///
/// The strategy need not be listed in the scenario, and `seed` takes the place of the scenario's `seed` and `runs`.
pub fn simulate(scenario: &Scenario, strategy: &str, seed: u64) -> Result<Outcome, Error> {
    Ok(sim::simulate(&scenario.setup(strategy)?, seed, &|_| ())?)
}
