//! What an event does, grouped by the part of the system that it strikes.
//!
//! Code that applies or refuses an effect matches these with no catch-all, so a new one does not compile until every
//! back end has dealt with it.

use crate::units::{Delay, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Traffic(Rush),
    /// So many of the clients that are waiting close their connections.
    HangUp(usize),
    Cache(CacheFault),
    Database(DatabaseFault),
    Servers(ServerFault),
}

/// Requests on top of the clients' own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rush {
    /// If it is a `scan`, each request is for the next key.
    Burst {
        requests: u64,
        over: Time,
        scan: bool,
    },
    Surge {
        rate: f64,
        ramp: Time,
    },
}

impl Rush {
    /// The most requests that it adds in a second.
    pub fn per_second(self) -> f64 {
        match self {
            Self::Burst { requests, over, .. } => requests as f64 / over.as_secs().max(1.0),
            Self::Surge { rate, .. } => rate,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheFault {
    /// If it is `soft`, the entries expire and stay.
    Flush {
        share: f64,
        soft: bool,
    },
    Outage {
        share: f64,
        fails_after: FailsAfter,
    },
}

/// How long an operation on a dead key takes to fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailsAfter {
    /// As long as it usually takes.
    Usual,
    Delay(Delay),
    /// It hangs until the outage ends.
    Outage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DatabaseFault {
    Slowdown {
        factor: f64,
    },
    /// If it is `soft`, a real service keeps its connections.
    Outage {
        latency: Delay,
        soft: bool,
    },
    /// The next query for the hottest key of this group stands still for so long.
    Hang {
        group: usize,
        lasts: Time,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerFault {
    Crash { count: usize },
    Deploy { every: Time, batch: usize, down: Time },
}
