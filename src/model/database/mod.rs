//! The database as its callers see it: connections with a queue in front, and before that each server's own pool.
//!
//! A caller that gives up takes a waiting query with it, but a running one runs on.

mod cores;
mod engine;
mod faults;
mod hangs;
mod pools;
mod probed;

pub use cores::Cores;
pub use engine::{Engine, Query};
pub use pools::PoolId;

use super::memory::zeroed;
use super::timers::{Deadline, Due, HANG_END, QUERY_FAILURE};
use super::{JobId, RunError, Step, Ticket, World};
use crate::metrics::Source;
use crate::scenario::{KeyGroup, Setup};
use crate::strategy::{Error, Value};
use crate::units::{Batched, Delay, Key, Random, Stream, Time};
use hangs::Hangs;
use pools::Pools;
use std::collections::{BTreeMap, VecDeque};

/// How long one key group's queries take on an idle database.
struct Queries {
    delay: Delay,
    mean: Time,
    work: Batched<Time>,
}

pub struct Database<E> {
    engine: E,
    connections: usize,
    cores: usize,
    most_waiting: usize,
    wait: Option<Time>,
    timeout: Option<Time>,
    groups: Vec<Queries>,
    /// The waiting queries with their work, and void tickets of those that were given up.
    queue: VecDeque<(Ticket, Time)>,
    waiting: usize,
    pub(super) pools: Pools,
    /// Queries that wait on their servers.
    waiting_in_pools: usize,
    pub(super) hangs: Hangs,
    /// Those that have a connection, hung or not.
    running: usize,
    load_by_key: Vec<u32>,
    /// Each key's row; empty if none ever changes.
    rows: Vec<u32>,
    /// Each outage's event, and how long it takes a query to fail. The latest decides.
    outages: Vec<(usize, Delay)>,
    failure_latencies: Random,
    /// Queries that hold no connection: those that are failing in an outage, and those that a probe has passed on.
    unconnected: usize,
    /// The factor of each slowdown event under way, and their product.
    slowdowns: BTreeMap<usize, f64>,
    slowdown: f64,
    /// The product before its latest change, and when that was.
    earlier_slowdown: (f64, Time),
}

impl<E: Engine> Database<E> {
    pub fn new(setup: &Setup, seed: u64, engine: E) -> Result<Self, RunError> {
        let settings = &setup.fields.database;
        let queries = |(index, group): (usize, &KeyGroup)| Queries {
            delay: group.query,
            mean: group.query.mean(),
            work: Batched::new(Random::numbered(seed, Stream::Queries, index)),
        };
        Ok(Self {
            engine,
            connections: settings.connections.get(),
            cores: settings.cores.get(),
            most_waiting: settings.queue.get(),
            wait: settings.wait.0,
            timeout: settings.timeout.0,
            groups: setup.fields.keys.iter().enumerate().map(queries).collect(),
            queue: VecDeque::new(),
            waiting: 0,
            pools: Pools::new(setup.fields.servers.count.get(), setup.fields.servers.pool.get()),
            waiting_in_pools: 0,
            hangs: Hangs::default(),
            running: 0,
            load_by_key: zeroed(setup.key_count())?,
            rows: zeroed(if setup.has_invalidations() { setup.key_count() } else { 0 })?,
            outages: Vec::new(),
            failure_latencies: Random::new(seed, Stream::QueryFailures),
            unconnected: 0,
            slowdowns: BTreeMap::new(),
            slowdown: 1.0,
            earlier_slowdown: (1.0, Time::ZERO),
        })
    }

    pub fn is_down(&self) -> bool {
        !self.outages.is_empty()
    }

    /// `None` unless it is down.
    fn time_to_fail(&mut self) -> Option<Time> {
        self.outages.last().map(|(_, latency)| latency.draw(&mut self.failure_latencies))
    }

    /// Queries waiting, running or failing.
    #[inline]
    pub fn load(&self) -> usize {
        self.waiting_in_pools + self.waiting + self.running + self.unconnected
    }

    #[inline]
    fn is_saturated(&self) -> bool {
        self.waiting + self.waiting_in_pools > 0 || self.engine.is_oversubscribed()
    }

