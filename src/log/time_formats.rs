//! Tells from a column's values how its times are written.

use super::clock::{self, DAYS, SECONDS};
use itertools::{Itertools, iproduct};

/// With dots, the day always comes first. jiff takes a year of two digits for `%Y` too, but that is before 1970.
const DATES: [&str; 20] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%a %b %d %Y",
    "%a, %d %b %Y",
];
const SEPARATORS: [&str; 5] = [" ", ", ", "T", " @ ", " at "];
const CLOCK_TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
const ZONES: [&str; 4] = ["", "Z", " %z", " %:z"];
/// A spreadsheet's numbers for the years 2000 to 2100.
const SERIAL_DATES: std::ops::Range<f64> = 36_526.0..73_051.0;
/// Patterns are tried on this many values, and only those that fit on the rest.
const FIRST_VALUES: usize = 5;

/// The values of `time_format` that read the most of them, each in its own way; none if most cannot be read.
pub fn that_read(values: &[&str]) -> Vec<Option<String>> {
    let numbers = values.iter().filter_map(|value| value.trim().replace(',', ".").parse::<f64>().ok()).collect_vec();
    if numbers.iter().all(|number| SERIAL_DATES.contains(number)) && numbers.iter().any(|number| number.fract() > 0.0) {
        // Numbers that just happen to be this large would not fall on whole seconds of a day.
        let is_sure = numbers.iter().all(|days| ((days * 86_400.0).round() - days * 86_400.0).abs() < 0.01)
            && numbers.iter().any(|days| (days * 1e4 - (days * 1e4).round()).abs() > 1e-3);
        return [DAYS, SECONDS]
            .into_iter()
            .take(if is_sure { 1 } else { 2 })
            .map(|format| Some(format.into()))
            .collect();
    }
    let odd = values.iter().filter(|value| clock::parse(value, None).is_none()).take(FIRST_VALUES);
    let formats = [None].into_iter().chain(odd.flat_map(|value| patterns_for(value.trim())).unique().map(Some));
    let readings =
        formats.map(|format| (values.iter().map(|value| clock::parse(value, format.as_deref())).collect_vec(), format));
    let best = readings.max_set_by_key(|(instants, _)| instants.iter().flatten().count());
    let best = best.into_iter().filter(|(instants, _)| 2 * instants.iter().flatten().count() > values.len());
    best.unique_by(|(instants, _)| instants.iter().map(|instant| instant.map(|instant| instant.nanos)).collect_vec())
        .map(|(_, format)| format)
        .collect()
}

fn patterns_for(value: &str) -> Vec<String> {
    // A zone's abbreviation is taken as it stands.
    let word =
        value.rsplit(' ').next().filter(|word| word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_uppercase()));
    let zones = ZONES.map(String::from).into_iter().chain(word.map(|word| format!(" {word}"))).collect_vec();
    let all = iproduct!(DATES, SEPARATORS, CLOCK_TIMES, zones)
        .map(|(date, between, time, zone)| [date, between, time, &zone].concat());
    all.filter(|pattern| clock::with_pattern(value, pattern).is_some()).collect()
}
