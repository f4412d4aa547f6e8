//! Which of a file's named fields is which, and how to read a line of them.

use super::clock::{self, Clock, DAYS};
use super::dialects::{ANY, Dialect, KNOWN};
use super::format::{Access, Names, READ, Unit, Unread, effects, option, split_request, unless_refused};
use super::sample::Sample;
use super::time_formats;
use crate::units::Time;
use crate::units::words::quoted;
use enum_map::{Enum, EnumMap};
use itertools::Itertools;
use std::net::IpAddr;

/// Smaller numbers may be times from some other start, or no times at all.
const YEAR_1973: i64 = Time::secs(100_000_000).0;
/// Two columns this close are the same time, such as a request's start and its end.
const SAME_TIME: i64 = Time::secs(60).0;
/// No request takes so few nanoseconds, and few so many milliseconds.
const LEAST_NANOS: f64 = 10_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Enum)]
pub enum Role {
    /// Where it is apart from the time.
    Date,
    Time,
    Key,
    Op,
    Status,
    Host,
    Query,
    Duration,
    /// Tells a request from the program's other messages.
    Kind,
}

#[derive(Clone)]
pub struct Layout {
    /// All that was given or found.
    pub names: Names,
    pub fields: EnumMap<Role, Option<String>>,
    /// How `Role::Kind` starts in a request.
    kind: &'static str,
    /// Whether the key is a whole request line, with its method.
    is_request_line: bool,
    /// Whether its program logs a request's end, and the line has no duration.
    pub lacks_duration: bool,
    /// Another `time_format` that reads the sample as well, and differently.
    pub rival_format: Option<String>,
}

impl Layout {
    /// Unless it `is_guessing`, the names `time` and `key` settle a doubt.
    pub fn of(sample: &Sample, given: &Names, is_guessing: bool) -> Result<Self, String> {
        let has_any = |names| sample.first_of(names).is_some();
        let known =
            KNOWN.into_iter().find(|dialect| has_any(dialect.signs) && has_any(dialect.time) && has_any(dialect.key));
        let (dialect, finder) = (known.unwrap_or(ANY), Finder { sample, is_known: known.is_some(), is_guessing });
        let key = finder.given("key", &given.key)?.map_or_else(|| finder.key(&dialect), Ok)?;
        let time = finder.given("time", &given.time)?.map_or_else(|| finder.time(&dialect, given), Ok)?;
        let mut formats = match &given.time_format {
            Some(_) => vec![given.time_format.clone()],
            None => time_formats::that_read(&sample.values(&time).iter().map(String::as_str).collect_vec()),
        };
        if formats.is_empty() {
            return Err(format!(
                "in {}, which looks like {}, {}",
                quoted(&time),
                sample.shape_of(&time),
                Unread::Time.explain()
            ));
        }
        let optional = |field, given: &Option<String>, usual| match given {
            Some(_) => finder.given(field, given),
            None => Ok(sample.first_of(usual)),
        };
        let host = optional("host", &given.host, dialect.host)?
            .filter(|host| given.host.is_some() || !finder.is_of_clients(host));
        let is_start = given.duration.is_none() && time.to_lowercase().contains("start");
        let duration = optional("duration", &given.duration, dialect.duration)?.filter(|_| !is_start);
        let names = Names {
            op: optional("op", &given.op, dialect.op)?,
            status: optional("status", &given.status, dialect.status)?,
            query: optional("query", &given.query, dialect.query)?
                .filter(|_| given.query.is_some() || finder.is_of_paths(&key)),
            duration_unit: duration
                .as_ref()
                .map(|name| given.duration_unit.unwrap_or_else(|| finder.unit(name, &dialect))),
            time_format: formats.remove(0),
            time: Some(time.clone()),
            key: Some(key.clone()),
            host,
            duration,
        };
        let (date, time) = sample.split(&time);
        let kind = dialect.only.and_then(|(name, _)| sample.first_of(name));
        let Names { op, status, host, query, duration, .. } = names.clone();
        let is_request_line =
            |value: &String| effects(split_request(value.as_bytes()).0) == READ && value.contains(" HTTP/");
        Ok(Self {
            is_request_line: sample.values(&key).iter().any(is_request_line),
            lacks_duration: known.is_some() && !dialect.duration.is_empty() && duration.is_none(),
            fields: EnumMap::from_array([date, Some(time), Some(key), op, status, host, query, duration, kind]),
            kind: dialect.only.map_or("", |(_, start)| start),
            rival_format: formats.pop().flatten(),
            names,
        })
    }

