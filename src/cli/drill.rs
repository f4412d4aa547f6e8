//! `herdsim drill`.

use super::console::note;
use super::options::{Output, Overrides, spell_command};
use super::service::Service;
use super::{Status, ending};
use crate::drill::{Drill, Expectation, Plan, Trial};
use crate::failure::Failure;
use crate::gate::Standing;
use crate::probe::Probe;
use crate::report::drill::files::{self, DrillFiles};
use crate::report::files::{Draft, Kind, keep_apart};
use crate::report::records::{summary_columns, summary_values};
use crate::report::run_files::PAGE;
use crate::report::{self, Block, html, junit, terminal};
use crate::scenario::{Selection, Setup, Source};
use crate::units::Time;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const FOLDER: &str = "drill";
/// Of a scenario's fields, those that say what the service's code does.
const JUDGED: [&str; 6] = ["strategy", "variants", "cache.timeout", "cache.scope", "cache.local", "servers.on_cancel"];

/// Find out which defences a real service has, and fail if it has lost one
#[derive(clap::Args)]
#[command(after_help = "\
Start the service with a TTL of a few seconds, with --origin in place of its database's address, and
--cache-origin in place of its cache's.

Examples:
  herdsim drill --url 'http://127.0.0.1:3000/items/{key}' --keys 1..1000 --ttl 2s \\
      --origin 127.0.0.1:6543 --postgres postgres://127.0.0.1:5432 --match 'FROM items' \\
      --cache-origin 127.0.0.1:6380 --redis redis://127.0.0.1:6379 -- node server.js
  herdsim drill --url 'http://127.0.0.1:8080/{key}' --origin 127.0.0.1:9000 --ttl 2s --expect varnish")]
pub struct Arguments {
    /// A scenario whose variants and settings --expect may use
    scenario: Option<PathBuf>,
    /// The TTL that the service was started with, from 1s to 20s
    #[arg(long, value_name = "TIME", value_parser = |text: &str| within(text, Time::secs(1), Time::secs(20)))]
    ttl: Option<Time>,
    /// How many servers answer at the URLs [default: one for each]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    processes: Option<u8>,
    /// How long each query is held. It must be shorter than the service's own timeouts
    #[arg(long, value_name = "TIME", default_value = "400ms", value_parser = |text: &str| within(text, Time::millis(100), Time::millis(800)))]
    query: Time,
    /// Fail unless the service does as well as these techniques, this preset or this variant
    #[arg(long, value_name = "STRATEGY")]
    expect: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// Also write the gate's results as JUnit XML
    #[arg(long, value_name = "FILE", requires = "expect")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    service: Service,
    #[command(flatten)]
    output: Output,
}

