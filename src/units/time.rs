//! Time in whole nanoseconds.

use super::words::{counted, quoted, significant};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, fmt, ops, str::FromStr, time::Duration};
use toml::Value;

/// A span of time, or an instant as the span since the run began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Time(pub i64);

impl Time {
    pub const ZERO: Self = Self(0);
    pub const TICK: Self = Self(1);
    /// Later than any run ends, and yet with room to add a span to it.
    pub const NEVER: Self = Self(i64::MAX >> 3);
    /// Ten years. No span is longer, so a sum of a few cannot overflow.
    pub const LONGEST: Self = Self::secs(3_653 * 86_400);

    pub const fn millis(millis: i64) -> Self {
        Self(millis * 1_000_000)
    }

    pub const fn secs(secs: i64) -> Self {
        Self(secs * 1_000_000_000)
    }

    /// Rounds to the nearest nanosecond between zero and [`Self::LONGEST`].
    pub fn from_nanos(nanos: f64) -> Self {
        // Adding 2⁵² leaves the nearest whole number in the low bits, in a fraction of the time that a cast takes.
        const WHOLE: f64 = (1u64 << 52) as f64;
        let whole = (nanos + WHOLE).to_bits().wrapping_sub(WHOLE.to_bits());
        if whole < 1 << 52 { Self(whole as i64) } else { Self((nanos as i64).clamp(0, Self::LONGEST.0)) }
    }

    pub fn from_millis(millis: f64) -> Self {
        Self::from_nanos(millis * 1e6)
    }

    pub fn as_nanos(self) -> f64 {
        self.0 as f64
    }

    pub fn as_millis(self) -> f64 {
        self.as_nanos() / 1e6
    }

    pub fn as_secs(self) -> f64 {
        self.as_nanos() / 1e9
    }

    pub fn times(self, factor: f64) -> Self {
        Self::from_nanos(self.as_nanos() * factor)
    }

    /// The whole second in which this instant lies.
    pub fn second(self) -> u32 {
        (self.0 / Self::secs(1).0) as u32
    }

    /// How many seconds begin before this instant.
    pub fn seconds_begun(self) -> u32 {
        (self + Self::secs(1) - Self::TICK).second()
    }

    pub fn start_of(second: u32) -> Self {
        Self::secs(second.into())
    }

    /// An instant of a run, such as `45s` or `1h 30m 5s`.
    pub fn on_clock(self) -> String {
        if self < Self::secs(60) {
            self.rounded()
        } else {
            humantime::format_duration(Self::start_of(self.second()).into()).to_string()
        }
    }

    /// Such as `3 minutes`, for where `3m` might be three million.
    pub fn in_words(self) -> String {
        let units =
            [(86_400, "day", "days"), (3_600, "hour", "hours"), (60, "minute", "minutes"), (1, "second", "seconds")];
        let whole = units.into_iter().find(|(seconds, ..)| self.0 % Self::secs(*seconds).0 == 0);
        whole.map_or(self.to_string(), |(seconds, one, many)| counted(self.as_secs() / seconds as f64, one, many))
    }

    /// Three significant digits and one unit, for people.
    pub fn rounded(self) -> String {
        const UNITS: [(f64, f64, &str); 5] =
            [(6e11, 6e10, "m"), (0.9995e9, 1e9, "s"), (0.9995e6, 1e6, "ms"), (1e3, 1e3, "us"), (1.0, 1.0, "ns")];
        let nanos = self.as_nanos();
        let (_, size, unit) = match UNITS.iter().find(|(from, ..)| nanos >= *from) {
            Some(_) if nanos >= 72e11 => (0.0, 36e11, "h"),
            Some(found) => *found,
            None => return "0s".into(),
        };
        format!("{}{unit}", significant(nanos / size))
    }
}

impl ops::Add for Time {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl ops::Sub for Time {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl From<Duration> for Time {
    fn from(span: Duration) -> Self {
        Self(span.as_nanos().min(Self::LONGEST.0 as u128) as i64)
    }
}

impl From<Time> for Duration {
    fn from(span: Time) -> Self {
        Duration::from_nanos(span.0.max(0) as u64)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.starts_with('-') {
            return Err(format!("{} is negative, and a duration cannot be", quoted(text)));
        }
        if text.parse::<f64>().is_ok_and(f64::is_finite) {
            return Err(format!(
                "a duration needs a unit: write \"{text}s\" for seconds or \"{text}ms\" for milliseconds"
            ));
        }
        // humantime reads a lone `M` as months, which is rarely what was meant.
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(format!(
                "{} could be minutes or months: write \"m\" for minutes, or count in days",
                quoted(text)
            ));
        }
        match humantime::parse_duration(&text.to_lowercase().replace('μ', "u")) {
            Ok(span) if span <= Duration::from(Self::LONGEST) => Ok(span.into()),
            Ok(_) => Err(format!("{} is past the limit of 10 years", quoted(text))),
            Err(humantime::DurationError::NumberOverflow) => {
                Err(format!("{} is past the limit of 10 years, or finer than a nanosecond", quoted(text)))
            }
            Err(_) => {
                Err(format!("{} is not a duration: write one like \"200ms\", \"1.5s\" or \"1h 30m\"", quoted(text)))
            }
        }
    }
}

impl TryFrom<Value> for Time {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => text.parse(),
            Value::Integer(_) | Value::Float(_) => value.to_string().parse(),
            _ => Err(format!("expected a duration such as \"60s\", not {value}")),
        }
    }
}

/// Exact, in a form that parses back.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whole =
            [(Self::secs(3_600), "h"), (Self::secs(60), "m")].into_iter().find(|(size, _)| self.0 % size.0 == 0);
        let decimal = [(9, "s"), (6, "ms"), (3, "us")].into_iter().find(|&(digits, _)| self.0 >= 10i64.pow(digits));
        match (whole, decimal) {
            _ if self.0 == 0 => write!(f, "0s"),
            (Some((size, unit)), _) => write!(f, "{}{unit}", self.0 / size.0),
            (None, Some((digits, unit))) => {
                let size = 10i64.pow(digits);
                let number = format!("{}.{:02$}", self.0 / size, self.0 % size, digits as usize);
                write!(f, "{}{unit}", number.trim_end_matches('0').trim_end_matches('.'))
            }
            (None, None) => write!(f, "{}ns", self.0),
        }
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "pattern": r"^\s*([0-9.]+\s*[A-Za-zµμ]+\s*)+$",
            "examples": ["200us", "1.5s", "1h 30m"],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_type_them() {
        for (text, nanos) in [("200us", 2e5), ("200µs", 2e5), ("1.5s", 1.5e9), ("1h 30m", 5.4e12), (" 60 S ", 6e10)] {
            assert_eq!(text.parse(), Ok(Time(nanos as i64)), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_ambiguous() {
        for (text, hint) in [("60", "\"60s\""), ("0", "unit"), ("5M", "months"), ("-1s", "negative"), ("11y", "limit")]
        {
            assert!(text.parse::<Time>().unwrap_err().contains(hint), "{text}");
        }
    }

    #[test]
    fn rounds_for_people_and_prints_exactly_for_files() {
        let rounded =
            [0, 999_700, 1_002_000_000, 90_000_000_000, 86_400_000_000_000].map(|nanos| Time(nanos).rounded());
        assert_eq!(rounded, ["0s", "1ms", "1s", "90s", "24h"]);
        assert_eq!([1_002, 10_000, 7_200_000].map(|millis| Time::millis(millis).to_string()), ["1.002s", "10s", "2h"]);
    }
}
