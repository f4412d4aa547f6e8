//! A strategy under consideration, as ingredients that can be swapped one at a time.

use super::bounds::{Bounds, WITHOUT, have_same_system};
use crate::scenario::{Scenario, Setup};
use crate::strategy::Techniques;
use itertools::Itertools;
use std::sync::Arc;
use toml::{Table, Value};

/// The name of the winner's variant.
pub const ADVISED: &str = "advised";

/// A technique with its settings, or a value for one of the other fields that advice may change.
#[derive(Clone, Debug, PartialEq)]
pub struct Ingredient {
    /// As `--without` spells it.
    pub name: &'static str,
    /// Each field that it changes.
    pub lines: Vec<(String, Value)>,
}

impl Ingredient {
    fn is_technique(&self) -> bool {
        Techniques::NAMES.contains(&self.name)
    }

    /// Whether a candidate can have only one of the two.
    pub fn is_rival_of(&self, other: &Self) -> bool {
        self.name == other.name || [self.name, other.name].iter().all(|name| ["mutex", "coalescing"].contains(name))
    }

    /// The technique, or the field that it sets.
    pub fn subject(&self) -> &'static str {
        WITHOUT.iter().find(|(name, _)| *name == self.name).map_or(self.name, |(_, field)| field)
    }

    /// The same, with that field's value.
    pub fn label(&self) -> String {
        match self.lines.first().filter(|_| !self.is_technique()) {
            Some((field, value)) => format!("{field} = {value}"),
            None => self.name.into(),
        }
    }

    /// Roughly what it takes to build and to explain.
    fn complexity(&self) -> usize {
        let to_build = match self.name {
            "distributed-lock" | "prewarm" | "local-tier" => 5,
            _ if self.is_technique() => 3,
            _ => 1,
        };
        to_build + self.lines.len()
    }
}

/// With no ingredient, it is `none`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Candidate(Vec<Ingredient>);

impl Candidate {
    /// One of the scenario's own rows, or why that is outside the bounds.
    pub fn of_listed(setup: &Setup, plain: &Setup, bounds: &Bounds) -> Result<Self, &'static str> {
        let candidate = Self::of(setup, plain);
        if !have_same_system(&setup.fields, &plain.fields) {
            Err("changes the system itself")
        } else if !bounds.keeps_fresh(setup, plain) {
            Err("could give staler answers than are allowed")
        } else if candidate.0.iter().any(|each| !bounds.allows(each.name)) {
            Err("uses what was ruled out")
        } else {
            Ok(candidate)
        }
    }

    fn of(setup: &Setup, plain: &Setup) -> Self {
        let changed = |field: String| {
            let value = setup.value_of(&field);
            // Only the local tier can be absent.
            (value != plain.value_of(&field)).then(|| (field, value.unwrap_or("none".into())))
        };
        let techniques = setup.strategy.techniques.each().map(|(name, _)| {
            let settings = setup.value_of(&format!("strategy.{name}"));
            let settings = settings.iter().filter_map(Value::as_table).flat_map(Table::keys);
            Ingredient { name, lines: settings.filter_map(|each| changed(format!("strategy.{name}.{each}"))).collect() }
        });
        let others =
            WITHOUT.iter().filter_map(|&(name, field)| Some(Ingredient { name, lines: vec![changed(field.into())?] }));
        Self(techniques.chain(others).collect())
    }

    pub fn ingredients(&self) -> &[Ingredient] {
        &self.0
    }

    /// In place of any rival.
    pub fn with(&self, ingredient: &Ingredient) -> Self {
        let names = Techniques::NAMES.iter().chain(WITHOUT.iter().map(|(name, _)| name));
        let kept = self.0.iter().filter(|own| !own.is_rival_of(ingredient)).chain([ingredient]);
        Self(kept.sorted_by_key(|each| names.clone().position(|name| *name == each.name)).cloned().collect())
    }

    pub fn without(&self, ingredient: &Ingredient) -> Self {
        Self(self.0.iter().filter(|own| *own != ingredient).cloned().collect())
    }

    pub fn complexity(&self) -> usize {
        self.0.iter().map(Ingredient::complexity).sum()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|ingredient| ingredient.name == name)
    }

    /// The lines under `[variants.advised]`.
    pub fn lines(&self) -> Vec<String> {
        let techniques = self.0.iter().filter(|each| each.is_technique()).map(|each| each.name).join("+");
        let uses = ("use".to_string(), Value::from(if techniques.is_empty() { "none" } else { &techniques }));
        let lines = [&uses].into_iter().chain(self.0.iter().flat_map(|each| &each.lines));
        lines.map(|(field, value)| format!("{field} = {value}")).collect()
    }

    pub fn variant(&self) -> Value {
        Value::Table(self.lines().join("\n").parse().expect("each line is a field and a value"))
    }

    /// `None` if it cannot run in this scenario.
    pub fn setup(&self, scenario: &Scenario) -> Option<Arc<Setup>> {
        scenario.variant(ADVISED, &self.variant()).map(Arc::new)
    }
}
