//! `herdsim compare`.

use super::Status;
use super::console::note;
use super::options::{Comparing, Format, keep_apart};
use crate::failure::Failure;
use crate::gate::{Comparison, compare, read_summary};
use crate::metrics::Metric;
use crate::report::files::Draft;
use crate::report::ranking::Ranking;
use crate::report::records::{comparison_columns, comparison_values, summary_columns, summary_values};
use crate::report::{junit, terminal, verdicts};
use crate::strategy::Strategy;
use std::io::Write;
use std::path::PathBuf;

/// Judge a summary against a baseline, or rank the strategies of one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim compare baseline/concert/summary.csv results/concert/summary.csv
  herdsim compare current.csv proposed.csv --pair mutex=swr --tolerance 20%
  herdsim compare results/concert/summary.csv --sort worst_p99")]
pub struct Arguments {
    /// The baseline's summary.csv; alone, the summary to rank
    #[arg(value_name = "BASELINE.csv")]
    baseline: PathBuf,
    /// The summary.csv to judge
    #[arg(value_name = "CURRENT.csv")]
    current: Option<PathBuf>,
    /// With one file: rank by this metric first
    #[arg(long, value_name = "METRIC", conflicts_with = "current", value_parser = |name: &str| name.trim_end_matches("_ms").parse::<Metric>())]
    sort: Option<Metric>,
    /// With two files: the strategies that were run, so that others may be missing
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "current")]
    strategy: Option<Vec<Strategy>>,
    #[command(flatten)]
    comparing: Comparing,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let Self { baseline, current, sort, strategy, comparing, format } = self;
        let before = read_summary(&baseline).map_err(Failure::Input)?;
        let Some(current) = current else {
            if comparing.junit.is_some() || !comparing.pair.is_empty() {
                return Err(Failure::Input("--pair and --junit need two files: BASELINE.csv CURRENT.csv".into()));
            }
            let ranking = Ranking::new(&before, sort);
            if format.is_for_people() {
                format.show(&ranking.blocks())?;
            }
            format.list(&summary_columns(), ranking.rows().map(summary_values))?;
            return Ok(Status::Done);
        };
        let after = read_summary(&current).map_err(Failure::Input)?;
        let comparisons = compare(&before, &after, &comparing.matching(strategy)).map_err(Failure::Input)?;
        keep_apart(comparing.junit.clone(), [&baseline, &current])?;
        if let Some(mut file) = comparing.junit.map(Draft::open).transpose()? {
            file.write_all(junit::render(&[], &comparisons).as_bytes())?;
            Draft::publish([file])?;
        }
        format.list(&comparison_columns(), comparisons.iter().flat_map(comparison_values))?;
        let failed = comparisons.iter().any(Comparison::failed);
        match format.is_for_people() {
            true => format.show(&verdicts::baseline(&comparisons, comparing.tolerance))?,
            false if failed => note(&terminal::render(&verdicts::baseline(&comparisons, comparing.tolerance)[..1])),
            false => {}
        }
        Ok(if failed { Status::GateFailed } else { Status::Done })
    }
}
