//! `herdsim validate`.

use super::console::note;
use super::options::Overrides;
use super::{Status, print};
use crate::failure::Failure;
use crate::metrics::{Gap, Untested};
use crate::scenario::{ScenarioError, Selection};
use crate::units::words::printable;
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// Check scenario files without running them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim validate scenarios/*.toml
  herdsim validate shop.toml --set servers.pool=10
  herdsim validate edge.toml --label varnish")]
pub struct Arguments {
    /// Scenario files
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Read [gate] as a probe with this label would
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let selection = Selection { label: self.label, ..Selection::default() };
        let mut errors = Vec::new();
        for path in &self.scenarios {
            match check(path, &self.overrides, &selection) {
                Ok(()) => _ = print(format!("{}: ok\n", printable(&path.to_string_lossy())).as_bytes())?,
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() { Ok(Status::Done) } else { Err(Failure::Input(errors.iter().join("\nerror: "))) }
    }
}

fn check(path: &Path, overrides: &Overrides, selection: &Selection) -> Result<(), ScenarioError> {
    let scenario = overrides.read(path)?.scenario(selection)?;
    if scenario.rules.iter().any(|rule| !rule.skipped) {
        scenario.refuse_idle_gate()?;
        let never_missed =
            scenario.setups.iter().flat_map(|setup| setup.hot_groups_never_missed()).unique().collect_vec();
        if !never_missed.is_empty() {
            let (path, gap) = (
                printable(&path.to_string_lossy()),
                Gap::of_groups(Untested::HotKeyNeverLoaded, never_missed).explain(),
            );
            note(&format!("warning: {path}: unless a defence loads early, its gate will end as not tested: {gap}.\n"));
        }
    }
    Ok(())
}
