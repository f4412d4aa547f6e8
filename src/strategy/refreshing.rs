//! What the techniques that refresh an entry have in common.

use crate::units::{Key, Time};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What follows when a refresh fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    /// The old entry is served, and stays.
    #[default]
    Keep,
    /// The entry stays, but a request that waited for the refresh gets its error.
    Fail,
    /// The entry is deleted.
    Delete,
}

/// The keys that each server is refreshing, and until when that holds back another refresh.
pub struct Refreshes {
    running: FxHashMap<(u32, u32), Time>,
    patience: Time,
}

impl Refreshes {
    pub fn new(patience: Time) -> Self {
        Self { running: FxHashMap::default(), patience }
    }

    /// False if the server is refreshing the key already.
    pub fn begin(&mut self, server: u32, key: Key, now: Time) -> bool {
        let until = self.running.entry((server, key.id)).or_default();
        let is_free = now >= *until;
        if is_free {
            *until = now + self.patience;
        }
        is_free
    }

    pub fn end(&mut self, server: u32, key: Key) {
        self.running.remove(&(server, key.id));
    }
}
