//! A write names the row's version as of its query, and the cache refuses it if the row has changed since.
//!
//! It stops no herd. If a row changes more often than its query takes, nothing is ever stored.

use crate::strategy::host::Technique;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A loaded value is not stored if its row has changed meanwhile.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Versioned {}

impl Technique for Versioned {
    fn synonyms(&self) -> &'static [&'static str] {
        &["cas", "compare-and-set", "fencing"]
    }
}
