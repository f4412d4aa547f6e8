//! The kinds of log, and what their readers have in common.

use super::clock::Instant;
use crate::units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What wrote a log.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// nginx, Apache and Varnish, also in the common format or with the host in front.
    #[serde(alias = "common")]
    Combined,
    /// Envoy's and Istio's default text.
    Envoy,
    /// HAProxy's `option httplog`.
    Haproxy,
    /// An AWS Application Load Balancer.
    Alb,
    /// One object in each line.
    Json,
    /// The output of `redis-cli monitor`.
    RedisMonitor,
    /// Twitter's cache traces.
    Twitter,
    /// CloudFront and IIS, with a line of `#Fields:`.
    W3c,
    /// With a header.
    Csv,
    /// With a header.
    Tsv,
}

impl Format {
    /// Of two that read a file equally well, the earlier is right.
    pub const ALL: [Self; 10] = {
        use Format::*;
        [Envoy, Combined, Haproxy, Alb, Json, RedisMonitor, W3c, Tsv, Csv, Twitter]
    };

    /// As a scenario spells it, in quotes.
    pub fn spelt(self) -> String {
        toml::Value::try_from(self).expect("it is a word").to_string()
    }

    pub fn has_names(self) -> bool {
        matches!(self, Self::Json | Self::W3c | Self::Csv | Self::Tsv)
    }
}

/// What the columns or the JSON fields are called. Those left out are found by their usual names, and "" means none.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Names {
    /// Or two, as in "date+time".
    pub time: Option<String>,
    pub key: Option<String>,
    /// The method or command. Without it, every line is a read.
    pub op: Option<String>,
    /// A write invalidates only if this is 2xx or 3xx.
    pub status: Option<String>,
    /// The host that was asked, which is part of the key.
    pub host: Option<String>,
    /// The query string, if the key lacks it.
    pub query: Option<String>,
    /// With it, the time is taken for the request's end.
    pub duration: Option<String>,
    pub duration_unit: Option<Unit>,
    /// As for strftime, such as "%d/%m/%Y %H:%M:%S"; or "days" for a spreadsheet's serial dates, or "seconds".
    pub time_format: Option<String>,
}

impl Names {
    /// With `other`'s for the optional fields that it lacks.
    pub fn or(self, other: &Self) -> Self {
        let Self { op, status, host, query, duration, .. } = other.clone();
        Self {
            op: self.op.or(op),
            status: self.status.or(status),
            host: self.host.or(host),
            query: self.query.or(query),
            duration: self.duration.or(duration),
            ..self
        }
    }

    /// Whether it says more than how times are written.
    pub fn has_any_name(&self) -> bool {
        *self != Self { time_format: self.time_format.clone(), ..Self::default() }
    }
}

/// Of a duration that is a bare number.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

impl Unit {
    pub fn nanos(self) -> f64 {
        [1e9, 1e6, 1e3, 1.0][self as usize]
    }
}

/// How to give a field, in a scenario and to `init`.
pub fn option(field: &str, value: &str) -> String {
    format!("`fields = {{ {field} = \"{value}\" }}`, or to init `--field '{field}={value}'`")
}

/// The part of a line that could not be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unread {
    Time,
    Duration,
    /// What the line should look like.
    Shape(&'static str),
}

impl Unread {
    pub fn explain(self) -> String {
        match self {
            Self::Time => format!("its time is in no known form. Give {}", option("time_format", "%d.%m.%Y %H:%M:%S")),
            Self::Duration => {
                format!("its duration is no length of time. To do without it, give {}", option("duration", ""))
            }
            Self::Shape(wanted) => format!("it lacks {wanted}. Check `format`, which `herdsim init --from` can tell"),
        }
    }
}

/// A read or an invalidation.
#[derive(Clone, Copy, Default)]
pub struct Access<'a> {
    pub at: Instant,
    /// If `at` is its end.
    pub took: Option<Time>,
    /// Or the Redis database. It is empty if the line names none.
    pub host: &'a [u8],
    pub key: &'a [u8],
    pub is_change: bool,
}

/// What an operation does to its key: for each access, whether it is a change.
pub type Effects = &'static [bool];
pub const READ: Effects = &[false];
pub const CHANGE: Effects = &[true];

fn is_among(operation: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| operation.eq_ignore_ascii_case(name.as_bytes()))
}

/// The words of HTTP, Redis and memcached. Any other has no effect: a SET is usually the refill after a miss.
pub fn effects(operation: &[u8]) -> Effects {
    if is_among(operation, &["get", "head", "gets", "mget", "getex", "hget", "hmget", "hgetall"]) {
        READ
    } else if is_among(operation, &["post", "put", "patch", "delete", "purge", "del", "unlink"]) {
        CHANGE
    } else if is_among(operation, &["getdel"]) {
        &[false, true]
    } else {
        &[]
    }
}

/// A write that was refused has changed nothing (RFC 9111, 4.4).
pub fn unless_refused<'a>(effects: Effects, status: impl FnOnce() -> Option<&'a [u8]>) -> Effects {
    let code = |status: &[u8]| str::from_utf8(status).ok()?.trim().split([' ', '.', ',']).next()?.parse::<i32>().ok();
    if effects == CHANGE && status().and_then(code).is_some_and(|code| !(200..400).contains(&code)) {
        &[]
    } else {
        effects
    }
}

/// The method and the target of `METHOD TARGET PROTOCOL`, of which the last may be missing.
pub fn split_request(request: &[u8]) -> (&[u8], &[u8]) {
    let Some(space) = memchr::memchr(b' ', request) else { return (b"", b"") };
    let (method, rest) = (&request[..space], &request[space + 1..]);
    let protocol = memchr::memrchr(b' ', rest).filter(|&space| rest[space..].starts_with(b" HTTP/"));
    (method, protocol.map_or(rest, |space| &rest[..space]))
}

impl<'a> Access<'a> {
    /// With the target's path and query as its key, and the target's host if it names one.
    pub fn of_target(self, target: &'a [u8]) -> Self {
        let Some(rest) = target.strip_prefix(b"http://").or_else(|| target.strip_prefix(b"https://")) else {
            return Self { key: target, ..self };
        };
        let (host, key) = memchr::memchr2(b'/', b'?', rest).map_or((rest, &b"/"[..]), |start| rest.split_at(start));
        Self { host, key, ..self }
    }

    pub fn emit(self, effects: Effects, take: &mut impl FnMut(Access)) {
        for &is_change in effects {
            take(Access { is_change, ..self });
        }
    }
}
