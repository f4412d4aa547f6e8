//! `herdsim run`.

use super::Status;
use super::options::{Changes, Gate, Jobs, Output, Strategies};
use super::session::{Accept, Backend, Session};
use crate::experiment::{Trial, Workers};
use crate::failure::Failure;
use crate::metrics::{Mode, Row};
use crate::scenario::Scenario;
use std::path::PathBuf;

/// Simulate scenarios under each strategy, and compare the results
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim run concert.toml
  herdsim run concert.toml --strategy swr,distributed-lock --set clients.count=100000 --runs 10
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
        let session =
            Session { subcommand: "run", paths: scenarios, changes, selection, gate, output, options: Vec::new() };
        session.conduct(jobs.workers(output))
    }
}

impl Backend for Workers {
    fn mode(&self, _: &Scenario) -> Result<Mode, Failure> {
        Ok(Mode::default())
    }

    fn measure(&self, scenario: &Scenario, accept: Accept) -> Result<(), Failure> {
        Trial::simulate_all(scenario, self, |run| accept(run, None))
    }

    fn more_runs(&self, scenario: &Scenario, strategy: &str, count: usize) -> Result<Vec<Row>, Failure> {
        let setup = scenario.setup(strategy)?;
        let trials = (scenario.seeds().end..).take(count).map(|seed| Ok(Trial::new(scenario, &setup, seed)));
        let mut rows = Vec::new();
        self.map_in_order(count as u64, trials, Trial::summarise, |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }
}
