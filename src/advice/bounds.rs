//! What advice may use, how old it may let an answer get, and the user's own checks.

use super::candidate::{Candidate, FIELD_STEPS, SOFT_INVALIDATION, Step, Today};
use crate::failure::Failure;
use crate::gate::Check;
use crate::scenario::{KeyGroup, Setup};
use crate::strategy::Techniques;
use crate::units::Time;
use itertools::Itertools;

pub const TIER_NOTICES: &str = "tier-notices";
/// Each of these can make an answer older.
const AGEING: [&str; 6] = ["swr", "stale-if-error", "xfetch", "negative-cache", "jitter", "local-tier"];

pub struct Bounds {
    /// `None` for each key's own TTL, or what today's strategy allows if that is more.
    pub max_stale: Option<Time>,
    pub without: Vec<String>,
    pub checks: Vec<Check>,
}

/// All that `--without` takes.
pub fn excludable() -> Vec<&'static str> {
    [Techniques::NAMES, &FIELD_STEPS.map(|(name, _)| name), &[SOFT_INVALIDATION, TIER_NOTICES]].concat()
}

/// The furthest past the group's TTL that an answer can be, whatever happens.
pub fn most_staleness(setup: &Setup, group: &KeyGroup) -> Time {
    let (fields, Some(ttl)) = (&setup.fields, setup.stored_ttl(group)) else { return Time::ZERO };
    let past_own = setup.strategy.techniques.most_staleness(ttl, fields.clients.timeout, fields.cache.latency().mean());
    past_own + (ttl - group.ttl).max(Time::ZERO)
}

/// The longest that a changed row can be taken for a fresh one.
pub fn most_hiding(setup: &Setup, group: &KeyGroup) -> Time {
    let (techniques, Some(ttl)) = (&setup.strategy.techniques, setup.stored_ttl(group)) else { return Time::ZERO };
    // A load that a change overtakes stores the old value for a whole TTL.
    if group.invalidations.0 > 0.0 && techniques.versioned.is_none() {
        return techniques.ttl_bounds(ttl).1;
    }
    setup.fields.cache.local.map_or(Time::ZERO, |local| local.ttl.min(ttl).min(local.invalidated_after.get()))
}

impl Bounds {
    pub fn allows(&self, name: &str) -> bool {
        self.without.iter().all(|banned| banned != name)
    }

    /// Whether the whole row is within them, as far as that is known without a run.
    pub fn admit(&self, setup: &Setup, today: &Setup) -> bool {
        let is_fresh = |(group, todays): (&KeyGroup, &KeyGroup)| match self.max_stale {
            Some(most) => most_staleness(setup, group).max(most_hiding(setup, group)) <= most,
            None => most_staleness(setup, group) <= group.ttl.max(most_staleness(today, todays)),
        };
        setup.strategy.techniques.each().all(|(name, _)| self.allows(name))
            && setup.fields.keys.iter().zip(&today.fields.keys).all(is_fresh)
    }

    /// The least that must change to bring today's strategy within them.
    pub fn required_steps(&self, today: &Today, menu: &[Step]) -> Result<Candidate, Failure> {
        let admits =
            |candidate: &Candidate| today.setup_of(candidate).is_some_and(|setup| self.admit(&setup, &today.setup));
        let suspects = AGEING.into_iter().chain(Techniques::NAMES.iter().copied().filter(|name| !self.allows(name)));
        let removals = suspects.unique().filter(|name| today.has(name)).map(Step::removing);
        let versioned = menu.iter().filter(|step| step.name == "versioned").cloned();
        let strictest = removals.chain(versioned).collect_vec();
        let mut candidate = Candidate::default().with_all(&strictest);
        if !admits(&candidate) {
            let cause = match today.has("versioned") || self.allows("versioned") {
                true => "this scenario cannot run within them",
                false => "without `versioned`, a load that a change overtakes stores the old value for a whole TTL",
            };
            return Err(Failure::Input(format!("no strategy is within --max-stale and --without: {cause}")));
        }
        for step in &strictest {
            let milder =
                menu.iter().filter(|other| step.removes && other.name == step.name).map(|other| candidate.with(other));
            let mildest = [candidate.without(step.name)].into_iter().chain(milder).find(admits);
            candidate = mildest.unwrap_or(candidate);
        }
        Ok(candidate)
    }
}
