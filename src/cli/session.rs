//! What `run`, `live` and `probe` share: check the input, make the runs, write the files, report, and judge.

use super::Status;
use super::console::note;
use super::options::{Changes, Gate, Output, keep_apart};
use crate::experiment::{Results, Run};
use crate::failure::Failure;
use crate::gate::{Comparison, Judgement, Matching, Standing, compare, read_summary};
use crate::metrics::{Mode, Row, Summary};
use crate::report::files::Draft;
use crate::report::records::{summary_columns, summary_values};
use crate::report::run_files::{self, RunFiles};
use crate::report::{self, Block, html, junit, terminal, verdicts};
use crate::scenario::{Scenario, Selection};
use crate::units::words::quoted;
use itertools::Itertools;
use std::io::Write;
use std::{path::PathBuf, sync::Arc};

/// Takes a finished run, and the simulator's prediction for it if it was a real one.
pub type Accept<'a> = &'a mut dyn FnMut(Run, Option<Summary>) -> Result<(), Failure>;

pub struct Session<'a> {
    pub paths: &'a [PathBuf],
    pub changes: &'a Changes,
    pub selection: Selection,
    pub gate: &'a Gate,
    pub output: &'a Output,
    /// The subcommand's own options, for the command that reproduces the results.
    pub options: Vec<(&'static str, String)>,
}

/// A scenario, and how it will be measured.
pub struct Plan {
    pub scenario: Arc<Scenario>,
    pub mode: Mode,
}

struct Baseline {
    rows: Vec<Row>,
    matching: Matching,
}

