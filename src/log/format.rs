//! The kinds of log, and what their parsers have in common.

use super::clock::Clock;
use super::delimited::{self, Columns};
use super::{json, quoted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What wrote a log.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// nginx and Apache, also in the common format.
    #[serde(alias = "common")]
    Combined,
    /// An AWS Application Load Balancer.
    Alb,
    /// One object in each line: Caddy's, Traefik's, Cloudflare's, or with `fields`.
    Json,
    /// The output of `redis-cli monitor`.
    RedisMonitor,
    /// Twitter's cache traces.
    Twitter,
    /// With a header.
    Csv,
    /// With a header.
    Tsv,
}

impl Format {
    pub const ALL: [Self; 7] =
        [Self::Combined, Self::Alb, Self::Json, Self::RedisMonitor, Self::Twitter, Self::Tsv, Self::Csv];

    /// As a scenario spells it, in quotes.
    pub fn spelt(self) -> String {
        toml::Value::try_from(self).expect("it is a word").to_string()
    }

    pub fn has_names(self) -> bool {
        matches!(self, Self::Json | Self::Csv | Self::Tsv)
    }
}

/// What the columns or the JSON fields are called.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Names {
    /// By default "time".
    pub time: Option<String>,
    /// By default "key".
    pub key: Option<String>,
    /// By default "op". Without it, every line is a read.
    pub op: Option<String>,
}

impl Names {
    /// Of the time, the key and the operation.
    pub fn or_defaults(&self) -> [&str; 3] {
        [(&self.time, "time"), (&self.key, "key"), (&self.op, "op")]
            .map(|(name, default)| name.as_deref().unwrap_or(default))
    }
}

/// A read or an invalidation.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// Nanoseconds since 1970.
    pub at: i64,
    /// The Redis database; otherwise 0.
    pub space: u64,
    pub key: &'a [u8],
    pub is_change: bool,
}

/// What an operation does to its key: for each access, whether it is a change.
pub type Effects = &'static [bool];
pub const READ: Effects = &[false];
const CHANGE: Effects = &[true];

#[inline]
fn is_among(operation: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| operation.eq_ignore_ascii_case(name.as_bytes()))
}

/// The words of HTTP, Redis and memcached. Any other has no effect: a SET is usually the refill after a miss.
#[inline]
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

#[inline]
pub fn emit(at: i64, space: u64, key: &[u8], effects: Effects, take: &mut impl FnMut(Access)) {
    for &is_change in effects {
        take(Access { at, space, key, is_change });
    }
}

/// A request's path and query, without any scheme and host.
#[inline]
pub fn path_of(target: &[u8]) -> &[u8] {
    let Some(rest) = target.strip_prefix(b"http://").or_else(|| target.strip_prefix(b"https://")) else {
        return target;
    };
    memchr::memchr2(b'/', b'?', rest).map_or(b"/", |start| &rest[start..])
}

/// Reads one file's lines, in order.
pub struct Parser<'a> {
    format: Format,
    names: &'a Names,
    clock: Clock,
    /// Once the header has been read.
    columns: Option<Columns>,
}

impl<'a> Parser<'a> {
    pub fn new(format: Format, names: &'a Names) -> Self {
        Self { format, names, clock: Clock::default(), columns: None }
    }

    /// Gives `take` the line's accesses, and says whether it understood the line. An error is fatal to the file.
    #[inline]
    pub fn parse(&mut self, line: &[u8], take: &mut impl FnMut(Access)) -> Result<bool, String> {
        let clock = &mut self.clock;
        let understood = match (self.format, &mut self.columns) {
            (Format::Combined, _) => quoted::combined(line, clock, take),
            (Format::Alb, _) => quoted::alb(line, clock, take),
            (Format::RedisMonitor, _) => quoted::monitor(line, clock, take),
            (Format::Json, _) => json::parse(line, self.names, clock, take),
            (Format::Twitter, _) => delimited::twitter(line, clock, take),
            (Format::Csv | Format::Tsv, Some(columns)) => columns.parse(line, clock, take),
            // Excel may name its separator in a line of its own.
            (Format::Csv, None) if line.starts_with(b"sep=") => Some(()),
            (Format::Csv | Format::Tsv, columns) => {
                Columns::new(line, self.format, self.names).map(|found| *columns = Some(found)).map(Some)?
            }
        };
        Ok(understood.is_some())
    }
}
