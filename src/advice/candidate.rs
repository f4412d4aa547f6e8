//! A strategy under consideration: today's, with steps that can be taken or left one at a time.

use crate::scenario::{Fields, Preset, Scenario, Setup};
use crate::strategy::Techniques;
use itertools::Itertools;
use std::sync::Arc;
use toml::{Table, Value};

/// The name of the winner's variant.
pub const ADVISED: &str = "advised";
pub const SOFT_INVALIDATION: &str = "soft-invalidation";
/// The steps that set one field, as `--without` spells them, and that field.
pub const FIELD_STEPS: [(&str, &str); 5] = [
    ("cache-timeout", "cache.timeout"),
    ("local-tier", "cache.local"),
    ("retry-budget", "clients.retry_budget"),
    ("db-timeout", "database.timeout"),
    ("db-queue", "database.queue"),
];

pub fn field_of(step: &str) -> Option<&'static str> {
    FIELD_STEPS.into_iter().find(|(name, _)| *name == step).map(|(_, field)| field)
}

/// A line of a variant: a field's path, and its value.
pub type Line = (Vec<String>, Value);

pub fn line(field: &str, value: impl Into<Value>) -> Line {
    (field.split('.').map(String::from).collect(), value.into())
}

/// One change to today's strategy.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// As `--without` spells it.
    pub name: &'static str,
    pub lines: Vec<Line>,
    /// Whether it takes away what today has.
    pub removes: bool,
}

impl Step {
    pub fn new(name: &'static str, lines: Vec<Line>) -> Self {
        Self { name, lines, removes: false }
    }

    pub fn removing(name: &'static str) -> Self {
        let nothing = if name == "local-tier" { "none" } else { "unlimited" };
        Self { name, lines: Vec::from_iter(field_of(name).map(|field| line(field, nothing))), removes: true }
    }

    /// Whether a strategy can have only one of the two.
    pub fn is_rival_of(&self, name: &str) -> bool {
        self.name == name || [self.name, name].iter().all(|name| ["mutex", "coalescing"].contains(name))
    }

    /// Roughly what it takes to build and to explain.
    pub fn complexity(&self) -> usize {
        let to_build = match self.name {
            // A defence that is there guards against more than these faults, so mending it comes before dropping it.
            _ if self.removes => 8,
            "distributed-lock" | "prewarm" | "local-tier" => 5,
            name if Techniques::NAMES.contains(&name) => 3,
            _ => 1,
        };
        to_build + self.lines.len()
    }
}

/// With no step, it is today's strategy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Candidate(Vec<Step>);

impl Candidate {
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// In place of any rival.
    pub fn with(&self, step: &Step) -> Self {
        let kept = self.0.iter().filter(|own| !own.is_rival_of(step.name)).chain([step]);
        Self(kept.sorted_by_key(|each| each.name).cloned().collect())
    }

    pub fn with_all<'a>(&self, steps: impl IntoIterator<Item = &'a Step>) -> Self {
        steps.into_iter().fold(self.clone(), |candidate, step| candidate.with(step))
    }

    pub fn without(&self, name: &str) -> Self {
        Self(self.0.iter().filter(|own| own.name != name).cloned().collect())
    }

    pub fn adds(&self, name: &str) -> bool {
        self.0.iter().any(|step| step.name == name && !step.removes)
    }
}

/// The strategy that advice starts from.
pub struct Today<'a> {
    pub scenario: &'a Scenario,
    pub setup: Arc<Setup>,
    /// Those of its preset and its variant.
    lines: Vec<Line>,
}

impl<'a> Today<'a> {
    pub fn new(scenario: &'a Scenario, setup: Arc<Setup>) -> Self {
        let inherited = setup.variation.as_ref().and_then(|variation| variation.preset).map(Preset::lines);
        let own = scenario.fields.variants.get(setup.name()).and_then(Value::as_table);
        let mut lines = Vec::new();
        for table in inherited.iter().chain(own) {
            add_lines(table, &[], &mut lines);
        }
        lines.retain(|(path, _)| path != &["use"]);
        Self { scenario, setup, lines }
    }

    pub fn has(&self, name: &str) -> bool {
        has(&self.setup, name)
    }

