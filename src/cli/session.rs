//! What `run`, `live` and `probe` share: check the input, make the runs, write the files, report, and judge.

use super::console::{Format, note};
use super::options::{Changes, Gate, Output};
use super::{Status, ending};
use crate::experiment::{Results, Run};
use crate::failure::Failure;
use crate::gate::{Comparison, Pairing, Standing, Verdict, pair_up, read_summary};
use crate::metrics::{Metric, Mode, Row, Summary};
use crate::report::files::{Draft, Kind, keep_apart};
use crate::report::records::{summary_columns, summary_values};
use crate::report::run_files::{self, RunFiles};
use crate::report::{self, Block, Tone, html, terminal, verdicts};
use crate::scenario::{DEFAULT_LABEL, Scenario, Selection};
use crate::units::text::escaped;
use crate::units::words::quoted;
use itertools::Itertools;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Takes a finished run, and the simulator's prediction for it if it was a real one.
pub type Accept<'a> = &'a mut dyn FnMut(Run, Option<Summary>) -> Result<(), Failure>;

/// What makes a session's runs.
pub trait Backend {
    /// Refuses what it cannot do, and says what it cannot measure.
    fn mode(&self, scenario: &Scenario) -> Result<Mode, Failure>;

    /// Makes one scenario's runs, in the order of `summary.csv`.
    fn measure(&self, scenario: &Scenario, accept: Accept) -> Result<(), Failure>;

    /// Runs a strategy on further seeds, if that is cheap.
    fn more_runs(&self, _scenario: &Scenario, _strategy: &str, _count: usize) -> Result<Vec<Row>, Failure> {
        Ok(Vec::new())
    }
}

pub struct Session<'a> {
    pub subcommand: &'static str,
    pub paths: &'a [PathBuf],
    pub changes: &'a Changes,
    pub selection: Selection,
    pub gate: &'a Gate,
    pub output: &'a Output,
    /// The subcommand's own options, for the command that reproduces the results.
    pub options: Vec<(&'static str, String)>,
}

/// A scenario, and how it will be measured.
struct Plan<'a> {
    path: &'a PathBuf,
    scenario: Arc<Scenario>,
    mode: Mode,
}

