//! Fills the cache with the hottest keys before traffic starts, and again after a flush.
//!
//! Keys warmed together expire together, which lines up the next herd unless their TTLs are jittered.

use crate::units::{Count, Limit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Loading keys before they are asked for.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prewarm {
    /// How many of the hottest keys to warm.
    pub keys: Limit<Count>,
    /// Loads at a time, after a flush.
    pub concurrency: Count,
}

impl Default for Prewarm {
    fn default() -> Self {
        Self { keys: Limit(None), concurrency: Count(10) }
    }
}
