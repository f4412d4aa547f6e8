//! What an event does, grouped by the part of the system that it strikes.
//!
//! Code that applies or refuses an effect matches these with no catch-all, so a new one does not compile until every
//! back end has dealt with it.

use crate::units::{Delay, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Traffic(Rush),
    Cache(CacheFault),
    Database(DatabaseFault),
    Servers(ServerFault),
}

/// Requests on top of the clients' own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rush {
    Burst { requests: u64, over: Time },
    Surge { rate: f64, ramp: Time },
}

impl Rush {
    /// The most requests that it adds in a second.
    pub fn per_second(self) -> f64 {
        match self {
            Self::Burst { requests, over } => requests as f64 / over.as_secs().max(1.0),
            Self::Surge { rate, .. } => rate,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheFault {
    Flush {
        share: f64,
    },
    /// With no `latency`, an operation takes as long to fail as it usually takes.
    Outage {
        share: f64,
        latency: Option<Delay>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DatabaseFault {
    Slowdown { factor: f64 },
    Outage { latency: Delay },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerFault {
    Crash { count: usize },
    Deploy { every: Time, batch: usize, down: Time },
}
