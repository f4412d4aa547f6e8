//! The files of a drill: those of a run, in which each trial is a scenario, and the service as a variant.

use crate::drill::{Drill, Fit, Trial};
use crate::experiment::{Results, Run};
use crate::failure::Failure;
use crate::metrics::{Mode, Row};
use crate::report::files::{Draft, Kind};
use crate::report::run_files::{self, RunFiles};
use itertools::Itertools;
use std::io::Write;
use std::path::{Path, PathBuf};

const FIRST_LINE: &str = "# Written by herdsim drill, which replaces any file that starts with this line.";
const SERVICE: &str = "service.toml";

pub struct DrillFiles {
    run: RunFiles,
    service: Draft,
    trials: Vec<Draft>,
}

fn trial_path(folder: &Path, trial: Trial) -> PathBuf {
    folder.join("trials").join(trial.name()).with_extension("toml")
}

pub fn paths(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let names = run_files::FILES.into_iter().map(|(name, _)| name).chain([SERVICE]);
    names.map(|name| folder.join(name)).chain(Trial::ALL.map(|trial| trial_path(folder, trial)))
}

pub fn variant(fit: &Fit) -> String {
    let is_open = !fit.knows_scope && fit.preset.is_none();
    let scope = if is_open { "# If each process has its own cache, add: cache.scope = \"per-server\"\n" } else { "" };
    format!("[variants.service]\n{}{scope}", fit.lines())
}

impl DrillFiles {
    pub fn open(folder: &Path) -> Result<Self, Failure> {
        let open = |path| Draft::open(path, Kind::Marked(FIRST_LINE));
        let trials = Trial::ALL.into_iter().map(|trial| open(trial_path(folder, trial))).try_collect()?;
        Ok(Self { run: RunFiles::open(folder)?, service: open(folder.join(SERVICE))?, trials })
    }

    /// Gives the rows of `summary.csv`.
    pub fn publish(mut self, drill: &Drill, mode: &Mode, page: &str) -> Result<Vec<Row>, Failure> {
        let mut rows = Vec::new();
        for tried in &drill.tried {
            let mut results = Results::new(tried.scenario.clone().into(), mode.clone());
            let run = Run { setup: tried.scenario.setups[0].clone(), seed: 1, outcome: tried.outcome.clone() };
            self.run.add(&results, &run)?;
            results.add(run, None);
            rows.extend(results.rows().cloned());
        }
        for (draft, trial) in self.trials.iter_mut().zip(Trial::ALL) {
            write!(draft, "{FIRST_LINE}\n{}", drill.plan.text(trial))?;
        }
        let doubt = if drill.fit.differences.is_empty() { "" } else { "# It is only the nearest: see report.html.\n" };
        write!(self.service, "{FIRST_LINE}\n{doubt}{}", variant(&drill.fit))?;
        self.run.publish(&rows, page)?;
        Draft::publish(self.trials)?;
        Draft::publish([self.service])?;
        Ok(rows)
    }
}
