//! Caps the queries that one server waits for. One more load fails at once, so those that are sent finish in time.
//!
//! The refused requests fail. A query that was given up still runs, and its server no longer counts it.

use crate::strategy::host::{Answer, Host, Layer, Purpose, Technique, require};
use crate::strategy::semaphores::Semaphores;
use crate::units::{Count, Limit, Time, not_zero};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A server that already waits for many queries fails further loads at once.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shed {
    /// Most queries that a server waits for at once.
    #[schemars(transform = not_zero)]
    pub limit: Count,
}

impl Default for Shed {
    fn default() -> Self {
        Self { limit: Count(10) }
    }
}

impl Technique for Shed {
    fn synonyms(&self) -> &'static [&'static str] {
        &["load-shedding", "bulkhead", "semaphore"]
    }

    fn check(&self, _: &[(&str, Time)]) -> Result<(), (&'static str, String)> {
        require(self.limit.0 >= 1, "limit", "must be at least 1")
    }
}

impl Shed {
    pub fn layer<H: Host>(self) -> impl Layer<H> {
        Bulkheads(Semaphores::new(Limit(Some(self.limit))))
    }
}

struct Bulkheads(Semaphores);

impl<H: Host> Layer<H> for Bulkheads {
    const WRAPS_ONLY_QUERY: bool = true;

    fn purposes(&self) -> &[Purpose] {
        &[Purpose::Miss, Purpose::Refresh]
    }

    async fn run(&self, host: &H) -> Answer {
        let Some(_permit) = self.0.try_acquire(host.server()) else { return host.reject() };
        host.load().await
    }
}
