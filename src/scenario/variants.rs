//! `[variants.NAME]`: a strategy with a name, and its own value for any field.

use super::error::FieldError;
use super::presets::{Preset, unguarded_hint};
use super::{Override, Setup, Variation, validate, with_routes_hidden};
use crate::strategy::{Strategy, Techniques, identity};
use crate::units::words::quoted;
use itertools::Itertools;
use schemars::{Schema, SchemaGenerator, json_schema};
use toml::{Table, Value};

/// These belong to the comparison, so every row has the same.
const SHARED: [&str; 8] = ["description", "duration", "seed", "runs", "slo", "strategies", "variants", "gate"];

pub fn schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {
            "type": "object",
            "description": "Any line but `use` changes that field of the scenario, for this row alone.",
            "required": ["use"],
            "properties": { "use": { "type": "string", "description": "`none`, a preset, or techniques joined by `+`." } },
        },
    })
}

/// What variants and presets start from. `given` has the scenario's values after `--set`.
pub fn common_values(plain: &Setup, given: &Table) -> Result<Table, FieldError> {
    let mut common = plain.pin_worked_out(given).map_err(|cause| FieldError::new("keys", cause))?;
    common.remove("variants");
    Ok(common)
}

/// Checks every variant, whether or not it runs.
pub fn resolve_all(plain: &Setup, common: &Table) -> Result<Vec<Setup>, FieldError> {
    let variants = &plain.fields.variants;
    if let Some(twin) = variants.keys().duplicates_by(|name| identity(name)).next() {
        return Err(FieldError::new("", "another variant has this name, but for its case: rename one").in_variant(twin));
    }
    let names = variants.keys().map(String::as_str).collect_vec();
    let resolve =
        |(name, lines): (&String, &Value)| resolve(name, lines, common, &names).map_err(|error| error.in_variant(name));
    variants.iter().map(resolve).collect()
}

/// The row of a name that is no variant's: techniques, and perhaps a preset. `variants` are offered after a slip.
pub fn resolve_undeclared(name: &str, plain: &Setup, common: &Table, variants: &[&str]) -> Result<Setup, String> {
    let (preset, techniques) = split_preset(name)?;
    let Some(preset) = preset else {
        return Ok(Setup { strategy: parse(name, plain, variants)?, ..plain.clone() });
    };
    let setup = with_changes(common, &list_changes(&preset.lines())).map_err(|error| error.message)?;
    let strategy = parse(&techniques, &setup, variants)?;
    let name = name.split('+').map(identity).join("+");
    let variation =
        Variation { uses: strategy.name.clone(), preset: Some(preset), changes: Vec::new(), is_declared: false };
    Ok(Setup { strategy: Strategy { name, ..strategy }, variation: Some(variation), ..setup })
}

/// The preset among a strategy's parts, and the text with that preset's techniques in its place.
fn split_preset(text: &str) -> Result<(Option<&'static Preset>, String), String> {
    if let Some(hint) = text.split('+').find_map(unguarded_hint) {
        return Err(hint);
    }
    let preset = text.split('+').filter_map(Preset::find).at_most_one();
    let preset = preset.map_err(|_| format!("{} has two presets: choose one", quoted(text)))?;
    Ok((preset, text.split('+').map(|part| Preset::find(part).map_or(part.into(), Preset::uses)).join("+")))
}

fn parse(techniques: &str, setup: &Setup, variants: &[&str]) -> Result<Strategy, String> {
    let others = [variants, &Preset::names()].concat();
    Strategy::parse(techniques, &setup.fields.strategy, &others)
}

/// With no defence yet.
fn with_changes(common: &Table, changes: &[(String, Value)]) -> Result<Setup, FieldError> {
    let mut given = common.clone();
    for (field, value) in changes {
        Override::place(field, &mut given, |_| value.clone()).map_err(|cause| FieldError::new(field, cause))?;
    }
    validate::tables(&given).map_err(|error| error.with_group_name(&given))
}

pub fn resolve(name: &str, lines: &Value, common: &Table, names: &[&str]) -> Result<Setup, FieldError> {
    check_name(name)?;
    let Some(mut lines) = lines.as_table().cloned() else {
        return Err(FieldError::new(
            "",
            "expected a table: start each variant with [variants.NAME], and then `use = \"none\"`",
        ));
    };
    let Some(Value::String(uses)) = lines.remove("use") else {
        return Err(FieldError::new(
            "use",
            "name its techniques or its preset in quotes, as in `use = \"swr+coalescing\"` or `use = \"none\"`",
        ));
    };
    if let Some(shared) = lines.keys().find(|field| SHARED.contains(&field.as_str())) {
        return Err(FieldError::new(
            shared,
            "a variant cannot change this, since every row must have the same: set it at the top",
        ));
    }
    let (preset, techniques) = split_preset(&uses).map_err(|cause| FieldError::new("use", cause))?;
    if preset.is_none() && names.iter().any(|other| identity(other) == identity(&uses)) {
        return Err(FieldError::new("use", "a variant cannot start from another: repeat its lines"));
    }
    let (inherited, own) = (list_changes(&preset.map(Preset::lines).unwrap_or_default()), list_changes(&lines));
    let plain = with_changes(common, &[&inherited[..], &own].concat())?;
    let strategy = parse(&techniques, &plain, &[]).map_err(|cause| FieldError::new("use", cause))?;
    let changes =
        own.into_iter().map(|(field, value)| (field.clone(), with_routes_hidden(&field, &value.to_string()))).collect();
    let variation = Variation { uses: strategy.name.clone(), preset, changes, is_declared: true };
    Ok(Setup { strategy: Strategy { name: name.into(), ..strategy }, variation: Some(variation), ..plain })
}

fn check_name(name: &str) -> Result<(), FieldError> {
    let cause =
        if name.is_empty() || name.trim() != name || name.contains(|c: char| "+,:=`".contains(c) || c.is_control()) {
            "a variant's name cannot be empty, start or end with a space, or hold + , : = or `: rename it".into()
        } else if identity(name) == "none" || Techniques::NAMES.contains(&identity(name).as_str()) {
            format!("{} is a strategy already: rename the variant", quoted(name))
        } else {
            return Ok(());
        };
    Err(FieldError::new("", cause))
}

/// Each field that `lines` gives, with its value. Tables merge, but a delay or a curve is one value.
fn list_changes(lines: &Table) -> Vec<(String, Value)> {
    let mut changes = Vec::new();
    add_changes(lines, "", &mut changes);
    changes
}

fn add_changes(lines: &Table, within: &str, changes: &mut Vec<(String, Value)>) {
    const WHOLE: [&str; 6] = ["rate", "think", "backoff", "query", "latency", "poll"];
    for (name, value) in lines {
        match value {
            // Under `keys`, these words would be the names of groups.
            Value::Table(table) if within == "keys." || !WHOLE.contains(&name.as_str()) => {
                add_changes(table, &format!("{within}{name}."), changes);
            }
            _ => changes.push((format!("{within}{name}"), value.clone())),
        }
    }
}
