//! A log's times, and how precise each is.

use super::format::Unread;
use crate::units::Time;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;

/// The two values of `time_format` that are no pattern.
pub const DAYS: &str = "days";
pub const SECONDS: &str = "seconds";
/// A spreadsheet's number for 1 January 1970.
const DAYS_TO_1970: f64 = 25_569.0;
/// The combined format's, and HAProxy's.
const IN_BRACKETS: [&str; 2] = ["%d/%b/%Y:%H:%M:%S%.f %z", "%d/%b/%Y:%H:%M:%S%.f"];

/// The span of time that a written time stands for: 10 to this power in nanoseconds, or a minute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Precision(u8);

impl Precision {
    pub const SECOND: Self = Self(9);
    pub const MINUTE: Self = Self(10);

    pub fn span(self) -> Time {
        if self == Self::MINUTE { Time::secs(60) } else { Time(10i64.pow(self.0.into())) }
    }

    fn of_clock_time(text: &str, has_seconds: bool) -> Self {
        let after_seconds = text.split(':').skip(1).find_map(|part| part.get(2..)?.strip_prefix(['.', ',']));
        let digits = after_seconds.map_or(0, |fraction| fraction.bytes().take_while(u8::is_ascii_digit).count());
        if has_seconds { Self(9 - digits.min(9) as u8) } else { Self::MINUTE }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Instant {
    /// Since 1970.
    pub nanos: i64,
    pub precision: Precision,
}

/// Remembers the latest time, since a busy log repeats it thousands of times.
pub struct Clock {
    format: Option<String>,
    text: Vec<u8>,
    instant: Option<Instant>,
}

impl Clock {
    pub fn new(format: Option<String>) -> Self {
        Self { format, text: Vec::new(), instant: None }
    }

    pub fn read(&mut self, text: &[u8]) -> Result<Instant, Unread> {
        if text != self.text {
            text.clone_into(&mut self.text);
            self.instant = str::from_utf8(text).ok().and_then(|text| parse(text, self.format.as_deref()));
        }
        self.instant.ok_or(Unread::Time)
    }
}

/// The forms that can mean only one thing are read whatever the format.
pub fn parse(text: &str, format: Option<&str>) -> Option<Instant> {
    let text = text.trim();
    let as_told = match format {
        Some(DAYS) => return serial_date(text),
        Some(SECONDS) | None => None,
        Some(pattern) => with_pattern(text, pattern),
    };
    as_told.or_else(|| match text.as_bytes().get(2) {
        _ if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b',') => epoch(text),
        Some(b'/') => IN_BRACKETS.iter().find_map(|pattern| with_pattern(text, pattern)),
        _ if text.contains(':') => standard(text),
        _ => None,
    })
}

fn instant(timestamp: Timestamp, precision: Precision) -> Option<Instant> {
    Some(Instant { nanos: timestamp.as_nanosecond().try_into().ok().filter(|&nanos| nanos >= 0)?, precision })
}

/// A spreadsheet drops the zone. That moves every line alike, so it does no harm.
fn in_utc(time: DateTime) -> Option<Timestamp> {
    Offset::UTC.to_timestamp(time).ok()
}

/// RFC 3339 and ISO 8601, or RFC 2822.
fn standard(text: &str) -> Option<Instant> {
    let iso = text.parse().ok().or_else(|| in_utc(text.parse().ok()?));
    let timestamp = iso.or_else(|| rfc2822::DateTimeParser::new().parse_timestamp(text).ok())?;
    let has_seconds = text.split_once(':').is_some_and(|(_, minutes)| minutes.as_bytes().get(2) == Some(&b':'));
    instant(timestamp, Precision::of_clock_time(text, has_seconds))
}

pub fn with_pattern(text: &str, pattern: &str) -> Option<Instant> {
    let parts = strtime::parse(pattern, text).ok()?;
    let timestamp =
        parts.to_timestamp().ok().or_else(|| in_utc(parts.to_datetime().ok().filter(|_| parts.minute().is_some())?))?;
    instant(timestamp, Precision::of_clock_time(text, parts.second().is_some() || parts.minute().is_none()))
}

/// Its digits give a time to a millisecond at best.
fn serial_date(text: &str) -> Option<Instant> {
    let days = text.replace(',', ".").parse::<f64>().ok().filter(|days| (DAYS_TO_1970..100_000.0).contains(days))?;
    Some(Instant { nanos: ((days - DAYS_TO_1970) * 86_400e3).round() as i64 * 1_000_000, precision: Precision(6) })
}

/// Its size tells its unit: no log is from before 1973 in milliseconds, or after the year 5000 in seconds.
fn epoch(text: &str) -> Option<Instant> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let whole: i64 = whole.parse().ok()?;
    let places: usize = match whole {
        ..100_000_000_000 => 9,
        100_000_000_000..100_000_000_000_000 => 6,
        100_000_000_000_000..100_000_000_000_000_000 => 3,
        _ => 0,
    };
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let mut digits = fraction.bytes().map(|digit| i64::from(digit - b'0')).chain(std::iter::repeat(0)).take(places);
    let nanos = digits.try_fold(whole, |nanos, digit| nanos.checked_mul(10)?.checked_add(digit))?;
    Some(Instant { nanos, precision: Precision(places.saturating_sub(fraction.len()) as u8) })
}
