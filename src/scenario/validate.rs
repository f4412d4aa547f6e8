//! The rules that span fields, and the limits.

use super::error::{FieldError, above_zero, in_range};
use super::fields::{Cache, Clients};
use super::{
    Effect, Event, Fields, KeyGroup, Replay, Rush, Scope, ServerFault, Setup, Start, Traffic, When, limits, replay,
    steady,
};
use crate::strategy::Techniques;
use crate::units::words::{grouped, quoted};
use crate::units::{Count, Limit, Number, Time};
use itertools::Itertools;

fn count(path: &str, value: Count, least: u64, most: u64) -> Result<(), FieldError> {
    in_range(path, value.0 as f64, least as f64, most as f64)
}

fn at_least_one(path: &str, limit: Limit<Count>) -> Result<(), FieldError> {
    limit.0.map_or(Ok(()), |value| count(path, value, 1, u64::MAX))
}

fn run_length(path: &str, span: Time) -> Result<(), FieldError> {
    above_zero(path, span)?;
    if span > limits::DURATION {
        return Err(FieldError::new(
            path,
            format!("past the limit: must be at most {} days", limits::DURATION.second() / 86_400),
        ));
    }
    Ok(())
}

const SINGLE_TABLES: [&str; 7] = ["clients", "servers", "cache", "database", "strategy", "variants", "gate"];

/// Reads the values, and checks each table by itself. The result has no defence.
pub fn tables(given: &toml::Table) -> Result<Setup, FieldError> {
    // serde would read a list as a table's fields in order.
    if let Some((name, _)) =
        given.iter().find(|(name, value)| value.is_array() && SINGLE_TABLES.contains(&name.as_str()))
    {
        let example = if name == "variants" { "variants.NAME" } else { name };
        return Err(FieldError::new(name, format!("this is not a list: write [{example}], in single brackets")));
    }
    let mut fields: Fields =
        serde_path_to_error::deserialize(given.clone()).map_err(|error| FieldError::from_serde(&error))?;
    match (given.contains_key("duration"), &fields.clients.log) {
        (true, _) => run_length("duration", fields.duration)?,
        (false, None) => {
            return Err(FieldError::new("duration", "missing: add a duration, such as `duration = \"60s\"`"));
        }
        (false, Some(_)) => {}
    }
    count("runs", fields.runs, 1, limits::RUNS)?;
    above_zero("slo", fields.slo)?;
    clients(&fields.clients)?;

    if fields.keys.is_empty() {
        return Err(FieldError::new("keys", "add at least one [[keys]] table"));
    }
    count("keys", Count(fields.keys.len() as u64), 1, limits::LIST)?;
    for (index, group) in fields.keys.iter().enumerate() {
        key_group(group).map_err(|error| error.within("keys", index))?;
    }
    if let Some((index, twin)) = fields.keys.iter().enumerate().duplicates_by(|(_, group)| &group.name).next() {
        return Err(FieldError::new("name", format!("two groups are named {}: rename one", quoted(&twin.name)))
            .within("keys", index));
    }
    let traffic = traffic(&mut fields, given)?;
    if !matches!(&traffic, Traffic::Open { rate } if rate.range(Time::ZERO, fields.duration).1 == 0.0)
        && fields.keys.iter().all(|group| group.weight.0 == 0.0)
    {
        return Err(FieldError::new(
            "keys.0.weight",
            "every group's weight is 0, so the clients have no key to ask for",
        ));
    }

    count("servers.count", fields.servers.count, 1, limits::SERVERS)?;
    at_least_one("servers.threads", fields.servers.threads)?;
    at_least_one("servers.pool", fields.servers.pool)?;
    cache(&fields.cache)?;
    count("database.connections", fields.database.connections, 1, u64::MAX)?;
    at_least_one("database.cores", fields.database.cores)?;
    fields.database.timeout.0.map_or(Ok(()), |timeout| above_zero("database.timeout", timeout))?;
    check_settings(&Techniques::named(Techniques::NAMES, &fields.strategy), &[])?;
    count("variants", Count(fields.variants.len() as u64), 0, limits::VARIANTS)?;

    count("events", Count(fields.events.len() as u64), 0, limits::LIST)?;
    let unfitted = Setup::new(fields.clone(), traffic.clone(), events(&fields)?);
    if fields.keys.iter().all(|group| group.hit_ratio.is_none()) {
        return Ok(unfitted);
    }
    for (group, zipf) in fields.keys.iter_mut().zip(steady::fit_zipfs(&unfitted)?) {
        group.zipf = Some(Number(zipf));
    }
    Ok(Setup::new(fields, traffic, unfitted.events.to_vec()))
}

fn events(fields: &Fields) -> Result<Vec<Event>, FieldError> {
    let events = fields.events.iter().enumerate();
    events.map(|(index, event)| event.check(fields).map_err(|error| error.within("events", index))).try_collect()
}

