//! Stores the fact that a row does not exist, so that asking for it again needs no query.
//!
//! That entry expires like any other, so a hot one still needs a guard. It does nothing if every key is different.

use crate::strategy::host::{Technique, require};
use crate::units::{Time, not_zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The fact that a row does not exist is cached too.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NegativeCache {
    /// The TTL of such an entry.
    #[schemars(transform = not_zero)]
    pub ttl: Time,
}

impl Default for NegativeCache {
    fn default() -> Self {
        Self { ttl: Time::secs(30) }
    }
}

impl Technique for NegativeCache {
    fn synonyms(&self) -> &'static [&'static str] {
        &["negative-caching", "null-cache"]
    }

    fn check(&self, _: &[(&str, Time)]) -> Result<(), (&'static str, String)> {
        require(self.ttl > Time::ZERO, "ttl", "must be above zero")
    }
}
