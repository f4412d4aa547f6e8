//! Why an attempt failed or was slow. It is judged as the attempt ends, while the state that explains it is there.
//!
//! Its time is followed to the end: from a thread's queue to the threads' holders (see `servers/threads.rs`), and from
//! a guard's queue to the query of its leader.

use super::jobs::Jobs;
use super::memory::zeroed;
use super::{Engine, Job, JobId, RunError, Step, Ticket, World};
use crate::metrics::{Blame, Cause, Guard, Source, Thread};
use crate::scenario::{Scope, Setup};
use crate::strategy::Error;
use crate::units::Time;
use rustc_hash::FxHashMap;

/// A slowdown by less is blamed only if it alone made a query too long.
const MARKED_SLOWDOWN: f64 = 1.5;

/// What those who wait behind a guard are waiting for.
pub struct Leaders {
    /// The shortest time in which a request can go bad.
    pub limit: Time,
    /// For each key, the ticket of its oldest open query. It is empty if nobody can wait for another's query.
    querying: Vec<u64>,
    /// For each key, the latest query that took much of `limit`.
    slow: FxHashMap<u32, Query>,
    sweep_at: usize,
    /// For each key whose lock lost its holder: when that lock expires.
    pub stuck_locks: FxHashMap<u32, Time>,
}

#[derive(Clone, Copy)]
struct Query {
    sent: Time,
    until: Time,
    cause: Cause,
}

impl Leaders {
    pub fn new(setup: &Setup) -> Self {
        let fields = &setup.fields;
        let limit = fields.slo.min(fields.clients.timeout).min(fields.database.timeout.get());
        Self { limit, querying: Vec::new(), slow: FxHashMap::default(), sweep_at: 0, stuck_locks: FxHashMap::default() }
    }

    #[inline]
    pub fn query_sent(&mut self, jobs: &Jobs, id: JobId, same_key: u32) {
        if let Some(querying) = self.querying.get_mut(jobs[id].key.id as usize)
            && (same_key == 0 || !jobs.is_valid(Ticket(*querying)))
        {
            *querying = jobs.ticket(id).0;
        }
    }
}

impl<E: Engine> World<E> {
    /// For a service in which one request may wait for another's query.
    pub fn watch_leaders(&mut self) -> Result<(), RunError> {
        self.leaders.querying = zeroed(self.setup.key_count())?;
        Ok(())
    }

    /// Call it while the job still awaits that query.
    #[inline]
    pub(super) fn note_query_end(&mut self, id: JobId) {
        if !self.leaders.querying.is_empty() && (self.now - self.jobs[id].load.query_sent).0 >= self.leaders.limit.0 / 2
        {
            self.note_slow_query(id);
        }
    }

    #[inline(never)]
    fn note_slow_query(&mut self, id: JobId) {
        let (job, Leaders { slow, sweep_at, .. }) = (&self.jobs[id], &mut self.leaders);
        if slow.len() >= *sweep_at {
            slow.retain(|_, query| query.until + self.setup.fields.clients.timeout >= self.now);
            *sweep_at = 2 * slow.len() + 512;
        }
        let query = self.query_of(job);
        self.leaders.slow.insert(job.key.id, query);
    }

    pub fn blame_error(&self, id: JobId, error: Error) -> Blame {
        let job = &self.jobs[id];
        let plainly = |cause| Blame::new(cause, job.key.group, job.load.source);
        match error {
            // It was bad before it failed.
            _ if self.now - job.started > self.setup.fields.slo => self.blame_delay(id),
            Error::DatabaseDown => plainly(Cause::DatabaseDown),
            Error::DatabaseFull if job.load.work > 0.0 && self.query_of(job).cause == Cause::Pool => {
                plainly(Cause::Pool)
            }
            Error::DatabaseFull => plainly(Cause::Overload),
            Error::LeaderCancelled => plainly(Cause::SharedCancellation),
            Error::Crowded => plainly(Cause::Crowded),
            Error::Rejected => plainly(Cause::Rejected),
            Error::QueryTimedOut if job.load.work > 0.0 => plainly(self.query_of(job).cause),
            Error::QueryTimedOut => self.follow_guard(job, self.now - job.started),
            Error::GaveUp => match self.follow_guard(job, self.now - job.load.began.unwrap_or(job.started)) {
                Blame { guard: Guard::Leader, cause: Cause::Query, .. } => plainly(Cause::GaveUp),
                blame => blame,
            },
        }
    }

    /// Puts the attempt down to where most of its time went.
    #[inline(never)]
    pub(super) fn blame_delay(&self, id: JobId) -> Blame {
        let job = &self.jobs[id];
        let queued = job.spent_until(self.now).on(&[Step::Thread]);
        if 2.0 * queued < (self.now - job.started).0 as f32 || queued == 0.0 {
            return self.blame_work(job);
        }
        let holders =
            job.thread_wait.holders.unwrap_or(Blame::new(self.cause_in_cache(job), job.key.group, Source::Hit));
        Blame { thread: if job.thread_wait.would_have_hit { Thread::Starved } else { Thread::Queued }, ..holders }
    }

