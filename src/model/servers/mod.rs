//! The application servers: an attempt's way from a thread, through its first read, to its answer.
//!
//! An attempt is a plain record. Only a miss or a refresh becomes a task, and runs the strategy.

mod filling;
mod host;

use super::fleet::Fleet;
use super::stage::Signal;
use super::{AttemptId, JobId, Request, Service, Store, World};
use crate::executor::TaskId;
use crate::metrics::{Evidence, Found};
use crate::scenario::{Effect, OnTimeout};
use crate::strategy::{Answer, Claim, Entry, Failed, Pipeline, Verdict};
use crate::units::{Key, Stream, Time};
use dlv_list::Index;
use host::Server;
use itertools::Itertools;
use slotmap::{SecondaryMap, SlotMap};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// The entries of about this many keys stay in the processor's cache by themselves.
const HOT_KEYS: u32 = 16_384;

#[derive(Clone, Copy)]
struct Job {
    /// `None` for a background refresh, which holds no thread either.
    attempt: Option<AttemptId>,
    server: u32,
    key: Key,
    serial: u64,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Queued(Index<JobId>),
    Reading(Verdict),
    /// Waiting for a real cache to answer the first read.
    Fetching(TaskId),
    Running(TaskId),
}

pub struct Servers<C> {
    world: World,
    pub store: C,
    pipeline: Pipeline,
    per_server: bool,
    fleet: RefCell<Fleet>,
    jobs: RefCell<SlotMap<JobId, Job>>,
    /// Kept only if clients cancel.
    job_of: Option<RefCell<SecondaryMap<AttemptId, JobId>>>,
    /// Numbers jobs, and lock tokens.
    counter: Cell<u64>,
    /// Each key's latest invalidation; empty if there are none.
    invalidated: RefCell<Vec<Time>>,
    /// When crashes are due, the latest first; `None` if no hit may be settled ahead of its reply.
    crashes: Option<RefCell<Vec<Time>>>,
}

impl<C: Store> Servers<C> {
    /// With `settle_ahead`, a hit's outcome is recorded at its read wherever nothing can come between. That changes
    /// no result on the virtual clock, but in real time it would report a latency that nobody measured.
    pub fn new(world: World, store: C, settle_ahead: bool) -> Rc<Self> {
        let stage = &world.stage;
        let (scenario, fields) = (&stage.scenario, &stage.scenario.fields);
        let ttls = fields.keys.iter().map(|group| group.cacheable.then_some(group.ttl));
        let crashes = scenario.events.iter().zip(&stage.event_times);
        let crashes =
            crashes.filter(|(event, _)| matches!(event.effect, Effect::ServerCrash { .. })).map(|(_, &at)| at);
        let servers = Self {
            store,
            pipeline: Pipeline::new(&stage.strategy, &fields.strategy, ttls, stage.seed),
            per_server: fields.cache.scope == crate::scenario::Scope::PerServer,
            fleet: Fleet::new(fields.servers.count.get(), fields.servers.threads.get(), stage.random(Stream::Routing))
                .into(),
            jobs: RefCell::default(),
            job_of: (fields.clients.on_timeout == OnTimeout::Cancel).then(RefCell::default),
            counter: Cell::new(0),
            invalidated: vec![Time(i64::MIN); if scenario.has_invalidations() { scenario.key_count() } else { 0 }]
                .into(),
            crashes: settle_ahead.then(|| crashes.sorted().rev().collect_vec().into()),
            world,
        };
        servers.fill_cache();
        Rc::new(servers)
    }

    #[inline]
    fn copy_of(&self, server: u32) -> usize {
        if self.per_server { server as usize } else { 0 }
    }

    #[inline]
    fn next_number(&self) -> u64 {
        self.counter.replace(self.counter.get() + 1)
    }

    /// Whether no crash and no timeout can come before a reply that takes `latency`.
    #[inline(always)]
    fn is_certain(&self, latency: Time) -> bool {
        let before_crash = |crashes: &RefCell<Vec<Time>>| {
            crashes.borrow().last().is_none_or(|&at| self.world.stage.now() + latency < at)
        };
        self.crashes.as_ref().is_some_and(before_crash) && latency <= self.world.clients.timeout
    }

    /// Judges and counts a first read.
    #[inline(always)]
    fn judge(&self, key: Key, entry: Option<Entry>) -> Verdict {
        let stage = &self.world.stage;
        let (now, mut recorder) = (stage.now(), stage.recorder.borrow_mut());
        let verdict = self.pipeline.judge(key, entry.as_ref(), now);
        recorder.cache_op(now);
        match entry.filter(|_| verdict != Verdict::Miss) {
            Some(Entry { expires, query_sent, .. }) => {
                recorder.first_read(
                    now,
                    key,
                    if now < expires { Found::Fresh } else { Found::Stale { by: now - expires } },
                );
                if self.invalidated.borrow().get(key.id as usize).is_some_and(|&at| query_sent < at) {
                    recorder.outdated += 1;
                }
            }
            None => {
                recorder.first_read(now, key, Found::Nothing);
                self.explain_miss(key, entry.is_some(), &mut recorder.evidence);
            }
        }
        verdict
    }

