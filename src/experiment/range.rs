//! `FIELD=LOW..HIGH`: the values among which `capacity` searches.

use crate::scenario::Override;
use crate::units::words::quoted;
use crate::units::{Number, Share, Time};
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    Whole,
    Real,
    /// In nanoseconds.
    Duration,
    Percent,
}

#[derive(Clone, Debug)]
pub struct Range {
    pub field: String,
    pub scale: Scale,
    pub low: f64,
    pub high: f64,
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Override { field, value, .. } = Override::parse("--vary", text)?;
        let (low, high) = value.split_once("..").ok_or("write FIELD=LOW..HIGH, such as clients.count=1000..1000000")?;
        let ((scale, low), (other, high)) = (read_amount(low.trim())?, read_amount(high.trim())?);
        if scale != other {
            return Err("write both ends in the same way: two numbers, two durations or two shares".into());
        }
        if low >= high {
            return Err("LOW must be below HIGH: the search finds the direction by itself".into());
        }
        Ok(Self { field, scale, low, high })
    }
}

pub fn read_amount(text: &str) -> Result<(Scale, f64), String> {
    let text = text.trim_matches(['"', '\'']);
    let number = text
        .parse::<toml::Value>()
        .ok()
        .and_then(|value| Number::try_from(value).ok())
        .map(|number| (Scale::Real, number.0));
    let duration = || text.parse().ok().map(|time: Time| (Scale::Duration, time.as_nanos()));
    let share = || text.parse().ok().map(|share: Share| (Scale::Percent, share.percent));
    number
        .or_else(duration)
        .or_else(share)
        .ok_or_else(|| format!("{} is not a number, a duration or a share, zero or more", quoted(text)))
}

impl Range {
    /// A value as `--set` takes it.
    pub fn text(&self, value: f64) -> String {
        match self.scale {
            Scale::Whole | Scale::Real => value.to_string(),
            Scale::Duration => Time::from_nanos(value).to_string(),
            Scale::Percent => format!("{value}%"),
        }
    }

    pub fn at(&self, value: f64) -> Override {
        Override::new("--vary", &self.field, &self.text(value))
    }

    /// A short value that lies `part` of the way from `from` to `to` on a log scale, if one lies strictly between.
    pub fn between(&self, from: f64, to: f64, part: f64) -> Option<f64> {
        let (low, high) = (from.min(to), from.max(to));
        // A log scale never reaches zero, so it starts a little above.
        let start = if low > 0.0 { low } else { high / 1_024.0 };
        let exact = start * libm::pow(high / start, part);
        let short: f64 = format!("{exact:.3e}").parse().ok()?;
        let value = if matches!(self.scale, Scale::Whole | Scale::Duration) { short.round().max(1.0) } else { short };
        (low < value && value < high && (low > 0.0 || high > self.high * 1e-9)).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Axis;
    use crate::scenario::properties::{awkward_value, holds_where_accepted};
    use itertools::Itertools;
    use proptest::prelude::*;

    #[test]
    fn a_range_is_refused_or_its_bisection_ends() {
        holds_where_accepted((awkward_value(), awkward_value(), any::<bool>()), 10, |(low, high, upward)| {
            let Ok(range) = format!("field={low}..{high}").parse::<Range>() else { return false };
            let halve = |&(low, high): &(f64, f64)| {
                range.between(low, high, 0.5).map(|middle| if upward { (middle, high) } else { (low, middle) })
            };
            assert!(std::iter::successors(Some((range.low, range.high)), halve).take(100).count() < 100);
            true
        });
    }

    #[test]
    fn a_list_is_refused_or_loses_nothing() {
        holds_where_accepted(prop::collection::vec(awkward_value(), 1..4), 500, |values| {
            let Ok(axis) = format!("field={}", values.join(",")).parse::<Axis>() else { return false };
            let squeezed =
                |values: &[String]| values.join(",").chars().filter(|c| !c.is_whitespace()).sorted().collect_vec();
            assert_eq!(squeezed(&axis.values), squeezed(&values));
            true
        });
    }
}
