//! Requests a second, which may change during a run.

use super::{Number, Time};
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};
use std::{borrow::Cow, sync::Arc};
use toml::Value;

/// Straight lines between points, and flat beyond them. A plain number is one point.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Rate(Arc<[(Time, f64)]>);

impl Rate {
    pub fn flat(rate: f64) -> Self {
        Self([(Time::ZERO, rate)].into())
    }

    pub fn times(&self, factor: f64) -> Self {
        Self(self.0.iter().map(|&(at, rate)| (at, rate * factor)).collect())
    }

    /// In rising order of time. There is at least one.
    pub fn points(&self) -> &[(Time, f64)] {
        &self.0
    }

    pub fn at(&self, instant: Time) -> f64 {
        let passed = self.0.partition_point(|&(at, _)| at <= instant);
        match (self.0[..passed].last(), self.0.get(passed)) {
            (Some(&(from, low)), Some(&(to, high))) => {
                low + (high - low) * (instant - from).as_nanos() / (to - from).as_nanos()
            }
            (before, after) => before.or(after).map_or(0.0, |&(_, rate)| rate),
        }
    }

    /// The lowest and the highest from one instant to another.
    pub fn range(&self, from: Time, to: Time) -> (f64, f64) {
        let between = self.0[self.0.partition_point(|&(at, _)| at <= from)..].iter().take_while(|&&(at, _)| at < to);
        let rates = between.map(|&(_, rate)| rate).chain([self.at(to)]);
        rates.fold((self.at(from), self.at(from)), |(low, high), rate| (low.min(rate), high.max(rate)))
    }
}

impl TryFrom<Value> for Rate {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const SHAPE: &str = "a curve is written as { \"0s\" = 200, \"1.5m\" = 900 }, with each time in quotes";
        let table = match value {
            Value::Table(table) if !table.is_empty() && !table.values().any(Value::is_table) => table,
            Value::Table(_) | Value::Array(_) => return Err(SHAPE.into()),
            flat => return Ok(Self::flat(Number::try_from(flat)?.0)),
        };
        let point = |(at, rate): (String, Value)| {
            Ok((at.parse().map_err(|cause| format!("{cause} ({SHAPE})"))?, Number::try_from(rate)?.0))
        };
        let mut points: Vec<(Time, f64)> = table.into_iter().map(point).collect::<Result<_, String>>()?;
        points.sort_by_key(|&(at, _)| at);
        match points.iter().map(|(at, _)| at).duplicates().next() {
            Some(twice) => Err(format!("the curve has two points at {twice}: remove one")),
            None => Ok(Self(points.into())),
        }
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self.0 {
            [(_, flat)] => serializer.serialize_f64(flat),
            _ => serializer.collect_map(self.0.iter().map(|(at, rate)| (at.to_string(), rate))),
        }
    }
}

impl JsonSchema for Rate {
    fn schema_name() -> Cow<'static, str> {
        "Rate".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rate = json_schema!({ "type": "number", "minimum": 0 });
        json_schema!({ "anyOf": [rate, { "type": "object", "minProperties": 1, "additionalProperties": rate }] })
    }
}