    fn explain_miss(&self, key: Key, expired: bool, evidence: &mut Evidence) {
        if !self.world.stage.scenario.fields.keys[key.group as usize].cacheable {
            evidence.uncacheable_misses += 1;
        } else if self.store.fake().is_some_and(|cache| cache.is_down_for(key)) {
            evidence.failed_reads += 1;
        } else if !expired {
            evidence.cold_misses += 1;
        }
    }

    /// The verdict and when it is known, if the cache is in this process.
    #[inline(always)]
    fn read_now(&self, server: u32, key: Key) -> Option<(Verdict, Time)> {
        let (entry, latency) = self.store.fake()?.read_now(self.copy_of(server), key);
        Some((self.judge(key, entry), latency))
    }

    /// The state of a job whose first read is on its way.
    #[inline(always)]
    fn await_read(self: &Rc<Self>, job: JobId, server: u32, key: Key, read: Option<(Verdict, Time)>) -> State {
        let executor = &self.world.stage.executor;
        if let Some((verdict, latency)) = read {
            executor.signal_after(latency, Signal::ReadReturned(job));
            return State::Reading(verdict);
        }
        let servers = self.clone();
        State::Fetching(executor.spawn(async move {
            let entry = servers.store.read(servers.copy_of(server), key, |entry| entry).await;
            servers.jobs.borrow_mut()[job].state = State::Reading(servers.judge(key, entry));
            servers.read_returned(job);
        }))
    }

    #[inline(never)]
    fn admit(self: &Rc<Self>, request: Request, server: u32, state: impl FnOnce(JobId) -> State) {
        let (key, serial) = (request.key, self.next_number());
        let attempt = self.world.clients.await_result(request);
        let mut jobs = self.jobs.borrow_mut();
        // The real state needs the job's id. Patching it in is quicker than `insert_with_key`, which copies the job.
        let job =
            jobs.insert(Job { attempt: Some(attempt), server, key, serial, state: State::Reading(Verdict::Miss) });
        jobs[job].state = state(job);
        if let Some(job_of) = &self.job_of {
            job_of.borrow_mut().insert(attempt, job);
        }
    }

    fn spawn_miss(self: &Rc<Self>, job: JobId, server: u32, key: Key) -> TaskId {
        let (host, executor) = (Server::new(self.clone(), server), &self.world.stage.executor);
        // A task is as large as its deepest path, and thousands of pollers should fit in the processor's cache.
        if self.pipeline.has_guard() {
            executor.spawn(async move { host.answer(job, host.pipeline().load_under_guard(&host, key).await) })
        } else {
            executor.spawn(async move { host.answer(job, host.pipeline().load_under_lock(&host, key).await) })
        }
    }

    fn spawn_refresh(self: &Rc<Self>, job: JobId, server: u32, key: Key, seen: Time, claim: Claim) -> TaskId {
        let host = Server::new(self.clone(), server);
        self.world
            .stage
            .executor
            .spawn(async move { host.answer(job, host.pipeline().refresh(&host, key, seen, claim).await) })
    }

    /// Ends a job with its answer, or with none if it is cancelled, and passes its thread on.
    #[inline]
    fn end(self: &Rc<Self>, job: JobId, answer: Option<Answer>) {
        let Some(Job { attempt: Some(attempt), server, state, .. }) = self.jobs.borrow_mut().remove(job) else {
            return;
        };
        match (answer, state) {
            (Some(answer), _) => self.world.clients.settle(attempt, answer),
            (None, State::Queued(place)) => return self.fleet.borrow_mut().leave_queue(server, place),
            (None, State::Fetching(task) | State::Running(task)) => self.world.stage.executor.abort(task),
            (None, State::Reading(_)) => {}
        }
        self.pass_thread_on(server, matches!(state, State::Running(_)));
    }

    #[inline]
    fn pass_thread_on(self: &Rc<Self>, server: u32, was_blocked: bool) {
        let heir = self.fleet.borrow_mut().release_thread(server, was_blocked);
        if let Some(heir) = heir {
            let job = &mut self.jobs.borrow_mut()[heir];
            job.state = self.await_read(heir, server, job.key, self.read_now(server, job.key));
        }
    }

