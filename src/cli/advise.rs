//! `herdsim advise`.

use super::Status;
use super::options::{Changes, Jobs, Output};
use crate::advice::{Adviser, Bounds, WITHOUT};
use crate::failure::Failure;
use crate::report::advice_files::{AdviceFiles, PAGE};
use crate::report::files::keep_apart;
use crate::report::{advice, html};
use crate::scenario::Selection;
use crate::strategy::{Techniques, identity};
use crate::units::Time;
use crate::units::words::unknown;
use itertools::Itertools;
use std::path::PathBuf;

/// Find the simplest defence that best survives a scenario's likely faults
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim advise concert.toml
  herdsim advise shop.toml --max-stale 30s --without distributed-lock,local-tier
  herdsim run results/shop-advice/faults/*.toml")]
pub struct Arguments {
    /// A scenario file
    scenario: PathBuf,
    /// How far past its TTL an answer may be [default: its key's TTL]
    #[arg(long, value_name = "DURATION")]
    max_stale: Option<Time>,
    /// Rule out techniques, or local-tier, retry-budget, db-timeout or db-queue
    #[arg(long, value_name = "TECHNIQUE,...", value_delimiter = ',', value_parser = ingredient)]
    without: Vec<String>,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

fn ingredient(text: &str) -> Result<String, String> {
    let (name, known) = (identity(text), [Techniques::NAMES, &WITHOUT.map(|(name, _)| name)].concat());
    let fields = WITHOUT.map(|(name, field)| (field, name));
    let synonyms = [&Techniques::synonyms()[..], &fields, &[("local", "local-tier")]].concat();
    if known.contains(&name.as_str()) { Ok(name) } else { Err(unknown("technique", &name, &known, &synonyms)) }
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let Self { scenario: path, max_stale, without, changes, jobs, output } = self;
        let scenario = changes.read(&path)?.scenario(&Selection { without_gate: true, ..Selection::default() })?;
        let folder = output.out.join(format!("{}-advice", scenario.name()));
        keep_apart(AdviceFiles::paths(&folder), [&path])?;
        let files = AdviceFiles::open(&folder)?;

        let bounds = Bounds { max_stale, without: without.into_iter().unique().collect() };
        let (workers, progress) = (jobs.workers(&output)?, |line: &str| output.progress(line));
        let advice =
            Adviser { scenario: &scenario, bounds: &bounds, workers: &workers, progress: &progress }.advise()?;

        let stale = max_stale.map(|most| ("max-stale", most.to_string()));
        let options =
            stale.into_iter().chain(bounds.without.iter().map(|name| ("without", name.clone()))).collect_vec();
        let command = changes.command("advise", &[path], &Selection::default(), &options);
        let blocks = advice::blocks(&scenario, &bounds, &advice);
        files.publish(&scenario, &advice, &html::advice_report(&scenario, &advice, &blocks, &command))?;
        output.format.list(&advice::columns(), advice::values(&advice))?;
        output.show(blocks, &folder.join(PAGE))?;
        Ok(Status::Done)
    }
}
