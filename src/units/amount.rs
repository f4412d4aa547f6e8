//! Counts, numbers, shares and limits, as a scenario writes them.

use super::{Time, words::quoted};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;
use std::{borrow::Cow, str::FromStr};
use toml::Value;

/// A finite number, zero or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, inline, description = "")]
pub struct Number(#[schemars(range(min = 0))] pub f64);

impl TryFrom<Value> for Number {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Integer(whole) if whole >= 0 => Ok(Self(whole as f64)),
            Value::Float(number) if number >= 0.0 && number.is_finite() => Ok(Self(number.abs())),
            Value::Integer(_) | Value::Float(_) => Err(format!("expected a finite number, zero or more, not {value}")),
            Value::String(text) => {
                Err(format!("expected a number with no quotes, commas or unit, such as 50_000, not {}", quoted(&text)))
            }
            _ => Err(format!("expected a number, not {value}")),
        }
    }
}

/// A whole number, zero or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, inline, description = "")]
pub struct Count(pub u64);

impl Count {
    pub fn get(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl TryFrom<Value> for Count {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match (value.as_integer(), Number::try_from(value)?) {
            (Some(whole), _) => Ok(Self(whole as u64)),
            (None, Number(number)) if number >= i64::MAX as f64 => Err(format!("{number:e} is too large")),
            (None, Number(number)) if number.fract() == 0.0 => Ok(Self(number as u64)),
            (None, Number(number)) => Err(format!("expected a whole number, not {number}")),
        }
    }
}

/// A percentage.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "String")]
pub struct Share {
    pub percent: f64,
}

impl Share {
    pub const ALL: Self = Self { percent: 100.0 };

    pub fn ratio(self) -> f64 {
        self.percent / 100.0
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().strip_suffix('%').map(|number| number.trim().parse::<f64>()) {
            Some(Ok(percent)) if percent >= 0.0 && percent.is_finite() => Ok(Self { percent }),
            _ => Err(format!("{} is not a share: write a percentage, zero or more, such as \"10%\"", quoted(text))),
        }
    }
}

impl TryFrom<Value> for Share {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<Share> for String {
    fn from(share: Share) -> Self {
        format!("{}%", share.percent)
    }
}

impl JsonSchema for Share {
    fn schema_name() -> Cow<'static, str> {
        "Share".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": r"^\s*[0-9.]+\s*%\s*$", "examples": ["10%"] })
    }
}

/// A share of the key's TTL, or a duration.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Value", untagged)]
#[schemars(!try_from)]
pub enum Extent {
    Share(Share),
    Span(Time),
}

impl Extent {
    pub fn of(self, ttl: Time) -> Time {
        match self {
            Self::Share(share) => ttl.times(share.ratio()),
            Self::Span(span) => span,
        }
    }
}

impl TryFrom<Value> for Extent {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if value.as_str().is_some_and(|text| text.contains('%')) {
            return Share::try_from(value).map(Self::Share);
        }
        Time::try_from(value)
            .map(Self::Span)
            .map_err(|cause| format!("{cause}; or give a share of the TTL, such as \"10%\""))
    }
}

/// A value, or `"unlimited"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value", bound = "T: TryFrom<Value, Error = String>")]
pub struct Limit<T>(pub Option<T>);

impl Limit<Count> {
    pub fn get(self) -> usize {
        self.0.map_or(usize::MAX, Count::get)
    }
}

impl Limit<Time> {
    pub fn get(self) -> Time {
        self.0.unwrap_or(Time::NEVER)
    }
}

impl Limit<Extent> {
    pub fn of(self, ttl: Time) -> Time {
        self.0.map_or(Time::NEVER, |extent| extent.of(ttl))
    }
}

impl<T: TryFrom<Value, Error = String>> TryFrom<Value> for Limit<T> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("unlimited")) {
            return Ok(Self(None));
        }
        T::try_from(value)
            .map(|value| Self(Some(value)))
            .map_err(|cause| format!("{cause}; for no limit, write \"unlimited\""))
    }
}

impl<T: Serialize> Serialize for Limit<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(value) => value.serialize(serializer),
            None => serializer.serialize_str("unlimited"),
        }
    }
}

impl<T: JsonSchema> JsonSchema for Limit<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}OrUnlimited", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<T>(), { "const": "unlimited" }] })
    }
}

/// For the schema of a number or a duration that cannot be zero.
pub fn not_zero(schema: &mut Schema) {
    schema.insert(
        "not".into(),
        json!({ "title": "zero", "type": ["number", "string"], "maximum": 0, "pattern": "^[^1-9]*0[^1-9]*$" }),
    );
}
