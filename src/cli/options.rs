//! The options that several subcommands share.

use super::console::{Format, note};
use crate::experiment::Workers;
use crate::failure::Failure;
use crate::gate::Matching;
use crate::report::{Block, Tone};
use crate::scenario::{Override, ScenarioError, Selection, Source};
use crate::units::words::counted;
use crate::units::{Share, Time};
use clap::Args;
use itertools::Itertools;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Overrides {
    /// Change any field, such as clients.count=100000 or keys.seats.ttl=30s
    #[arg(long, value_name = "FIELD=VALUE", value_parser = |text: &str| Override::parse("--set", text))]
    set: Vec<Override>,
}

impl Overrides {
    pub fn read(&self, path: &Path) -> Result<Source, ScenarioError> {
        Ok(self.applied_to(&Source::read(path)?))
    }

    pub fn applied_to(&self, source: &Source) -> Source {
        source.with(self.set.iter().cloned())
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.set.iter().map(|change| change.field.as_str())
    }

    /// For a report.
    pub fn options(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.set.iter().map(|change| ("set", format!("{}={}", change.field, change.shown_value())))
    }
}

/// A command as a shell would take it. Each option is a flag and its value.
pub fn spell_command<'a>(
    subcommand: &str,
    paths: &[PathBuf],
    options: impl Iterator<Item = (&'a str, String)>,
) -> String {
    let quote = |word: &str| shlex::try_quote(word).map_or(word.into(), String::from);
    let paths = paths.iter().map(|path| quote(&path.to_string_lossy()));
    let options = options.map(|(flag, value)| format!("--{flag} {}", quote(&value)));
    format!("herdsim {subcommand} {}", paths.chain(options).join(" "))
}

#[derive(Args)]
pub struct Changes {
    #[command(flatten)]
    overrides: Overrides,
    /// The first run's seed
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..), allow_negative_numbers = true)]
    seed: Option<i64>,
    /// Runs of each strategy, with consecutive seeds
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    runs: Option<u32>,
}

impl Changes {
    fn numbers(&self) -> impl Iterator<Item = (&'static str, i64)> {
        [("seed", self.seed), ("runs", self.runs.map(i64::from))]
            .into_iter()
            .filter_map(|(field, value)| Some((field, value?)))
    }

    pub fn read(&self, path: &Path) -> Result<Source, Failure> {
        let number = |(field, value): (&str, i64)| Override {
            origin: format!("--{field} {value}"),
            field: field.into(),
            value: value.to_string(),
        };
        Ok(self.overrides.read(path)?.with(self.numbers().map(number)))
    }

    /// The command that gives the same results again. It leaves out what does not change them, such as `--jobs`.
    pub fn command(
        &self,
        subcommand: &str,
        paths: &[PathBuf],
        selection: &Selection,
        own: &[(&str, String)],
    ) -> String {
        let mut options = self.overrides.options().collect_vec();
        options.extend(self.numbers().map(|(field, value)| (field, value.to_string())));
        options.extend(selection.strategies.iter().map(|strategies| ("strategy", strategies.iter().join(","))));
        options.extend(selection.label.iter().map(|label| ("label", label.clone())));
        options.extend(selection.checks.iter().map(|check| ("check", check.clone())));
        spell_command(subcommand, paths, options.into_iter().chain(own.iter().cloned()))
    }
}

#[derive(Args)]
pub struct Strategies {
    /// Run these in place of the file's list, such as none,swr+distributed-lock, or variants
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    strategy: Option<Vec<String>>,
}

impl Strategies {
    pub fn selection(&self, checks: &[String]) -> Selection {
        Selection { strategies: self.strategy.clone(), checks: checks.into(), ..Selection::default() }
    }
}

#[derive(Args)]
pub struct Jobs {
    /// Runs at a time [default: one for each core]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), allow_negative_numbers = true)]
    jobs: Option<u16>,
}

impl Jobs {
    pub fn workers(&self, output: &Output) -> Result<Workers, Failure> {
        Workers::new(self.jobs.map(usize::from), output.quiet)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Each scenario's files go in a folder under this one
    #[arg(long, value_name = "DIR", default_value = "results")]
    pub out: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,
    /// Print no progress and no table; failures still show
    #[arg(long, short)]
    pub quiet: bool,
}

impl Output {
    /// Whether a report for people goes to standard output.
    pub fn has_report(&self) -> bool {
        self.format.is_for_people() && !(self.quiet && self.format == Format::Table)
    }

    pub fn progress(&self, line: &str) {
        if !self.quiet {
            note(&format!("{line}\n"));
        }
    }

    /// Says how long runs in real time will take.
    pub fn announce(&self, runs: u64, duration: Time) {
        let total = humantime::format_duration(Time::start_of(duration.times(runs as f64).seconds_begun()).into());
        let runs = counted(runs as f64, "run", "runs");
        self.progress(&format!("This will take about {total}: {runs} of {duration} in real time."));
    }

    /// Prints a report, and in a terminal which file has more.
    pub fn show(&self, mut blocks: Vec<Block>, file: &Path) -> Result<(), Failure> {
        if self.format == Format::Table {
            blocks.push(Block::Drawing(vec![(format!("Wrote {}", file.display()), Tone::Faint)]));
        }
        if self.has_report() {
            self.format.show(&blocks)?;
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Comparing {
    /// How much worse than the baseline a metric may get
    #[arg(long, value_name = "SHARE", default_value = "10%", allow_hyphen_values = true)]
    pub tolerance: Share,
    /// Compare the baseline's strategy OLD with the current strategy NEW
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    pub pair: Vec<(String, String)>,
    /// Also write the gate's results as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(old, new)| (old.trim().into(), new.trim().into()))
        .ok_or("write OLD=NEW, such as mutex=swr")
}

impl Comparing {
    pub fn matching(&self, only: Option<Vec<String>>) -> Matching {
        Matching { tolerance: self.tolerance, pairs: self.pair.clone(), only }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Gate")]
pub struct Gate {
    /// Add a check, such as "swr: p99 < 300ms"; with no name it is for every strategy
    #[arg(long, value_name = "[STRATEGY:] CHECK")]
    pub check: Vec<String>,
    /// Fail if the results are worse than this summary; repeat it for several scenarios
    #[arg(long, value_name = "SUMMARY.csv")]
    pub baseline: Vec<PathBuf>,
    #[command(flatten)]
    pub comparing: Comparing,
}

impl Gate {
    /// The options with which a command repeats the comparison with the baseline.
    pub fn baseline_options(&self, output: &Output) -> Vec<(&'static str, String)> {
        if self.baseline.is_empty() {
            return Vec::new();
        }
        let mut options = self.baseline.iter().map(|path| ("baseline", path.display().to_string())).collect_vec();
        options.push(("tolerance", self.comparing.tolerance.into()));
        options.extend(self.comparing.pair.iter().map(|(old, new)| ("pair", format!("{old}={new}"))));
        // In another folder, the results might land on the baseline.
        options.push(("out", output.out.display().to_string()));
        options
    }
}
