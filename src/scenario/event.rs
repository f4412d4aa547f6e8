//! `[[events]]`: as written, and as checked.

use super::error::{Fault, above_zero, in_range};
use super::{Fields, limits};
use crate::units::words::{listed, unknown};
use crate::units::{Count, Delay, Number, Share, Time, not_zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Value;

// One flat table for all kinds, because serde loses the path of an error inside a tagged enum.
/// Something that happens during the run.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventFields {
    at: When,
    /// With at = "expiry": it starts this much earlier.
    before: Option<Time>,
    kind: Kind,
    /// surge, cache-outage, db-slowdown, db-outage, server-crash: how long it lasts. By default, for ever.
    #[serde(rename = "for")]
    #[schemars(transform = not_zero)]
    lasts: Option<Time>,
    /// burst, surge, flush: the key group. By default all, by weight.
    keys: Option<String>,
    /// burst: how many requests.
    requests: Option<Count>,
    /// burst: they are evenly spaced over this. By default 0s.
    over: Option<Time>,
    /// surge: extra arrivals a second.
    rate: Option<Number>,
    /// surge: the rate rises linearly over this. By default 0s.
    ramp: Option<Time>,
    /// flush, cache-outage: the share of keys, always with the hottest among them. By default 100%.
    share: Option<Share>,
    /// cache-outage: how long a failing operation takes. By default, the usual latency.
    /// db-outage: how long a new query takes to fail. By default 0s.
    latency: Option<Delay>,
    /// db-slowdown: how many times slower.
    #[schemars(transform = not_zero)]
    factor: Option<Number>,
    /// server-crash: how many servers. By default 1.
    #[schemars(transform = not_zero)]
    count: Option<Count>,
    /// deploy: the time from one batch to the next.
    every: Option<Time>,
    /// deploy: servers in a batch. By default 1.
    #[schemars(transform = not_zero)]
    batch: Option<Count>,
    /// deploy: how long a batch takes no new attempt. By default 0s.
    down: Option<Time>,
}

/// When an event starts.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Value", rename_all = "lowercase")]
#[schemars(!try_from)]
pub enum When {
    /// When the starting entry of the group's hottest key goes stale.
    Expiry,
    #[serde(untagged)]
    At(Time),
}

impl TryFrom<Value> for When {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("expiry")) {
            return Ok(Self::Expiry);
        }
        Time::try_from(value).map(Self::At).map_err(|cause| format!("{cause}; or write \"expiry\""))
    }
}

/// What happens.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    /// Extra one-off requests.
    Burst,
    /// Extra Poisson arrivals.
    Surge,
    /// Entries are lost.
    Flush,
    /// Cache operations fail.
    CacheOutage,
    /// Queries run slower.
    DbSlowdown,
    /// Queries fail.
    DbOutage,
    /// Servers die, those with the oldest unanswered queries first.
    ServerCrash,
    /// Servers restart in batches, and lose what they had cached.
    Deploy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    pub at: When,
    /// How long before the expiry it starts.
    pub before: Time,
    /// `None` if it never ends.
    pub lasts: Option<Time>,
    /// `None` for all groups.
    pub group: Option<usize>,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Burst {
        requests: u64,
        over: Time,
    },
    Surge {
        rate: f64,
        ramp: Time,
    },
    Flush {
        share: f64,
    },
    /// With no `latency`, an operation takes as long to fail as it usually takes.
    CacheOutage {
        share: f64,
        latency: Option<Delay>,
    },
    DbSlowdown {
        factor: f64,
    },
    DbOutage {
        latency: Delay,
    },
    Deploy {
        every: Time,
        batch: usize,
        down: Time,
    },
    ServerCrash {
        count: usize,
    },
}

impl Event {
    /// How long it goes on in a fleet of this many servers; `None` if for ever.
    pub fn span(&self, servers: usize) -> Option<Time> {
        match self.effect {
            Effect::Burst { over, .. } => Some(over),
            Effect::Flush { .. } => Some(Time::ZERO),
            Effect::Deploy { every, batch, down } => Some(every.times((servers.div_ceil(batch) - 1) as f64) + down),
            _ => self.lasts,
        }
    }
}

impl Effect {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Burst { .. } => "burst",
            Self::Surge { .. } => "surge",
            Self::Flush { .. } => "flush",
            Self::CacheOutage { .. } => "cache-outage",
            Self::DbSlowdown { .. } => "db-slowdown",
            Self::DbOutage { .. } => "db-outage",
            Self::Deploy { .. } => "deploy",
            Self::ServerCrash { .. } => "server-crash",
        }
    }
}

