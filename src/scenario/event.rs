//! `[[events]]`: as written, and as checked.

use super::error::{FieldError, above_zero, in_range};
use super::{CacheFault, DatabaseFault, Effect, FailsAfter, Fields, Rush, ServerFault, limits};
use crate::units::words::{listed, unknown};
use crate::units::{Count, Delay, Limit, Number, Share, Time, not_zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use toml::Value;

// One flat table for all kinds, because serde loses the path of an error inside a tagged enum.
/// Something that happens during the run.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventFields {
    pub at: When,
    /// With at = "expiry": it starts this much earlier.
    pub before: Option<Time>,
    pub kind: Kind,
    /// surge, cache-outage, db-slowdown, db-outage, query-hang, server-crash: how long it lasts. By default, for ever.
    #[serde(rename = "for")]
    #[schemars(transform = not_zero)]
    pub lasts: Option<Time>,
    /// burst, surge, flush: the key group. By default all, by weight.
    /// query-hang: the same, and by default the first.
    pub keys: Option<String>,
    /// burst: how many requests.
    pub requests: Option<Count>,
    /// burst: they are evenly spaced over this. By default 0s.
    pub over: Option<Time>,
    /// burst: if true, each request is for the next key, from the hottest on, as a crawler's are.
    pub scan: Option<bool>,
    /// surge: extra arrivals a second.
    pub rate: Option<Number>,
    /// surge: the rate rises linearly over this. By default 0s.
    pub ramp: Option<Time>,
    /// flush, cache-outage: the share of keys, always with the hottest among them. By default 100%.
    pub share: Option<Share>,
    /// flush: if true, the entries expire, and stay.
    /// db-outage: if true, under `probe` only queries fail, and connections and logins still work.
    pub soft: Option<bool>,
    /// cache-outage: how long a failing operation takes, or "unlimited" for a hang. By default, the usual latency.
    /// db-outage: how long a new query takes to fail. By default 0s.
    pub latency: Option<Limit<Delay>>,
    /// db-slowdown: how many times slower.
    #[schemars(transform = not_zero)]
    pub factor: Option<Number>,
    /// server-crash, hang-up: how many servers or clients. By default 1.
    #[schemars(transform = not_zero)]
    pub count: Option<Count>,
    /// deploy: the time from one batch to the next.
    pub every: Option<Time>,
    /// deploy: servers in a batch. By default 1.
    #[schemars(transform = not_zero)]
    pub batch: Option<Count>,
    /// deploy: how long a batch takes no new attempt. By default 0s.
    pub down: Option<Time>,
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
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Extra one-off requests.
    Burst,
    /// Extra Poisson arrivals.
    Surge,
    /// The clients that have waited longest close their connections.
    HangUp,
    /// Entries are lost.
    Flush,
    /// Cache operations fail.
    CacheOutage,
    /// Queries run slower.
    DbSlowdown,
    /// Queries fail.
    DbOutage,
    /// The next query for a group's hottest key stands still.
    QueryHang,
    /// Servers die, those with the oldest unanswered queries first.
    ServerCrash,
    /// Servers restart in batches, and lose what they had cached.
    Deploy,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    pub kind: Kind,
    pub at: When,
    /// How long before the expiry it starts.
    pub before: Time,
    /// `None` if it never ends.
    pub lasts: Option<Time>,
    /// `None` for all groups.
    pub group: Option<usize>,
    pub effect: Effect,
}

impl Event {
    /// How long it goes on in a fleet of this many servers; `None` if for ever.
    pub fn span(&self, servers: usize) -> Option<Time> {
        match self.effect {
            Effect::Traffic(Rush::Burst { over, .. }) => Some(over),
            Effect::HangUp(_) | Effect::Cache(CacheFault::Flush { .. }) => Some(Time::ZERO),
            Effect::Servers(ServerFault::Deploy { every, batch, down }) => {
                Some(every.times((servers.div_ceil(batch) - 1) as f64) + down)
            }
            Effect::Traffic(Rush::Surge { .. })
            | Effect::Cache(CacheFault::Outage { .. })
            | Effect::Database(
                DatabaseFault::Slowdown { .. } | DatabaseFault::Outage { .. } | DatabaseFault::Hang { .. },
            )
            | Effect::Servers(ServerFault::Crash { .. }) => self.lasts,
        }
    }

    /// `None` unless it sends requests.
    pub fn rush(&self) -> Option<Rush> {
        if let Effect::Traffic(rush) = self.effect { Some(rush) } else { None }
    }
}

impl EventFields {
    /// With every other field left out.
    pub fn new(kind: Kind, at: Time) -> Self {
        let (kind, at) = (kind.to_string(), at.to_string());
        toml::toml! { kind = kind at = at }.try_into().expect("those are all that an event must have")
    }

