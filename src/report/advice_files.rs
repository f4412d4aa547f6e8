//! The files that `advise` writes.

use super::advice;
use super::files::{Draft, Kind, WRITTEN_BY_ADVISE, relative};
use super::records::Records;
use crate::advice::{ADVISED, Advice, FAULT_NAMES};
use crate::failure::Failure;
use crate::scenario::Scenario;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use toml::{Table, Value};
use toml_edit::{DocumentMut, Item, TableLike};

pub const PAGE: &str = "report.html";

pub struct AdviceFiles {
    folder: PathBuf,
    table: Draft,
    page: Draft,
    scenario: Draft,
    faults: Vec<Draft>,
}

impl AdviceFiles {
    pub fn paths(folder: &Path) -> Vec<PathBuf> {
        let faults = FAULT_NAMES.map(|name| Self::fault(folder, name));
        ["advice.csv", PAGE, "advised.toml"].map(|name| folder.join(name)).into_iter().chain(faults).collect()
    }

    fn fault(folder: &Path, name: &str) -> PathBuf {
        folder.join("faults").join(format!("{name}.toml"))
    }

    pub fn open(folder: &Path) -> Result<Self, Failure> {
        let kinds =
            [Kind::Table("fault"), Kind::Page].into_iter().chain(std::iter::repeat(Kind::Marked(WRITTEN_BY_ADVISE)));
        let drafts = Self::paths(folder).into_iter().zip(kinds).map(|(path, kind)| Draft::open(path, kind));
        let mut faults = drafts.collect::<Result<Vec<_>, _>>()?;
        let [table, page, scenario] = std::array::from_fn(|_| faults.remove(0));
        Ok(Self { folder: folder.into(), table, page, scenario, faults })
    }

    pub fn publish(mut self, scenario: &Scenario, advice: &Advice, page: &str) -> Result<(), Failure> {
        Records::csv(&mut self.table, &advice::columns())?.write_all(advice::values(advice))?;
        self.page.write_all(page.as_bytes())?;
        self.scenario.write_all(with_advice(scenario, advice, &self.folder)?.as_bytes())?;
        let (mut drafts, mut outdated) = (vec![self.table, self.page, self.scenario], Vec::new());
        for (name, mut draft) in FAULT_NAMES.into_iter().zip(self.faults) {
            let Some(fault) = advice.faults.iter().position(|fault| fault.name == name) else {
                outdated.push(Self::fault(&self.folder, name));
                continue;
            };
            let values = moved_to(advice.repetition(fault), &self.folder.join("faults"))?;
            draft.write_all(finish(&values.to_string(), advice).as_bytes())?;
            drafts.push(draft);
        }
        Draft::publish(drafts)?;
        // An earlier search's fault would gate another variant. Opening it has shown that it is ours.
        Ok(outdated.iter().filter(|path| path.exists()).try_for_each(std::fs::remove_file)?)
    }
}

/// A scenario's text, marked as ours and with the winner's variant.
fn finish(text: &str, advice: &Advice) -> String {
    let text = text.strip_prefix(WRITTEN_BY_ADVISE).unwrap_or(text).trim();
    format!("{WRITTEN_BY_ADVISE}\n{text}\n\n[variants.{ADVISED}]\n{}\n", advice.winner.lines().join("\n"))
}

/// The user's file, with what `--set` changed and with the winner among its strategies.
fn with_advice(scenario: &Scenario, advice: &Advice, home: &Path) -> io::Result<String> {
    let (text, values) = scenario.as_written();
    let (mut document, mut values) =
        (text.parse::<DocumentMut>().expect("it has been read before"), moved_to(values.clone(), home)?);
    let is_advised = |name: &str| name.eq_ignore_ascii_case(ADVISED);
    if let Some(Value::Table(variants)) = values.get_mut("variants") {
        variants.retain(|name, _| !is_advised(name));
    }
    if let Some(Value::Array(strategies)) = values.get_mut("strategies")
        && !strategies.iter().filter_map(Value::as_str).any(is_advised)
    {
        strategies.push(ADVISED.into());
    }
    update(document.as_table_mut(), &text.parse().expect("it has been read before"), &values);
    // No variant can be added to a table that is written in braces.
    if let Some(variants) =
        document.remove("variants").and_then(|item| item.into_table().ok()).filter(|all| !all.is_empty())
    {
        document.insert("variants", Item::Table(variants));
    }
    Ok(finish(&document.to_string(), advice))
}

/// A scenario's values, so that they still find their log from a file in `home`.
fn moved_to(mut values: Table, home: &Path) -> io::Result<Table> {
    if let Some(log) = values["clients"].get_mut("log").and_then(Value::as_table_mut) {
        let folder = log.get("folder").and_then(Value::as_str).unwrap_or_default();
        log.insert("folder".into(), relative(&Path::new(".").join(folder), home)?.into());
    }
    Ok(values)
}

/// Changes `written` from the values `old` to the values `new`, and leaves the rest as it was typed.
fn update(written: &mut dyn TableLike, old: &Table, new: &Table) {
    for name in old.keys().filter(|name| !new.contains_key(*name)) {
        written.remove(name);
    }
    for (name, value) in new.iter().filter(|(name, value)| old.get(*name) != Some(value)) {
        update_item(written.entry(name).or_insert(Item::None), old.get(name), value);
    }
}

fn update_item(item: &mut Item, old: Option<&Value>, new: &Value) {
    match (old, new) {
        (Some(Value::Table(old)), Value::Table(new)) if let Some(written) = item.as_table_like_mut() => {
            update(written, old, new)
        }
        (Some(Value::Array(old)), Value::Array(new))
            if let Some(written) = item.as_array_of_tables_mut().filter(|_| old.len() == new.len()) =>
        {
            let tables = old.iter().zip(new).filter_map(|(old, new)| old.as_table().zip(new.as_table()));
            written.iter_mut().zip(tables).for_each(|(written, (old, new))| update(written, old, new));
        }
        _ => {
            let mut value: toml_edit::Value = new.to_string().parse().expect("a value reads back");
            if let Some(before) = item.as_value() {
                *value.decor_mut() = before.decor().clone();
            }
            *item = Item::Value(value);
        }
    }
}