    /// Whether it has half as many queries again as it can run at full speed.
    pub fn is_crowded(&self) -> bool {
        (self.load() - self.waiting_in_pools) as f64 > 1.5 * self.connections.min(self.cores) as f64
    }

    #[inline]
    pub fn row(&self, key: Key) -> Value {
        Value(self.rows.get(key.id as usize).copied().unwrap_or(0))
    }

    pub fn mean_query(&self, key: Key) -> Time {
        self.groups[key.group as usize].mean
    }

    pub fn slowdown_since(&self, since: Time) -> f64 {
        let (earlier, until) = self.earlier_slowdown;
        if since < until { earlier.max(self.slowdown) } else { self.slowdown }
    }
}

impl<E: Engine> World<E> {
    /// Sends the job's query. Unless it fails at once, the service hears of its end.
    #[inline(always)]
    pub fn send_query(&mut self, id: JobId) -> Result<(), Error> {
        let (database, job) = (&mut self.database, &mut self.jobs[id]);
        let (key, pool) = (job.key, database.pools.of(job.server).filter(|_| !job.owner.is_warmer()));
        let full_pool = pool.filter(|&pool| database.pools.is_full(pool));
        let must_wait = full_pool.is_some() || database.running >= database.connections;
        let same_key = database.load_by_key[key.id as usize];
        self.recorder.query_sent(key, job.load.source, same_key);

        if database.is_down() && full_pool.is_none() {
            return self.send_into_outage(id, pool);
        }
        if must_wait && full_pool.is_none() && database.waiting >= database.most_waiting {
            self.recorder.query_failed(key);
            return Err(Error::DatabaseFull);
        }
        database.load_by_key[key.id as usize] += 1;
        if job.load.source != Source::Uncacheable {
            let peak = &mut self.recorder.evidence.peak_key_loads[key.group as usize];
            *peak = (same_key + 1).max(*peak);
        }

        (job.load.query_sent, job.load.version, job.load.pool) = (self.now, database.row(key), pool);
        let Queries { delay, work, .. } = &mut database.groups[key.group as usize];
        let work = work.next(|random| delay.draw(random));
        job.load.work = work.0 as f32;
        self.leaders.query_sent(&self.jobs, id, same_key);
        let ticket = self.jobs.ticket(id);
        if let Some(timeout) = database.timeout {
            self.timers.set_deadline(Deadline::Query, self.now + timeout, ticket, &self.jobs);
        }
        if must_wait && let Some(wait) = database.wait {
            self.timers.set_deadline(Deadline::Connection, self.now + wait, ticket, &self.jobs);
        }
        if let Some(pool) = full_pool {
            self.jobs[id].go_to(Step::Pool, self.now);
            database.pools.join_queue(pool, ticket, work, &self.jobs);
            database.waiting_in_pools += 1;
        } else {
            if let Some(pool) = pool {
                database.pools.take(pool);
            }
            self.connect(ticket, work);
        }
        self.record_load();
        Ok(())
    }

    /// Runs a query that has passed its server's pool, or queues it.
    #[inline(always)]
    fn connect(&mut self, ticket: Ticket, work: Time) {
        if self.database.running < self.database.connections {
            self.run_query(ticket, work);
            self.timers.set(Due::QueryEnd, self.database.engine.next_end());
        } else {
            self.jobs[ticket.job()].go_to(Step::Connection, self.now);
            self.database.queue.push_back((ticket, work));
            self.database.waiting += 1;
        }
    }

    /// The query that gets the connection always finds room in the database's queue, since one has just left.
    #[inline]
    fn release_pooled(&mut self, pool: Option<PoolId>) {
        if let Some(pool) = pool {
            self.pass_pooled_on(pool);
        }
    }

    #[inline(never)]
    fn pass_pooled_on(&mut self, pool: PoolId) {
        if let Some((ticket, work)) = self.database.pools.release(pool, &self.jobs) {
            self.database.waiting_in_pools -= 1;
            match self.database.time_to_fail() {
                Some(takes) => self.fail_after(takes, ticket),
                None => self.connect(ticket, work),
            }
        }
    }

