//! A log's times, as nanoseconds since 1970.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// Remembers the latest time, since a busy log repeats it thousands of times.
#[derive(Default)]
pub struct Clock {
    text: Vec<u8>,
    nanos: Option<i64>,
}

impl Clock {
    #[inline]
    pub fn read(&mut self, text: &[u8]) -> Option<i64> {
        if text != self.text {
            text.clone_into(&mut self.text);
            self.nanos = str::from_utf8(text).ok().and_then(|text| parse(text.trim()));
        }
        self.nanos
    }
}

fn parse(text: &str) -> Option<i64> {
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b',') {
        return epoch(text);
    }
    let instant = match text.as_bytes().get(2) {
        Some(b'/') => Timestamp::strptime("%d/%b/%Y:%H:%M:%S%.f %z", text).ok()?,
        // A spreadsheet drops the zone. That moves every line alike, so it does no harm.
        _ => text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())?,
    };
    instant.as_nanosecond().try_into().ok().filter(|&nanos| nanos >= 0)
}

/// Its size tells its unit: no log is from before 1973 in milliseconds, or after the year 5000 in seconds.
fn epoch(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let whole: i64 = whole.parse().ok()?;
    let places = match whole {
        ..100_000_000_000 => 9,
        100_000_000_000..100_000_000_000_000 => 6,
        100_000_000_000_000..100_000_000_000_000_000 => 3,
        _ => 0,
    };
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let mut digits = fraction.bytes().map(|digit| i64::from(digit - b'0')).chain(std::iter::repeat(0)).take(places);
    digits.try_fold(whole, |nanos, digit| nanos.checked_mul(10)?.checked_add(digit))
}
