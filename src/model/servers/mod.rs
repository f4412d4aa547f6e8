//! The application servers. An attempt takes a thread (`threads`) and reads the cache (`reading`). A miss or a refresh then passes
//! the strategy's layers (`layers`, `host`, `locking`), queries and writes (`loading`), and ends (`answering`). Events
//! reach in from outside (`faults`).

mod answering;
mod faults;
mod fleet;
mod host;
mod layers;
mod loading;
mod locking;
mod reading;
mod threads;

pub use layers::Layers;

use super::cache::{LocalTiers, fill};

use super::{
    Command, Edge, Engine, Entries, JobId, Reply, Request, Router, RunError, ServerTimer, Service, Step, Store, Ticket,
    World,
};
use crate::executor::FreeList;
use crate::metrics::Outcome;
use crate::scenario::{CacheFault, Kind, Scope, ServerFault};
use crate::strategy::{Answer, Entry, Pipeline};
use crate::units::{Key, Time};
use fleet::Fleet;
use itertools::Itertools;
use loading::{Routes, Wakeup};
use locking::Pollers;
use std::collections::VecDeque;
use threads::Threads;

pub struct Servers<C, E> {
    pub world: World<E>,
    pub store: C,
    local: Option<LocalTiers>,
    pipeline: Pipeline,
    fleet: Fleet,
    threads: Threads,
    has_cache_each: bool,
    routes: Routes,
    /// What the layers must do next.
    run_queue: VecDeque<Wakeup>,
    task_slots: FreeList,
    /// For the task that is resumed next.
    late_reply: Option<Reply>,
    /// The next crash. An attempt that will be answered before then may be settled early.
    settle_before: Time,
    /// A stack of the later crash times.
    crashes: Vec<Time>,
    pollers: Pollers,
}

impl<C: Store, E: Engine> Servers<C, E> {
    /// `store` makes the cache from the entries that it starts with.
    pub fn new(mut world: World<E>, store: impl FnOnce(Entries, &World<E>) -> C) -> Result<Self, RunError> {
        let (setup, seed) = (world.setup.clone(), world.seed);
        let ttls = setup.fields.keys.iter().map(|group| setup.stored_ttl(group));
        let pipeline = Pipeline::new(&setup.strategy.techniques, ttls, seed);
        let entries = fill(&setup, seed, &world.keys, &pipeline, &mut world.recorder)?;
        if setup.strategy.techniques.have_guard() {
            world.watch_leaders()?;
        }
        let servers = &setup.fields.servers;
        Ok(Self {
            store: store(entries, &world),
            local: setup.fields.cache.local.map(|local| LocalTiers::new(local, servers.count.get())),
            pipeline,
            fleet: Fleet::new(servers.count.get(), Router::new(servers.routing, seed)),
            threads: Threads::new(servers.count.get(), servers.threads.get()),
            has_cache_each: setup.fields.cache.scope == Scope::PerServer,
            routes: Routes::default(),
            run_queue: VecDeque::new(),
            task_slots: FreeList::default(),
            late_reply: None,
            crashes: Vec::new(),
            settle_before: Time::ZERO,
            pollers: Pollers::new(seed),
            world,
        })
    }

    /// Records an outcome as the last cache operation is sent, if no crash or timeout can come first. That changes no
    /// result on the virtual clock, but in real time it would report a latency that nobody measured.
    pub fn settle_early(&mut self) {
        // Any client that is still waiting may be the one that hangs up.
        if self.world.setup.events.iter().any(|event| event.kind == Kind::HangUp) {
            return;
        }
        let events = self.world.setup.events.iter().zip(&self.world.events.starts);
        let crashes = events.filter(|(event, _)| event.kind == Kind::ServerCrash).map(|(_, &at)| at);
        self.crashes = crashes.chain([Time::NEVER]).sorted().rev().collect();
        self.settle_before = self.crashes.pop().unwrap_or_default();
    }

    #[inline]
    pub fn has_work_for_layers(&self) -> bool {
        !self.run_queue.is_empty()
    }

