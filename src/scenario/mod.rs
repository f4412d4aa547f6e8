//! Scenario files: reading, overriding and validating them.

mod error;
mod event;
mod fields;
pub mod limits;
mod overrides;
mod popularity;
mod selection;
mod source;
pub mod templates;
mod validate;

pub use error::ScenarioError;
pub use event::{Effect, Event, When};
pub use fields::{Fields, KeyGroup, OnTimeout, Scope, Start, Traffic};
pub use overrides::Override;
pub use popularity::Band;
pub use selection::{DEFAULT_LABEL, Selection};
pub use source::Source;

use crate::gate::Rule;
use crate::strategy::{Strategy, Technique};
use crate::units::words::{listed, quoted};
use crate::units::{Delay, Time};
use std::path::Path;
use std::sync::OnceLock;

/// A valid scenario: traffic, keys, servers, a database and what happens to them.
#[derive(Clone, Debug)]
pub struct Scenario {
    source: Source,
    /// With every default filled in, and `strategies` as selected.
    pub(crate) fields: Fields,
    pub(crate) traffic: Traffic,
    pub(crate) events: Vec<Event>,
    pub(crate) rules: Vec<Rule>,
    /// The values that were given, and so are not defaults.
    given: toml::Table,
    total_weight: f64,
    hot_groups: OnceLock<Vec<usize>>,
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

    /// The strategies that the scenario compares.
    pub fn strategies(&self) -> impl Iterator<Item = &str> {
        self.fields.strategies.iter().map(Strategy::name)
    }

    /// The scenario as a file, with every default written out.
    pub fn to_toml(&self) -> String {
        toml::to_string(&self.fields).expect("every field has a TOML form")
    }

    pub(crate) fn seeds(&self) -> std::ops::Range<u64> {
        self.fields.seed.0..self.fields.seed.0 + self.fields.runs.0
    }

    pub(crate) fn uses(&self, technique: Technique) -> bool {
        self.fields.strategies.iter().any(|strategy| strategy.has(technique))
    }

    pub(crate) fn cache_latency(&self) -> Delay {
        self.fields.cache.latency()
    }

    /// How many copies of the cache there are.
    pub(crate) fn copies(&self) -> usize {
        if self.fields.cache.scope == Scope::PerServer { self.fields.servers.count.get() } else { 1 }
    }

    pub(crate) fn key_count(&self) -> usize {
        self.fields.keys.iter().fold(0, |sum, group| sum.saturating_add(group.count.get()))
    }

    pub(crate) fn has_invalidations(&self) -> bool {
        self.fields.keys.iter().any(|group| group.invalidations.0 > 0.0)
    }

    /// Whether the field at a path such as `database.cores` has its default because nothing set it.
    pub(crate) fn is_default(&self, path: &str) -> bool {
        match path.split_once('.') {
            Some((table, field)) => self.given.get(table).and_then(|table| table.get(field)).is_none(),
            None => !self.given.contains_key(path),
        }
    }

    /// Whether a read of this group could ever miss, if its entries expire `sooner` than their TTL.
    pub(crate) fn could_miss(&self, index: usize, sooner: Time) -> bool {
        let group = &self.fields.keys[index];
        let is_named = |event: &Event| event.group == Some(index);
        let lost = self.events.iter().any(|event| match event.effect {
            Effect::Flush { share } => share > 0.0 && (event.group.is_none() || is_named(event)),
            Effect::CacheOutage { share, .. } => share > 0.0,
            Effect::ServerCrash { .. } => self.fields.cache.scope == Scope::PerServer,
            _ => false,
        });
        let expires = group.start != Start::Warm || group.first_expiry() - sooner < self.fields.duration;
        let is_read = group.weight.0 > 0.0 || self.events.iter().any(is_named);
        is_read && (lost || expires || !group.cacheable || group.invalidations.0 > 0.0)
    }

    /// The names of the hot groups that stay in the cache from start to end, unless a defence acts early.
    pub(crate) fn hot_groups_never_missed(&self) -> Vec<String> {
        let never_missed = self.hot_groups().iter().filter(|&&index| !self.could_miss(index, Time::ZERO));
        never_missed.map(|&index| self.fields.keys[index].name.clone()).collect()
    }

    /// Refuses checks and baselines that could not fail.
    pub(crate) fn refuse_idle_gate(&self) -> Result<(), ScenarioError> {
        let Fields { keys, strategy: settings, strategies, .. } = &self.fields;
        let all_jitter = strategies.iter().all(|strategy| strategy.has(Technique::Jitter));
        let sooner = |ttl| if all_jitter { ttl - settings.jitter.bounds(ttl).0 } else { Time::ZERO };
        if keys.iter().enumerate().any(|(index, group)| self.could_miss(index, sooner(group.ttl))) {
            return Ok(());
        }
        let names = listed(keys.iter().take(10).map(|group| quoted(&group.name)));
        let cause = format!(
            "not tested: no key could ever miss in {names}, so checks or a baseline would prove nothing. Run past the \
             TTL, set `expires_in` or `start = \"cold\"`, or add a flush"
        );
        Err(self.refuse("duration", cause))
    }

    /// An error that points at a field of this scenario.
    pub(crate) fn refuse(&self, path: &str, message: impl Into<String>) -> ScenarioError {
        self.source.place(error::Fault::new(path, message), &self.given)
    }

    /// The scenario with one strategy, which need not be listed in it.
    pub(crate) fn only(&self, strategy: Strategy) -> Result<Self, ScenarioError> {
        self.source.scenario(&Selection { strategies: Some(vec![strategy]), ..Selection::default() })
    }
}

#[cfg(test)]
pub mod properties;
