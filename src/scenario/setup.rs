//! One row of a comparison: a strategy, and the system and traffic that it meets.

use super::{CacheFault, Effect, Event, Fields, KeyGroup, Override, Preset, Replay, Scope, Start, Traffic};
use crate::metrics::Requirement;
use crate::strategy::Strategy;
use crate::units::{Limit, Time};
use itertools::Itertools;
use std::sync::{Arc, OnceLock};

/// All that a run needs but its seed.
#[derive(Clone, Debug)]
pub struct Setup {
    pub strategy: Strategy,
    /// The scenario's, or a variant's own.
    pub fields: Arc<Fields>,
    pub traffic: Traffic,
    pub events: Arc<[Event]>,
    /// `None` unless it is a variant or a preset.
    pub variation: Option<Variation>,
    pub(super) total_weight: f64,
    pub(super) requirements: Arc<OnceLock<Vec<Requirement>>>,
}

/// How a variant was written.
#[derive(Clone, Debug)]
pub struct Variation {
    /// Its techniques, with those of its preset.
    pub uses: String,
    pub preset: Option<&'static Preset>,
    /// Each field that its own lines change, with its value in TOML.
    pub changes: Vec<(String, String)>,
    /// Whether it has a table under `[variants]`.
    pub is_declared: bool,
}

impl Setup {
    /// With no defence.
    pub(super) fn new(fields: Fields, traffic: Traffic, events: Vec<Event>) -> Self {
        Self {
            strategy: Strategy::none(),
            total_weight: fields.keys.iter().map(|group| group.weight.0).sum(),
            fields: fields.into(),
            traffic,
            events: events.into(),
            variation: None,
            requirements: Arc::default(),
        }
    }

    /// For a probe, whose defences and pools are the real system's.
    pub fn labelled(&self, label: &str) -> Self {
        let mut fields = (*self.fields).clone();
        fields.servers.pool = Limit(None);
        Self { strategy: Strategy { name: label.into(), ..Strategy::none() }, fields: fields.into(), ..self.clone() }
    }

    pub fn name(&self) -> &str {
        &self.strategy.name
    }

    /// A field's value, with any default filled in. `path` is such as `database.queue`.
    pub fn value_of(&self, path: &str) -> Option<toml::Value> {
        let all = toml::Value::try_from(&*self.fields).expect("every field has a TOML form");
        path.split('.').try_fold(&all, |within, step| within.get(step)).cloned()
    }

    pub fn group_names(&self) -> Vec<&str> {
        self.fields.keys.iter().map(|group| group.name.as_str()).collect()
    }

    /// How many copies of the cache there are.
    pub fn copies(&self) -> usize {
        if self.fields.cache.scope == Scope::PerServer { self.fields.servers.count.get() } else { 1 }
    }

    pub fn key_count(&self) -> usize {
        self.fields.keys.iter().fold(0, |sum, group| sum.saturating_add(group.count.get()))
    }

    /// The TTL with which this strategy stores a group's entries, if it stores them.
    pub fn stored_ttl(&self, group: &KeyGroup) -> Option<Time> {
        let ttl = if group.missing { self.strategy.techniques.ttl_of_missing() } else { Some(group.ttl) };
        ttl.filter(|_| group.cacheable)
    }

    /// How many entries a server holds itself, in its own cache or its local tier.
    pub fn own_capacity(&self) -> usize {
        match &self.fields.cache {
            cache if cache.scope == Scope::PerServer => cache.capacity.get(),
            cache => cache.local.map_or(0, |local| local.capacity.get()),
        }
    }

    /// The cache's capacity, unless every key fits.
    pub fn evicting_capacity(&self) -> Option<usize> {
        let stored = self.fields.keys.iter().filter(|group| self.stored_ttl(group).is_some());
        let keys = stored.map(|group| group.count.get()).fold(0, usize::saturating_add);
        Some(self.fields.cache.capacity.get()).filter(|&capacity| capacity < keys)
    }

    /// Overrides that turn each `hit_ratio` into the `zipf` that was found for it. With them, a change to the cache
    /// or the rate changes the hit ratio, and not what users ask for.
    pub(super) fn fitted_zipfs(&self) -> impl Iterator<Item = Override> {
        let fitted = self.fields.keys.iter().filter(|group| group.hit_ratio.is_some());
        fitted.map(|group| Override::new("--set", &format!("keys.{}.zipf", group.name), &group.zipf().to_string()))
    }

    /// The values `given`, with what was worked out from them written in: each `hit_ratio`'s `zipf`, and a log's
    /// `duration`. A change to the cache or the speed then leaves those alone.
    pub(super) fn pin_worked_out(&self, given: &toml::Table) -> Result<toml::Table, String> {
        let mut values = given.clone();
        values.entry("duration").or_insert(self.fields.duration.to_string().into());
        self.fitted_zipfs().try_for_each(|zipf| zipf.apply(&mut values))?;
        Ok(values)
    }

    /// `None` unless its traffic is a log's.
    pub fn replay(&self) -> Option<&Replay> {
        if let Traffic::Log(replay) = &self.traffic { Some(replay) } else { None }
    }

    pub fn has_invalidations(&self) -> bool {
        self.fields.keys.iter().any(|group| group.invalidations.0 > 0.0)
    }

    /// Whether any read could ever miss.
    pub fn could_miss(&self) -> bool {
        let sooner = |ttl| ttl - self.strategy.techniques.ttl_bounds(ttl).0;
        self.fields.keys.iter().enumerate().any(|(index, group)| self.group_could_miss(index, sooner(group.ttl)))
    }

    /// The names of the hot groups that stay in the cache from start to end, unless a defence acts early.
    pub fn hot_groups_never_missed(&self) -> Vec<String> {
        let never_missed = self
            .requirements()
            .iter()
            .positions(|group| group.is_hot)
            .filter(|&index| !self.group_could_miss(index, Time::ZERO));
        never_missed.map(|index| self.fields.keys[index].name.clone()).collect()
    }

    /// Its entries may expire `sooner` than their TTL.
    fn group_could_miss(&self, index: usize, sooner: Time) -> bool {
        let group = &self.fields.keys[index];
        let is_named = |event: &Event| event.group == Some(index);
        let lost = self.events.iter().any(|event| match event.effect {
            Effect::Cache(CacheFault::Flush { share, .. }) => share > 0.0 && (event.group.is_none() || is_named(event)),
            Effect::Cache(CacheFault::Outage { share, .. }) => share > 0.0,
            Effect::Servers(_) => self.fields.cache.scope == Scope::PerServer,
            Effect::Traffic(_) | Effect::HangUp(_) | Effect::Database(_) => false,
        });
        let is_timed = group.start == Start::Warm || (group.expires_in.is_some() && group.count.0 == 1);
        let expires = !is_timed || group.first_expiry() - sooner < self.fields.duration;
        let is_read = group.weight.0 > 0.0 || self.events.iter().any(is_named);
        is_read
            && (lost
                || expires
                || self.evicting_capacity().is_some()
                || !group.is_cached()
                || group.invalidations.0 > 0.0)
    }
}
