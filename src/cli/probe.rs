//! `herdsim probe`.

use super::Status;
use super::options::{Changes, Gate, Output};
use super::session::{Accept, Backend, Session};
use crate::experiment::{Run, Trial};
use crate::failure::Failure;
use crate::metrics::Mode;
use crate::probe::{Probe, Target, parse_headers};
use crate::scenario::{DEFAULT_LABEL, Scenario, Selection};
use itertools::Itertools;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

/// Load-test a real HTTP cache, and count what reaches its origin
#[derive(clap::Args)]
#[command(after_help = "\
Point the cache's upstream at the --origin address first.

Examples:
  herdsim probe http-cache.toml --url 'http://127.0.0.1:8080/{key}' --origin 127.0.0.1:9000
  herdsim probe http-cache.toml --url 'https://127.0.0.1:8443/items/{key}' --origin 127.0.0.1:9000 \\
      --label edge --header 'Host: shop.test' --check 'edge: db_queries <= 2'")]
pub struct Arguments {
    /// A scenario file
    scenario: PathBuf,
    /// Where requests go, with {key} in the path or query; repeat it for several instances
    #[arg(long, value_name = "URL", required = true)]
    url: Vec<String>,
    /// Where herdsim serves the fake database, such as 127.0.0.1:9000
    #[arg(long, value_name = "ADDR", value_parser = origin)]
    origin: SocketAddr,
    /// The name of the result's row, for checks and baselines
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LABEL, value_parser = label)]
    label: String,
    /// A header for every request; its value is never printed
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    gate: Gate,
}

fn origin(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    address.filter(|address| address.port() != 0).ok_or("write HOST:PORT, such as 127.0.0.1:9000")
}

fn label(text: &str) -> Result<String, &'static str> {
    let fits = !text.trim().is_empty() && !text.contains(char::is_control);
    fits.then(|| text.trim().into()).ok_or("write a name on one line")
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let Self { scenario, url, origin, label, header, changes, output, gate } = &self;
        let runs = parse_headers(header).and_then(|headers| {
            let targets = url.iter().map(|url| Target::parse(url)).try_collect()?;
            Ok(ProbeRuns { probe: Probe { headers, targets, origin: *origin }, output })
        });
        let mut options = Vec::new();
        if let Ok(ProbeRuns { probe, .. }) = &runs {
            options.extend(probe.targets.iter().map(|target| ("url", target.shown.clone())));
            options.push(("origin", origin.to_string()));
            options.extend(probe.headers.keys().map(|name| ("header", format!("{name}: ..."))));
        }
        let selection = Selection { checks: gate.check.clone(), label: Some(label.clone()), ..Selection::default() };
        let paths = std::slice::from_ref(scenario);
        Session { subcommand: "probe", paths, changes, selection, gate, output, options }.conduct(runs)
    }
}

struct ProbeRuns<'a> {
    probe: Probe,
    output: &'a Output,
}

impl Backend for ProbeRuns<'_> {
    fn mode(&self, scenario: &Scenario) -> Result<Mode, Failure> {
        Probe::mode(scenario)
    }

    fn measure(&self, scenario: &Scenario, accept: Accept) -> Result<(), Failure> {
        self.output.announce(scenario.fields.runs.0, scenario.fields.duration);
        for Trial { setup, seed, .. } in Trial::all(scenario) {
            accept(Run { outcome: self.probe.run(&setup, seed)?, setup, seed }, None)?;
        }
        Ok(())
    }
}