impl Setup {
    /// The same strategy with another amount of traffic, other events or another start. The error says why that is not valid.
    pub fn changed(&self, change: impl FnOnce(&mut Fields)) -> Result<Self, String> {
        let mut fields = (*self.fields).clone();
        change(&mut fields);
        let checked = || {
            let traffic = match self.replay().zip(fields.clients.log.as_ref()) {
                Some((replay, log)) => {
                    Traffic::Log(Replay { warmup: log.warmup, speed: log.speed.0, ..replay.clone() })
                }
                None => traffic(&mut fields, &toml::Table::new())?,
            };
            run_length("duration", fields.duration)?;
            let (events, strategy, variation) = (events(&fields)?, self.strategy.clone(), self.variation.clone());
            let setup = Self { strategy, variation, ..Self::new(fields, traffic, events) };
            whole(&setup).map(|()| setup)
        };
        checked().map_err(|error| error.message)
    }
}

fn check_settings(techniques: &Techniques, ttls: &[(&str, Time)]) -> Result<(), FieldError> {
    techniques.check(ttls).map_err(|(setting, cause)| FieldError::new(&format!("strategy.{setting}"), cause))
}

fn clients(clients: &Clients) -> Result<(), FieldError> {
    run_length("clients.timeout", clients.timeout)?;
    count("clients.retries", clients.retries, 0, limits::RETRIES)?;
    in_range("clients.backoff_factor", clients.backoff_factor.0, 1.0, limits::BACKOFF_FACTOR)
}

fn traffic(fields: &mut Fields, given: &toml::Table) -> Result<Traffic, FieldError> {
    let clients = fields.clients.clone();
    if let Some(log) = &clients.log {
        if clients.rate.is_some() || clients.count.is_some() || clients.think.is_some() {
            return Err(FieldError::new(
                "clients.log",
                "it takes the place of `rate`, `count` and `think`: remove those",
            ));
        }
        return replay::prepare(log, fields, given).map(Traffic::Log);
    }
    if let Some(index) = fields.keys.iter().position(|group| group.pattern.is_some()) {
        return Err(
            FieldError::new("match", "needs `clients.log`, whose keys it sorts into groups").within("keys", index)
        );
    }
    match (&clients.rate, clients.count, clients.think) {
        (Some(rate), None, None) => {
            in_range("clients.rate", rate.range(Time::ZERO, Time::NEVER).1, 0.0, limits::RATE)?;
            if rate.points().len() > limits::CURVE {
                return Err(FieldError::new(
                    "clients.rate",
                    format!("past the limit of {} points", grouped(limits::CURVE as f64)),
                ));
            }
            Ok(Traffic::Open { rate: rate.clone() })
        }
        (None, Some(clients), Some(think)) => {
            count("clients.count", clients, 1, limits::CLIENTS)?;
            above_zero("clients.think", think.mean())?;
            Ok(Traffic::Closed { clients: clients.get(), think })
        }
        (Some(_), ..) => Err(FieldError::new(
            "clients.rate",
            "give `rate` (open loop), or `count` and `think` (closed loop), not both",
        )),
        (None, Some(_), None) => Err(FieldError::new(
            "clients.think",
            "missing: `count` needs a pause, such as `think = { mean = \"10s\" }`",
        )),
        (None, None, Some(_)) => Err(FieldError::new("clients.count", "missing: `think` needs a number of clients")),
        (None, None, None) => Err(FieldError::new("clients", "give `rate`, or `count` and `think`, or `log`")),
    }
}

fn cache(cache: &Cache) -> Result<(), FieldError> {
    at_least_one("cache.capacity", cache.capacity)?;
    cache.throughput.0.map_or(Ok(()), |Number(rate)| in_range("cache.throughput", rate, 1.0, limits::RATE))?;
    cache.timeout.0.map_or(Ok(()), |timeout| above_zero("cache.timeout", timeout))?;
    let Some(local) = cache.local else { return Ok(()) };
    if cache.scope == Scope::PerServer {
        return Err(FieldError::new(
            "cache.local",
            "a local tier stands in front of a shared cache, and `scope` is \"per-server\": remove one of them",
        ));
    }
    above_zero("cache.local.ttl", local.ttl)?;
    at_least_one("cache.local.capacity", local.capacity)
}

