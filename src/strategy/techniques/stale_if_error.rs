//! A miss that fails, or takes too long, is answered with the expired entry that it found.
//!
//! It hides an outage from users, but takes no load off the database, and has nothing to offer for an absent key.

use crate::strategy::host::{Entry, Technique};
use crate::units::{Extent, Limit, Share, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When a load fails, the expired value is served in its place.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StaleIfError {
    /// How long past its TTL an entry may stand in.
    pub stale: Limit<Extent>,
    /// A miss that has taken this long is answered with it too, and goes on in the background.
    pub timeout: Limit<Time>,
}

impl Default for StaleIfError {
    fn default() -> Self {
        Self { stale: Limit(Some(Extent::Share(Share::ALL))), timeout: Limit(None) }
    }
}

impl Technique for StaleIfError {
    fn synonyms(&self) -> &'static [&'static str] {
        &["fail-safe", "fallback"]
    }
}

impl StaleIfError {
    /// Until when an entry of a group with this TTL may stand in.
    pub fn stands_in_until(&self, entry: &Entry, ttl: Time) -> Time {
        entry.expires + self.stale.of(ttl)
    }
}
