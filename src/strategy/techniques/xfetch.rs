//! XFetch (Vattani, Chierichetti and Lowenstein, "Optimal Probabilistic Cache Stampede Prevention", 2015):
//! each reader of a fresh entry may refresh it early, more likely the nearer its expiry and the slower its query.
//!
//! It needs steady traffic before the expiry, and it does nothing for a key that is absent.

use crate::strategy::host::{Entry, Technique};
use crate::strategy::refreshing::OnError;
use crate::units::{Number, Random, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Readers refresh a value at random shortly before it expires.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Xfetch {
    /// Above 1 refreshes earlier, and below 1 later.
    pub beta: Number,
    /// What follows when an early refresh fails.
    pub on_error: OnError,
}

impl Default for Xfetch {
    fn default() -> Self {
        Self { beta: Number(1.0), on_error: OnError::Keep }
    }
}

impl Technique for Xfetch {
    fn synonyms(&self) -> &'static [&'static str] {
        &["early-expiration", "probabilistic"]
    }
}

impl Xfetch {
    #[inline]
    pub fn refreshes(&self, entry: &Entry, now: Time, random: &mut Random) -> bool {
        let (scale, left) = (entry.query_took.as_nanos() * self.beta.0, (entry.expires - now).as_nanos());
        // Most hits are too far from their expiry for any draw to matter.
        scale * Random::LARGEST_EXPONENTIAL >= left && scale * random.exponential() >= left
    }
}
