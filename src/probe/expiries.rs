//! Notices a system whose real TTL outlasts the scenario's. Its herd would come when the run sends none.

use crate::scenario::{KeyGroup, Setup};
use crate::units::Time;

/// HTTP caches round an expiry to the second, and a refresh in the background takes a moment to start.
pub const LEEWAY: Time = Time::secs(1);

/// Of a load.
pub enum Timing {
    /// The entry was still fresh.
    Early,
    Due,
}

/// The hottest key of one group.
pub struct Expiry {
    /// When the origin's latest answer runs out; `None` if there is none, or a load has begun since.
    due: Option<Time>,
    /// The first request that should have found it expired.
    asked_since: Option<Time>,
    was_missed: bool,
}

impl Expiry {
    pub fn new(group: &KeyGroup) -> Self {
        Self { due: group.starts_cached().then(|| group.first_expiry()), asked_since: None, was_missed: false }
    }

    pub fn requested(&mut self, now: Time) {
        if self.due.is_some_and(|due| now >= due + LEEWAY) {
            self.asked_since.get_or_insert(now);
        }
    }

    pub fn load_began(&mut self, now: Time) -> Timing {
        self.was_missed |= self.asked_since.take().is_some_and(|asked| now > asked + LEEWAY);
        if self.due.take().is_some_and(|due| now + LEEWAY < due) { Timing::Early } else { Timing::Due }
    }

    pub fn answered(&mut self, now: Time, ttl: Time) {
        self.due = Some(now + ttl);
    }
}

/// The names of the groups under test with an expiry that never reached the origin.
pub fn never_seen(expiries: &[Expiry], setup: &Setup) -> Vec<String> {
    let groups = expiries.iter().zip(&setup.fields.keys).filter(|(_, group)| group.is_cached() && !group.background);
    let missed = groups.filter(|(expiry, _)| expiry.was_missed || expiry.asked_since.is_some());
    missed.map(|(_, group)| group.name.clone()).collect()
}