    /// Errors name their field alone; the caller adds which event.
    pub fn check(&self, fields: &Fields) -> Result<Event, FieldError> {
        let names: Vec<&str> = fields.keys.iter().map(|group| group.name.as_str()).collect();
        let find = |name: &String| {
            let place = names.iter().position(|known| known == name);
            place.ok_or_else(|| FieldError::new("keys", unknown("key group", name, &names, &[])))
        };
        let group = self.keys.as_ref().map(find).transpose()?;
        let (effect, own_fields) = self.effect(group)?;
        self.refuse_foreign_fields(own_fields)?;
        if let When::At(at) = self.at
            && at >= fields.duration
        {
            return Err(FieldError::new(
                "at",
                format!("{at} is not before `duration` ({}), so it would never happen", fields.duration),
            ));
        }
        if self.before.is_some() && self.at != When::Expiry {
            return Err(FieldError::new("before", "needs `at = \"expiry\"`: remove it, and make `at` earlier"));
        }
        self.lasts.map_or(Ok(()), |lasts| above_zero("for", lasts))?;
        if self.scan == Some(true) && group.is_none() && fields.keys.len() > 1 {
            return Err(FieldError::new("keys", "missing: a scan goes through one key group, so name it"));
        }
        let sends = matches!(effect, Effect::Traffic(_));
        if sends && group.is_none() && fields.keys.iter().all(|group| group.weight.0 == 0.0) {
            return Err(FieldError::new(
                "keys",
                "every group's weight is 0, so name the group that gets these requests",
            ));
        }
        Ok(Event {
            kind: self.kind,
            at: self.at,
            before: self.before.unwrap_or_default(),
            lasts: self.lasts,
            group,
            effect,
        })
    }

    /// The effect, and the fields that this kind takes.
    fn effect(&self, group: Option<usize>) -> Result<(Effect, &'static [&'static str]), FieldError> {
        let needs = |field: &str| FieldError::new(field, format!("missing: a {} needs `{field}`", self.kind));
        let share = || match self.share.unwrap_or(Share::ALL) {
            share if share.percent > 100.0 => Err(FieldError::new("share", "must be at most \"100%\"")),
            share => Ok(share.ratio()),
        };
        Ok(match self.kind {
            Kind::Burst => {
                let Count(requests) = self.requests.ok_or_else(|| needs("requests"))?;
                in_range("requests", requests as f64, 0.0, limits::BURST as f64)?;
                let (over, scan) = (self.over.unwrap_or_default(), self.scan.unwrap_or(false));
                (Effect::Traffic(Rush::Burst { requests, over, scan }), &["requests", "over", "keys", "scan"])
            }
            Kind::HangUp => {
                let count = self.count.unwrap_or(Count(1));
                in_range("count", count.0 as f64, 1.0, limits::OPEN as f64)?;
                (Effect::HangUp(count.get()), &["count"])
            }
            Kind::Surge => {
                let Number(rate) = self.rate.ok_or_else(|| needs("rate"))?;
                in_range("rate", rate, 0.0, limits::RATE)?;
                let surge = Rush::Surge { rate, ramp: self.ramp.unwrap_or_default() };
                (Effect::Traffic(surge), &["rate", "for", "ramp", "keys"])
            }
            Kind::Flush => {
                let flush = CacheFault::Flush { share: share()?, soft: self.soft.unwrap_or(false) };
                (Effect::Cache(flush), &["share", "keys", "soft"])
            }
            Kind::CacheOutage => {
                let fails_after = self
                    .latency
                    .map_or(FailsAfter::Usual, |given| given.0.map_or(FailsAfter::Outage, FailsAfter::Delay));
                let outage = CacheFault::Outage { share: share()?, fails_after };
                (Effect::Cache(outage), &["for", "share", "latency"])
            }
            Kind::DbSlowdown => {
                let Number(factor) = self.factor.ok_or_else(|| needs("factor"))?;
                in_range("factor", factor, 1.0, limits::SLOWDOWN)?;
                (Effect::Database(DatabaseFault::Slowdown { factor }), &["factor", "for"])
            }
            Kind::DbOutage => {
                let hangs = || {
                    FieldError::new("latency", "a db-outage needs a time: for one query that hangs, use a query-hang")
                };
                let latency = self.latency.map_or(Ok(Delay::millis(0)), |given| given.0.ok_or_else(hangs))?;
                let outage = DatabaseFault::Outage { latency, soft: self.soft.unwrap_or(false) };
                (Effect::Database(outage), &["for", "latency", "soft"])
            }
            Kind::QueryHang => {
                let hang =
                    DatabaseFault::Hang { group: group.unwrap_or(0), lasts: self.lasts.unwrap_or(Time::LONGEST) };
                (Effect::Database(hang), &["for", "keys"])
            }
            Kind::Deploy => {
                let (every, batch) = (self.every.ok_or_else(|| needs("every"))?, self.batch.unwrap_or(Count(1)));
                in_range("batch", batch.0 as f64, 1.0, limits::SERVERS as f64)?;
                let deploy = ServerFault::Deploy { every, batch: batch.get(), down: self.down.unwrap_or_default() };
                (Effect::Servers(deploy), &["every", "batch", "down"])
            }
            Kind::ServerCrash => {
                let count = self.count.unwrap_or(Count(1));
                in_range("count", count.0 as f64, 1.0, limits::SERVERS as f64)?;
                (Effect::Servers(ServerFault::Crash { count: count.get() }), &["count", "for"])
            }
        })
    }

    fn refuse_foreign_fields(&self, own: &[&str]) -> Result<(), FieldError> {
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
                Err(FieldError::new(field, format!("a {} has no `{field}`: it takes {own}", self.kind)))
            }
            None => Ok(()),
        }
    }
}
