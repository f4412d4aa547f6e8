//! Stale-while-revalidate: an expired entry is still served for a while, and starts a refresh.
//!
//! Nobody waits, at the price of stale answers. It does nothing for a key that is absent.

use super::host::LocalKey;
use crate::units::{Extent, Key, Share};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{cell::RefCell, rc::Rc};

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

/// The keys that each server is refreshing.
#[derive(Clone, Default)]
pub struct Refreshes(Rc<RefCell<FxHashSet<LocalKey>>>);

impl Refreshes {
    /// `None` if the server is already refreshing the key.
    pub fn begin(&self, server: u32, key: Key) -> Option<Refreshing> {
        self.0.borrow_mut().insert((server, key)).then(|| Refreshing { all: self.clone(), name: (server, key) })
    }
}

pub struct Refreshing {
    all: Refreshes,
    name: LocalKey,
}

impl Drop for Refreshing {
    fn drop(&mut self) {
        self.all.0.borrow_mut().remove(&self.name);
    }
}
