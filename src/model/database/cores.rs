//! The fake database's processors, shared equally among the running queries.
//!
//! All advance at one speed, so it is enough to track how much work each has been given since the database
//! was last idle. A query is done when that reaches its mark.

use super::{Engine, Query};
use crate::executor::{NO_KEY, Queue};
use crate::model::Ticket;
use crate::scenario::Setup;
use crate::units::Time;
use std::cell::Cell;

pub struct Cores {
    count: usize,
    slowdown: f64,
    /// How many times longer than on an idle database work takes now.
    stretch: f64,
    /// Its inverse, since a division would hold up every step.
    speed: f64,
    /// In nanoseconds of an idle database's time, as of `since`.
    work_given: f64,
    since: Time,
    /// By their marks, as bits, which order like the number.
    running: Queue<Query>,
}

impl Cores {
    pub fn new(setup: &Setup) -> Self {
        let count = setup.fields.database.cores.get();
        Self {
            count,
            slowdown: 1.0,
            stretch: 1.0,
            speed: 1.0,
            work_given: 0.0,
            since: Time::ZERO,
            running: Queue::default(),
        }
    }

    #[inline]
    fn advance(&mut self, now: Time) {
        self.work_given += (now - std::mem::replace(&mut self.since, now)).as_nanos() * self.speed;
    }

    /// Call it when a query has started or ended. While there are cores to spare, nothing changes.
    #[inline]
    fn share_anew(&mut self) {
        if self.running.len() >= self.count {
            self.set_stretch();
        }
    }

    /// Takes out a running query.
    pub fn stop(&mut self, now: Time, ticket: Ticket) -> Option<Query> {
        self.advance(now);
        let stopped = Cell::new(None);
        self.running.retain(|query| {
            stopped.set(stopped.get().or((query.ticket == ticket).then_some(query)));
            query.ticket != ticket
        });
        self.set_stretch();
        stopped.get()
    }

    fn set_stretch(&mut self) {
        let sharers = self.running.len().max(self.count);
        self.stretch = if sharers > self.count {
            self.slowdown * sharers as i64 as f64 / self.count as i64 as f64
        } else {
            self.slowdown
        };
        self.speed = self.stretch.recip();
    }
}

impl Engine for Cores {
    #[inline(always)]
    fn start(&mut self, now: Time, query: Query, work: Time) {
        if self.running.len() == 0 {
            (self.work_given, self.since) = (0.0, now);
        } else {
            self.advance(now);
        }
        self.running.push((self.work_given + work.as_nanos()).to_bits(), query);
        self.share_anew();
    }

    #[inline]
    fn next_end(&self) -> Time {
        match self.running.first_key() {
            NO_KEY => Time::NEVER,
            mark => self.since + Time::from_nanos((f64::from_bits(mark) - self.work_given) * self.stretch),
        }
    }

    #[inline(always)]
    fn take_next(&mut self, now: Time) -> Option<Query> {
        self.advance(now);
        let (mark, query) = self.running.pop()?;
        self.work_given = self.work_given.max(f64::from_bits(mark));
        self.share_anew();
        Some(query)
    }

    #[inline]
    fn is_oversubscribed(&self) -> bool {
        self.running.len() > self.count
    }

    fn slow_down(&mut self, now: Time, factor: f64) {
        self.advance(now);
        self.slowdown = factor;
        self.set_stretch();
    }

    fn stop_all(&mut self) -> Vec<Query> {
        let stopped = std::iter::from_fn(|| self.running.pop()).map(|(_, query)| query).collect();
        self.set_stretch();
        stopped
    }
}