    /// To remove what today lacks is only to undo a step.
    pub fn changed(&self, candidate: &Candidate, steps: &[Step]) -> Candidate {
        steps.iter().fold(candidate.clone(), |candidate, step| match step.removes && !self.has(step.name) {
            true => candidate.without(step.name),
            false => candidate.with(step),
        })
    }

    /// The lines under `[variants.advised]`.
    pub fn variant(&self, candidate: &Candidate) -> Vec<String> {
        self.spell(candidate, &self.lines)
    }

    /// The same, for a scenario whose own fields are today's.
    pub fn changes(&self, candidate: &Candidate) -> Vec<String> {
        self.spell(candidate, &[])
    }

    fn spell(&self, candidate: &Candidate, inherited: &[Line]) -> Vec<String> {
        let is_used = |name: &&&str| match candidate.0.iter().find(|step| step.is_rival_of(name)) {
            Some(step) => step.name == **name && !step.removes,
            None => self.has(name),
        };
        let uses = Techniques::NAMES.iter().filter(is_used).pad_using(1, |_| &"none").join("+");
        let mut lines = [&[line("use", uses)], inherited].concat();
        candidate.0.iter().flat_map(|step| step.lines.clone()).for_each(|line| replace(&mut lines, line));
        lines.iter().map(spell_line).collect()
    }

    /// `None` if it cannot run in this scenario.
    pub fn setup_of(&self, candidate: &Candidate) -> Option<Arc<Setup>> {
        if candidate.0.is_empty() {
            return Some(self.setup.clone());
        }
        let lines: Table = self.variant(candidate).join("\n").parse().expect("each line is a field and a value");
        self.scenario.variant(ADVISED, &lines.into()).map(Arc::new)
    }

    /// The steps that lead to another of the scenario's rows; `None` if that is another system.
    pub fn steps_to(&self, other: &Setup) -> Option<Candidate> {
        let changed = |field: String| {
            let value = other.value_of(&field).filter(|value| Some(value) != self.setup.value_of(&field).as_ref())?;
            Some(line(&field, value))
        };
        let step = |name: &'static str| {
            let lines = match field_of(name) {
                _ if !has(other, name) => return self.has(name).then(|| Step::removing(name)),
                Some(field) => Vec::from_iter(changed(field.to_string())),
                None => {
                    let settings = other.value_of(&format!("strategy.{name}"))?;
                    settings.as_table()?.keys().filter_map(|each| changed(format!("strategy.{name}.{each}"))).collect()
                }
            };
            (!self.has(name) || !lines.is_empty()).then(|| Step::new(name, lines))
        };
        let steps = removable().filter_map(step).sorted_by_key(|step| !step.removes).collect_vec();
        (system(&self.setup.fields) == system(&other.fields)).then(|| Candidate::default().with_all(&steps))
    }
}

/// The names of all that a strategy may have or lack.
pub fn removable() -> impl Iterator<Item = &'static str> {
    Techniques::NAMES.iter().copied().chain(FIELD_STEPS.map(|(name, _)| name))
}

pub fn has(setup: &Setup, name: &str) -> bool {
    match field_of(name) {
        Some(field) => setup.value_of(field).is_some_and(|value| value.as_str() != Some("unlimited")),
        None => setup.strategy.techniques.each().any(|(own, _)| own == name),
    }
}

/// What no step changes.
fn system(fields: &Fields) -> Table {
    let mut values = fields.clone().into_values();
    values.retain(|table, _| !["strategy", "variants"].contains(&table));
    for (table, field) in FIELD_STEPS.iter().filter_map(|(_, path)| path.split_once('.')) {
        values[table].as_table_mut().and_then(|table| table.remove(field));
    }
    values
}

pub fn spell_line((path, value): &Line) -> String {
    format!("{} = {value}", path.iter().map(toml_edit::Key::new).join("."))
}

fn replace(lines: &mut Vec<Line>, line: Line) {
    lines.retain(|(path, _)| !path.starts_with(&line.0) && !line.0.starts_with(path));
    lines.push(line);
}

fn add_lines(table: &Table, within: &[String], lines: &mut Vec<Line>) {
    for (name, value) in table {
        let path = [within, std::slice::from_ref(name)].concat();
        match value {
            Value::Table(inner) => add_lines(inner, &path, lines),
            _ => replace(lines, (path, value.clone())),
        }
    }
}
