//! What every back end has: a clock, the clients, the events, the database and the record of it all.

use super::Engine;
use super::blame::Leaders;
use super::cache::{Backlog, StartingEntries};
use super::clients::Clients;
use super::database::Database;
use super::jobs::Jobs;
use super::timers::{Due, Timers};
use super::traffic::{Events, Keyspace};
use crate::metrics::{Coverage, Gap, Outcome, Recorder, Untested};
use crate::scenario::{Event, Setup, When, limits};
use crate::units::{Time, words::grouped};
use itertools::Itertools;
use std::{rc::Rc, sync::Arc};

/// Why a run could not be completed, or cannot be trusted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct RunError(pub(crate) String);

pub struct World<E> {
    pub setup: Arc<Setup>,
    pub seed: u64,
    pub keys: Rc<Keyspace>,
    pub jobs: Jobs,
    pub recorder: Recorder,
    pub(super) now: Time,
    pub(super) timers: Timers,
    pub(super) clients: Clients,
    pub(super) events: Events,
    pub(super) database: Database<E>,
    pub(super) leaders: Leaders,
    pub(super) cache_backlog: Rc<Backlog>,
    duration: Time,
    /// Once work has piled up, requests may have been left unsent.
    error: Option<RunError>,
}

impl<E: Engine> World<E> {
    pub fn new(setup: &Arc<Setup>, seed: u64, engine: E) -> Result<Self, RunError> {
        let fields = &setup.fields;
        let start_of = |event: &Event| match event.at {
            When::At(at) => at,
            When::Expiry => {
                let expires = StartingEntries::new(setup, seed, event.group.unwrap_or(0)).draw(1).expires;
                (expires - event.before).max(Time::ZERO)
            }
        };
        let keys = Rc::new(Keyspace::new(&fields.keys));
        let hottest_ids = (0..fields.keys.len()).filter_map(|group| keys.with_rank(group, 1)).map(|key| key.id);
        let coverage = Coverage::new(hottest_ids.zip(setup.requirements().iter().cloned()));
        let mean_queries = fields.keys.iter().map(|group| group.query.mean().as_secs()).collect();
        let mut world = Self {
            setup: setup.clone(),
            seed,
            keys,
            jobs: Jobs::default(),
            recorder: Recorder::new(fields.duration, fields.slo, mean_queries, coverage),
            now: Time::ZERO,
            timers: Timers::default(),
            clients: Clients::new(setup, seed),
            events: Events::new(setup, setup.events.iter().map(start_of).collect(), seed),
            database: Database::new(setup, seed, engine)?,
            leaders: Leaders::new(setup),
            cache_backlog: Backlog::new(setup).into(),
            duration: fields.duration,
            error: None,
        };
        world.note_events();
        Ok(world)
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    #[cfg(test)]
    pub fn row(&self, key: crate::units::Key) -> crate::strategy::Value {
        self.database.row(key)
    }

    #[cfg(test)]
    pub fn database_load(&self) -> usize {
        self.database.load()
    }

    #[inline]
    pub fn advance_to(&mut self, now: Time) {
        debug_assert!(now >= self.now, "time never runs backwards");
        self.now = now;
        self.recorder.advance_to(now);
    }

    #[inline]
    pub fn next_due(&self) -> Time {
        self.timers.next_time().min(self.clients.next_arrival())
    }

    /// Whether the run has ended, given that nothing more happens before `next`.
    #[inline]
    pub fn is_over(&self, next: Time) -> bool {
        next >= self.duration && self.clients.all_ended_before(next)
    }

    /// Sets the timers after a change to `events`.
    pub(super) fn note_events(&mut self) {
        self.timers.set(Due::EventEdge, self.events.next_edge());
        self.timers.set(Due::Extra, self.events.next_extra());
    }

    /// Whether the run can go on. Drivers ask every few thousand steps.
    pub fn health(&mut self) -> Result<(), RunError> {
        // Each open request has a timeout.
        let open = self.clients.open();
        let [attempts, queries, timers] =
            [open.max(self.jobs.len()), self.database.load(), self.timers.len().max(open)];
        if attempts + queries + timers > limits::OPEN && self.error.is_none() {
            let [attempts, queries, timers, limit] =
                [attempts, queries, timers, limits::OPEN].map(|count| grouped(count as f64));
            self.error = Some(RunError(format!(
                "work is piling up: after {}, {attempts} attempts, {queries} queries and {timers} timers are open, past \
                 the limit of {limit} in all. Lighten the load, or bound it with `database.queue`, `database.timeout` \
                 or `clients.on_timeout = \"cancel\"`",
                self.now.rounded()
            )));
        }
        self.error.clone().map_or(Ok(()), Err)
    }

    pub fn finish(&mut self) -> Result<Outcome, RunError> {
        self.health()?;
        self.recorder.evidence.event_times = self.events.starts.clone();
        self.recorder.evidence.longest_cache_wait = self.cache_backlog.longest();
        // The last request may have been settled ahead of the clock.
        self.recorder.advance_to(self.clients.last_outcome());
        let end = self.duration.max(self.clients.last_outcome());
        let (names, mut outcome) = (self.setup.group_names(), self.recorder.finish(end, &self.setup.group_names()));
        let spared = self.database.hangs.armed_groups().filter(|&group| !self.setup.fields.keys[group].background);
        let spared = Gap::of_groups(Untested::HangNeverStruck, spared.unique().map(|group| names[group].into()));
        if outcome.gap.is_none() && !spared.groups().is_empty() {
            outcome.mark_untested(spared);
        }
        Ok(outcome)
    }
}