    /// Takes a reply that the store did not know when its command was sent.
    pub fn receive_reply(&mut self, ticket: Ticket, reply: Reply) {
        if ticket.number_without_job().is_some() {
            return;
        }
        let job = &self.world.jobs[ticket.job()];
        if let (Some(local), Reply::Found(entry)) = (&mut self.local, &reply)
            && self.world.jobs.is_valid(ticket)
            && !job.owner.is_warmer()
        {
            local.keep(self.world.now, job.server, job.key, entry);
        }
        if self.world.jobs.is_valid(ticket) && self.receive_for_poller(ticket.job(), reply) {
            return;
        }
        let Some(job) = self.world.jobs.redeem(ticket) else { return };
        match self.world.jobs[job].step {
            Step::FirstRead => self.note_first_read(job, reply),
            _ => self.late_reply = Some(reply),
        }
        self.cache_replied(job);
    }

    #[inline]
    fn cache_replied(&mut self, job: JobId) {
        match self.world.jobs[job].step {
            Step::FirstRead => self.act_on_first_read(job),
            Step::Write => self.pass_answer_up(job, self.world.jobs[job].answer.expect("it has its answer")),
            _ => self.resume_layer(job, None),
        }
    }

    /// For a shared cache: those of `entries` that are still of use at time 0, and until when.
    pub fn still_wanted(&self, entries: &Entries) -> impl Iterator<Item = (Key, Entry, Time)> {
        let present = self.world.keys.of_groups(None).filter_map(|key| Some((key, entries.get(key, 0)?)));
        present
            .map(|(key, entry)| (key, entry, self.pipeline.wanted_until(key, &entry)))
            .filter(|&(.., until)| until > Time::ZERO)
    }

    /// Sends a command for which nobody waits, and gives its reply if that is known already.
    fn send_and_forget(&mut self, key: Key, command: Command) -> Option<Reply> {
        self.world.recorder.cache_op();
        self.store.send(self.world.now, key, command, Ticket::for_no_job(0)).map(|(reply, _)| reply)
    }

    #[inline]
    fn copy_of(&self, server: u32) -> usize {
        if self.has_cache_each { server as usize } else { 0 }
    }
}

impl<C: Store, E: Engine> Service for Servers<C, E> {
    type Engine = E;

    #[inline]
    fn world(&mut self) -> &mut World<E> {
        &mut self.world
    }

    #[inline]
    fn arrive(&mut self) {
        let request = match self.world.next_logged(|upcoming| self.store.prefetch(upcoming)) {
            None => self.world.next_request(|upcoming| self.store.prefetch(upcoming)),
            Some(line) if line.is_change => return self.invalidate(line.key()),
            Some(line) => self.world.begin_request(line.at, line.key(), None),
        };
        self.take_attempt(request);
    }

    #[inline(never)]
    fn serve(&mut self, request: Request) {
        self.take_attempt(request);
    }

    fn time_out(&mut self, job: JobId) {
        if self.world.jobs[job].step == Step::Thread {
            self.world.jobs[job].thread_wait.holders = self.holders_of(self.world.jobs[job].server);
        }
        if self.world.time_out(job) {
            self.cancel(job);
        }
    }

    fn cancel(&mut self, job: JobId) {
        self.lose_client(job);
    }

    #[inline]
    fn query_ended(&mut self, job: JobId, answer: Answer) {
        self.after_query(job, answer);
    }

    // Each caller has one kind of timer, so inlining leaves it only that arm.
    #[inline(always)]
    fn timer_fired(&mut self, timer: ServerTimer) {
        match timer {
            ServerTimer::CacheReplied(job) => self.cache_replied(job),
            ServerTimer::ThreadFreed(server) => self.pass_thread_on(server),
            ServerTimer::PollerWoke(poller) => self.read_again(poller),
            ServerTimer::PollerMissed(poller) => self.try_lock(poller),
            ServerTimer::WaitEnded(job) => self.resume_layer(job, None),
            ServerTimer::FallbackDue(job) => self.answer_before_load(job),
            ServerTimer::RenewalDue(job) => self.renew_lock(job),
        }
    }

    fn invalidate(&mut self, key: Key) {
        self.change_row(key);
    }

    fn strike_cache(&mut self, fault: CacheFault, edge: Edge) {
        self.apply_cache_fault(fault, edge);
    }

    fn strike_servers(&mut self, fault: ServerFault, edge: Edge) {
        self.apply_server_fault(fault, edge);
    }

    fn outcome(&mut self) -> Result<Outcome, RunError> {
        self.world.recorder.evictions = self.store.evictions();
        self.world.finish()
    }
}
