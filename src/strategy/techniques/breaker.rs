//! A circuit breaker in each server: after a run of failed queries it sends none for a while, and then tries one.
//!
//! A query that is only slow does not trip it, unless a timeout fails it. While it is open every miss fails, and when
//! it closes they all come back at once.

use crate::strategy::host::{Answer, Host, Layer, Purpose, Technique, require};
use crate::units::{Count, Time, not_zero};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;

/// After several failed queries in a row, a server sends none for a while.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    /// This many failed queries in a row open it.
    #[schemars(transform = not_zero)]
    pub failures: Count,
    /// How long loads then fail at once, before one is let through.
    pub open: Time,
}

impl Default for Breaker {
    fn default() -> Self {
        Self { failures: Count(5), open: Time::secs(5) }
    }
}

impl Technique for Breaker {
    fn synonyms(&self) -> &'static [&'static str] {
        &["circuit-breaker"]
    }

    fn check(&self, _: &[(&str, Time)]) -> Result<(), (&'static str, String)> {
        require(self.failures.0 >= 1, "failures", "must be at least 1")
    }
}

impl Breaker {
    pub fn layer<H: Host>(self) -> impl Layer<H> {
        Breakers { settings: self, circuits: RefCell::default() }
    }
}

#[derive(Default)]
struct Circuit {
    failures: u64,
    /// `None` while it is closed, and never while its one trial runs.
    open_until: Option<Time>,
    /// How often it has opened or closed. A query from an earlier period is ignored.
    period: u64,
}

impl Circuit {
    /// The period, if a query may be sent.
    fn admit(&mut self, now: Time) -> Option<u64> {
        match &mut self.open_until {
            Some(until) if now < *until => return None,
            Some(until) => *until = Time::NEVER,
            None => {}
        }
        Some(self.period)
    }

    fn record(&mut self, succeeded: bool, now: Time, settings: &Breaker) {
        self.failures = if succeeded { 0 } else { self.failures + 1 };
        if self.open_until.is_some() || self.failures >= settings.failures.0 {
            let open_until = (!succeeded).then(|| now + settings.open);
            *self = Self { failures: 0, open_until, period: self.period + 1 };
        }
    }
}

struct Breakers {
    settings: Breaker,
    circuits: RefCell<FxHashMap<u64, Circuit>>,
}

impl<H: Host> Layer<H> for Breakers {
    const WRAPS_ONLY_QUERY: bool = true;

    fn purposes(&self) -> &[Purpose] {
        &[Purpose::Miss, Purpose::Refresh]
    }

    async fn run(&self, host: &H) -> Answer {
        let server = host.server();
        let Some(period) = self.circuits.borrow_mut().entry(server).or_default().admit(host.now()) else {
            return host.reject();
        };
        // A query that is given up has failed.
        let mut succeeded = scopeguard::guard(false, |succeeded| {
            if let Some(circuit) = self.circuits.borrow_mut().get_mut(&server).filter(|now| now.period == period) {
                circuit.record(succeeded, host.now(), &self.settings);
            }
        });
        let answer = host.load().await;
        *succeeded = answer.is_ok();
        answer
    }
}
