//! The `[strategy.NAME]` tables.

use super::{distributed_lock::DistributedLock, jitter::Jitter, prewarm::Prewarm, swr::Swr, xfetch::Xfetch};
use crate::units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each technique's settings. They hold in every strategy that includes it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub mutex: Patience,
    pub coalescing: Patience,
    pub jitter: Jitter,
    pub swr: Swr,
    pub distributed_lock: DistributedLock,
    pub xfetch: Xfetch,
    pub prewarm: Prewarm,
}

/// How long a miss waits behind another, and what it does then.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Patience {
    /// The longest wait.
    pub wait: Time,
    pub on_timeout: GiveUp,
}

impl Default for Patience {
    fn default() -> Self {
        Self { wait: Time::secs(30), on_timeout: GiveUp::Fail }
    }
}

/// What a waiter does when it gives up.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GiveUp {
    /// Answer with an error.
    Fail,
    /// Load for itself, past all guards.
    Query,
}
