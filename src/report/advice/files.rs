//! The files that `advise` writes.

use super::{Report, columns};
use crate::advice::{ADVISED, Advice, Fault, round_up};
use crate::failure::Failure;
use crate::metrics::{Gap, Metric, Untested};
use crate::report::files::{Draft, Kind, WRITTEN_BY_ADVISE, relative};
use crate::report::records::Records;
use itertools::Itertools;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use toml::{Table, Value};
use toml_edit::{DocumentMut, Item, TableLike};

/// What a gate allows above the worst run: a share, and a few requests.
const HEADROOM: (f64, f64) = (0.2, 10.0);
pub const SCENARIO: &str = "advised.toml";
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
        let faults = Fault::all().map(|fault| Self::fault(folder, fault));
        ["advice.csv", PAGE, SCENARIO].map(|name| folder.join(name)).into_iter().chain(faults).collect()
    }

    fn fault(folder: &Path, fault: Fault) -> PathBuf {
        folder.join("faults").join(fault.name()).with_extension("toml")
    }

    pub fn open(folder: &Path) -> Result<Self, Failure> {
        let kinds =
            [Kind::Table("fault"), Kind::Page].into_iter().chain(std::iter::repeat(Kind::Marked(WRITTEN_BY_ADVISE)));
        let drafts = Self::paths(folder).into_iter().zip(kinds).map(|(path, kind)| Draft::open(path, kind));
        let mut faults = drafts.collect::<Result<Vec<_>, _>>()?;
        let [table, page, scenario] = std::array::from_fn(|_| faults.remove(0));
        Ok(Self { folder: folder.into(), table, page, scenario, faults })
    }

    pub fn publish(mut self, report: &Report, page: &str) -> Result<(), Failure> {
        Records::csv(&mut self.table, &columns())?.write_all(report.values())?;
        self.page.write_all(page.as_bytes())?;
        self.scenario.write_all(with_advice(report, &self.folder)?.as_bytes())?;
        let (mut drafts, mut outdated) = (vec![self.table, self.page, self.scenario], Vec::new());
        for (fault, mut draft) in Fault::all().zip(self.faults) {
            if !report.brief.faults.contains(&fault) {
                outdated.push(Self::fault(&self.folder, fault));
                continue;
            }
            let values = moved_to(repetition(report, fault), &self.folder.join("faults"))?;
            draft.write_all(
                finish(&values.to_string(), &report.brief.today.changes(&report.advice.winner)).as_bytes(),
            )?;
            drafts.push(draft);
        }
        Draft::publish(drafts)?;
        // An earlier search's fault would gate another variant. Opening it has shown that it is ours.
        Ok(outdated.iter().filter(|path| path.exists()).try_for_each(std::fs::remove_file)?)
    }
}

/// Whether each run of the fault loaded a key, and met any hang, without which no gate can pass.
pub fn has_gate(advice: &Advice, fault: Fault) -> bool {
    advice.advised.runs[fault].iter().any(|runs| {
        runs.setup.could_miss()
            && runs.runs.iter().all(|(row, evidence)| {
                let did_anything =
                    row.summary.or_zero(Metric::DbQueries) > evidence.prewarmed.iter().sum::<u64>() as f64;
                let is_of_groups = |gap: &Gap| {
                    !gap.groups().is_empty() && gap.groups().iter().all(|(why, _)| *why != Untested::HangNeverStruck)
                };
                row.gap.as_ref().is_none_or(|gap| did_anything && is_of_groups(gap))
            })
    })
}

/// A scenario that repeats a fault's runs. Its fields are today's, and it has a gate but not yet the winner's variant.
fn repetition(report: &Report, fault: Fault) -> Table {
    let (Report { brief, advice, .. }, today) = (report, &report.brief.today.setup);
    let runs = advice.advised.runs[fault].as_ref().expect("advice has run in every fault");
    let mut fields = (*fault.apply(today, &brief.strike).expect("it was made before").fields).clone();
    let (name, variation) = (&advice.today.label, today.variation.as_ref().filter(|variation| variation.is_declared));
    fields.variants = variation
        .iter()
        .map(|own| (name.clone(), Table::from_iter([("use".into(), own.uses.clone().into())]).into()))
        .collect();
    fields.description =
        format!("{} {}", report.describe(fault), if fault.is_whole() { String::new() } else { report.setting() })
            .trim()
            .into();
    fields.strategies = Some(advice.today.runs[fault].iter().map(|_| name.clone()).chain([ADVISED.into()]).collect());
    (fields.seed.0, fields.runs.0) = (advice.seeds.start, advice.seeds.end - advice.seeds.start);
    fields.gate.clear();
    if has_gate(advice, fault) {
        // A fault that leaves a group alone does not test it, and its gate must not claim to.
        let gaps = runs.runs.iter().filter_map(|(row, _)| row.gap.as_ref());
        let untouched = gaps.flat_map(Gap::groups).map(|(_, name)| name).collect_vec();
        fields.keys.iter_mut().for_each(|group| group.background |= untouched.contains(&&group.name));
        let most = round_up((1.0 + HEADROOM.0) * runs.highest(Metric::BadRequests) + HEADROOM.1);
        let recovers = (runs.lowest(Metric::Recovered) == 1.0).then(|| "recovered".into());
        fields.gate.insert(ADVISED.into(), [format!("bad_requests <= {most}")].into_iter().chain(recovers).collect());
    }
    fields.into_values()
}

/// A scenario's text, marked as ours and with the winner's variant.
fn finish(text: &str, variant: &[String]) -> String {
    let text = text.strip_prefix(WRITTEN_BY_ADVISE).unwrap_or(text).trim();
    format!("{WRITTEN_BY_ADVISE}\n{text}\n\n[variants.{ADVISED}]\n{}\n", variant.join("\n"))
}

/// The user's file, with what `--set` changed and with the winner among its strategies.
fn with_advice(Report { brief, advice, .. }: &Report, home: &Path) -> io::Result<String> {
    let (text, values) = brief.today.scenario.as_written();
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
    Ok(finish(&document.to_string(), &brief.today.variant(&advice.winner)))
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
