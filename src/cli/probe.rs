//! `herdsim probe`.

use super::Status;
use super::console::note;
use super::options::{Changes, Gate, Output};
use super::session::{Accept, Backend, Session};
use crate::connect::PostgresUrl;
use crate::experiment::{Run, Trial};
use crate::failure::Failure;
use crate::metrics::Mode;
use crate::probe::{Ids, Probe, Relay, Target, Waiting, parse_headers};
use crate::scenario::{DEFAULT_LABEL, Scenario, Selection};
use crate::units::Time;
use itertools::Itertools;
use std::ffi::OsString;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::rc::Rc;

const USUAL_WAIT: Time = Time::secs(60);

/// Load-test a real service or HTTP cache, and count what reaches its database
#[derive(clap::Args)]
#[command(after_help = "\
Give a service the --origin address in place of its PostgreSQL's, or point a cache's upstream at it.

Examples:
  herdsim probe items.toml --url 'http://127.0.0.1:3000/items/{key}' --origin 127.0.0.1:6543 \\
      --postgres postgres://127.0.0.1:5432 --match 'FROM items' --keys 1..1000 \\
      -- env DATABASE_URL=postgres://app@127.0.0.1:6543/shop node server.js
  herdsim probe http-cache.toml --url 'http://127.0.0.1:8080/{key}' --origin 127.0.0.1:9000
  herdsim probe http-cache.toml --url 'https://127.0.0.1:8443/items/{key}' --origin 127.0.0.1:9000 \\
      --header 'Host: shop.test' --check 'db_peak_load <= 1'")]
pub struct Arguments {
    /// A scenario file
    scenario: PathBuf,
    /// Starts the service once the origin is listening; herdsim stops it afterwards
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Where requests go, with {key} in the path or query; repeat it for several instances
    #[arg(long, value_name = "URL", required = true)]
    url: Vec<String>,
    /// Where herdsim listens as the database, such as 127.0.0.1:9000
    #[arg(long, value_name = "ADDR", value_parser = origin)]
    origin: SocketAddr,
    /// The real PostgreSQL that the origin passes everything on to; without it, the origin speaks HTTP
    #[arg(long, value_name = "REAL_URL", requires_all = ["matching", "keys"])]
    postgres: Option<String>,
    /// Each execution of a statement that contains this text is a query
    #[arg(long = "match", value_name = "TEXT", requires = "postgres", value_parser = matching)]
    matching: Option<String>,
    /// Real ids, hottest first: a range such as 1..1000, or a file with one on each line
    #[arg(long, value_name = "KEYS")]
    keys: Option<String>,
    /// How long each URL may take to be ready [default: 60s]
    #[arg(long, value_name = "TIME")]
    wait: Option<Time>,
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

fn matching(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty()).then(|| text.into()).ok_or("give a part of the statement, such as 'FROM items'")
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
        let Self { scenario, label, changes, output, gate, .. } = &self;
        let runs = self.probe().map(|probe| ProbeRuns { probe, output });
        let options = runs.as_ref().map(|runs| self.options(&runs.probe)).unwrap_or_default();
        let selection = Selection { checks: gate.check.clone(), label: Some(label.clone()), ..Selection::default() };
        let paths = std::slice::from_ref(scenario);
        Session { subcommand: "probe", paths, changes, selection, gate, output, options }.conduct(runs)
    }

    fn probe(&self) -> Result<Probe<'_>, Failure> {
        let headers = parse_headers(&self.header)?;
        let server = self.postgres.as_deref().map(PostgresUrl::parse).transpose()?;
        Ok(Probe {
            targets: self.url.iter().map(|url| Target::parse(url, &headers)).try_collect()?,
            headers,
            origin: self.origin,
            relay: server.zip(self.matching.as_ref()).map(|(server, text)| Rc::new(Relay::new(server, text))),
            ids: self.keys.as_deref().map(Ids::read).transpose()?.map(Rc::new),
            command: &self.command,
            waiting: Waiting {
                limit: self.wait.unwrap_or(USUAL_WAIT),
                may_be_starting: self.wait.is_some() || !self.command.is_empty(),
            },
            progress: Box::new(|line| self.output.progress(line)),
            show_output: note,
        })
    }

    /// For the report. SQL, ids and what may hold a password are only named.
    fn options(&self, probe: &Probe) -> Vec<(&'static str, String)> {
        let mut options = probe.targets.iter().map(|target| ("url", target.shown.clone())).collect_vec();
        options.push(("origin", self.origin.to_string()));
        options.extend(probe.headers.keys().map(|name| ("header", format!("{name}: ..."))));
        let hidden = [
            ("postgres", "REAL_URL", self.postgres.is_some()),
            ("match", "TEXT", self.matching.is_some()),
            ("keys", "KEYS", self.keys.is_some()),
            ("", "COMMAND", !self.command.is_empty()),
        ];
        options
            .extend(hidden.into_iter().filter(|(.., is_given)| *is_given).map(|(flag, name, _)| (flag, name.into())));
        options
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
            accept(Run { outcome: self.probe.run(&setup, seed)?, setup, seed }, None)?;
        }
        Ok(())
    }
}
