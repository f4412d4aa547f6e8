//! `herdsim live`.

use super::Status;
use super::options::{Changes, Gate, Output, Strategies};
use super::session::{Accept, Backend, Session};
use crate::connect::RedisServer;
use crate::experiment::{Run, Trial, Workers};
use crate::failure::Failure;
use crate::live::{Live, PostgresServer};
use crate::metrics::Mode;
use crate::scenario::Scenario;
use std::path::PathBuf;

/// Run a scenario in real time, on real Redis and PostgreSQL if given
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  herdsim live http-cache.toml
  herdsim live http-cache.toml --redis redis://127.0.0.1:6379 --strategy none,swr+distributed-lock
  herdsim live shop.toml --postgres postgres://app@127.0.0.1/shop --sql 'SELECT * FROM items WHERE id = $1'")]
pub struct Arguments {
    /// A scenario file
    scenario: PathBuf,
    /// Redis or Valkey, in place of the in-process cache; rediss:// for TLS
    #[arg(long, value_name = "URL", env = "HERDSIM_REDIS_URL", hide_env_values = true)]
    redis: Option<String>,
    /// PostgreSQL, in place of the fake database
    #[arg(long, value_name = "URL", env = "HERDSIM_POSTGRES_URL", hide_env_values = true)]
    postgres: Option<String>,
    /// A read-only query in place of pg_sleep; $1 is the key's rank, or as text GROUP:RANK
    #[arg(long, value_name = "QUERY", requires = "postgres")]
    sql: Option<String>,
    #[command(flatten)]
    strategies: Strategies,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    gate: Gate,
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status, Failure> {
        let Self { scenario, redis, postgres, sql, strategies, changes, output, gate } = &self;
        let live = || {
            let redis = redis.as_deref().map(RedisServer::parse).transpose()?;
            let postgres = postgres.as_deref().map(|url| PostgresServer::parse(url, sql.clone())).transpose()?;
            Ok(LiveRuns { live: Live { redis, postgres }, output })
        };
        let options = [
            ("redis", redis.as_ref().map(|_| "URL")),
            ("postgres", postgres.as_ref().map(|_| "URL")),
            ("sql", sql.as_deref()),
        ];
        let options = options.into_iter().filter_map(|(flag, value)| Some((flag, value?.to_string()))).collect();
        let selection = strategies.selection(&gate.check);
        let paths = std::slice::from_ref(scenario);
        Session { subcommand: "live", paths, changes, selection, gate, output, options }.conduct(live())
    }
}

struct LiveRuns<'a> {
    live: Live,
    output: &'a Output,
}

impl Backend for LiveRuns<'_> {
    fn mode(&self, scenario: &Scenario) -> Result<Mode, Failure> {
        self.live.mode(scenario)
    }

    fn measure(&self, scenario: &Scenario, accept: Accept) -> Result<(), Failure> {
        self.output.announce(Trial::count(scenario), scenario.fields.duration);
        // The predictions come first, so that they do not compete with the real runs for the processor.
        let mut predictions = Vec::new();
        Trial::simulate_all(scenario, &Workers::new(None, self.output.quiet)?, |run| {
            predictions.push(run.outcome.summary);
            Ok(())
        })?;
        for (Trial { setup, seed, .. }, predicted) in Trial::all(scenario).zip(predictions) {
            self.output.progress(&format!("  {}, seed {seed}", setup.name()));
            accept(Run { outcome: self.live.run(&setup, seed)?, setup, seed }, Some(predicted))?;
        }
        Ok(())
    }
}
