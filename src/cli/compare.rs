//! `herdsim compare`.

use super::console::Format;
use super::options::Comparing;
use super::{Status, ending};
use crate::failure::Failure;
use crate::gate::{Pairing, Verdict, pair_up, read_summary};
use crate::metrics::{Metric, Row};
use crate::report::files::keep_apart;
use crate::report::ranking::Ranking;
use crate::report::records::{comparison_columns, comparison_values, summary_columns, summary_values};
use crate::report::verdicts;
use crate::strategy::{Strategy, identity};
use itertools::Itertools;
use std::collections::HashMap;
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
    strategy: Option<Vec<String>>,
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
        keep_apart(comparing.junit.clone(), [&baseline, &current])?;
        // A slip in a name would excuse the very strategy that it was meant to ask for.
        let known = before.iter().chain(&after).map(|row| row.strategy.as_str()).unique().collect_vec();
        for name in strategy.iter().flatten().filter(|name| known.iter().all(|known| identity(known) != identity(name)))
        {
            Strategy::parse(name, &Default::default(), &known)
                .map_err(|cause| Failure::Input(format!("--strategy: {cause}")))?;
        }
        let groups = Row::by_strategy(&after);
        let names = groups.iter().map(|runs| (runs[0].scenario.as_str(), runs[0].strategy.as_str())).collect_vec();
        let pairings = pair_up(&before, &names, &comparing.matching(strategy)).map_err(Failure::Input)?;
        let runs: HashMap<_, _> = names.into_iter().zip(groups.iter().map(Vec::as_slice)).collect();
        let compare = |pairing: &Pairing| {
            let own = pairing.current.as_deref().map(|label| runs[&(pairing.scenario.as_str(), label)]);
            pairing.compare(own.unwrap_or_default(), &[])
        };
        let verdict = Verdict { checks: Vec::new(), comparisons: pairings.iter().map(compare).collect() };
        format.list(&comparison_columns(), verdict.comparisons.iter().flat_map(comparison_values))?;
        if format.is_for_people() {
            format.show(&verdicts::blocks(&verdict, comparing.tolerance))?;
        }
        ending::conclude(&[(current.display().to_string(), verdict)], comparing.junit.as_ref())
    }
}
