//! Scenario files: reading, overriding and validating them.

mod effect;
mod error;
mod event;
mod fields;
pub mod limits;
mod overrides;
mod popularity;
mod presets;
mod replay;
mod requirements;
mod route;
mod schema;
mod selection;
mod setup;
mod source;
mod steady;
pub mod templates;
mod validate;
mod variants;

pub use effect::{CacheFault, DatabaseFault, Effect, FailsAfter, Rush, ServerFault};
pub use error::ScenarioError;
pub use event::{Event, EventFields, Kind, When};
pub use fields::{
    ChangedRows, Fields, KeyGroup, LocalTier, OnCancel, OnInvalidate, OnTimeout, Routing, Scope, Start, Traffic,
};
pub use overrides::Override;
pub use popularity::Band;
pub use presets::{PRESETS, Preset, unguarded_hint};
pub use replay::Replay;
pub use route::{Route, with_routes_hidden, without_query_values};
pub use schema::schema;
pub use selection::{DEFAULT_LABEL, Selection};
pub use setup::{Setup, Variation};
pub use source::Source;
pub use validate::most_requests;

use crate::gate::Rule;
use crate::metrics::Gap;
use crate::units::words::{listed, quoted};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// A valid scenario: traffic, keys, servers, a database and what happens to them.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) source: Source,
    /// With every default filled in.
    pub(crate) fields: Arc<Fields>,
    /// The scenario with no defence and no variant's changes.
    pub(crate) plain: Arc<Setup>,
    /// One for each strategy that runs.
    pub(crate) setups: Vec<Arc<Setup>>,
    /// So many of them were asked for. The rest run for the checks.
    pub(crate) asked: usize,
    pub(crate) rules: Vec<Rule>,
    /// The part of `[gate]` that applies to them.
    gate: BTreeMap<String, Vec<String>>,
    /// If so, its one row is no strategy.
    is_probed: bool,
    /// The values that were given, and so are not defaults.
    given: toml::Table,
}

impl Scenario {
    /// Reads a scenario file. The scenario's name is the file's stem.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ScenarioError> {
        Source::read(path.as_ref())?.scenario(&Selection::default())
    }

    /// Reads a scenario from the text of a scenario file.
    pub fn parse(name: &str, text: &str) -> Result<Self, ScenarioError> {
        Source::new(name, name, text).scenario(&Selection::default())
    }

    /// A copy with one field changed, as by `--set`: `scenario.with("clients.count=100000")`.
    pub fn with(&self, assignment: &str) -> Result<Self, ScenarioError> {
        let change = Override::parse("--set", assignment).map_err(ScenarioError::unplaced)?;
        self.source.with([change]).scenario(&Selection::default())
    }

    /// The name that reports show.
    pub fn name(&self) -> &str {
        &self.source.name
    }

    /// The strategies, variants and presets that the scenario compares.
    pub fn strategies(&self) -> impl Iterator<Item = &str> {
        self.setups.iter().map(|setup| setup.name())
    }

    /// The scenario as a file, with every default written out.
    pub fn to_toml(&self) -> String {
        self.effective_values().to_string()
    }

    /// The same for a report, with no route's body, SQL or ids.
    pub(crate) fn to_shown_toml(&self) -> String {
        let mut values = self.effective_values();
        values.iter_mut().for_each(|(field, value)| route::hide_routes(field, value));
        values.to_string()
    }

    fn effective_values(&self) -> toml::Table {
        let mut fields = Fields { gate: self.gate.clone(), ..(*self.fields).clone() };
        if !self.is_probed {
            fields.strategies = Some(self.strategies().map(String::from).collect());
        }
        // A cache in each server has no one default: its locks are slower than its entries.
        if fields.cache.scope == Scope::Shared && fields.variants.is_empty() {
            fields.cache.latency = Some(fields.cache.latency());
        }
        fields.into_values()
    }

    pub(crate) fn seeds(&self) -> std::ops::Range<u64> {
        self.fields.seed.0..self.fields.seed.0 + self.fields.runs.0
    }

    /// Whether the field at a path such as `database.cores` has its default because nothing set it.
    pub(crate) fn is_default(&self, path: &str) -> bool {
        match path.split_once('.') {
            Some((table, field)) => self.given.get(table).and_then(|table| table.get(field)).is_none(),
            None => !self.given.contains_key(path),
        }
    }

    /// Refuses checks and baselines that could not fail.
    pub(crate) fn refuse_idle_gate(&self) -> Result<(), ScenarioError> {
        if self.setups.iter().any(|setup| setup.could_miss()) {
            return Ok(());
        }
        let names = listed(self.fields.keys.iter().take(10).map(|group| quoted(&group.name)));
        let cause = format!(
            "not tested: no key could ever miss in {names}, so checks or a baseline would prove nothing. {}",
            Gap::WAYS_OUT
        );
        Err(self.refuse(&self.plain, "duration", cause))
    }

    /// An error that points at a field of one of this scenario's setups.
    pub(crate) fn refuse(&self, setup: &Setup, path: &str, message: impl Into<String>) -> ScenarioError {
        self.source.place(error::FieldError::new(path, message).of(setup), &self.given)
    }

    /// The file's text, and its values after `--set`.
    pub(crate) fn as_written(&self) -> (&str, &toml::Table) {
        (self.source.text(), &self.given)
    }

    /// The setup of a variant with these lines; `None` if it is not valid here.
    pub(crate) fn variant(&self, name: &str, lines: &toml::Value) -> Option<Setup> {
        let common = variants::common_values(&self.plain, &self.given).ok()?;
        variants::resolve(name, lines, &common, &[]).ok().filter(|setup| validate::whole(setup).is_ok())
    }

    /// The setup of a strategy or a variant, which need not be listed.
    pub(crate) fn setup(&self, name: &str) -> Result<Arc<Setup>, ScenarioError> {
        if let Some(listed) = self.setups.iter().find(|setup| setup.name() == name) {
            return Ok(listed.clone());
        }
        let selection = Selection { strategies: Some(vec![name.into()]), without_gate: true, ..Selection::default() };
        Ok(self.source.scenario(&selection)?.setups.swap_remove(0))
    }
}

#[cfg(test)]
pub mod properties;
