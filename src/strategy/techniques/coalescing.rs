//! One flight for each server and key, as in Go's singleflight: later misses share the leader's result.
//!
//! It leaves one query for each server, and the followers share the leader's fate: its error, or its cancellation.

use crate::strategy::host::{Answer, Error, Host, Layer, Purpose, Technique};
use crate::strategy::waiting::{DEFAULT_WAIT, GiveUp, Lines, Place};
use crate::units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Sharing one load among the misses in each server.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Coalescing {
    /// The longest wait for the leader's result.
    pub wait: Time,
    pub on_timeout: GiveUp,
}

impl Default for Coalescing {
    fn default() -> Self {
        Self { wait: DEFAULT_WAIT, on_timeout: GiveUp::Fail }
    }
}

impl Technique for Coalescing {
    fn synonyms(&self) -> &'static [&'static str] {
        &["singleflight", "single-flight", "request-coalescing", "collapsing"]
    }
}

impl Coalescing {
    pub fn layer<H: Host>(self) -> impl Layer<H> {
        Flights { settings: self, lines: Lines::new() }
    }
}

struct Flights<H: Host> {
    settings: Coalescing,
    lines: Lines<H>,
}

impl<H: Host> Layer<H> for Flights<H> {
    const PURPOSES: &[Purpose] = &[Purpose::Miss];
    const IS_GUARD: bool = true;

    async fn run(&self, host: &H) -> Answer {
        if let Place::InLine = self.lines.join(host) {
            let Some(shared) = host.wait(self.settings.wait).await else {
                return self.settings.on_timeout.answer(host).await;
            };
            return shared;
        }
        // The followers get this however the leader ends.
        let mut answer = scopeguard::guard(Err(Error::LeaderCancelled), |answer| self.lines.answer_all(host, answer));
        *answer = host.load().await;
        *answer
    }
}
