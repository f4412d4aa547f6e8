//! The events and invalidations that hit the cache or the servers.

use super::Servers;
use crate::metrics::{Blame, Cause, Source};
use crate::model::{Change, Edge, Engine, Outage, Owner, Step, Store};
use crate::scenario::{CacheFault, OnInvalidate, ServerFault};
use crate::strategy::{Entry, Purpose};
use crate::units::{Key, Time};
use itertools::Itertools;

impl<C: Store, E: Engine> Servers<C, E> {
    pub(super) fn apply_cache_fault(&mut self, fault: CacheFault, Edge { is_start, event, .. }: Edge) {
        match fault {
            CacheFault::Flush { share, soft } => self.flush(event, share, soft),
            CacheFault::Outage { share, fails_after } => {
                let ends =
                    self.world.events.starts[event] + self.world.setup.events[event].lasts.unwrap_or(Time::LONGEST);
                self.store.set_outage(event, is_start.then_some(Outage { share, fails_after, ends }));
            }
        }
    }

    pub(super) fn apply_server_fault(&mut self, fault: ServerFault, Edge { is_start, event, batch, .. }: Edge) {
        match fault {
            ServerFault::Crash { count } if is_start => self.crash(event, count),
            ServerFault::Crash { .. } => self.restart(event),
            ServerFault::Deploy { batch: size, down, .. } => {
                let servers = batch * size..((batch + 1) * size).min(self.world.setup.fields.servers.count.get());
                let servers = servers.map(|server| server as u32).collect_vec();
                if is_start {
                    self.fleet.begin_deploy(&servers);
                }
                if !is_start || down == Time::ZERO {
                    self.empty_caches_of(&servers, true);
                    self.warm_restarted(event, &servers);
                    self.fleet.end_deploy(&servers);
                }
            }
        }
    }

    #[inline(never)]
    pub(super) fn change_row(&mut self, key: Key) {
        self.world.change_row(key);
        let (now, copies, group) =
            (self.world.now, 0..self.world.setup.copies(), &self.world.setup.fields.keys[key.group as usize]);
        let value = self.world.database.row(key);
        if let Some(local) = &mut self.local {
            local.notify(now, key);
        }
        if self.pipeline.checks_versions() {
            self.store.change(now, key, 0, Change::Version(value));
        }
        let change = match (group.on_invalidate, self.pipeline.ttl(key)) {
            (OnInvalidate::Expire, _) => Change::Expire,
            (OnInvalidate::Update, Some(ttl)) => {
                let entry = Entry { expires: now + ttl, query_took: group.query.median(), value, ..Entry::default() };
                Change::Update { entry, keep_until: self.pipeline.wanted_until(key, &entry) }
            }
            (OnInvalidate::Update | OnInvalidate::Delete, _) => {
                return self.store.remove(&mut copies.map(|copy| (key, copy)));
            }
        };
        for copy in copies {
            self.store.change(now, key, copy, change);
        }
    }

    fn flush(&mut self, event: usize, share: f64, is_soft: bool) {
        let (setup, keys) = (self.world.setup.clone(), self.world.keys.clone());
        let struck = keys.of_groups(setup.events[event].group).filter(|&key| keys.is_in_share(key, share));
        let mut entries = struck.cartesian_product(0..setup.copies());
        if is_soft {
            entries.for_each(|(key, copy)| self.store.change(self.world.now, key, copy, Change::Expire));
        } else {
            self.store.remove(&mut entries);
        }
        for _ in 0..setup.strategy.techniques.warmers() {
            self.start_warming(Owner::Warmer { event: event as u32 }, 0);
        }
    }

    /// Each worker keeps its server out of service until it ends.
    fn warm_restarted(&mut self, event: usize, servers: &[u32]) {
        let setup = &self.world.setup;
        let workers = setup.strategy.techniques.warmers().min(setup.own_capacity()).min(setup.key_count());
        for &server in servers {
            if self.fleet.has_crashed(server) || self.world.health().is_err() {
                continue;
            }
            for _ in 0..workers {
                self.fleet.begin_deploy(&[server]);
                self.start_warming(Owner::Restart { event: event as u32 }, server);
            }
        }
    }

    fn start_warming(&mut self, owner: Owner, server: u32) {
        let warmer = self.world.jobs.start(owner, Key::default(), server, Step::Layer, self.world.now);
        self.world.jobs[warmer].load.source = Source::Warmer;
        self.begin_load(warmer, Purpose::Warming);
    }

    fn crash(&mut self, event: usize, count: usize) {
        self.settle_before = self.crashes.pop().unwrap_or(self.settle_before);
        let jobs = &self.world.jobs;
        let querying = self.world.jobs_awaiting_queries().into_iter().map(|id| &jobs[id]);
        let dead = self.fleet.crash(event, count, querying.filter(|job| !job.owner.is_warmer()).map(|job| job.server));
        for &server in &dead {
            self.threads.reset(server);
            self.world.database.pools.replace(server);
        }
        let lost = jobs.iter().filter(|(_, job)| !job.owner.is_warmer() && dead.contains(&job.server));
        for id in lost.sorted_by_key(|(_, job)| job.serial).map(|(id, _)| id).collect_vec() {
            self.world.end_attempt(id, Err(Blame::new(Cause::Crash, self.world.jobs[id].key.group, Source::Hit)));
            self.drop_job(id);
        }
    }

    /// Nobody reads a dead server's cache, so it is enough to empty it when the server is back.
    fn restart(&mut self, event: usize) {
        let restarted = self.fleet.restart(event);
        self.empty_caches_of(&restarted, false);
    }

    fn empty_caches_of(&mut self, servers: &[u32], is_deploy: bool) {
        if self.has_cache_each {
            let copies = servers.iter().map(|&server| server as usize);
            let mut entries = self.world.keys.of_groups(None).cartesian_product(copies);
            if is_deploy {
                entries.for_each(|(key, copy)| self.store.change(self.world.now, key, copy, Change::Deploy));
            } else {
                self.store.remove(&mut entries);
            }
        }
        if let Some(local) = &mut self.local {
            for &server in servers {
                local.empty(self.world.now, server);
            }
        }
    }
}
