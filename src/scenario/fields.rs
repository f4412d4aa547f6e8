//! The tables of a scenario file, with their defaults. The doc comments become the JSON Schema's descriptions.

use super::event::EventFields;
use super::replay::{FROM_LOG, Log, Replay};
use super::{Band, Route, variants};
use crate::strategy::{Settings, Strategy};
use crate::units::words::counted;
use crate::units::{Count, Delay, Limit, Number, Rate, Share, Time, not_zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Traffic, keys, servers, a database, and what happens to them.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "herdsim scenario")]
pub struct Fields {
    /// Shown in reports.
    #[serde(default)]
    pub description: String,
    /// Requests begin from time 0 until this. Only with a log may it be left out.
    #[serde(default)]
    #[schemars(!default)]
    #[schemars(transform = not_zero)]
    pub duration: Time,
    /// What to compare: `none`, techniques joined by `+`, or variants. By default the examples, and every variant.
    #[schemars(example = Strategy::DEFAULTS)]
    pub strategies: Option<Vec<String>>,
    /// Run i, from 0, uses seed + i.
    #[serde(default = "one")]
    pub seed: Count,
    /// How many runs of each strategy.
    #[serde(default = "one")]
    #[schemars(transform = not_zero)]
    pub runs: Count,
    /// A slower request counts toward a bad second.
    #[serde(default = "one_second")]
    #[schemars(transform = not_zero)]
    pub slo: Time,
    pub clients: Clients,
    pub keys: Vec<KeyGroup>,
    #[serde(default)]
    pub servers: Servers,
    #[serde(default)]
    pub cache: Cache,
    #[serde(default)]
    pub database: Database,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<EventFields>,
    #[serde(default)]
    pub strategy: Settings,
    /// Strategies with a name and settings of their own.
    #[serde(default, skip_serializing_if = "toml::Table::is_empty")]
    #[schemars(schema_with = "variants::schema")]
    pub variants: toml::Table,
    /// Each strategy's checks, such as "p99 < 300ms".
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gate: BTreeMap<String, Vec<String>>,
}

impl Fields {
    /// As a file would have them, with each `hit_ratio` turned into its `zipf`.
    pub fn into_values(mut self) -> toml::Table {
        for group in &mut self.keys {
            (group.zipf, group.hit_ratio) = (Some(Number(group.zipf())), None);
        }
        let mut values = toml::Table::try_from(&self).expect("every field has a TOML form");
        let groups = values["keys"].as_array_mut().filter(|_| self.clients.log.is_some()).into_iter().flatten();
        for group in groups.filter_map(toml::Value::as_table_mut) {
            group.retain(|field, _| !FROM_LOG.contains(&field));
        }
        values
    }

    /// How many queries run at full speed at once, and in words what sets that.
    pub fn database_room(&self) -> (u64, String) {
        let Self { database, servers, .. } = self;
        let limits = [
            (Some(database.connections.0), "connection", "connections"),
            (database.cores.0.map(|cores| cores.0), "core", "cores"),
            (
                servers.pool.0.map(|pool| pool.0.saturating_mul(servers.count.0)),
                "pooled connection",
                "pooled connections",
            ),
        ];
        let limits = limits.into_iter().filter_map(|(count, one, many)| Some((count?, one, many)));
        let (count, one, many) = limits.min_by_key(|&(count, ..)| count).expect("connections are limited");
        (count, counted(count as f64, one, many))
    }
}

/// Who sends requests. Give `rate`, or `count` and `think`, or `log`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Clients {
    /// Closed loop: how many clients. Each waits for its outcome, then thinks.
    #[schemars(transform = not_zero)]
    pub count: Option<Count>,
    /// Closed loop: a client's pause between requests.
    #[schemars(transform = not_zero)]
    pub think: Option<Delay>,
    /// Open loop: Poisson arrivals a second, or a curve such as { "0s" = 200, "10m" = 900 }.
    pub rate: Option<Rate>,
    pub log: Option<Log>,
    /// For each attempt.
    #[schemars(transform = not_zero)]
    pub timeout: Time,
    pub on_timeout: OnTimeout,
    /// Further attempts after an error or a timeout.
    pub retries: Count,
    /// Over all clients and the last ten seconds, retries are at most 10 plus this share of the requests.
    pub retry_budget: Limit<Share>,
    /// The pause before the first retry.
    pub backoff: Delay,
    /// Each further retry pauses this many times longer.
    #[schemars(transform = not_zero)]
    pub backoff_factor: Number,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            count: None,
            think: None,
            rate: None,
            log: None,
            timeout: Time::secs(30),
            on_timeout: OnTimeout::Continue,
            retries: Count(0),
            retry_budget: Limit(None),
            backoff: Delay::millis(100),
            backoff_factor: Number(2.0),
        }
    }
}

