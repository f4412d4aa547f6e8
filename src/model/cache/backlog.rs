//! The queue of a shared cache with a limited throughput. Operations take their turns in order, all equally long.

use crate::scenario::Setup;
use crate::units::{Number, Time};
use std::cell::Cell;

/// The cache adds to it, and the world looks at it to lay blame.
pub struct Backlog {
    /// In nanoseconds; `None` if the throughput is unlimited.
    turn: Option<f64>,
    /// The work that was left `as_of` then. It is no whole number, since a turn may be a few nanoseconds.
    left: Cell<f64>,
    as_of: Cell<Time>,
    /// A wait that is a real part of what makes a request bad, and the end of the latest.
    long: f64,
    long_until: Cell<Time>,
    longest: Cell<f64>,
}

impl Backlog {
    pub fn new(setup: &Setup) -> Self {
        let fields = &setup.fields;
        Self {
            turn: fields.cache.throughput.0.map(|Number(throughput)| 1e9 / throughput),
            left: Cell::new(0.0),
            as_of: Cell::default(),
            long: fields.slo.min(fields.clients.timeout).times(0.1).min(fields.cache.timeout.get()).as_nanos(),
            long_until: Cell::new(Time(-1)),
            longest: Cell::new(0.0),
        }
    }

    /// Adds an operation, and gives the time until its turn has ended.
    #[inline]
    pub fn join(&self, now: Time) -> Time {
        let Some(turn) = self.turn else { return Time::ZERO };
        let left = (self.left.get() - (now - self.as_of.replace(now)).as_nanos()).max(0.0) + turn;
        self.left.set(left);
        if left - turn > self.long {
            self.long_until.set(now + Time::from_nanos(left));
            self.longest.set(self.longest.get().max(left));
        }
        Time::from_nanos(left)
    }

    pub fn was_long_since(&self, since: Time) -> bool {
        self.long_until.get() >= since
    }

    /// Zero if no wait was long.
    pub fn longest(&self) -> Time {
        Time::from_nanos(self.longest.get())
    }
}
