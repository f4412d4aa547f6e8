//! `herdsim sweep`.

use super::Status;
use super::options::{Changes, Jobs, Output, Strategies};
use crate::experiment::{Axis, Grid, Shard};
use crate::failure::Failure;
use crate::report::files::{Draft, Kind};
use crate::report::html;
use crate::report::records::Records;
use crate::report::sweep::{self, Digest};
use crate::scenario::Selection;
use itertools::Itertools;
use std::io::Write;
use std::path::PathBuf;

/// Simulate every combination of some fields' values
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim sweep concert.toml --vary database.connections=25,50,100,200
  herdsim sweep concert.toml --vary keys.seats.query=50ms,200ms,1s --vary servers.count=5,20,80
  herdsim sweep concert.toml --vary clients.count=1e4,1e5,1e6 --shard 2/3 --out shard-2")]
pub struct Arguments {
    /// A scenario file
    scenario: PathBuf,
    /// A field and its values; repeat it for a grid
    #[arg(long, value_name = "FIELD=A,B,C", required = true)]
    vary: Vec<Axis>,
    /// Run only slice K of N; give each slice its own --out
    #[arg(long, value_name = "K/N", default_value = "1/1")]
    shard: Shard,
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
        let Self { scenario: path, vary, shard, strategies, changes, jobs, output } = self;
        let selection = Selection { without_gate: true, ..strategies.selection(&[]) };
        let mut options =
            vary.iter().map(|axis| ("vary", format!("{}={}", axis.field, axis.values.join(",")))).collect_vec();
        options.extend((shard.of > 1).then(|| ("shard", format!("{}/{}", shard.number, shard.of))));
        options.push(("out", output.out.display().to_string()));
        let command = changes.command("sweep", std::slice::from_ref(&path), &selection, &options);
        let grid = Grid::new(changes.read(&path)?.with_popularity_held(&selection), selection, vary, shard)?;
        let first = grid.scenario(0)?;

        let folder = output.out.join(first.name());
        let (mut rows_file, mut page) = (
            Draft::open(folder.join("sweep.csv"), Kind::Table("seed"))?,
            Draft::open(folder.join("sweep.html"), Kind::Page)?,
        );
        let columns = sweep::columns(&grid);
        let (mut rows, mut printed) = (Records::csv(&mut rows_file, &columns)?, output.format.records(&columns)?);
        let mut digest = Digest::default();
        grid.run(&jobs.workers(&output)?, |point, row| {
            let values = sweep::values(&grid, point, &row);
            rows.write(&values)?;
            printed.iter_mut().try_for_each(|printed| printed.write(&values))?;
            let is_last = row.seed + 1 == first.seeds().end;
            digest.add(point, row, is_last);
            Ok(())
        })?;
        rows.finish()?;
        page.write_all(html::sweep_report(&first, &grid, &digest, &command).as_bytes())?;
        Draft::publish([page, rows_file])?;

        printed.map_or(Ok(()), Records::finish)?;
        if output.has_report() {
            let blocks = sweep::introduction(&first, &grid).into_iter().chain(digest.blocks(&grid));
            output.show(blocks.collect(), &folder.join("sweep.html"))?;
        }
        Ok(Status::Done)
    }
}
