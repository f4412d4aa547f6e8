//! The faults that advice must survive. Each is an ordinary scenario, made from the user's own.

use super::candidate::ADVISED;
use super::{Bounds, round};
use crate::failure::Failure;
use crate::scenario::{Event, KeyGroup, Rush, Scenario, Scope, Setup, Start, When, most_requests};
use crate::units::Time;
use crate::units::words::{counted, grouped, quoted};
use itertools::Itertools;
use toml::{Table, Value, toml};

pub const NAMES: [&str; 9] = [
    "as-written",
    "burst-at-expiry",
    "cache-lost",
    "cache-third-dead",
    "crash-during-load",
    "slow-database",
    "dead-database",
    "double-traffic",
    "deploy",
];
/// What a variant of the user's that is called `advised` is called here.
const EARLIER: &str = "advised-before";
const SLOWDOWN: i64 = 10;
const SMALLEST_BURST: f64 = 100.0;
/// Among as many keys as a scenario can have, only the hottest is in this share.
const ONE_KEY: &str = "0.0000001%";

pub struct Fault {
    pub name: &'static str,
    /// Its `description` says what happens. It has no gate.
    pub scenario: Scenario,
}

/// The first is the scenario as written.
pub fn derive(scenario: &Scenario, bounds: &Bounds) -> Result<Vec<Fault>, Failure> {
    if most_requests(&scenario.plain) == 0.0 {
        return Err(scenario
            .refuse(&scenario.plain, "clients", "no request is made, so there is nothing to defend")
            .into());
    }
    let maker = Maker::new(scenario);
    let plain = &scenario.plain;
    let is_shared = plain.fields.cache.scope == Scope::Shared;
    let may_hold_state = !is_shared || plain.fields.cache.local.is_some() || bounds.allows("local-tier");
    let mut as_written = maker.values.clone();
    as_written.insert("description".into(), "The scenario, with its own events.".into());
    let values = [
        Some(as_written),
        Some(maker.burst()),
        Some(maker.cache_lost()),
        is_shared.then(|| maker.third_dead()),
        Some(maker.crash()),
        Some(maker.slow_database()),
        Some(maker.dead_database()),
        Some(maker.with_an_expiry(maker.double_traffic())),
        may_hold_state.then(|| maker.with_an_expiry(maker.deploy())),
    ];
    let parse = |(name, values): (&'static str, Table)| match Scenario::parse(name, &values.to_string()) {
        Ok(scenario) => Ok(Fault { name, scenario }),
        Err(cause) => Err(Failure::Input(format!("the fault `{name}` cannot be made from this scenario: {cause}"))),
    };
    NAMES.into_iter().zip(values).filter_map(|(name, values)| Some((name, values?))).map(parse).collect()
}

struct Maker<'a> {
    plain: &'a Setup,
    /// The scenario's, with its rows listed and no gate.
    values: Table,
    /// The group whose hottest key would make the largest herd.
    target: usize,
    /// Whether the target must start in the steady state for that key to expire in good time.
    must_stagger: bool,
    /// When the target is busiest.
    peak: Time,
    /// When its hottest key must be loaded.
    expiry: When,
    /// How long a fault lasts.
    lasts: Time,
}

