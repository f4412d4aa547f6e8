//! What advice may change, and how stale it may let an answer get.

use crate::scenario::{Fields, KeyGroup, Setup};
use crate::units::Time;

/// What `--without` takes besides the techniques, and the field that each stands for.
pub const WITHOUT: [(&str, &str); 4] = [
    ("local-tier", "cache.local"),
    ("retry-budget", "clients.retry_budget"),
    ("db-timeout", "database.timeout"),
    ("db-queue", "database.queue"),
];

pub struct Bounds {
    /// `None` for each key's own TTL.
    pub max_stale: Option<Time>,
    /// Techniques, and names from [`WITHOUT`].
    pub without: Vec<String>,
}

impl Bounds {
    pub fn allows(&self, ingredient: &str) -> bool {
        self.without.iter().all(|banned| banned != ingredient)
    }

    pub fn most_stale(&self, group: &KeyGroup) -> Time {
        self.max_stale.unwrap_or(group.ttl)
    }

    /// Whether no answer of `setup` can be too stale, whatever happens. `plain` is the scenario as written.
    pub fn keeps_fresh(&self, setup: &Setup, plain: &Setup) -> bool {
        let (fields, techniques) = (&setup.fields, &setup.strategy.techniques);
        let own_tier = plain.fields.cache.local.map_or(Time::ZERO, |local| local.ttl);
        fields.keys.iter().all(|group| {
            let Some(ttl) = setup.stored_ttl(group) else { return true };
            // A local tier hides a change to a row, which is as bad as being stale.
            let tier = fields
                .cache
                .local
                .map(|local| local.ttl.min(ttl).min(local.invalidated_after.get()))
                .filter(|_| group.invalidations.0 > 0.0);
            let stalest = techniques.most_staleness(ttl, fields.clients.timeout, fields.cache.latency().mean());
            stalest + (ttl - group.ttl).max(Time::ZERO) <= self.most_stale(group)
                && tier.is_none_or(|tier| tier <= own_tier.max(self.most_stale(group)))
        })
    }
}

/// Whether two rows differ only in what advice may change.
pub fn have_same_system(one: &Fields, other: &Fields) -> bool {
    let fixed_part = |fields: &Fields| {
        let mut values = toml::Table::try_from(fields).expect("every field has a TOML form");
        values.retain(|table, _| !["strategy", "variants"].contains(&table));
        for (table, field) in WITHOUT.iter().filter_map(|(_, path)| path.split_once('.')) {
            values[table].as_table_mut().and_then(|table| table.remove(field));
        }
        values
    };
    fixed_part(one) == fixed_part(other)
}
