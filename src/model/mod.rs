//! Clients, servers, events, the fake cache and the database's pool: once, for every back end.
//!
//! A back end drives a [`Model`]: it lets time reach [`Model::next_due`], calls [`Model::step`], runs the tasks
//! that became ready, and repeats until [`Model::is_over`].

mod alias;
mod arrivals;
mod cache;
mod clients;
mod cores;
mod database;
mod events;
mod fleet;
mod keyspace;
mod servers;
mod stage;
mod starting;

pub use cache::{FakeCache, Store};
pub use clients::{Clients, Request};
pub use database::{Database, Remote};
pub use servers::Servers;
pub use stage::{AttemptId, JobId, RunError, Stage};

use crate::metrics::Outcome;
use crate::scenario::{Effect, OnTimeout, limits};
use crate::units::{Key, Time, words::grouped};
use events::{Edge, Events};
use stage::Signal;
use std::rc::Rc;

/// What every back end has.
#[derive(Clone)]
pub struct World {
    pub stage: Rc<Stage>,
    pub clients: Rc<Clients>,
    pub database: Rc<Database>,
}

impl World {
    /// Queries run on `remote` if there is one, and otherwise on the fake database's cores.
    pub fn new(stage: Rc<Stage>, remote: Option<Rc<dyn Remote>>) -> Self {
        Self {
            clients: Rc::new(Clients::new(stage.clone())),
            database: Rc::new(Database::new(stage.clone(), remote)),
            stage,
        }
    }
}

/// What the clients talk to: herdsim's own servers, or a system under test.
pub trait Service {
    /// Takes on one attempt, and sooner or later gives [`Clients`] its result.
    fn serve(self: &Rc<Self>, request: Request);
    /// Drops an attempt whose client has timed out.
    fn cancel(self: &Rc<Self>, attempt: AttemptId);
    fn read_returned(self: &Rc<Self>, _job: JobId) {}
    fn thread_freed(self: &Rc<Self>, _server: u32) {}
    /// A hint that a request for this key comes soon.
    fn expect(&self, _key: Key) {}
    fn invalidate(&self, _key: Key) {}
    /// For the events that concern the cache or the servers.
    fn event_starts(self: &Rc<Self>, _event: usize) {}
    fn event_ends(&self, _event: usize) {}
    /// Attempts and refreshes that it is working on.
    fn open(&self) -> usize {
        0
    }
}

pub struct Model<S> {
    pub world: World,
    service: Rc<S>,
    events: Events,
}

impl<S: Service> Model<S> {
    pub fn new(world: World, service: Rc<S>) -> Self {
        Self { events: Events::new(world.stage.clone()), world, service }
    }

    #[inline]
    pub fn next_due(&self) -> Time {
        self.world.stage.executor.next_due().min(self.world.clients.next_arrival())
    }

    /// Whether the run has ended, given that nothing more happens before `next`.
    #[inline]
    pub fn is_over(&self, next: Time) -> bool {
        next >= self.world.stage.duration && self.world.clients.all_ended_before(next)
    }

    /// Does the one thing that is due first. At one instant, the clients' arrivals come after all timers.
    #[inline(always)]
    pub fn step(&self) {
        let World { stage, clients, .. } = &self.world;
        if clients.next_arrival() < stage.executor.next_due() {
            self.arrive();
        } else if let Some(signal) = stage.executor.fire() {
            self.handle(signal);
        }
    }

    #[inline(never)]
    fn arrive(&self) {
        self.service.serve(self.world.clients.arrive(|upcoming| self.service.expect(upcoming)));
    }

    #[inline(never)]
    fn handle(&self, signal: Signal) {
        let World { stage, clients, database } = &self.world;
        match signal {
            Signal::ReadReturned(job) => self.service.read_returned(job),
            Signal::ThreadFreed(server) => self.service.thread_freed(server),
            Signal::QueryFinished => database.finish_due(),
            Signal::QueryDeadline(query) => database.expire(query),
            Signal::Retry(attempt) => self.service.serve(clients.retry(attempt)),
            Signal::Timeout(attempt) => {
                if stage.scenario.fields.clients.on_timeout == OnTimeout::Cancel {
                    self.service.cancel(attempt);
                }
                clients.time_out(attempt);
            }
            Signal::Invalidation(group) => self.service.invalidate(self.events.invalidation(group as usize)),
            Signal::ExtraRequests(event) => self.send_extra_requests(event as usize),
            // All the events of one instant happen in one step, so that no task runs between them.
            Signal::Events => self.events.due().iter().for_each(|&(_, edge, event)| self.apply(edge, event)),
        }
    }

    fn apply(&self, edge: Edge, event: usize) {
        let database = &self.world.database;
        match (self.world.stage.scenario.events[event].effect, edge) {
            (Effect::Burst { .. } | Effect::Surge { .. }, Edge::Start) => self.send_extra_requests(event),
            (Effect::DbSlowdown { factor }, Edge::Start) => database.slow_down(event, Some(factor)),
            (Effect::DbSlowdown { .. }, Edge::End) => database.slow_down(event, None),
            (Effect::DbOutage, Edge::Start) => database.go_down(),
            (Effect::DbOutage, Edge::End) => database.come_back(),
            (_, Edge::Start) => self.service.event_starts(event),
            (_, Edge::End) => self.service.event_ends(event),
        }
    }

    fn send_extra_requests(&self, event: usize) {
        let mut sent = 0u32;
        while let Some((at, key)) = self.events.extra_request(event) {
            self.service.serve(self.world.clients.begin(at, key, None));
            sent += 1;
            if sent.is_multiple_of(4_096) && self.health().is_err() {
                return;
            }
        }
    }

    /// Whether the run can go on. Drivers ask every few thousand steps.
    pub fn health(&self) -> Result<(), RunError> {
        let World { stage, clients, database } = &self.world;
        let [attempts, queries, timers] =
            [clients.open().max(self.service.open()), database.load(), stage.executor.timer_count()];
        if attempts + queries + timers > limits::OPEN {
            let [attempts, queries, timers, limit] =
                [attempts, queries, timers, limits::OPEN].map(|count| grouped(count as f64));
            stage.fail(format!(
                "work is piling up: after {}, {attempts} attempts, {queries} queries and {timers} timers are open, past \
                 the limit of {limit} in all. Lighten the load, or bound it with `database.queue`, `database.timeout` \
                 or `clients.on_timeout = \"cancel\"`",
                stage.now().rounded()
            ));
        }
        stage.health()
    }

    pub fn finish(&self) -> Result<Outcome, RunError> {
        let World { stage, clients, .. } = &self.world;
        stage.health()?;
        let mut recorder = stage.recorder.borrow_mut();
        recorder.evidence.event_times = stage.event_times.clone();
        let hot =
            stage.scenario.hot_groups().iter().map(|&group| (group, stage.scenario.fields.keys[group].name.as_str()));
        Ok(recorder.finish(stage.duration.max(clients.last_outcome()), hot))
    }
}

impl<S> Drop for Model<S> {
    fn drop(&mut self) {
        self.world.stage.executor.abort_all();
    }
}