    /// The same for the time since it got its thread.
    pub(super) fn blame_work(&self, job: &Job) -> Blame {
        let spent = job.spent_until(self.now);
        let (cache, layers) = (spent.on(&[Step::FirstRead, Step::Write]), spent.on(&[Step::Layer]));
        let database = spent.on(&[Step::Pool, Step::Connection, Step::Query, Step::Failure]);
        // A layer's own few operations are as slow as the first read.
        let cause = if cache >= database && 3.0 * cache >= layers {
            self.cause_in_cache(job)
        } else if database >= layers {
            self.query_of(job).cause
        } else {
            return self.follow_guard(job, Time::from_nanos(layers.into()));
        };
        Blame::new(cause, job.key.group, job.load.source)
    }

    fn cause_in_cache(&self, job: &Job) -> Cause {
        let is_saturated = job.load.source != Source::DeadCache && self.cache_backlog.was_long_since(job.started);
        if is_saturated { Cause::CacheSaturated } else { Cause::Cache }
    }

    /// The job's latest query, which is open or has just ended.
    fn query_of(&self, job: &Job) -> Query {
        let (spent, limit) = (job.spent_until(self.now), self.leaders.limit.0 as f32);
        let (took, sent) = (spent.on(&[Step::Connection, Step::Query]), job.load.query_sent);
        let slowdown = self.database.slowdown_since(sent) as f32;
        let with_room = job.load.work * slowdown;
        let is_held_up = if with_room < limit {
            took > 1.1 * with_room || (job.awaits_query() && self.database.is_crowded())
        } else {
            took > 2.0 * with_room || 2.0 * spent.on(&[Step::Connection]) > took
        };
        let cause = if spent.on(&[Step::Failure]) > took || (self.database.is_down() && took < limit) {
            Cause::DatabaseDown
        } else if job.load.has_hung {
            Cause::HungQuery
        } else if spent.on(&[Step::Pool]) > took {
            // It waits for what the pool's holders wait for.
            Some(self.cause_of_any_query(job)).filter(|&cause| cause != Cause::Query).unwrap_or(Cause::Pool)
        } else if is_held_up {
            Cause::Overload
        } else if job.load.work < limit && (slowdown >= MARKED_SLOWDOWN as f32 || with_room >= limit) {
            Cause::Slowdown
        } else {
            Cause::Query
        };
        Query { sent, until: self.now, cause }
    }

    /// For a job that has `waited` this long behind a guard.
    fn follow_guard(&self, job: &Job, waited: Time) -> Blame {
        let behind = |guard, cause| Blame { guard, ..Blame::new(cause, job.key.group, job.load.source) };
        if self.leaders.stuck_locks.get(&job.key.id).is_some_and(|&expires| expires > job.started) {
            return behind(Guard::Leader, Cause::StuckLock);
        }
        let querying = self.leaders.querying.get(job.key.id as usize).map(|&ticket| Ticket(ticket));
        let leader = querying.filter(|&ticket| self.jobs.is_valid(ticket)).map(|ticket| &self.jobs[ticket.job()]);
        let open =
            leader.filter(|leader| leader.key == job.key && leader.awaits_query()).map(|leader| self.query_of(leader));
        let overlap = |query: &Query| query.until - query.sent.max(job.started);
        let queries = open.into_iter().chain(self.leaders.slow.get(&job.key.id).copied());
        let longest = queries.filter(|query| overlap(query) >= Time::ZERO).max_by_key(overlap);
        let cause = longest.map_or_else(|| self.cause_of_any_query(job), |query| query.cause);
        let is_one_load = longest
            .is_some_and(|query| 2 * overlap(&query).0 >= waited.0 || query.until - query.sent >= self.leaders.limit);
        if !is_one_load && self.cause_in_cache(job) == Cause::CacheSaturated {
            return behind(Guard::Leader, Cause::CacheSaturated);
        }
        let (techniques, mean_query) = (&self.setup.strategy.techniques, self.database.mean_query(job.key));
        if is_one_load || techniques.never_take_turns() || waited <= mean_query || mean_query >= self.leaders.limit {
            return behind(Guard::Leader, cause);
        }
        let has_own_copy = self.setup.fields.cache.scope == Scope::PerServer && techniques.lock_spans_servers();
        let each_queries = longest.is_some_and(|query| query.sent > job.started)
            || job.load.work > 0.0
            || has_own_copy
            || (techniques.share_mutexes() && self.database.load() > 0)
            || self.database.is_down()
            || matches!(job.load.source, Source::Uncacheable | Source::DeadCache | Source::CacheTimeout);
        match techniques.distributed_lock {
            None if techniques.mutex.is_some() && !each_queries => behind(Guard::Turns, Cause::Cache),
            Some(_) if !each_queries => behind(Guard::Leader, Cause::Polling),
            _ => behind(Guard::Turns, cause),
        }
    }

    /// What a query that is sent for the job now would meet.
    fn cause_of_any_query(&self, job: &Job) -> Cause {
        if self.database.is_down() {
            Cause::DatabaseDown
        } else if self.database.is_crowded() {
            Cause::Overload
        } else if self.database.slowdown_since(job.started) >= MARKED_SLOWDOWN {
            Cause::Slowdown
        } else {
            Cause::Query
        }
    }
}
