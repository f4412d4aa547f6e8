//! `herdsim run`.

use super::Status;
use super::options::{Changes, Gate, Jobs, Output, Strategies};
use super::session::Session;
use crate::experiment::Trial;
use crate::failure::Failure;
use crate::metrics::Mode;
use std::path::PathBuf;

/// Simulate scenarios under each strategy, and compare the results
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim run concert.toml
  herdsim run concert.toml --strategy none,swr --set clients.count=100000 --runs 10
  herdsim run concert.toml --check \"swr: p99 < 300ms\" --baseline baseline/concert/summary.csv")]
pub struct Arguments {
    /// Scenario files; `herdsim init` writes one
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    strategies: Strategies,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    gate: Gate,
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let Self { scenarios, strategies, changes, jobs, output, gate } = &self;
        let selection = strategies.selection(&gate.check);
        let session = Session { paths: scenarios, changes, selection, gate, output, options: Vec::new() };
        let (plans, pool) = (session.plan(|_| Ok(Mode::default()))?, jobs.pool(output)?);
        session.conduct(&plans, |scenario, accept| Trial::simulate_all(scenario, &pool, |run| accept(run, None)))
    }
}
