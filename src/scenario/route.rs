//! A key group's `route`: how `probe` asks a real service for its keys.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Value;

/// What reports show in place of a value that may hold an id or a secret.
const HIDDEN: &str = "...";

/// For `probe`: how this group is asked for. What is left out comes from the options.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// In place of the path and query of each --url, such as "/" or "/products/{key}".
    pub path: Option<String>,
    /// As --method.
    pub method: Option<String>,
    /// As --body.
    pub body: Option<String>,
    /// As --match.
    #[serde(rename = "match")]
    pub matching: Option<String>,
    /// As --keys. A file's path starts from the scenario's folder.
    pub keys: Option<String>,
}

/// A path without the values in its query, but for the key's.
pub fn without_query_values(path: &str) -> String {
    let Some((path, query)) = path.split_once('?') else { return path.into() };
    let hide = |pair: &str| match pair.contains("{key}") {
        true => pair.into(),
        false => format!("{}{HIDDEN}", pair.find('=').map_or("", |at| &pair[..=at])),
    };
    format!("{path}?{}", query.split('&').map(hide).collect::<Vec<_>>().join("&"))
}

/// Hides the bodies, SQL and ids of every route in the value of `field`, which is such as `keys.home`.
pub fn hide_routes(field: &str, value: &mut Value) {
    let in_route = field.rsplit_once('.').filter(|(table, _)| table.ends_with(".route")).map(|(_, name)| name);
    match (in_route, value) {
        (Some("path"), Value::String(path)) => *path = without_query_values(path),
        (Some("body" | "match" | "keys"), value) => *value = HIDDEN.into(),
        (_, Value::Table(table)) => {
            table.iter_mut().for_each(|(name, value)| hide_routes(&format!("{field}.{name}"), value))
        }
        (_, Value::Array(items)) => items.iter_mut().for_each(|item| hide_routes(field, item)),
        _ => {}
    }
}

/// The same, for a value as it was typed.
pub fn with_routes_hidden(field: &str, typed: &str) -> String {
    let given = typed.parse().unwrap_or_else(|_| Value::from(typed));
    let mut hidden = given.clone();
    hide_routes(field, &mut hidden);
    match hidden {
        _ if hidden == given => typed.into(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}