impl<'a> Maker<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let (plain, duration) = (&*scenario.plain, scenario.fields.duration);
        let merit = |&index: &usize| {
            let (group, heat) = (&plain.fields.keys[index], plain.heat(index));
            (heat > 0.0, !group.background, group.is_cached(), heat.to_bits())
        };
        let target = (0..plain.fields.keys.len()).rev().max_by_key(merit).expect("there is a group");
        let group = &plain.fields.keys[target];
        // The last third is left for the fault, and for seeing whether the system recovers.
        let (early, late) =
            (round::span(duration.times(1.0 / 3.0)).min(duration.times(0.5)), duration.times(2.0 / 3.0));
        let expires_under =
            |setup: &Setup| group.first_expiry() + setup.strategy.techniques.ttl_bounds(group.ttl).1 - group.ttl;
        let expires_soon = group.starts_cached()
            && group.start == Start::Warm
            && group.first_expiry() <= late
            && scenario.setups.iter().all(|setup| expires_under(setup) < duration);
        let is_steady = plain.replay().is_none()
            && group.is_cached()
            && plain.starting_rate() * plain.share_of_traffic(target) > 0.0;

        let rush = plain.events.iter().filter(|event| event.group.is_none_or(|group| group == target));
        let rush = rush.filter(|event| event.rush().is_some()).rev().max_by_key(|event| per_second(event).to_bits());
        let curve =
            plain.fields.clients.rate.iter().flat_map(|rate| rate.points()).map(|&(at, _)| at.clamp(early, late));
        let busiest = curve.rev().max_by_key(|&at| plain.highest_rate(at, at).to_bits()).unwrap_or(early);
        let busiest = plain.replay().map_or(busiest, |replay| replay.busiest(early.times(0.5), late).0);
        let peak = match rush.map(|event| (event.at, event.rush())) {
            Some((When::At(at), Some(Rush::Surge { ramp, .. }))) if is_steady => (at + ramp).min(late.max(at)),
            Some((When::At(at), _)) => at,
            _ if expires_soon => group.first_expiry(),
            _ => busiest,
        };
        Self {
            plain,
            values: starting_values(scenario),
            target,
            must_stagger: is_steady && !expires_soon,
            peak,
            expiry: if is_steady || expires_soon { When::Expiry } else { When::At(peak) },
            lasts: round::span(duration.times(1.0 / 6.0).min(Time::secs(30).max(group.query.mean().times(10.0)))),
        }
    }

    fn group(&self) -> &KeyGroup {
        &self.plain.fields.keys[self.target]
    }

    /// The scenario's traffic, with these events in place of its own faults.
    fn with(&self, description: String, events: Vec<Table>) -> Table {
        let mut values = self.values.clone();
        let own = values.get("events").and_then(Value::as_array).cloned().unwrap_or_default();
        let kept = self.plain.events.iter().positions(|event| event.rush().is_some()).collect_vec();
        let variants = values.get_mut("variants").and_then(Value::as_table_mut).into_iter().flatten();
        for lines in variants.filter_map(|(_, lines)| lines.as_table_mut()) {
            // A variant names events by their number, which has moved.
            let changes = lines.remove("events");
            let moved = kept
                .iter()
                .zip(events.len()..)
                .filter_map(|(old, new)| Some((new.to_string(), changes.as_ref()?.get(old.to_string())?.clone())));
            lines.extend(
                Some(moved.collect::<Table>())
                    .filter(|moved| !moved.is_empty())
                    .map(|moved| ("events".into(), moved.into())),
            );
        }
        let events = events.into_iter().map(Value::from).chain(kept.iter().map(|&index| own[index].clone()));
        values.insert("events".into(), events.collect_vec().into());
        values.insert("description".into(), description.into());
        values
    }

    /// With an event at the moment that the hottest key must be loaded, or `before` it.
    fn at_expiry(&self, what: String, before: Time, mut event: Table) -> Table {
        let name = &self.group().name;
        let lead = if before > Time::ZERO { format!("from {before} before") } else { "as".into() };
        let (at, when) = match self.expiry {
            When::Expiry => ("expiry".into(), format!("{lead} the hottest key of {} expires", quoted(name))),
            When::At(at) => (at.to_string(), format!("at {at}, when {} is busiest", quoted(name))),
        };
        if self.expiry == When::Expiry || event.contains_key("requests") {
            event.insert("keys".into(), name.as_str().into());
        }
        if self.expiry == When::Expiry && before > Time::ZERO {
            event.insert("before".into(), before.to_string().into());
        }
        let event = toml! { at = at }.into_iter().chain(event).collect();
        self.with_an_expiry(self.with(format!("{what}, {when}."), vec![event]))
    }

    fn with_an_expiry(&self, mut values: Table) -> Table {
        if self.must_stagger
            && let Some(group) = values["keys"][self.target].as_table_mut()
        {
            group.remove("expires_in");
            group.insert("start".into(), "staggered".into());
        }
        values
    }

    fn burst(&self) -> Table {
        let extra = self.plain.events.iter().map(per_second).fold(0.0, f64::max);
        let usual = self.plain.highest_rate(Time::ZERO, self.plain.fields.duration);
        // Thinking clients fall just short of their round rate.
        let requests = round::down(1.01 * usual.max(extra).max(SMALLEST_BURST)) as i64;
        let what = format!("{} more requests arrive at once", grouped(requests as f64));
        self.at_expiry(what, Time::ZERO, toml! { kind = "burst" requests = requests })
    }

    fn cache_lost(&self) -> Table {
        let at = self.peak.to_string();
        self.with(format!("The whole cache is emptied at {at}."), vec![toml! { at = at kind = "flush" }])
    }

    fn third_dead(&self) -> Table {
        let (at, lasts) = (self.peak.to_string(), self.lasts.to_string());
        let back = (self.peak + self.lasts).min(self.plain.fields.duration - Time::TICK).to_string();
        let description =
            format!("At {at} a third of the cache dies, with the hottest keys. It is back after {lasts}, empty.");
        let mut outage = toml! { at = at kind = "cache-outage" share = "33%" };
        outage.insert("for".into(), lasts.into());
        self.with(description, vec![outage, toml! { at = back kind = "flush" share = "33%" }])
    }

    /// Only a key that is gone makes every strategy load at a known time.
    fn crash(&self) -> Table {
        let (fields, name) = (&self.plain.fields, self.group().name.clone());
        let half_way = self.peak + round::span(self.group().query.median().times(0.5)).min(self.group().query.median());
        let (at, later) = (self.peak.to_string(), half_way.min(fields.duration - Time::TICK).to_string());
        let down = if fields.servers.count.0 > 1 { self.lasts } else { self.lasts.min(Time::secs(1)) };
        let description = format!(
            "At {at} the hottest key of {} is lost from every tier, and the server that is loading it crashes for {down}.",
            quoted(&name)
        );
        let (mut lost, mut crash) =
            (toml! { at = at kind = "flush" keys = name }, toml! { at = later kind = "server-crash" });
        lost.extend((self.group().count.0 > 1).then(|| ("share".into(), ONE_KEY.into())));
        crash.insert("for".into(), down.to_string().into());
        // This empties any local tier, which would only put the load off until after the crash.
        let (at, batch) = (self.peak.to_string(), fields.servers.count.0 as i64);
        let forgotten = toml! { at = at kind = "deploy" batch = batch every = "0s" };
        let events = [Some(lost), (fields.cache.scope == Scope::Shared).then_some(forgotten), Some(crash)];
        self.with(description, events.into_iter().flatten().collect())
    }

    fn slow_database(&self) -> Table {
        self.over_expiry(
            &format!("Queries are {SLOWDOWN} times slower"),
            toml! { kind = "db-slowdown" factor = SLOWDOWN },
        )
    }

    fn dead_database(&self) -> Table {
        self.over_expiry("The database is down", toml! { kind = "db-outage" })
    }

    /// Most of it comes before the expiry, so that an early refresh cannot dodge it.
    fn over_expiry(&self, what: &str, mut event: Table) -> Table {
        let lasts = self.lasts + round::span(self.lasts.times(0.5));
        event.insert("for".into(), lasts.to_string().into());
        self.at_expiry(format!("{what} for {lasts}"), self.lasts, event)
    }

    fn double_traffic(&self) -> Table {
        fn double(value: &mut Value) {
            match value {
                Value::Integer(whole) => *whole *= 2,
                Value::Float(number) => *number *= 2.0,
                Value::Table(curve) => curve.iter_mut().for_each(|(_, rate)| double(rate)),
                _ => {}
            }
        }
        let mut values = self.with("Twice the traffic, bursts and surges included.".into(), Vec::new());
        if let Some(replay) = self.plain.replay()
            && let Some(log) = values["clients"]["log"].as_table_mut()
        {
            log.insert("speed".into(), (2.0 * replay.speed).into());
        }
        for (name, part) in values.iter_mut() {
            let tables = match (name.as_str(), part) {
                ("clients", clients) => std::slice::from_mut(clients),
                ("events", Value::Array(events)) => events,
                _ => continue,
            };
            let fields = tables.iter_mut().filter_map(Value::as_table_mut).flatten();
            fields
                .filter(|(field, _)| ["rate", "count", "requests"].contains(&field.as_str()))
                .for_each(|(_, value)| double(value));
        }
        values
    }

    fn deploy(&self) -> Table {
        let servers = self.plain.fields.servers.count.0;
        let (batch, every) = (servers.div_ceil(10), round::span(self.lasts.times(0.1)));
        // One server alone must stay up.
        let down = if servers > 1 { every } else { Time::ZERO }.to_string();
        let (at, every) = (self.peak.to_string(), every.to_string());
        let description =
            format!("From {at} a deploy restarts {} every {every}.", counted(batch as f64, "server", "servers"));
        self.with(description, vec![toml! { at = at kind = "deploy" batch = (batch as i64) every = every down = down }])
    }
}

/// The most requests that an event adds in a second.
fn per_second(event: &Event) -> f64 {
    event.rush().map_or(0.0, Rush::per_second)
}

fn starting_values(scenario: &Scenario) -> Table {
    let mut values = scenario.values_with_popularity_held();
    let rename = |name: &str| if name.eq_ignore_ascii_case(ADVISED) { EARLIER } else { name }.to_string();
    values.remove("gate");
    values.insert("strategies".into(), scenario.strategies().map(rename).unique().collect_vec().into());
    if let Some(Value::Table(variants)) = values.get_mut("variants") {
        let listed =
            std::mem::take(variants).into_iter().filter(|(name, _)| scenario.strategies().contains(&name.as_str()));
        *variants = listed.map(|(name, lines)| (rename(&name), lines)).collect();
    }
    values
}
