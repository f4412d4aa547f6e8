//! Numbers that a person would type.

use crate::units::Time;

/// The greatest of 1, 2, 5, 10, 20 and so on that is not above `value`, and at least 1.
pub fn down(value: f64) -> f64 {
    let steps = (0..18).flat_map(|power| [1, 2, 5].map(|digit| (digit * 10i64.pow(power)) as f64));
    steps.take_while(|&step| step <= value).last().unwrap_or(1.0)
}

/// The same for a duration, in whole milliseconds, seconds or minutes.
pub fn span(span: Time) -> Time {
    const MINUTE: Time = Time::secs(60);
    match span {
        _ if span >= MINUTE => MINUTE.times(down(span.as_secs() / 60.0)),
        _ if span >= Time::secs(30) => Time::secs(30),
        _ => Time::from_millis(down(span.as_millis())),
    }
}

/// The least number with two significant digits that is not below `value`.
pub fn up(value: f64) -> u64 {
    let value = value.ceil() as u64;
    value.next_multiple_of(10u64.pow(value.max(1).ilog10().saturating_sub(1)))
}

/// The least of 10 s, 20 s, 30 s and so on that is not below `span`.
pub fn span_up(span: Time) -> Time {
    Time::start_of(span.min(Time::secs(86_400)).seconds_begun().next_multiple_of(10))
}