    fn crash(&self, event: usize, count: usize) {
        let World { stage, clients, database } = &self.world;
        self.crashes.iter().for_each(|crashes| _ = crashes.borrow_mut().pop());
        let dead = self.fleet.borrow_mut().crash(event, count, &database.waiting_servers());
        let lost = self
            .jobs
            .borrow()
            .iter()
            .filter(|(_, job)| dead.contains(&job.server))
            .map(|(id, job)| (id, *job))
            .collect_vec();
        for (id, Job { attempt, state, .. }) in lost.into_iter().sorted_by_key(|(_, job)| job.serial) {
            self.jobs.borrow_mut().remove(id);
            if let State::Fetching(task) | State::Running(task) = state {
                stage.executor.abort(task);
            }
            attempt.into_iter().for_each(|attempt| clients.settle(attempt, Err(Failed)));
        }
    }
}

impl<C: Store> Service for Servers<C> {
    #[inline(always)]
    fn serve(self: &Rc<Self>, request: Request) {
        let World { stage, clients, .. } = &self.world;
        let (mut fleet, key) = (self.fleet.borrow_mut(), request.key);
        let Some(server) = fleet.route() else { return clients.fail(request) };
        if !fleet.has_free_thread(server) {
            stage.recorder.borrow_mut().evidence.starved += u64::from(fleet.is_all_blocked(server));
            return self.admit(request, server, |job| State::Queued(fleet.join_queue(server, job)));
        }
        match self.read_now(server, key) {
            Some((Verdict::Serve, latency)) if self.is_certain(latency) => {
                clients.end(request, stage.now() + latency, true);
                if fleet.are_threads_limited() {
                    fleet.take_thread(server);
                    stage.executor.signal_after(latency, Signal::ThreadFreed(server));
                }
            }
            read => {
                fleet.take_thread(server);
                self.admit(request, server, |job| self.await_read(job, server, key, read));
            }
        }
    }

    fn read_returned(self: &Rc<Self>, job: JobId) {
        let Some(&Job { server, key, state: State::Reading(verdict), .. }) = self.jobs.borrow().get(job) else {
            return;
        };
        let task = match verdict {
            Verdict::Serve => return self.end(job, Some(Ok(()))),
            Verdict::Miss => self.spawn_miss(job, server, key),
            Verdict::Refresh { seen } => {
                let Some(claim) = self.pipeline.claim_refresh(server, key) else { return self.end(job, Some(Ok(()))) };
                if self.pipeline.refreshes_in_background() {
                    self.jobs.borrow_mut().insert_with_key(|refresh| {
                        let state = State::Running(self.spawn_refresh(refresh, server, key, seen, claim));
                        Job { attempt: None, server, key, serial: self.next_number(), state }
                    });
                    return self.end(job, Some(Ok(())));
                }
                self.spawn_refresh(job, server, key, seen, claim)
            }
        };
        self.fleet.borrow_mut().block_thread(server);
        self.jobs.borrow_mut()[job].state = State::Running(task);
    }

    fn thread_freed(self: &Rc<Self>, server: u32) {
        self.pass_thread_on(server, false);
    }

    #[inline(always)]
    fn expect(&self, key: Key) {
        if let Some(cache) = self.store.fake().filter(|_| key.id >= HOT_KEYS) {
            cache.prefetch(key);
        }
    }

    fn cancel(self: &Rc<Self>, attempt: AttemptId) {
        if let Some(job) = self.job_of.as_ref().and_then(|job_of| job_of.borrow_mut().remove(attempt)) {
            self.end(job, None);
        }
    }

    fn invalidate(&self, key: Key) {
        self.world.stage.recorder.borrow_mut().invalidated(key);
        self.invalidated.borrow_mut()[key.id as usize] = self.world.stage.now();
        self.store.remove((0..self.world.stage.scenario.copies()).map(|copy| (copy, key)));
    }

    fn event_starts(self: &Rc<Self>, event: usize) {
        match (self.world.stage.scenario.events[event].effect, self.store.fake()) {
            (Effect::Flush { share }, _) => self.flush(event, share),
            (Effect::ServerCrash { count }, _) => self.crash(event, count),
            (Effect::CacheOutage { share, latency }, Some(cache)) => cache.start_outage(event, share, latency),
            _ => {}
        }
    }

    fn event_ends(&self, event: usize) {
        self.store.fake().into_iter().for_each(|cache| cache.end_outage(event));
        let restarted = self.fleet.borrow_mut().restart(event);
        // Nobody reads a dead server's copy, so it is enough to empty it when the server is back.
        if self.per_server && !restarted.is_empty() {
            self.store.remove(
                self.world
                    .stage
                    .keys
                    .of_groups(None)
                    .flat_map(|key| restarted.iter().map(move |&server| (server as usize, key))),
            );
        }
    }

    fn open(&self) -> usize {
        self.jobs.borrow().len()
    }
}
