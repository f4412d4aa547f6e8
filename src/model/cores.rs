//! The fake database's processors, shared equally among the running queries.
//!
//! All advance at one speed, so it is enough to track how much work each has been given since the database
//! was last idle. A query is done when that reaches its mark.

use super::stage::QueryId;
use crate::units::Time;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

pub struct Cores {
    count: usize,
    /// The factor of each slowdown event under way.
    slowdowns: BTreeMap<usize, f64>,
    slowdown: f64,
    /// In nanoseconds of an idle database's time, as of `since`.
    work_given: f64,
    since: Time,
    /// Each query's mark, as bits, which order like the number; then the order in which they started.
    running: BinaryHeap<Reverse<(u64, u64, QueryId)>>,
    started: u64,
}

impl Cores {
    pub fn new(count: usize) -> Self {
        let (slowdowns, running) = Default::default();
        Self { count, slowdowns, slowdown: 1.0, work_given: 0.0, since: Time::ZERO, running, started: 0 }
    }

    pub fn are_oversubscribed(&self) -> bool {
        self.running.len() > self.count
    }

    /// How many times longer than on an idle database work takes now.
    fn stretch(&self) -> f64 {
        if self.are_oversubscribed() {
            self.slowdown * self.running.len() as f64 / self.count as f64
        } else {
            self.slowdown
        }
    }

    fn advance(&mut self, now: Time) {
        self.work_given = if self.running.is_empty() {
            0.0
        } else {
            self.work_given + (now - self.since).as_nanos() / self.stretch()
        };
        self.since = now;
    }

    pub fn start(&mut self, now: Time, query: QueryId, work: Time) {
        self.advance(now);
        self.started += 1;
        self.running.push(Reverse(((self.work_given + work.as_nanos()).to_bits(), self.started, query)));
    }

    pub fn next_finish(&self) -> Option<Time> {
        let Reverse((mark, ..)) = self.running.peek()?;
        Some(self.since + Time::from_nanos((f64::from_bits(*mark) - self.work_given) * self.stretch()))
    }

    pub fn take_finished(&mut self, now: Time) -> Option<QueryId> {
        self.next_finish().filter(|&at| at <= now)?;
        self.advance(now);
        let Reverse((mark, _, query)) = self.running.pop()?;
        self.work_given = self.work_given.max(f64::from_bits(mark));
        Some(query)
    }

    /// Starts an event's slowdown, or with no factor ends it.
    pub fn slow_down(&mut self, now: Time, event: usize, factor: Option<f64>) {
        self.advance(now);
        self.slowdowns.remove(&event);
        self.slowdowns.extend(factor.map(|factor| (event, factor)));
        self.slowdown = self.slowdowns.values().product::<f64>().min(Time::LONGEST.as_nanos());
    }

    pub fn clear(&mut self) {
        self.running.clear();
    }
}
