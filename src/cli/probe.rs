//! `herdsim probe`.

use super::Status;
use super::options::{Changes, Gate, Output};
use super::service::Service;
use super::session::{Accept, Backend, Session};
use crate::experiment::{Run, Trial};
use crate::failure::Failure;
use crate::metrics::Mode;
use crate::probe::Probe;
use crate::scenario::{DEFAULT_LABEL, Scenario, Selection};
use std::path::PathBuf;

/// Load-test a real service or HTTP cache, and count what reaches its database
#[derive(clap::Args)]
#[command(after_help = "\
Give a service the --origin address in place of its database's, and --cache-origin in place of its
cache's. Or point an HTTP cache's upstream at --origin.

Examples:
  herdsim probe items.toml --url 'http://127.0.0.1:3000/items/{key}' --origin 127.0.0.1:6543 \\
      --postgres postgres://127.0.0.1:5432 --match 'FROM items' --keys 1..1000 \\
      -- env DATABASE_URL=postgres://app@127.0.0.1:6543/shop node server.js
  herdsim probe flush.toml --url http://127.0.0.1:3000/graphql --body '{\"query\": \"{ item(id: {key}) { name } }\"}' \\
      --origin 127.0.0.1:3307 --mysql mysql://127.0.0.1:3306 --match 'FROM items' --keys 1..1000 \\
      --cache-origin 127.0.0.1:6380 --redis redis://127.0.0.1:6379 -- ./server
  herdsim probe http-cache.toml --url 'http://127.0.0.1:8080/{key}' --origin 127.0.0.1:9000
  herdsim probe http-cache.toml --url 'https://127.0.0.1:8443/items/{key}' --origin 127.0.0.1:9000 \\
      --header 'Host: shop.test' --check 'db_peak_load <= 1'")]
pub struct Arguments {
    /// A scenario file
    scenario: PathBuf,
    /// The name of the result's row, for checks and baselines
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LABEL, value_parser = label)]
    label: String,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    service: Service,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    gate: Gate,
}

fn label(text: &str) -> Result<String, &'static str> {
    let fits = !text.trim().is_empty() && !text.contains(char::is_control);
    fits.then(|| text.trim().into()).ok_or("write a name on one line")
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let Self { scenario, label, changes, output, gate, .. } = &self;
        let runs = self.service.probe(|line| output.progress(line)).map(|probe| ProbeRuns { probe, output });
        let options = runs.as_ref().map(|runs| self.service.options(&runs.probe)).unwrap_or_default();
        let selection = Selection { checks: gate.check.clone(), label: Some(label.clone()), ..Selection::default() };
        let paths = std::slice::from_ref(scenario);
        Session { subcommand: "probe", paths, changes, selection, gate, output, options }.conduct(runs)
    }
}

struct ProbeRuns<'a> {
    probe: Probe<'a>,
    output: &'a Output,
}

impl Backend for ProbeRuns<'_> {
    fn mode(&self, scenario: &Scenario) -> Result<Mode, Failure> {
        self.probe.mode(scenario)
    }

    fn measure(&self, scenario: &Scenario, accept: Accept) -> Result<(), Failure> {
        self.output.announce(scenario.fields.runs.0, scenario.fields.duration);
        for Trial { setup, seed, .. } in Trial::all(scenario) {
            accept(Run { outcome: self.probe.run(scenario, &setup, seed)?, setup, seed }, None)?;
        }
        Ok(())
    }
}
