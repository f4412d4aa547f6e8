//! `herdsim capacity`.

use super::Status;
use super::options::{Changes, Jobs, Output, Strategies};
use crate::experiment::{DEFAULT_CHECKS, Range, Search};
use crate::failure::Failure;
use crate::report::capacity;
use crate::report::files::{Draft, Kind};
use crate::report::records::Records;
use crate::scenario::Selection;
use crate::units::words::listed;
use std::path::PathBuf;

/// Find the value of a field at which each strategy stops passing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim capacity concert.toml --vary events.0.requests=100..100000
  herdsim capacity concert.toml --vary database.connections=1..100 --check \"worst_p99 < 1s\"
  herdsim capacity concert.toml --vary keys.seats.query=10ms..5s --strategy coalescing")]
pub struct Arguments {
    /// A scenario file
    scenario: PathBuf,
    /// The field and the range to search: numbers, durations or shares
    #[arg(long, value_name = "FIELD=LOW..HIGH")]
    vary: Range,
    /// What passing means [default: "error_rate < 1%" and "bad_seconds == 0"]
    #[arg(long, value_name = "[STRATEGY:] CHECK")]
    check: Vec<String>,
    #[command(flatten)]
    strategies: Strategies,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let Self { scenario, vary, check, strategies, changes, jobs, output } = self;
        let selection = Selection { without_gate: true, ..strategies.selection(&check) };
        let source = changes.read(&scenario)?.with_popularity_held(&selection);
        let searches = Search::plan(&source, &selection, &vary)?;
        let path = output.out.join(&source.name).join("capacity.csv");
        let mut file = Draft::open(path.clone(), Kind::Table("outcome"))?;

        let mut found = Vec::new();
        let count = searches.len() as u64;
        jobs.workers(&output)?.map_in_order(count, searches.into_iter().map(Ok), Search::run, |capacity| {
            found.push(capacity);
            Ok(())
        })?;
        let rows = || found.iter().map(|capacity| capacity::values(&source.name, &vary, capacity));
        Records::csv(&mut file, &capacity::columns())?.write_all(rows())?;
        Draft::publish([file])?;

        output.format.list(&capacity::columns(), rows())?;
        let defaults = listed(DEFAULT_CHECKS);
        let checks = if check.is_empty() {
            defaults
        } else if check.iter().all(|check| check.contains(':')) {
            format!("{}; for the others, {defaults}", listed(check))
        } else {
            listed(check)
        };
        output.show(capacity::blocks(&source.name, &vary, &checks, &found), &path)?;
        Ok(Status::Done)
    }
}