fn key_group(group: &KeyGroup) -> Result<(), FieldError> {
    if group.name.trim().is_empty() {
        return Err(FieldError::new("name", "must not be empty"));
    }
    above_zero("ttl", group.ttl)?;
    count("count", group.count, 1, limits::ENTRIES)?;
    in_range("zipf", group.zipf(), 0.0, limits::ZIPF)?;
    if group.hit_ratio.is_some() && group.zipf.is_some() {
        return Err(FieldError::new("hit_ratio", "it takes the place of `zipf`: remove one of them"));
    }
    in_range("weight", group.weight.0, 0.0, limits::WEIGHT)?;
    in_range("invalidations", group.invalidations.0, 0.0, limits::RATE)?;
    if let Some(directives) = &group.cache_control {
        cache_control(directives, group.missing).map_err(|cause| FieldError::new("cache_control", cause))?;
    }
    match group.expires_in {
        Some(_) if group.start == Start::Cold => Err(FieldError::new(
            "expires_in",
            "with `start = \"cold\"` there is no entry to expire: remove one of them",
        )),
        Some(left) if left > group.ttl => {
            Err(FieldError::new("expires_in", format!("{left} is more than the whole TTL ({})", group.ttl)))
        }
        _ => Ok(()),
    }
}

fn cache_control(directives: &str, is_missing: bool) -> Result<(), &'static str> {
    let names = directives.split(',').map(|directive| directive.split('=').next().unwrap_or("").trim().to_lowercase());
    for name in names {
        let is_word = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !is_word || directives.contains(|c: char| c != ' ' && !c.is_ascii_graphic()) {
            return Err(
                "write directives with commas between, such as \"stale-while-revalidate=60, stale-if-error=300\"",
            );
        }
        if !is_missing && ["max-age", "s-maxage"].contains(&name.as_str()) {
            return Err("`ttl` says how long an entry is fresh: leave out max-age and s-maxage");
        }
    }
    Ok(())
}

/// Checks what depends on several tables, or on the strategy.
pub fn whole(setup: &Setup) -> Result<(), FieldError> {
    let Fields { keys, duration, .. } = &*setup.fields;
    if setup.key_count().saturating_mul(setup.copies()) as u64 > limits::ENTRIES {
        let largest = keys.iter().position_max_by_key(|group| group.count.0).unwrap_or(0);
        let [keys, copies, most] =
            [setup.key_count(), setup.copies(), limits::ENTRIES as usize].map(|n| grouped(n as f64));
        let message =
            format!("past the limit: {keys} keys in {copies} copies of the cache are more than {most} entries");
        return Err(FieldError::new("count", message).within("keys", largest));
    }
    if most_requests(setup) > limits::REQUESTS {
        let most = grouped(limits::REQUESTS);
        let message =
            format!("past the limit: a run could make more than {most} requests; shorten it or thin the traffic");
        return Err(FieldError::new("duration", message));
    }
    let batches = setup.events.iter().map(|event| match event.effect {
        Effect::Servers(ServerFault::Deploy { batch, .. }) => setup.fields.servers.count.get().div_ceil(batch),
        _ => 0,
    });
    if batches.sum::<usize>() > limits::BATCHES {
        return Err(FieldError::new(
            "events",
            format!("past the limit: the deploys have over {} batches", grouped(limits::BATCHES as f64)),
        ));
    }
    let techniques = &setup.strategy.techniques;
    check_settings(
        techniques,
        &keys.iter().filter_map(|group| Some((&*group.name, setup.stored_ttl(group)?))).collect_vec(),
    )?;
    for (index, event) in setup.events.iter().enumerate().filter(|(_, event)| event.at == When::Expiry) {
        let group = &keys[event.group.unwrap_or(0)];
        let (name, is_warm) = (quoted(&group.name), group.start == Start::Warm);
        let delayed = if is_warm { techniques.ttl_bounds(group.ttl).1 - group.ttl } else { Time::ZERO };
        let latest = group.first_expiry() + delayed;
        let problem = if !group.starts_cached() {
            format!("{name} is not in the cache at the start, so it has no expiry: give a time such as \"0s\"")
        } else if latest >= *duration && (is_warm || group.expires_in.is_some()) {
            let (when, why) = (
                latest.rounded(),
                if delayed > Time::ZERO { format!(" with {}", setup.name()) } else { String::new() },
            );
            format!(
                "{name} may not expire until {when}{why}, and `duration` is {duration}: run for longer, or set `expires_in`"
            )
        } else {
            continue;
        };
        return Err(FieldError::new("at", problem).within("events", index));
    }
    Ok(())
}

/// Counts invalidations too, since they cost as much to simulate.
pub fn most_requests(setup: &Setup) -> f64 {
    let duration = setup.fields.duration;
    let invalidations: f64 = setup.fields.keys.iter().map(|group| group.invalidations.0).sum();
    let events = setup.events.iter().map(|event| match event.rush() {
        Some(Rush::Burst { requests, .. }) => requests as f64,
        Some(Rush::Surge { rate, .. }) => rate * event.lasts.unwrap_or(duration).min(duration).as_secs(),
        None => 0.0,
    });
    let usual = match &setup.traffic {
        Traffic::Log(replay) => replay.trace.lines.len() as f64,
        _ => (setup.highest_rate(Time::ZERO, duration) + invalidations) * duration.as_secs(),
    };
    usual + events.sum::<f64>()
}
