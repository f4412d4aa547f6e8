//! `--set FIELD=VALUE`.

use super::with_routes_hidden;
use crate::units::words::{name_at_start, printable, quoted, unknown};
use toml::{Table, Value};

/// One change to a scenario file's values.
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    /// As the user typed it, for errors.
    pub origin: String,
    pub field: String,
    pub value: String,
}

impl Override {
    pub fn new(flag: &str, field: &str, value: &str) -> Self {
        let origin = printable(&format!("{flag} {field}={}", with_routes_hidden(field, value)));
        Self { origin, field: field.into(), value: value.into() }
    }

    /// For a report.
    pub fn shown_value(&self) -> String {
        with_routes_hidden(&self.field, &self.value)
    }

    pub fn parse(flag: &str, assignment: &str) -> Result<Self, String> {
        match assignment.split_once('=').map(|(field, value)| (field.trim(), value.trim())) {
            Some((field, value)) if !field.split('.').any(str::is_empty) && field.len() <= 500 => {
                Ok(Self::new(flag, field, value))
            }
            _ => Err(format!("{} is not FIELD=VALUE: write one like clients.count=100000", quoted(assignment))),
        }
    }

    /// A field's path, with a key group's name replaced by its index.
    pub fn path(field: &str, table: &Table) -> Result<Vec<String>, String> {
        let steps = |text: &str| -> Vec<String> {
            text.split('.').filter(|step| !step.is_empty()).map(|step| step.trim_matches('"').to_string()).collect()
        };
        if let Some((list @ ("variants" | "gate"), rest)) = field.split_once('.') {
            let names = table.get("variants").and_then(Value::as_table).into_iter().flat_map(Table::keys);
            let names: Vec<&str> = names.map(String::as_str).collect();
            return Ok(match name_at_start(rest, &names).map(|index| names[index]) {
                Some(name) => [vec![list.into(), name.into()], steps(&rest[name.len()..])].concat(),
                None => steps(field),
            });
        }
        let Some(rest) = field.strip_prefix("keys.") else { return Ok(steps(field)) };
        let groups = table.get("keys").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let names: Vec<&str> =
            groups.iter().map(|group| group.get("name").and_then(Value::as_str).unwrap_or("")).collect();
        let first = rest.split('.').next().unwrap_or(rest);
        match name_at_start(rest, &names) {
            Some(index) => Ok(steps(&format!("keys.{index}{}", &rest[names[index].len()..]))),
            None if first.parse::<usize>().is_ok() => Ok(steps(field)),
            None => Err(format!("{} (the path is keys.NAME.FIELD)", unknown("key group", first, &names, &[]))),
        }
    }

    pub fn apply(&self, table: &mut Table) -> Result<(), String> {
        Self::place(&self.field, table, |path| self.toml_value(path))
    }

    /// Sets a field to what `value` makes for its path.
    pub(super) fn place(field: &str, table: &mut Table, value: impl FnOnce(&[String]) -> Value) -> Result<(), String> {
        let path = Self::path(field, table)?;
        let value = value(&path);
        // TOML has no way to take a line away, and a variant or a sweep may want to compare with its absence.
        for (field, word) in [("local", "none"), ("latency", "default")] {
            if path == ["cache", field] && value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(word)) {
                table.get_mut("cache").and_then(Value::as_table_mut).and_then(|cache| cache.remove(field));
                return Ok(());
            }
        }
        let (first, rest) = path.split_first().ok_or("name a field")?;
        let empty = || if first == "events" { Value::Array(Vec::new()) } else { Value::Table(Table::new()) };
        let mut place = table.entry(first).or_insert_with(empty);
        for step in rest {
            // A fixed delay gives way to a shape, as in `clients.think.mean=5s`.
            if !place.is_table() && !place.is_array() {
                *place = Value::Table(Table::new());
            }
            place = match place {
                Value::Table(table) => table.entry(step).or_insert_with(|| Table::new().into()),
                list => {
                    let length = list.as_array().map_or(0, Vec::len);
                    let item = step.parse::<usize>().ok().and_then(|index| list.get_mut(index));
                    item.ok_or_else(|| {
                        format!("there is no item {}: the list has {length}, counted from 0", quoted(step))
                    })?
                }
            };
        }
        *place = value;
        // These two stand for one another, and a change cannot remove a line.
        if let [list, group, field] = path.as_slice()
            && let ("keys", Some(other)) =
                (list.as_str(), [("zipf", "hit_ratio"), ("hit_ratio", "zipf")].iter().find(|(one, _)| one == field))
            && let Some(group) =
                group.parse::<usize>().ok().and_then(|index| table["keys"].get_mut(index)?.as_table_mut())
        {
            group.remove(other.1);
        }
        Ok(())
    }

    /// Plain text needs no TOML quoting, and a list of words needs no brackets.
    fn toml_value(&self, path: &[String]) -> Value {
        let parsed = self.value.parse::<Value>().ok();
        let steps: Vec<&str> = path.iter().map(String::as_str).collect();
        match (steps.as_slice(), parsed) {
            (["strategies"] | ["gate", _] | ["clients", "log", "files"], parsed)
                if !parsed.as_ref().is_some_and(Value::is_array) =>
            {
                let items = self.value.trim_matches(['[', ']']).split(',');
                items.map(|item| item.trim().trim_matches('"')).collect::<Vec<_>>().into()
            }
            (["description"] | ["keys", _, "name"] | ["keys", _, "route", _] | ["events", _, "keys"], Some(value))
                if !value.is_str() =>
            {
                self.value.clone().into()
            }
            (_, parsed) => parsed.unwrap_or_else(|| self.value.clone().into()),
        }
    }
}
