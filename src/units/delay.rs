//! Spans of time that are drawn at random.

use super::{Random, Time, words::unknown};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use toml::Value;

/// The 99th percentile of the standard normal distribution.
const Z99: f64 = 2.326_347_874_040_841;

/// A fixed duration, or a distribution of them.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Value", untagged, deny_unknown_fields)]
#[schemars(!try_from)]
pub enum Delay {
    Fixed(Time),
    /// Exponential, as between independent events.
    Exponential {
        mean: Time,
    },
    /// Uniform.
    Uniform {
        min: Time,
        max: Time,
    },
    /// Log-normal, as read off a dashboard.
    LogNormal {
        p50: Time,
        p99: Time,
        #[serde(skip)]
        sigma: f64,
    },
}

impl Delay {
    pub const fn millis(millis: i64) -> Self {
        Self::Fixed(Time::millis(millis))
    }

    #[inline(always)]
    pub fn draw(&self, random: &mut Random) -> Time {
        match *self {
            Self::Fixed(span) => span,
            Self::Exponential { mean } => mean.times(random.exponential()),
            Self::Uniform { min, max } => min + (max - min).times(random.unit()),
            Self::LogNormal { p50, sigma, .. } => p50.times(random.log_normal(sigma)),
        }
    }

    /// What is left of a delay that is already under way: a uniform part of a length-biased draw.
    pub fn draw_remainder(&self, random: &mut Random) -> Time {
        let length = match *self {
            Self::Exponential { .. } => return self.draw(random),
            Self::Fixed(span) => span.as_nanos(),
            Self::Uniform { min, max } => {
                let (low, high) = (min.as_nanos(), max.as_nanos());
                (low * low + random.unit() * (high * high - low * low)).sqrt()
            }
            Self::LogNormal { p50, sigma, .. } => p50.as_nanos() * libm::exp(sigma * sigma) * random.log_normal(sigma),
        };
        Time::from_nanos(length * random.unit())
    }

    pub fn mean(&self) -> Time {
        match *self {
            Self::Exponential { mean } => mean,
            Self::LogNormal { p50, sigma, .. } => p50.times(libm::exp(sigma * sigma / 2.0)),
            Self::Fixed(_) | Self::Uniform { .. } => self.median(),
        }
    }

    /// The share of draws that are at most `span`.
    pub fn share_within(&self, span: Time) -> f64 {
        match *self {
            _ if self.mean() == Time::ZERO => 1.0,
            Self::Exponential { mean } => -libm::expm1(-span.as_nanos() / mean.as_nanos()),
            Self::Uniform { min, max } if min < max => {
                ((span - min).as_nanos() / (max - min).as_nanos()).clamp(0.0, 1.0)
            }
            Self::LogNormal { p50, sigma, .. } if sigma > 0.0 => {
                libm::erfc(libm::log(p50.as_nanos() / span.as_nanos()) / (sigma * std::f64::consts::SQRT_2)) / 2.0
            }
            _ => f64::from(span >= self.median()),
        }
    }

    pub fn median(&self) -> Time {
        match *self {
            Self::Fixed(span) | Self::LogNormal { p50: span, .. } => span,
            Self::Exponential { mean } => mean.times(std::f64::consts::LN_2),
            Self::Uniform { min, max } => min + (max - min).times(0.5),
        }
    }
}

impl TryFrom<Value> for Delay {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const FIELDS: [&str; 5] = ["mean", "min", "max", "p50", "p99"];
        const SHAPES: &str = "a delay is a duration, { mean }, { min, max } or { p50, p99 }";
        let Value::Table(table) = value else { return Time::try_from(value).map(Self::Fixed) };
        let mut spans = [None; FIELDS.len()];
        for (name, value) in table {
            let Some(place) = FIELDS.iter().position(|field| *field == name) else {
                let synonyms = [("median", "p50"), ("avg", "mean"), ("average", "mean")];
                return Err(format!("{} ({SHAPES})", unknown("field", &name, &FIELDS, &synonyms)));
            };
            spans[place] = Some(Time::try_from(value).map_err(|cause| format!("`{name}`: {cause}"))?);
        }
        match spans {
            [Some(mean), None, None, None, None] => Ok(Self::Exponential { mean }),
            [None, Some(min), Some(max), None, None] if min <= max => Ok(Self::Uniform { min, max }),
            [None, Some(_), Some(_), None, None] => Err("`min` is above `max`: swap them".into()),
            [None, None, None, Some(p50), Some(p99)] if Time::ZERO < p50 && p50 <= p99 => {
                Ok(Self::LogNormal { p50, p99, sigma: libm::log(p99.as_nanos() / p50.as_nanos()) / Z99 })
            }
            [None, None, None, Some(_), Some(_)] => Err("`p50` must be above zero and at most `p99`".into()),
            _ => Err(SHAPES.into()),
        }
    }
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(span) => write!(f, "{span}"),
            Self::Exponential { mean } => write!(f, "{mean} on average"),
            Self::Uniform { min, max } => write!(f, "{min} to {max}"),
            Self::LogNormal { p50, p99, .. } => write!(f, "{p50} (p99 {p99})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Stream;

    fn delay(text: &str) -> Delay {
        Delay::try_from(text.parse::<Value>().unwrap()).unwrap()
    }

    #[test]
    fn a_log_normal_has_the_percentiles_it_was_given() {
        let (delay, mut random) = (delay("{ p50 = '10ms', p99 = '200ms' }"), Random::new(1, Stream::Queries));
        let mut draws: Vec<Time> = (0..200_000).map(|_| delay.draw(&mut random)).collect();
        draws.sort();
        assert!((draws[100_000].as_millis() / 10.0 - 1.0).abs() < 0.02);
        assert!((draws[198_000].as_millis() / 200.0 - 1.0).abs() < 0.04);
    }

    /// A change here changes every user's results, and so their baselines.
    #[test]
    fn draws_are_pinned() {
        let mut random = Random::new(1, Stream::Arrivals);
        let shapes = ["{ mean = '1s' }", "{ min = '1s', max = '2s' }", "{ p50 = '1s', p99 = '5s' }"];
        assert_eq!(shapes.map(|shape| delay(shape).draw(&mut random).0), [363_655_786, 1_442_412_377, 950_581_623]);
    }
}