impl Session<'_> {
    /// It takes the back end's error too, so that no way of failing leaves a page that says the gate passed.
    pub fn conduct(&self, backend: Result<impl Backend, Failure>) -> Result<Status, Failure> {
        let status = backend.and_then(|backend| self.run_all(&backend));
        if let Err(failure @ (Failure::Input(_) | Failure::Run(_))) = &status {
            for path in self.paths {
                ending::withdraw_page(&self.folder(path).join(run_files::PAGE), &failure.to_string());
            }
        }
        status
    }

    fn folder(&self, scenario: &Path) -> PathBuf {
        let name = scenario.file_stem().unwrap_or_default().to_string_lossy();
        let mode = (self.subcommand != "run").then_some(self.subcommand);
        let label = self.selection.label.as_deref().filter(|&label| label != DEFAULT_LABEL).map(escaped);
        self.output.out.join([Some(&*name), mode, label.as_deref()].into_iter().flatten().join("-"))
    }

    fn plan<'a>(&self, path: &'a PathBuf, backend: &impl Backend) -> Result<Plan<'a>, Failure> {
        let selection = Selection { has_baseline: !self.gate.baseline.is_empty(), ..self.selection.clone() };
        let scenario = self.changes.read(path)?.scenario(&selection)?;
        let mode = backend.mode(&scenario)?;
        let checks = scenario.rules.iter().filter(|rule| !rule.skipped).map(|rule| &rule.check).collect_vec();
        if let Some(check) = checks.iter().find(|check| mode.unmeasured.contains(&check.metric)) {
            let (mode, metric) = (self.subcommand, check.metric.name());
            return Err(Failure::Input(format!(
                "the check \"{check}\" cannot be judged: {mode} cannot measure `{metric}` here"
            )));
        }
        if !checks.is_empty() || !self.gate.baseline.is_empty() {
            scenario.refuse_idle_gate()?;
        }
        Ok(Plan { path, scenario: scenario.into(), mode })
    }

    /// Refuses, before the long work, results that could not be written or would mean nothing.
    fn check_outputs(&self, plans: &[Plan]) -> Result<(), Failure> {
        if let Some(name) =
            plans.iter().map(|plan| plan.scenario.name()).duplicates_by(|name| name.to_lowercase()).next()
        {
            let name = quoted(name);
            return Err(Failure::Input(format!(
                "two scenarios are named {name}, and would share a folder: rename one"
            )));
        }
        let files = plans.iter().flat_map(|plan| run_files::FILES.map(|(name, _)| self.folder(plan.path).join(name)));
        keep_apart(files.chain(self.gate.comparing.junit.clone()), self.paths.iter().chain(&self.gate.baseline))?;
        if let Some(path) = &self.gate.comparing.junit {
            Draft::open(path.clone(), Kind::Junit)?;
            if self.gate.baseline.is_empty() && plans.iter().all(|plan| plan.scenario.rules.is_empty()) {
                return Err(Failure::Input(
                    "--junit would report a gate that judges nothing: add a [gate], a --check or a --baseline".into(),
                ));
            }
        }
        Ok(())
    }

    fn read_baseline(&self) -> Result<Vec<Row>, Failure> {
        if self.gate.baseline.is_empty() && !self.gate.comparing.pair.is_empty() {
            return Err(Failure::Input("--pair compares with a baseline: add --baseline SUMMARY.csv".into()));
        }
        let rows = self.gate.baseline.iter().map(|path| read_summary(path)).flatten_ok();
        let rows: Vec<Row> = rows.try_collect().map_err(Failure::Input)?;
        if let Some(row) = rows.iter().duplicates_by(|row| (&row.scenario, &row.strategy, row.seed)).next() {
            let name = quoted(&row.scenario);
            return Err(Failure::Input(format!("two baselines hold the same run of {name}: give only one")));
        }
        Ok(rows)
    }

    fn pairings<'a>(&self, baseline: &'a [Row], plans: &[Plan]) -> Result<Vec<Pairing<'a>>, Failure> {
        if baseline.is_empty() {
            return Ok(Vec::new());
        }
        let names =
            plans.iter().flat_map(|Plan { scenario, .. }| scenario.strategies().map(|name| (scenario.name(), name)));
        let matching = self.gate.comparing.matching(self.selection.strategies.clone());
        pair_up(baseline, &names.collect_vec(), &matching).map_err(Failure::Input)
    }

    fn run_all(&self, backend: &impl Backend) -> Result<Status, Failure> {
        let plans: Vec<Plan> = self.paths.iter().map(|path| self.plan(path, backend)).try_collect()?;
        self.check_outputs(&plans)?;
        let baseline = self.read_baseline()?;
        let pairings = self.pairings(&baseline, &plans)?;
        let did_not_run = |pairing: &&Pairing| plans.iter().all(|plan| plan.scenario.name() != pairing.scenario);
        let absent = pairings.iter().filter(did_not_run).map(|pairing| pairing.compare(&[], &[])).collect_vec();

        let (mut all_rows, mut verdicts) = (Vec::new(), Vec::new());
        for (index, plan) in plans.iter().enumerate() {
            let mut files = RunFiles::open(&self.folder(plan.path))?;
            let mut results = Results::new(plan.scenario.clone(), plan.mode.clone());
            backend.measure(&plan.scenario, &mut |run, predicted| {
                files.add(&results, &run)?;
                results.add(run, predicted);
                Ok(())
            })?;

            let rows = results.rows().cloned().collect_vec();
            let own = pairings.iter().filter(|pairing| pairing.scenario == plan.scenario.name());
            let mut verdict = Verdict {
                checks: plan.scenario.rules.iter().map(|rule| rule.judge(&rows)).collect(),
                comparisons: own.map(|pairing| compare(pairing, &rows, &plan.scenario, backend)).try_collect()?,
            };
            // A scenario that is missing has no page of its own, so it fails every other.
            let mut on_page = verdict.clone();
            on_page.comparisons.extend(absent.iter().cloned());
            let page = html::run_report(
                &results,
                &on_page,
                self.gate.comparing.tolerance,
                &self.command(plan),
                self.advise(plan, &results).as_deref(),
            );
            files.publish(&rows, &page)?;

            if index + 1 == plans.len() {
                verdict = on_page;
            }
            if index > 0 && self.output.has_report() {
                super::print(b"\n")?;
            }
            self.report(plan, &results, &verdict)?;
            all_rows.extend(rows);
            verdicts.push((plan.scenario.name().to_string(), verdict));
        }
        self.output.format.list(&summary_columns(), all_rows.iter().map(summary_values))?;
        ending::conclude(&verdicts, self.gate.comparing.junit.as_ref())
    }

    /// The command that gives a page's results and verdict again.
    fn command(&self, plan: &Plan) -> String {
        // Without the other scenarios, their baselines would be missing.
        let paths = if self.gate.baseline.is_empty() { std::slice::from_ref(plan.path) } else { self.paths };
        let options = [self.gate.baseline_options(self.output), self.options.clone()].concat();
        self.changes.command(self.subcommand, paths, &self.selection, &options)
    }

    /// The command to suggest, if a strategy had trouble.
    fn advise(&self, plan: &Plan, results: &Results) -> Option<String> {
        let has_trouble = results.contenders.iter().any(|contender| contender.highest(Metric::BadSeconds) > 0.0);
        let command = || self.changes.command("advise", std::slice::from_ref(plan.path), &Selection::default(), &[]);
        (self.subcommand == "run" && has_trouble).then(command)
    }

    fn point_to_advice(&self, plan: &Plan, results: &Results) -> Result<(), Failure> {
        if let Some(command) = self.advise(plan, results).filter(|_| self.output.format == Format::Table) {
            // It is not wrapped, so that it can be copied.
            let line = (format!("To search for a defence: {command}"), Tone::Plain);
            self.output.format.show(&[Block::Drawing(vec![line])])?;
        }
        Ok(())
    }

    /// Without a report on standard output, the gate's tables go to standard error.
    fn report(&self, plan: &Plan, results: &Results, verdict: &Verdict) -> Result<(), Failure> {
        let gate = verdicts::blocks(verdict, self.gate.comparing.tolerance);
        if self.output.has_report() {
            let blocks = report::results::blocks(results).into_iter().chain(gate).collect();
            self.output.show(blocks, &self.folder(plan.path).join(run_files::PAGE))?;
            return self.point_to_advice(plan, results);
        }
        let has_news =
            verdict.standing() != Some(Standing::Passed) || verdict.comparisons.iter().any(Comparison::is_unclear);
        if verdict.standing().is_some() && (has_news || !self.output.quiet) {
            let title = Block::Title(plan.scenario.name().into());
            note(&(terminal::render(&[title].into_iter().chain(gate).collect_vec()) + "\n"));
        }
        Ok(())
    }
}

/// Where too few runs leave a regression in doubt, it asks for more.
fn compare(
    pairing: &Pairing,
    rows: &[Row],
    scenario: &Scenario,
    backend: &impl Backend,
) -> Result<Comparison, Failure> {
    let runs = rows.iter().filter(|row| pairing.current.as_ref() == Some(&row.strategy)).collect_vec();
    let at_first = pairing.compare(&runs, &[]);
    if at_first.runs_wanted() == 0 {
        return Ok(at_first);
    }
    match backend.more_runs(scenario, &runs[0].strategy, at_first.runs_wanted()) {
        Ok(more) => Ok(pairing.compare(&runs, &more)),
        // A further run in which work piles up is no reason to excuse the first.
        Err(Failure::Run(_)) => Ok(at_first),
        Err(failure) => Err(failure),
    }
}
