//! The trials, and the scenario of each.

use super::Figure;
use crate::scenario::{DEFAULT_LABEL, Scenario, ScenarioError, Selection, Source};
use crate::units::Time;
use enum_map::Enum;
use itertools::Itertools;

const FEWEST_REQUESTS: usize = 40;
/// Enough that each process behind one URL gets some, and that the usual limit of `shed` shows.
const FEWEST_FOR_A_PROCESS: usize = 16;
const MOST_KEYS: usize = 2_000;
/// A request is given up after this many query times. A mutex takes turns for as long as nothing can be stored.
const PATIENCE: f64 = 8.0;
const LONGEST_HANG: Time = Time::secs(20);
/// Caches round an expiry up to a whole second.
const PAST_EXPIRY: Time = Time::millis(1_100);
/// For the scenarios of a service whose TTL is not known.
const SOME_TTL: Time = Time::secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enum)]
pub enum Trial {
    ManyKeys,
    Cold,
    Expired,
    FailedLoad,
    LeaderLeaves,
    DatabaseDown,
    CacheDown,
    CacheHung,
}

impl Trial {
    pub const ALL: [Self; 8] = [
        Self::ManyKeys,
        Self::Cold,
        Self::Expired,
        Self::FailedLoad,
        Self::LeaderLeaves,
        Self::DatabaseDown,
        Self::CacheDown,
        Self::CacheHung,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ManyKeys => "many-keys",
            Self::Cold => "cold",
            Self::Expired => "expired",
            Self::FailedLoad => "failed-load",
            Self::LeaderLeaves => "leader-leaves",
            Self::DatabaseDown => "database-down",
            Self::CacheDown => "cache-down",
            Self::CacheHung => "cache-hung",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::ManyKeys => "Each request is for another key that is not in the cache.",
            Self::Cold => "All requests are for one key that is not in the cache.",
            Self::Expired => "All requests are for a key that has just expired.",
            Self::FailedLoad => {
                "All are for one absent key, and at first each query fails. Later each URL is asked again."
            }
            Self::LeaderLeaves => "All are for one absent key, and the first client hangs up during its query.",
            Self::DatabaseDown => "All are for a key that has just expired, with the database down.",
            Self::CacheDown => "All are for one key, with the cache refusing connections.",
            Self::CacheHung => "All are for one key, with the cache not answering.",
        }
    }

    /// What is compared, the gravest first.
    pub fn figures(self) -> &'static [Figure] {
        use Figure::*;
        match self {
            Self::ManyKeys => &[AtOnce, Refused, Failed, Slowest],
            Self::Expired => &[AtOnce, Failed, Waited, Queries, Slowest],
            Self::FailedLoad => &[FailedLater, AtOnce, Failed, Queries, Slowest],
            // How often and how soon a load fails is up to the database's driver.
            Self::DatabaseDown => &[Failed],
            Self::CacheDown => &[AtOnce, Failed, Refused, Queries, Slowest],
            Self::Cold | Self::LeaderLeaves | Self::CacheHung => &[AtOnce, Failed, Queries, Slowest],
        }
    }

    pub fn needs_expiry(self) -> bool {
        matches!(self, Self::Expired | Self::DatabaseDown)
    }

    pub fn strikes_cache(self) -> bool {
        matches!(self, Self::CacheDown | Self::CacheHung)
    }
}

/// What the trials are made to fit.
#[derive(Clone, Copy)]
pub struct Plan {
    pub urls: usize,
    pub processes: usize,
    pub ttl: Option<Time>,
    /// How long each query is held.
    pub query: Time,
    pub has_relay: bool,
    /// These two are the expected strategy's, which the trials must be large and long enough to reach.
    pub shed_limit: Option<usize>,
    pub cache_timeout: Option<Time>,
}

