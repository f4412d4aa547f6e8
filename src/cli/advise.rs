//! `herdsim advise`.

use super::Status;
use super::console::note;
use super::options::{Changes, Jobs, Output};
use crate::advice::{Bounds, Brief, Candidate, FIELD_STEPS, Objections, Today, excludable};
use crate::experiment::Contender;
use crate::failure::Failure;
use crate::findings::Pick;
use crate::gate::Check;
use crate::report::advice::files::{AdviceFiles, PAGE, SCENARIO};
use crate::report::advice::{self, Report};
use crate::report::files::keep_apart;
use crate::report::{Block, html, terminal};
use crate::scenario::{Scenario, Selection};
use crate::strategy::{Techniques, identity};
use crate::units::Time;
use crate::units::words::{quoted, unknown};
use itertools::Itertools;
use std::cell::RefCell;
use std::path::PathBuf;

/// Find the steps that take today's strategy through a scenario's likely faults
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim advise concert.toml
  herdsim advise shop.toml --from caffeine --max-stale 30s --check 'error_rate < 0.1%'
  herdsim run results/shop-advice/faults/*.toml")]
pub struct Arguments {
    /// A scenario file
    scenario: PathBuf,
    /// Today's strategy, preset or variant [default: the scenario's first]
    #[arg(long, value_name = "STRATEGY")]
    from: Option<String>,
    /// How long an expired or changed value may be served [default: its key's TTL]
    #[arg(long, value_name = "DURATION")]
    max_stale: Option<Time>,
    /// A check that the advice must hold in calm and as written, such as "p99 < 300ms"
    #[arg(long, value_name = "CHECK")]
    check: Vec<String>,
    /// Rule out techniques, or local-tier, tier-notices, soft-invalidation, cache-timeout, retry-budget, db-timeout or db-queue
    #[arg(long, value_name = "TECHNIQUE,...", value_delimiter = ',', value_parser = step_name)]
    without: Vec<String>,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

fn step_name(text: &str) -> Result<String, String> {
    let (name, known, fields) = (identity(text), excludable(), FIELD_STEPS.map(|(name, field)| (field, name)));
    let synonyms = [&Techniques::synonyms()[..], &fields, &[("local", "local-tier")]].concat();
    if known.contains(&name.as_str()) { Ok(name) } else { Err(unknown("technique", &name, &known, &synonyms)) }
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let source = self.changes.read(&self.scenario)?;
        let scenario = source.scenario(&Selection { without_gate: true, ..Selection::default() })?;
        let (progress, output) = (|line: &str| self.output.progress(line), &self.output);
        let brief = Brief::new(self.today(&scenario)?, self.bounds(&scenario)?, &progress)?;
        let folder = output.out.join(format!("{}-advice", scenario.name()));
        keep_apart(AdviceFiles::paths(&folder), [&self.scenario])?;
        let (files, workers) = (AdviceFiles::open(&folder)?, self.jobs.workers(output)?);

        let best = RefCell::new(None::<Candidate>);
        let found = brief.advise(&workers, runs_pick, &|better| *best.borrow_mut() = Some(better.clone()));
        if let (Err(Failure::Interrupted { .. }), Some(best)) = (&found, best.take()) {
            note(&terminal::render(&advice::unconfirmed(&brief, &best)));
        }
        let advice = found?;
        if !advice.objections.failed_checks.is_empty() {
            note(&terminal::render(&unmet(&advice.objections)));
            return Ok(Status::GateFailed);
        }
        let report =
            Report { brief: &brief, advice: &advice, scenario_path: folder.join(SCENARIO).display().to_string() };
        files.publish(&report, &html::advice_report(&report, &self.command()))?;
        output.format.list(&advice::columns(), report.values())?;
        output.show(report.blocks(), &folder.join(PAGE))?;
        Ok(Status::Done)
    }

    fn today<'a>(&self, scenario: &'a Scenario) -> Result<Today<'a>, Failure> {
        let setup = self.from.as_ref().map_or(Ok(scenario.setups[0].clone()), |name| scenario.setup(name));
        Ok(Today::new(
            scenario,
            setup.map_err(|error| Failure::Input(error.to_string().replace("--strategy", "--from")))?,
        ))
    }

    fn bounds(&self, scenario: &Scenario) -> Result<Bounds, Failure> {
        let parse = |text: &String| {
            let check =
                Check::parse(text.trim().strip_prefix("advised:").unwrap_or(text), &scenario.plain.group_names());
            check.map_err(|cause| Failure::Input(format!("--check {}: {cause}", quoted(text))))
        };
        Ok(Bounds {
            max_stale: self.max_stale,
            without: self.without.clone(),
            checks: self.check.iter().map(parse).try_collect()?,
        })
    }

    fn command(&self) -> String {
        let single = [("from", self.from.clone()), ("max-stale", self.max_stale.map(|most| most.to_string()))];
        let single = single.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
        let without = self.without.iter().map(|name| ("without", name.clone()));
        let selection = Selection { checks: self.check.clone(), ..Selection::default() };
        self.changes.command(
            "advise",
            std::slice::from_ref(&self.scenario),
            &selection,
            &single.chain(without).collect_vec(),
        )
    }
}

fn runs_pick(all: &[Contender]) -> Option<String> {
    Pick::among(all).filter(Pick::had_rivals).map(|pick| pick.leaders[0].label.clone())
}

fn unmet(objections: &Objections) -> [Block; 2] {
    let misses = objections.failed_checks.iter().map(|(fault, judged)| {
        let check = &judged.rule.check;
        format!("`{check}`: the nearest had {} in {}.", check.metric.show(judged.measured), fault.name())
    });
    let heading = "No strategy that was tried holds every check without harm, so nothing is advised.";
    [Block::Heading(heading.into()), Block::Bullets(misses.collect())]
}