    pub fn with_names(&self, names: Names) -> Self {
        Self { names, ..self.clone() }
    }

    /// Why `rival_format` stops the reading, if the whole file does not settle it.
    pub fn doubt(&self, rival: &str) -> String {
        let (time, own) = (
            quoted(self.names.time.as_deref().unwrap_or_default()),
            self.names.time_format.as_deref().unwrap_or_default(),
        );
        let doubt = match own {
            DAYS => format!("{time} may hold a spreadsheet's serial dates, or seconds"),
            _ => format!("no date in {time} shows whether the day or the month comes first"),
        };
        format!("{doubt}. Give {}; or the same with \"{rival}\"", option("time_format", own))
    }

    /// `get` gives a field's text. `joined` is room to put two of them together.
    pub fn read<'a>(
        &self,
        get: impl Fn(Role) -> Option<&'a [u8]>,
        clock: &mut Clock,
        joined: &mut Vec<u8>,
        take: &mut impl FnMut(Access),
    ) -> Result<(), Unread> {
        if self.fields[Role::Kind].is_some()
            && !get(Role::Kind).is_some_and(|kind| kind.starts_with(self.kind.as_bytes()))
        {
            return Ok(());
        }
        let filled = |role| get(role).map(<[u8]>::trim_ascii).filter(|text| !text.is_empty() && *text != b"-");
        let (mut key, mut time) =
            (get(Role::Key).ok_or(Unread::Shape("the key"))?.trim_ascii(), filled(Role::Time).ok_or(Unread::Time)?);
        if let Some(date) = filled(Role::Date) {
            time = join(joined, date, b' ', time);
        }
        let at = clock.read(time)?;
        let mut operation = self.fields[Role::Op].as_ref().map(|_| filled(Role::Op).unwrap_or_default());
        if self.is_request_line {
            let method;
            (method, key) = split_request(key);
            operation = Some(method);
        }
        if let Some(query) = filled(Role::Query).filter(|_| !key.contains(&b'?')) {
            key = join(joined, key, b'?', query.strip_prefix(b"?").unwrap_or(query));
        }
        let took = filled(Role::Duration).map(|text| self.duration(text).ok_or(Unread::Duration)).transpose()?;
        let access = Access { at, took, host: filled(Role::Host).unwrap_or_default(), ..Access::default() };
        access.of_target(key).emit(unless_refused(operation.map_or(READ, effects), || get(Role::Status)), take);
        Ok(())
    }

    /// A number, or as Go writes one: `1.5ms`, `1m3s`.
    fn duration(&self, text: &[u8]) -> Option<Time> {
        let text = str::from_utf8(text).ok()?;
        let nanos = match text.parse::<f64>().or_else(|_| text.replace(',', ".").parse()) {
            Ok(number) => number * self.names.duration_unit?.nanos(),
            Err(_) => text.parse::<jiff::SignedDuration>().ok()?.as_secs_f64() * 1e9,
        };
        nanos.is_finite().then(|| Time::from_nanos(nanos.max(0.0)))
    }
}

fn join<'a>(room: &'a mut Vec<u8>, first: &[u8], between: u8, second: &[u8]) -> &'a [u8] {
    room.clear();
    room.extend(first.iter().chain([&between]).chain(second));
    room
}

struct Finder<'a> {
    sample: &'a Sample,
    is_known: bool,
    is_guessing: bool,
}

