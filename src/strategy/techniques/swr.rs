//! Stale-while-revalidate: an expired entry is still served for a while, and starts a refresh.
//!
//! Nobody waits, at the price of stale answers. It does nothing for a key that is absent.

use crate::strategy::host::Technique;
use crate::units::{Extent, Key, Share, Time};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Serving expired entries while they are refreshed.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Swr {
    /// How long past its TTL an entry is still served.
    pub stale: Extent,
    /// If false, the request that refreshes waits for it, as in Rails.
    pub background: bool,
    /// A server runs one refresh for each key at a time.
    pub dedupe: bool,
}

impl Default for Swr {
    fn default() -> Self {
        Self { stale: Extent::Share(Share::ALL), background: true, dedupe: true }
    }
}

impl Technique for Swr {
    fn synonyms(&self) -> &'static [&'static str] {
        &["stale-while-revalidate", "stale"]
    }
}

impl Swr {
    /// How long past its TTL an entry is served, and starts a refresh.
    pub fn window(&self, ttl: Time) -> Time {
        self.stale.of(ttl)
    }
}

/// The keys that each server is refreshing.
#[derive(Default)]
pub struct Refreshes(FxHashSet<(u32, u32)>);

impl Refreshes {
    /// False if the server is refreshing the key already.
    pub fn begin(&mut self, server: u32, key: Key) -> bool {
        self.0.insert((server, key.id))
    }

    pub fn end(&mut self, server: u32, key: Key) {
        self.0.remove(&(server, key.id));
    }
}
