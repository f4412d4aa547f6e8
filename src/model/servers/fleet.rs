//! Which servers are up, and who has their threads.

use crate::model::jobs::Jobs;
use crate::model::{JobId, Ticket};
use crate::units::Random;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

#[derive(Default)]
struct Threads {
    busy: usize,
    /// Those held by attempts that missed or are refreshing, which may take long.
    blocked: usize,
    /// With void tickets for those that were cancelled.
    queue: VecDeque<Ticket>,
}

#[derive(Clone, Default)]
struct State {
    has_crashed: bool,
    crashes: u32,
    /// How many deploys have it out of service.
    deploys: u32,
}

pub struct Fleet {
    /// Those that take new attempts, in rising order.
    up: Vec<u32>,
    states: Vec<State>,
    threads_each: usize,
    threads: Vec<Threads>,
    /// The servers that each crash has taken down.
    down: FxHashMap<usize, Vec<u32>>,
    random: Random,
}

impl Fleet {
    pub fn new(count: usize, threads_each: usize, random: Random) -> Self {
        let threads = std::iter::repeat_with(Threads::default).take(count).collect();
        Self {
            up: (0..count as u32).collect(),
            states: vec![State::default(); count],
            threads_each,
            threads,
            down: FxHashMap::default(),
            random,
        }
    }

    /// A random server that is up.
    #[inline]
    pub fn route(&mut self) -> Option<u32> {
        self.up.get(self.random.below(self.up.len())).copied()
    }

    pub fn has_crashed(&self, server: u32) -> bool {
        self.states[server as usize].has_crashed
    }

    /// How often it has crashed.
    pub fn crashes(&self, server: u32) -> u32 {
        self.states[server as usize].crashes
    }

    pub fn any_has_crashed(&self) -> bool {
        self.down.values().any(|servers| !servers.is_empty())
    }

    #[inline]
    pub fn has_free_thread(&self, server: u32) -> bool {
        !self.are_threads_limited() || self.threads[server as usize].busy < self.threads_each
    }

    #[inline]
    pub fn are_threads_limited(&self) -> bool {
        self.threads_each != usize::MAX
    }

    pub fn take_thread(&mut self, server: u32) {
        if self.are_threads_limited() {
            self.threads[server as usize].busy += 1;
        }
    }

    pub fn block_thread(&mut self, server: u32) {
        if self.are_threads_limited() {
            self.threads[server as usize].blocked += 1;
        }
    }

    pub fn is_all_blocked(&self, server: u32) -> bool {
        self.threads[server as usize].blocked == self.threads_each
    }

    /// Frees a thread, or gives the waiting job that gets it next.
    #[inline]
    pub fn release_thread(&mut self, server: u32, was_blocked: bool, jobs: &mut Jobs) -> Option<JobId> {
        if !self.are_threads_limited() {
            return None;
        }
        let threads = &mut self.threads[server as usize];
        threads.blocked -= usize::from(was_blocked);
        while let Some(ticket) = threads.queue.pop_front() {
            if let Some(next) = jobs.redeem(ticket) {
                // In a long queue, the one behind it has left the processor's cache.
                if let Some(behind) = threads.queue.front() {
                    jobs.prefetch(behind.job());
                }
                return Some(next);
            }
        }
        threads.busy -= 1;
        None
    }

    pub fn join_queue(&mut self, server: u32, job: JobId, jobs: &Jobs) {
        let queue = &mut self.threads[server as usize].queue;
        // The oldest are cancelled first, so this keeps void tickets from piling up.
        while queue.pop_front_if(|first| !jobs.is_valid(*first)).is_some() {}
        queue.push_back(jobs.ticket(job));
    }

    /// Takes down `count` servers: those in `first`, which are running, then the lowest-numbered.
    pub fn crash(&mut self, event: usize, count: usize, first: impl Iterator<Item = u32>) -> FxHashSet<u32> {
        let running = (0..self.states.len() as u32).filter(|&server| !self.has_crashed(server));
        let victims = first.chain(running).unique().take(count).collect_vec();
        for &server in &victims {
            self.threads[server as usize] = Threads::default();
        }
        self.change(&victims, |state| (state.has_crashed, state.crashes) = (true, state.crashes + 1));
        self.down.entry(event).or_insert(victims).iter().copied().collect()
    }

    /// Brings back the servers that a crash took down.
    pub fn restart(&mut self, event: usize) -> Vec<u32> {
        let servers = self.down.remove(&event).unwrap_or_default();
        self.change(&servers, |state| state.has_crashed = false);
        servers
    }

    pub fn begin_deploy(&mut self, servers: &[u32]) {
        self.change(servers, |state| state.deploys += 1);
    }

    pub fn end_deploy(&mut self, servers: &[u32]) {
        self.change(servers, |state| state.deploys -= 1);
    }

    fn change(&mut self, servers: &[u32], change: impl Fn(&mut State)) {
        for &server in servers {
            let state = &mut self.states[server as usize];
            change(state);
            match (self.up.binary_search(&server), !state.has_crashed && state.deploys == 0) {
                (Ok(place), false) => _ = self.up.remove(place),
                (Err(place), true) => self.up.insert(place, server),
                _ => {}
            }
        }
    }
}