impl Finder<'_> {
    fn given(&self, field: &str, name: &Option<String>) -> Result<Option<String>, String> {
        let missing = |name| format!("it has no column {}: name yours with {}", quoted(name), option(field, "NAME"));
        name.as_deref()
            .filter(|name| !name.is_empty())
            .map(|name| self.sample.find(name).ok_or_else(|| missing(name)))
            .transpose()
    }

    /// The first of the likely ones, unless another contradicts it.
    fn choose(&self, field: &str, likely: &[String], agree: impl Fn(&str, &str) -> bool) -> Result<String, String> {
        let [first, others @ ..] = likely else {
            return Err(format!(
                "it has no column \"{field}\", nor one of its usual names: name yours with {}",
                option(field, "NAME")
            ));
        };
        let is_settled = self.is_known || (!self.is_guessing && first.eq_ignore_ascii_case(field));
        match others.iter().find(|other| !is_settled && !agree(first, other)) {
            Some(other) => Err(format!(
                "either {} or {} may be the {field}: choose with {}",
                quoted(first),
                quoted(other),
                option(field, other)
            )),
            None => Ok(first.clone()),
        }
    }

    fn key(&self, dialect: &Dialect) -> Result<String, String> {
        let holds = |whole: &str, part: &str| {
            self.sample.pairs(whole, part).all(|(whole, part)| whole.contains(&part) || part.contains(&whole))
        };
        let likely = self.sample.all_of(dialect.key).filter(|name| !self.sample.values(name).is_empty());
        self.choose("key", &likely.collect_vec(), holds)
    }

    fn time(&self, dialect: &Dialect, given: &Names) -> Result<String, String> {
        let all = self.sample.all_of(dialect.time).collect_vec();
        let median = |name: &str| {
            let values = self.sample.values(name);
            let format = given
                .time_format
                .clone()
                .or_else(|| time_formats::that_read(&values.iter().map(String::as_str).collect_vec()).pop()?);
            values
                .iter()
                .filter_map(|value| clock::parse(value, format.as_deref()))
                .map(|instant| instant.nanos)
                .sorted()
                .nth(values.len() / 2)
        };
        let (dates, numbers): (Vec<_>, Vec<_>) =
            all.iter().filter(|name| median(name).is_some()).cloned().partition(|name| median(name) >= Some(YEAR_1973));
        let likely =
            [dates, numbers, all.iter().take(1).cloned().collect()].into_iter().find(|names| !names.is_empty());
        let are_close = |one: &str, other: &str| {
            median(one)
                .zip(median(other))
                .is_some_and(|(one, other)| one >= YEAR_1973 && (one - other).abs() < SAME_TIME)
        };
        self.choose("time", &likely.unwrap_or_default(), are_close)
    }

    /// The common format calls the client's address `host`.
    fn is_of_clients(&self, name: &str) -> bool {
        let addresses = self.sample.values(name).into_iter().unique().filter(|value| value.parse::<IpAddr>().is_ok());
        name.eq_ignore_ascii_case("host")
            && (self.sample.first_of("logname ident").is_some() || (!self.is_known && addresses.count() > 1))
    }

    /// If not, a `query` is no part of a URL.
    fn is_of_paths(&self, key: &str) -> bool {
        self.sample.values(key).iter().any(|value| value.starts_with('/') || value.starts_with("http"))
    }

    fn unit(&self, name: &str, dialect: &Dialect) -> Unit {
        let (values, name) = (self.sample.values(name), name.to_lowercase());
        let endings = [
            ("ms", Unit::Ms),
            ("millis", Unit::Ms),
            ("us", Unit::Us),
            ("micros", Unit::Us),
            ("ns", Unit::Ns),
            ("nanos", Unit::Ns),
        ];
        let whole: Option<Vec<f64>> =
            values.iter().map(|value| value.trim().parse::<u64>().ok().map(|whole| whole as f64)).collect();
        let median = whole.and_then(|whole| whole.into_iter().sorted_by(f64::total_cmp).nth(values.len() / 2));
        match (endings.iter().find(|(ending, _)| name.trim_end_matches([')', ']']).ends_with(ending)), median) {
            (Some(&(_, unit)), _) => unit,
            (None, Some(LEAST_NANOS..)) if dialect.only.is_some() => Unit::Ns,
            (None, Some(_)) => dialect.whole_unit,
            (None, None) => Unit::S,
        }
    }
}
