//! What is wrong with a scenario, and where.

use super::Setup;
use crate::strategy::Techniques;
use crate::units::Time;
use crate::units::words::{grouped, unknown};

/// Why a scenario was refused: the file, line and field, and the fix.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(String);

impl ScenarioError {
    pub(crate) fn unplaced(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// What is wrong with a field, before it is traced to a line of the file or to an override.
#[derive(Clone, Debug)]
pub struct FieldError {
    pub path: Vec<String>,
    pub message: String,
}

/// What people call a field or a value, and what herdsim calls it.
const SYNONYMS: [(&str, &str); 29] = [
    ("size", "capacity"),
    ("max_entries", "capacity"),
    ("hit_rate", "hit_ratio"),
    ("workers", "threads"),
    ("concurrency", "threads"),
    ("instances", "count"),
    ("users", "count"),
    ("pool_size", "pool"),
    ("connections", "pool"),
    ("max_connections", "pool"),
    ("ops", "throughput"),
    ("pods", "count"),
    ("processes", "count"),
    ("pool", "connections"),
    ("pool_size", "connections"),
    ("max_connections", "connections"),
    ("workers", "connections"),
    ("cpus", "cores"),
    ("rps", "rate"),
    ("qps", "rate"),
    ("workers", "count"),
    ("think_time", "think"),
    ("query_time", "query"),
    ("latency", "query"),
    ("db", "database"),
    ("workers", "servers"),
    ("type", "kind"),
    ("duration", "for"),
    ("local", "per-server"),
];

impl FieldError {
    pub fn new(path: &str, message: impl Into<String>) -> Self {
        Self {
            path: path.split('.').filter(|step| !step.is_empty()).map(Into::into).collect(),
            message: message.into(),
        }
    }

    /// Places the error in item `index` of a list such as `keys`.
    pub fn within(mut self, list: &str, index: usize) -> Self {
        self.path.splice(0..0, [list.into(), index.to_string()]);
        self
    }

    pub fn in_variant(mut self, name: &str) -> Self {
        self.path.splice(0..0, ["variants".into(), name.into()]);
        self
    }

    /// If `setup` is a variant, places the error in it.
    pub fn of(mut self, setup: &Setup) -> Self {
        let Some(variation) = &setup.variation else { return self };
        if !variation.is_declared {
            return Self { message: format!("with `{}`: {}", setup.name(), self.message), ..self };
        }
        if let [list, index, ..] = self.path.as_mut_slice()
            && let ("keys", Ok(group)) = (list.as_str(), index.parse::<usize>())
        {
            index.clone_from(&setup.fields.keys[group].name);
        }
        self.in_variant(setup.name())
    }

    /// With a key group under its name, as `--set` and variants write it.
    pub fn with_group_name(mut self, given: &toml::Table) -> Self {
        if let [list, index, ..] = self.path.as_mut_slice()
            && list == "keys"
            && let Some(group) = index.parse::<usize>().ok().and_then(|index| given.get("keys")?.get(index))
            && let Some(name) = group.get("name").and_then(toml::Value::as_str).filter(|name| !name.is_empty())
        {
            *index = name.into();
        }
        self
    }

    /// Rewords serde's errors, which put the name that was given and the names that it knows in backticks.
    pub fn from_serde(error: &serde_path_to_error::Error<toml::de::Error>) -> Self {
        let steps = error.path().iter().map(|step| match step {
            serde_path_to_error::Segment::Seq { index } => index.to_string(),
            named => named.to_string(),
        });
        let mut path: Vec<String> = steps.collect();
        let original = error.inner().message();
        let names: Vec<&str> = original.split('`').skip(1).step_by(2).collect();
        let synonyms = [&SYNONYMS[..], &Techniques::synonyms()].concat();
        let message = match (original.split(" `").next(), names.as_slice()) {
            (Some("unknown field"), [typed, known @ ..]) => {
                // TOML gives a top-level field that is written too low to the table above it.
                let top_level = ["description", "duration", "strategies", "seed", "runs", "slo"].contains(typed);
                if top_level && path.len() > 1 && path[0] != "events" {
                    format!("`{typed}` belongs at the top of the file, before the first [table]")
                } else if path[0] == "strategy" && typed.contains('+') {
                    "settings belong to one technique, such as [strategy.swr], and hold in every strategy with it"
                        .into()
                } else {
                    unknown("field", typed, known, &synonyms)
                }
            }
            (Some("unknown variant"), [typed, known @ ..]) => unknown("value", typed, known, &synonyms),
            (Some("missing field"), [field]) => {
                path.push(field.to_string());
                format!("missing: add {}", example(field))
            }
            _ if original.ends_with("expected a sequence") => match path.as_slice() {
                [list] if list != "strategies" => {
                    format!("expected a list: start each item with [[{list}]], in double brackets")
                }
                _ => "expected a list in square brackets, such as [\"a\", \"b\"]".into(),
            },
            _ if original.ends_with("expected a boolean") => "write true or false, without quotes".into(),
            _ if original.contains("expected struct") => {
                "expected a table: start it with its name in single brackets".into()
            }
            _ if original.contains("expected string only") => "expected a word in quotes".into(),
            _ => original.into(),
        };
        Self { path, message }
    }
}

fn example(field: &str) -> String {
    match field {
        "clients" => "a [clients] table with `rate`, or with `count` and `think`".into(),
        "keys" => "a [[keys]] table with `name`, `ttl` and `query`".into(),
        "files" => "`files = [\"access.log\"]`".into(),
        "format" => "`format = \"combined\"`, or let `herdsim init --from` tell it".into(),
        "name" => "`name = \"items\"`".into(),
        "kind" => "`kind = \"burst\"`, or another kind".into(),
        "query" => "how long a load takes, such as `query = \"200ms\"`".into(),
        _ => format!("a duration, such as `{field} = \"60s\"`"),
    }
}

pub fn in_range(path: &str, value: f64, least: f64, most: f64) -> Result<(), FieldError> {
    match value {
        _ if value < least => Err(FieldError::new(path, format!("must be at least {least}"))),
        _ if value > most => Err(FieldError::new(path, format!("past the limit: must be at most {}", grouped(most)))),
        _ => Ok(()),
    }
}

pub fn above_zero(path: &str, span: Time) -> Result<(), FieldError> {
    if span > Time::ZERO { Ok(()) } else { Err(FieldError::new(path, "must be above zero")) }
}