    #[cold]
    fn send_into_outage(&mut self, id: JobId, pool: Option<PoolId>) -> Result<(), Error> {
        let (database, ticket) = (&mut self.database, self.jobs.ticket(id));
        let Some(takes) = database.time_to_fail().filter(|&takes| takes > Time::ZERO) else {
            self.recorder.query_failed(self.jobs[id].key);
            return Err(Error::DatabaseDown);
        };
        let job = &mut self.jobs[id];
        (job.load.query_sent, job.load.pool) = (self.now, pool);
        pool.inspect(|&pool| database.pools.take(pool));
        database.load_by_key[job.key.id as usize] += 1;
        if let Some(timeout) = database.timeout {
            self.timers.set_deadline(Deadline::Query, self.now + timeout, ticket, &self.jobs);
        }
        self.fail_after(takes, ticket);
        self.leaders.query_sent(&self.jobs, id, self.database.load_by_key[self.jobs[id].key.id as usize] - 1);
        self.record_load();
        Ok(())
    }

    fn fail_after(&mut self, takes: Time, ticket: Ticket) {
        self.jobs[ticket.job()].go_to(Step::Failure, self.now);
        self.database.unconnected += 1;
        self.timers.push(QUERY_FAILURE, self.now + takes, ticket);
    }

    #[inline(always)]
    fn run_query(&mut self, ticket: Ticket, work: Time) {
        let (database, job) = (&mut self.database, &mut self.jobs[ticket.job()]);
        job.go_to(Step::Query, self.now);
        database.running += 1;
        let query = Query { ticket, key: job.key, value: database.row(job.key), pool: job.load.pool };
        match database.hangs.strike(job.key) {
            None => database.engine.start(self.now, query, work),
            Some(lasts) => {
                job.load.has_hung = true;
                self.timers.push(HANG_END, self.now + lasts, (query, work));
            }
        }
    }

    /// The job and the value of the query whose end is due, unless it was given up.
    #[inline(always)]
    pub(super) fn take_finished_query(&mut self) -> Option<(JobId, Value)> {
        let query = self.database.engine.take_next(self.now)?;
        self.end_query(query).map(|job| (job, query.value))
    }

    /// Passes on the query's connection, and gives its job unless that has given it up.
    #[inline]
    pub fn end_query(&mut self, query: Query) -> Option<JobId> {
        self.database.running -= 1;
        self.database.load_by_key[query.key.id as usize] -= 1;
        while let Some((ticket, work)) = self.database.queue.pop_front() {
            if self.jobs.is_valid(ticket) {
                self.database.waiting -= 1;
                self.database.queue.front().inspect(|(next, _)| self.jobs.prefetch(next.job()));
                self.run_query(ticket, work);
                break;
            }
        }
        self.release_pooled(query.pool);
        self.timers.set(Due::QueryEnd, self.database.engine.next_end());
        self.record_load();
        self.jobs.redeem(query.ticket).inspect(|&job| self.note_query_end(job))
    }

    /// Does nothing if the job is not waiting for a query.
    pub fn give_up_query(&mut self, id: JobId) {
        if !self.jobs[id].awaits_query() {
            return;
        }
        self.note_query_end(id);
        let job = &mut self.jobs[id];
        let (key, step, pool) = (job.key, job.step, job.load.pool);
        job.go_to(Step::Layer, self.now);
        self.jobs.void_ticket(id);
        self.recorder.query_failed(key);
        match step {
            Step::Query => return,
            Step::Pool => self.database.waiting_in_pools -= 1,
            Step::Connection => {
                self.database.waiting -= 1;
                // The oldest give up first, so this keeps void tickets from piling up.
                while self.database.queue.pop_front_if(|(ticket, _)| !self.jobs.is_valid(*ticket)).is_some() {}
                self.release_pooled(pool);
            }
            _ => {
                self.database.unconnected -= 1;
                self.release_pooled(pool);
            }
        }
        self.database.load_by_key[key.id as usize] -= 1;
        self.record_load();
    }

    pub fn is_being_queried(&self, key: Key) -> bool {
        self.database.load_by_key[key.id as usize] > 0
    }

    #[inline]
    fn record_load(&mut self) {
        let (load, in_pools) = (self.database.load(), self.database.waiting_in_pools);
        self.recorder.db_load(self.now, load, in_pools, self.database.is_saturated());
    }

    pub(super) fn change_row(&mut self, key: Key) {
        self.recorder.coverage.loaded(key);
        let row = &mut self.database.rows[key.id as usize];
        *row = row.saturating_add(1);
    }
}
