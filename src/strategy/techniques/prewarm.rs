//! Fills the cache with the hottest keys before traffic starts, and again after a flush or a deploy.
//!
//! Keys warmed together expire together, which lines up the next herd unless their TTLs are jittered.

use crate::strategy::host::{Answer, Layer, Purpose, StartingCache, Technique, Warming, require};
use crate::units::{Count, Key, Limit, Time, not_zero};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;

/// The hottest keys are loaded before traffic starts, and again after a flush or a deploy.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prewarm {
    /// How many of the hottest keys to warm.
    pub keys: Limit<Count>,
    /// Loads at a time, after a flush, or on each server after a deploy.
    #[schemars(transform = not_zero)]
    pub concurrency: Count,
}

impl Default for Prewarm {
    fn default() -> Self {
        Self { keys: Limit(None), concurrency: Count(10) }
    }
}

impl Technique for Prewarm {
    fn synonyms(&self) -> &'static [&'static str] {
        &["warmup"]
    }

    fn check(&self, _: &[(&str, Time)]) -> Result<(), (&'static str, String)> {
        require(self.concurrency.0 >= 1, "concurrency", "must be at least 1")?;
        require(self.concurrency.0 <= 100_000, "concurrency", "past the limit: must be at most 100,000")
    }
}

impl Prewarm {
    pub fn before_start(&self, cache: &mut impl StartingCache) {
        for (key, copy) in cache.hottest_entries(self.keys.get()) {
            if !cache.can_serve(key, copy) {
                cache.load(key, copy);
            }
        }
    }

    pub fn layer<H: Warming>(self) -> impl Layer<H> {
        Warmer { settings: self, rounds: RefCell::default() }
    }
}

type Round = Box<dyn Iterator<Item = (Key, usize)>>;

struct Warmer {
    settings: Prewarm,
    /// For each round, the entries that are left. Its workers share them.
    rounds: RefCell<FxHashMap<u64, Round>>,
}

impl<H: Warming> Layer<H> for Warmer {
    fn purposes(&self) -> &[Purpose] {
        &[Purpose::Warming]
    }

    async fn run(&self, host: &H) -> Answer {
        let whole_round = || host.hottest_entries(self.settings.keys.get());
        let next = || self.rounds.borrow_mut().entry(host.round()).or_insert_with(whole_round).next();
        while let Some((key, copy)) = next() {
            if host.turn_to_absent(key, copy).await {
                // It goes through the keys once, so one that fails stays absent.
                let _ = host.load().await;
            }
        }
        // The round stays, so that no other worker starts it again, but it need not keep its memory.
        self.rounds.borrow_mut().insert(host.round(), Box::new(std::iter::empty()));
        Ok(Default::default())
    }
}