impl Plan {
    /// The option that a trial needs, if it was not given.
    pub fn lacks(&self, trial: Trial) -> Option<&'static str> {
        let lacks_ttl = (trial.needs_expiry() && self.ttl.is_none()).then_some("--ttl");
        lacks_ttl.or((trial.strikes_cache() && !self.has_relay).then_some("--cache-origin"))
    }

    pub fn trials(&self) -> Vec<Trial> {
        Trial::ALL.into_iter().filter(|&trial| self.lacks(trial).is_none()).collect()
    }

    /// Those that a trial sends at once.
    pub fn requests(&self, trial: Trial) -> usize {
        let usual = FEWEST_REQUESTS.div_ceil(self.processes).max(FEWEST_FOR_A_PROCESS) * self.processes;
        let to_shed = self.shed_limit.map_or(0, |limit| limit.saturating_add(limit / 2).saturating_mul(self.processes));
        if trial == Trial::ManyKeys && to_shed <= MOST_KEYS { usual.max(to_shed) } else { usual }
    }

    /// How long its requests wait for an answer.
    pub fn patience(&self, trial: Trial) -> Time {
        let usual = self.query.times(PATIENCE);
        // A load may meet the cache's timeout several times.
        let timeouts =
            self.cache_timeout.map_or(Time::ZERO, |timeout| (timeout.times(8.0) + self.query).min(LONGEST_HANG));
        if trial == Trial::CacheHung { usual.times(1.5).max(timeouts) } else { usual }
    }

    /// How long after it expired a key is asked for. The usual stale window is one TTL.
    pub fn past_expiry(&self) -> Time {
        PAST_EXPIRY.min(self.ttl.unwrap_or(SOME_TTL).times(0.55))
    }

    pub fn scenario(&self, trial: Trial) -> Result<Scenario, ScenarioError> {
        let selection = Selection { label: Some(DEFAULT_LABEL.into()), ..Selection::default() };
        Source::new(trial.name(), trial.name(), &self.text(trial)).scenario(&selection)
    }

    pub fn text(&self, trial: Trial) -> String {
        let (ttl, requests, queries) =
            (self.ttl.unwrap_or(SOME_TTL), self.requests(trial), |count| self.query.times(count));
        let (now, expired) = (Time::ZERO, ttl + self.past_expiry());
        let burst = |at, requests: usize| (at, format!("kind = \"burst\", requests = {requests}"));
        let db_outage = |at, latency, more: &str| (at, format!("kind = \"db-outage\", latency = \"{latency}\"{more}"));
        let events = match trial {
            Trial::ManyKeys => vec![(now, burst(now, requests).1 + ", scan = true")],
            Trial::Cold => vec![burst(now, requests)],
            Trial::Expired => vec![burst(expired, requests)],
            Trial::FailedLoad => vec![
                db_outage(now, queries(0.5), &format!(", for = \"{}\", soft = true", self.query)),
                burst(now, requests),
                // In a second of their own, so that the timeline tells them from the rest.
                burst(queries(3.5).max(Time::secs(1)), self.urls),
            ],
            Trial::LeaderLeaves => {
                vec![burst(now, 1), burst(queries(0.25), requests - 1), (queries(0.5), "kind = \"hang-up\"".into())]
            }
            Trial::DatabaseDown => {
                vec![db_outage(expired - queries(0.25), queries(0.125), ""), burst(expired, requests)]
            }
            Trial::CacheDown => vec![(now, "kind = \"cache-outage\"".into()), burst(now, requests)],
            Trial::CacheHung => {
                vec![(now, "kind = \"cache-outage\", latency = \"unlimited\"".into()), burst(now, requests)]
            }
        };
        // Long enough to see a refresh that nobody waits for.
        let duration = events[events.len() - 1].0 + queries(1.5);
        let events = events.iter().map(|(at, fields)| format!("    {{ at = \"{at}\", {fields} }},\n")).join("");
        let (count, start) =
            (if trial == Trial::ManyKeys { requests } else { 1 }, if trial.needs_expiry() { "warm" } else { "cold" });
        format!(
            "description = \"{}\"
duration = \"{duration}\"
slo = \"{}\" # A slower request has waited for a query.
clients = {{ rate = 0, timeout = \"{}\" }}
servers = {{ count = {}, routing = \"round-robin\" }}
database = {{ connections = 10000, cores = \"unlimited\" }}
keys = [{{ name = \"key\", count = {count}, ttl = \"{ttl}\", query = \"{}\", start = \"{start}\" }}]
events = [\n{events}]\n",
            trial.description(),
            queries(if trial == Trial::LeaderLeaves { 0.5 } else { 0.95 }),
            self.patience(trial),
            self.processes,
            self.query,
        )
    }
}