/// How requests arrive, once `[clients]` is known to name exactly one way.
#[derive(Clone, Debug)]
pub enum Traffic {
    Open { rate: Rate },
    Closed { clients: usize, think: Delay },
    Log(Replay),
}

/// What the server does when a client times out.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnTimeout {
    /// It does not notice, and carries on.
    Continue,
    /// It is told, and does as `servers.on_cancel` says.
    Cancel,
}

/// A group of keys.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyGroup {
    /// How events and `--set` refer to the group.
    pub name: String,
    /// How long an entry stays fresh.
    #[schemars(transform = not_zero)]
    pub ttl: Time,
    /// How long one load takes on an idle database.
    pub query: Delay,
    /// With a log: the keys that belong here, with * for any text. By default all that no earlier group took.
    #[serde(rename = "match")]
    pub pattern: Option<String>,
    /// With a log: how popular its keys were there.
    #[serde(skip)]
    pub logged: Option<Arc<[Band]>>,
    /// Keys in the group.
    #[serde(default = "one")]
    #[schemars(transform = not_zero)]
    pub count: Count,
    /// Rank r is picked in proportion to r^-zipf; 0 is uniform. By default 1.
    pub zipf: Option<Number>,
    /// In place of `zipf`: the group's steady hit ratio with no defence, as read off a dashboard.
    pub hit_ratio: Option<Share>,
    /// The group's relative share of requests; 0 leaves it to events.
    #[serde(default = "unity")]
    pub weight: Number,
    #[serde(default)]
    pub start: Start,
    /// What is left of the TTL at time 0: of all keys with a warm start, and of the hottest with a staggered one.
    pub expires_in: Option<Time>,
    /// If false, the keys are never in the cache.
    #[serde(default = "yes")]
    pub cacheable: bool,
    /// If true, the rows do not exist, and only `negative-cache` stores that.
    #[serde(default)]
    pub missing: bool,
    /// Poisson changes a second over the group's rows.
    #[serde(default)]
    pub invalidations: Number,
    #[serde(default)]
    pub changed_rows: ChangedRows,
    #[serde(default)]
    pub on_invalidate: OnInvalidate,
    /// If true, the group is not under test: a gate may pass though its keys are never loaded.
    #[serde(default)]
    pub background: bool,
    /// For `probe`: what its origin adds to Cache-Control after max-age, such as "stale-while-revalidate=60".
    pub cache_control: Option<String>,
    pub route: Option<Route>,
}

/// Which rows `invalidations` change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangedRows {
    /// Each as often as it is read.
    #[default]
    Popular,
    /// All equally often.
    Any,
}

/// What the writer does to the cache when a row changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnInvalidate {
    /// The entry is removed.
    #[default]
    Delete,
    /// The entry goes stale now, and stays.
    Expire,
    /// The new value is stored, with a whole TTL and no query.
    Update,
}

impl KeyGroup {
    pub fn zipf(&self) -> f64 {
        self.zipf.map_or(1.0, |zipf| zipf.0)
    }

    /// How often in a second a row changes, if its key has this share of the group's requests.
    pub fn changes_of(&self, share: f64) -> f64 {
        match self.changed_rows {
            ChangedRows::Popular => self.invalidations.0 * share,
            ChangedRows::Any => self.invalidations.0 / self.count.0 as f64,
        }
    }

    /// The latest that a starting entry expires, before jitter.
    pub fn first_expiry(&self) -> Time {
        self.expires_in.unwrap_or(self.ttl)
    }

    /// With no defence.
    pub fn is_cached(&self) -> bool {
        self.cacheable && !self.missing
    }