impl Session<'_> {
    /// `mode` refuses what the back end cannot do, and says what it cannot measure.
    pub fn plan(&self, mode: impl Fn(&Scenario) -> Result<Mode, Failure>) -> Result<Vec<Plan>, Failure> {
        let plan = |path: &PathBuf| {
            let scenario = self.changes.read(path)?.scenario(&self.selection)?;
            let mode = mode(&scenario)?;
            let checks = scenario.rules.iter().filter(|rule| !rule.skipped).map(|rule| &rule.check).collect_vec();
            if let Some(check) = checks.iter().find(|check| mode.unmeasured.contains(&check.metric)) {
                let (mode, metric) = (mode.name.unwrap_or("run"), check.metric.name());
                return Err(Failure::Input(format!(
                    "the check \"{check}\" cannot be judged: {mode} cannot measure `{metric}` here"
                )));
            }
            if !checks.is_empty() || !self.gate.baseline.is_empty() {
                scenario.refuse_idle_gate()?;
            }
            Ok(Plan { scenario: scenario.into(), mode })
        };
        let plans: Vec<Plan> = self.paths.iter().map(plan).try_collect()?;
        if let Some(name) =
            plans.iter().map(|plan| plan.scenario.name()).duplicates_by(|name| name.to_lowercase()).next()
        {
            return Err(Failure::Input(format!(
                "two scenarios are named {}, and would share a folder: rename one",
                quoted(name)
            )));
        }
        let files = plans.iter().flat_map(|plan| run_files::NAMES.map(|name| self.folder(plan).join(name)));
        keep_apart(files.chain(self.gate.comparing.junit.clone()), self.paths.iter().chain(&self.gate.baseline))?;
        Ok(plans)
    }

    fn folder(&self, Plan { scenario, mode }: &Plan) -> PathBuf {
        self.output.out.join([scenario.name()].into_iter().chain(mode.name).join("-"))
    }

    fn read_baseline(&self, plans: &[Plan]) -> Result<Option<Baseline>, Failure> {
        if self.gate.baseline.is_empty() {
            let refusal = Failure::Input("--pair compares with a baseline: add --baseline SUMMARY.csv".into());
            return if self.gate.comparing.pair.is_empty() { Ok(None) } else { Err(refusal) };
        }
        let rows: Vec<Row> = self
            .gate
            .baseline
            .iter()
            .map(|path| read_summary(path))
            .flatten_ok()
            .try_collect()
            .map_err(Failure::Input)?;
        if let Some(row) = rows.iter().duplicates_by(|row| (&row.scenario, &row.strategy, row.seed)).next() {
            return Err(Failure::Input(format!(
                "two baselines hold the same run of {}: give only one",
                quoted(&row.scenario)
            )));
        }
        let baseline = Baseline { rows, matching: self.gate.comparing.matching(self.selection.strategies.clone()) };
        // Matching needs only the names, so a baseline that does not fit is refused before the long work.
        let names = plans.iter().flat_map(|Plan { scenario, .. }| {
            let labels = self
                .selection
                .label
                .clone()
                .map_or_else(|| scenario.strategies().map(String::from).collect(), |label| vec![label]);
            labels.into_iter().map(|strategy| Row {
                scenario: scenario.name().into(),
                strategy,
                seed: 0,
                summary: Summary::default(),
            })
        });
        baseline.compare(&names.collect_vec())?;
        Ok(Some(baseline))
    }

    /// `measure` makes one scenario's runs, in the order of `summary.csv`.
    pub fn conduct(
        &self,
        plans: &[Plan],
        mut measure: impl FnMut(&Arc<Scenario>, Accept) -> Result<(), Failure>,
    ) -> Result<Status, Failure> {
        let baseline = self.read_baseline(plans)?;
        let junit_file = self.gate.comparing.junit.clone().map(Draft::open).transpose()?;
        let (mut all_rows, mut all_checks, mut comparisons) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (plan, path)) in plans.iter().zip(self.paths).enumerate() {
            let mut files = RunFiles::open(&self.folder(plan))?;
            let mut results = Results::new(plan.scenario.clone(), plan.mode.clone());
            measure(&plan.scenario, &mut |run, predicted| {
                files.add(&results, &run)?;
                results.add(run, predicted);
                Ok(())
            })?;

            let rows = results.rows().cloned().collect_vec();
            let judgements = plan.scenario.rules.iter().map(|rule| rule.judge(&rows)).collect_vec();
            let own = baseline.as_ref().and_then(|baseline| baseline.of_one_scenario(&rows, plans.len() > 1));
            let command = self.changes.command(plan.mode.name.unwrap_or("run"), path, &self.selection, &self.options);
            files.publish(
                &results,
                &html::run_report(&results, &self.verdicts(&judgements, &own.unwrap_or_default()), &command),
            )?;

            // The baseline is judged once, over all the scenarios, and shown below the last.
            all_rows.extend(rows);
            if let Some(baseline) = baseline.as_ref().filter(|_| index + 1 == plans.len()) {
                comparisons = baseline.compare(&all_rows)?;
            }
            if index > 0 && self.output.has_report() {
                super::print(b"\n")?;
            }
            self.report(plan, &results, &judgements, &comparisons)?;
            all_checks.push((plan.scenario.name().to_string(), judgements));
        }

        if let Some(mut file) = junit_file {
            file.write_all(junit::render(&all_checks, &comparisons).as_bytes())?;
            Draft::publish([file])?;
        }
        self.output.format.list(&summary_columns(), all_rows.iter().map(summary_values))?;
        let failed = any_failed(all_checks.iter().flat_map(|(_, judgements)| judgements), &comparisons);
        Ok(if failed { Status::GateFailed } else { Status::Done })
    }

    fn verdicts(&self, judgements: &[Judgement], comparisons: &[Comparison]) -> Vec<Block> {
        let baseline =
            (!comparisons.is_empty()).then(|| verdicts::baseline(comparisons, self.gate.comparing.tolerance));
        verdicts::checks(judgements).into_iter().chain(baseline.into_iter().flatten()).collect()
    }

    /// Without a report on standard output, the gate's results go to standard error.
    fn report(
        &self,
        plan: &Plan,
        results: &Results,
        judgements: &[Judgement],
        comparisons: &[Comparison],
    ) -> Result<(), Failure> {
        let gate = self.verdicts(judgements, comparisons);
        if self.output.has_report() {
            let blocks = report::results::blocks(results).into_iter().chain(gate).collect();
            return self.output.show(blocks, &self.folder(plan).join("report.html"));
        }
        if !gate.is_empty() && (!self.output.quiet || any_failed(judgements, comparisons)) {
            let title = Block::Title(plan.scenario.name().into());
            note(&terminal::render(&[title].into_iter().chain(gate).collect_vec()));
        }
        Ok(())
    }
}

fn any_failed<'a>(judgements: impl IntoIterator<Item = &'a Judgement>, comparisons: &[Comparison]) -> bool {
    judgements.into_iter().any(|judgement| judgement.standing == Standing::Failed)
        || comparisons.iter().any(Comparison::failed)
}

impl Baseline {
    fn compare(&self, current: &[Row]) -> Result<Vec<Comparison>, Failure> {
        compare(&self.rows, current, &self.matching).map_err(Failure::Input)
    }

    /// The part of the comparison that belongs in one scenario's page.
    fn of_one_scenario(&self, current: &[Row], among_several: bool) -> Option<Vec<Comparison>> {
        let own =
            self.rows.iter().filter(|row| !among_several || row.scenario == current[0].scenario).cloned().collect_vec();
        compare(&own, current, &self.matching).ok()
    }
}