impl EventFields {
    /// Faults name their field alone; the caller adds which event.
    pub fn check(&self, fields: &Fields) -> Result<Event, Fault> {
        let effect = self.effect()?;
        self.refuse_foreign_fields(&effect)?;
        if let When::At(at) = self.at
            && at >= fields.duration
        {
            return Err(Fault::new(
                "at",
                format!("{at} is not before `duration` ({}), so it would never happen", fields.duration),
            ));
        }
        if self.before.is_some() && self.at != When::Expiry {
            return Err(Fault::new("before", "needs `at = \"expiry\"`: remove it, and make `at` earlier"));
        }
        self.lasts.map_or(Ok(()), |lasts| above_zero("for", lasts))?;
        let names: Vec<&str> = fields.keys.iter().map(|group| group.name.as_str()).collect();
        let find = |name: &String| {
            let place = names.iter().position(|known| known == name);
            place.ok_or_else(|| Fault::new("keys", unknown("key group", name, &names, &[])))
        };
        let group = self.keys.as_ref().map(find).transpose()?;
        let sends = matches!(self.kind, Kind::Burst | Kind::Surge);
        if sends && group.is_none() && fields.keys.iter().all(|group| group.weight.0 == 0.0) {
            return Err(Fault::new("keys", "every group's weight is 0, so name the group that gets these requests"));
        }
        Ok(Event { at: self.at, before: self.before.unwrap_or_default(), lasts: self.lasts, group, effect })
    }

    fn effect(&self) -> Result<Effect, Fault> {
        let needs = |field: &str, kind: &str| Fault::new(field, format!("missing: a {kind} needs `{field}`"));
        let share = || {
            let share = self.share.unwrap_or(Share::ALL);
            if share.percent > 100.0 { Err(Fault::new("share", "must be at most \"100%\"")) } else { Ok(share.ratio()) }
        };
        Ok(match self.kind {
            Kind::Burst => {
                let Count(requests) = self.requests.ok_or_else(|| needs("requests", "burst"))?;
                in_range("requests", requests as f64, 0.0, limits::BURST as f64)?;
                Effect::Burst { requests, over: self.over.unwrap_or_default() }
            }
            Kind::Surge => {
                let Number(rate) = self.rate.ok_or_else(|| needs("rate", "surge"))?;
                in_range("rate", rate, 0.0, limits::RATE)?;
                Effect::Surge { rate, ramp: self.ramp.unwrap_or_default() }
            }
            Kind::Flush => Effect::Flush { share: share()? },
            Kind::CacheOutage => Effect::CacheOutage { share: share()?, latency: self.latency },
            Kind::DbSlowdown => {
                let Number(factor) = self.factor.ok_or_else(|| needs("factor", "db-slowdown"))?;
                in_range("factor", factor, 1.0, limits::SLOWDOWN)?;
                Effect::DbSlowdown { factor }
            }
            Kind::DbOutage => Effect::DbOutage { latency: self.latency.unwrap_or(Delay::millis(0)) },
            Kind::Deploy => {
                let (every, batch) =
                    (self.every.ok_or_else(|| needs("every", "deploy"))?, self.batch.unwrap_or(Count(1)));
                in_range("batch", batch.0 as f64, 1.0, limits::SERVERS as f64)?;
                Effect::Deploy { every, batch: batch.get(), down: self.down.unwrap_or_default() }
            }
            Kind::ServerCrash => {
                let count = self.count.unwrap_or(Count(1));
                in_range("count", count.0 as f64, 1.0, limits::SERVERS as f64)?;
                Effect::ServerCrash { count: count.get() }
            }
        })
    }

    fn refuse_foreign_fields(&self, effect: &Effect) -> Result<(), Fault> {
        let own: &[&str] = match self.kind {
            Kind::Burst => &["requests", "over", "keys"],
            Kind::Surge => &["rate", "for", "ramp", "keys"],
            Kind::Flush => &["share", "keys"],
            Kind::CacheOutage => &["for", "share", "latency"],
            Kind::DbSlowdown => &["factor", "for"],
            Kind::DbOutage => &["for", "latency"],
            Kind::Deploy => &["every", "batch", "down"],
            Kind::ServerCrash => &["count", "for"],
        };
        let given = toml::Table::try_from(self).expect("every field has a TOML form");
        // On any kind, `keys` may say whose expiry is meant.
        let fits = |field: &str| {
            ["at", "before", "kind"].contains(&field)
                || own.contains(&field)
                || (field == "keys" && self.at == When::Expiry)
        };
        match given.keys().find(|field| !fits(field)) {
            Some(field) => {
                let own = listed(own.iter().map(|field| format!("`{field}`")));
                Err(Fault::new(field, format!("a {} has no `{field}`: it takes {own}", effect.name())))
            }
            None => Ok(()),
        }
    }
}