    pub fn starts_cached(&self) -> bool {
        self.is_cached() && self.start != Start::Cold
    }
}

/// The group's entries at time 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// All written at one instant.
    #[default]
    Warm,
    /// The steady state under the clients' traffic: entries of every age, and many rare keys expired.
    Staggered,
    /// Absent.
    Cold,
}

/// The application's processes, each with its own memory. Thirty pods with two workers each are sixty servers.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Servers {
    /// Each attempt goes to one that is up.
    #[schemars(transform = not_zero)]
    pub count: Count,
    pub routing: Routing,
    /// Attempts that one server works on at once; others wait.
    #[schemars(transform = not_zero)]
    pub threads: Limit<Count>,
    /// Each server's connections to the database. A further query waits on its server, in order.
    #[schemars(transform = not_zero)]
    pub pool: Limit<Count>,
    pub on_cancel: OnCancel,
}

/// Which server gets an attempt, or under `probe` which URL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Routing {
    /// Any, with equal chances.
    #[default]
    Random,
    /// Each in turn.
    RoundRobin,
}

/// What a server does with an attempt whose client has cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnCancel {
    /// It drops the attempt, and gives up its query.
    Drop,
    /// It carries on.
    Finish,
    /// It carries on, but stores nothing.
    Discard,
}

impl Default for Servers {
    fn default() -> Self {
        Self {
            count: Count(10),
            routing: Routing::Random,
            threads: Limit(None),
            pool: Limit(None),
            on_cancel: OnCancel::Drop,
        }
    }
}

/// Where entries and locks are kept.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub scope: Scope,
    /// Of each read, write, lock attempt and release. By default 1ms, but a per-server cache reads and writes in 0s.
    pub latency: Option<Delay>,
    /// Entries in each copy. A write past that evicts the least recently used.
    #[schemars(transform = not_zero)]
    pub capacity: Limit<Count>,
    /// Operations a second for the shared cache, locks included. Each takes its turn, in order.
    #[schemars(transform = not_zero)]
    pub throughput: Limit<Number>,
    /// An operation that would be answered later fails at this time, as on a dead key.
    #[schemars(transform = not_zero)]
    pub timeout: Limit<Time>,
    pub local: Option<LocalTier>,
}

/// A small cache in each server, in front of the shared one.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocalTier {
    /// How long a server keeps a value.
    #[schemars(transform = not_zero)]
    pub ttl: Time,
    /// Entries in each server.
    #[serde(default)]
    #[schemars(transform = not_zero)]
    pub capacity: Limit<Count>,
    /// Invalidations reach the tiers after this long, as over a message channel. By default they never do.
    #[serde(default)]
    pub invalidated_after: Limit<Time>,
}

impl Cache {
    pub fn latency(&self) -> Delay {
        self.latency.unwrap_or(Delay::millis(if self.scope == Scope::Shared { 1 } else { 0 }))
    }

    /// Locks are shared even where entries are not, so they always cross the network.
    pub fn lock_latency(&self) -> Delay {
        self.latency.unwrap_or(Delay::millis(1))
    }
}

/// Who sees an entry. Locks are shared either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// One cache for all servers.
    #[default]
    Shared,
    /// Each server has its own copy.
    PerServer,
}

/// What the cache protects.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Database {
    /// Queries running at once, over all servers; others wait.
    #[schemars(transform = not_zero)]
    pub connections: Count,
    /// More running queries than this share the cores, and all slow down.
    #[schemars(transform = not_zero)]
    pub cores: Limit<Count>,
    /// Most queries waiting; one more fails at once.
    pub queue: Limit<Count>,
    /// Longest wait for a connection.
    pub wait: Limit<Time>,
    /// Longest wait for a result, from sending. A running query runs on.
    #[schemars(transform = not_zero)]
    pub timeout: Limit<Time>,
}

impl Default for Database {
    fn default() -> Self {
        let cores = Limit(Some(Count(16)));
        Self { connections: Count(100), cores, queue: Limit(None), wait: Limit(None), timeout: Limit(None) }
    }
}

fn one() -> Count {
    Count(1)
}

pub(super) fn unity() -> Number {
    Number(1.0)
}

fn one_second() -> Time {
    Time::secs(1)
}

fn yes() -> bool {
    true
}