fn within(text: &str, shortest: Time, longest: Time) -> Result<Time, String> {
    let time: Time = text.parse()?;
    (shortest..=longest).contains(&time).then_some(time).ok_or(format!("give a time from {shortest} to {longest}"))
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        self.conduct().inspect_err(|failure| {
            ending::withdraw_page(&self.output.out.join(FOLDER).join(PAGE), &failure.to_string())
        })
    }

    fn conduct(&self) -> Result<Status, Failure> {
        let bar = if self.output.quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let bar = bar.with_finish(ProgressFinish::AndClear);
        let probe = self.service.probe(|line| bar.suspend(|| self.output.progress(line)))?;
        let (plan, expected) = self.plan(&probe)?;
        let mode = probe.mode(&plan.scenario(Trial::Cold)?)?;
        let folder = self.output.out.join(FOLDER);
        keep_apart(files::paths(&folder).chain(self.junit.clone()), &self.scenario)?;
        let files = DrillFiles::open(&folder)?;
        self.junit.clone().map(|path| Draft::open(path, Kind::Junit)).transpose()?;

        bar.set_style(
            ProgressStyle::with_template("{spinner} trial {pos} of {len}  {wide_msg}").expect("the template is valid"),
        );
        bar.set_length(plan.trials().len() as u64);
        bar.set_message("Waiting for the service.");
        bar.enable_steady_tick(Duration::from_millis(120));
        let on_trial = |trial: Trial| {
            bar.inc(1);
            bar.set_message(format!("{}: {}", trial.name(), trial.description()));
        };
        let drill = Drill::run(&probe, plan, expected.as_deref().map(Expectation::new).as_ref(), &on_trial);
        bar.finish_and_clear();
        let drill = drill?;

        let rows = files.publish(&drill, &mode, &html::drill_report(&drill, &self.command(&probe)))?;
        self.output.show(report::drill::blocks(&drill), &folder.join(PAGE))?;
        self.output.format.list(&summary_columns(), rows.iter().map(summary_values))?;
        self.conclude(&drill)
    }

    /// With the expected strategy's setup.
    fn plan(&self, probe: &Probe) -> Result<(Plan, Option<Arc<Setup>>), Failure> {
        let urls = probe.targets.len();
        let processes = self.processes.map_or(urls, usize::from);
        if processes < urls {
            return Err(Failure::Input(format!(
                "--processes is {processes}, and there are {urls} URLs: give one for each at most"
            )));
        }
        if self.ttl.is_some_and(|ttl| !probe.database.is_real() && ttl.second() != ttl.seconds_begun()) {
            return Err(Failure::Input("--ttl: the origin's Cache-Control counts whole seconds, so round it".into()));
        }
        let has_relay = probe.cache.is_some();
        let plan = Plan {
            urls,
            processes,
            ttl: self.ttl,
            query: self.query,
            has_relay,
            shed_limit: None,
            cache_timeout: None,
        };
        let source = match &self.scenario {
            Some(path) => self.overrides.read(path)?,
            None => self.overrides.applied_to(&Source::new(FOLDER, "drill", &plan.text(Trial::Cold))),
        };
        let strategies = Some(vec![self.expect.clone().unwrap_or("none".into())]);
        let scenario = source.scenario(&Selection { strategies, without_gate: true, ..Selection::default() });
        let setup = scenario
            .map_err(|error| Failure::Input(error.to_string().replace("--strategy", "--expect")))?
            .setups
            .swap_remove(0);
        for field in self
            .overrides
            .fields()
            .filter(|field| self.expect.is_none() || !JUDGED.iter().any(|own| field.starts_with(own)))
        {
            self.output.progress(&format!(
                "--set {field} changes nothing here: a drill takes only the defences of --expect from it."
            ));
        }
        if self.expect.is_none() {
            return Ok((plan, None));
        }
        let shed_limit = setup.strategy.techniques.shed.map(|shed| shed.limit.get());
        Ok((Plan { shed_limit, cache_timeout: setup.fields.cache.timeout.0, ..plan }, Some(setup)))
    }

    fn command(&self, probe: &Probe) -> String {
        let own = [
            ("ttl", self.ttl.map(|ttl| ttl.to_string())),
            ("processes", self.processes.map(|count| count.to_string())),
            ("query", Some(self.query.to_string())),
            ("expect", self.expect.clone()),
        ];
        let own = own.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
        spell_command(
            FOLDER,
            self.scenario.as_slice(),
            own.chain(self.overrides.options()).chain(self.service.options(probe)),
        )
    }

    /// Says on standard error why the gate did not pass, as standard output may be on its way to a file.
    fn conclude(&self, drill: &Drill) -> Result<Status, Failure> {
        let Some(judgement) = &drill.judgement else {
            return match drill.tried.iter().find(|tried| tried.stayed_broken.is_some()) {
                Some(tried) => Err(Failure::Run(format!("the service did not recover from {}", tried.trial.name()))),
                None => Ok(Status::Done),
            };
        };
        if let Some(path) = &self.junit {
            Draft::save(path.clone(), Kind::Junit, &junit::of_drill(drill, judgement))?;
        }
        let (status, reasons) = match judgement.standing() {
            Standing::Failed => (Status::GateFailed, report::drill::failures(drill, judgement)),
            Standing::Passed if self.output.has_report() => return Ok(Status::Done),
            Standing::Passed => (Status::Done, report::drill::caveats(drill, judgement)),
            Standing::NotTested | Standing::Skipped => (Status::NotTested, report::drill::caveats(drill, judgement)),
        };
        if !reasons.is_empty() {
            note(&terminal::render(&[
                Block::Heading(report::drill::headline(judgement) + "."),
                Block::Bullets(reasons),
            ]));
        }
        Ok(status)
    }
}
