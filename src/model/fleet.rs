//! Which servers are up, and who has their threads.

use super::stage::JobId;
use crate::units::Random;
use dlv_list::{Index, VecList};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
struct Threads {
    busy: usize,
    /// Those held by attempts that missed or are refreshing, which may take long.
    blocked: usize,
    queue: VecList<JobId>,
}

pub struct Fleet {
    /// In rising order.
    up: Vec<u32>,
    threads_each: usize,
    threads: Vec<Threads>,
    /// The servers that each crash has taken down.
    down: FxHashMap<usize, Vec<u32>>,
    random: Random,
}

impl Fleet {
    pub fn new(count: usize, threads_each: usize, random: Random) -> Self {
        let threads = std::iter::repeat_with(Threads::default).take(count).collect();
        Self { up: (0..count as u32).collect(), threads_each, threads, down: FxHashMap::default(), random }
    }

    /// A random server that is up.
    #[inline(always)]
    pub fn route(&mut self) -> Option<u32> {
        self.up.get(self.random.below(self.up.len())).copied()
    }

    pub fn is_up(&self, server: u32) -> bool {
        self.up.binary_search(&server).is_ok()
    }

    #[inline]
    pub fn has_free_thread(&self, server: u32) -> bool {
        self.threads[server as usize].busy < self.threads_each
    }

    #[inline]
    pub fn are_threads_limited(&self) -> bool {
        self.threads_each != usize::MAX
    }

    pub fn take_thread(&mut self, server: u32) {
        self.threads[server as usize].busy += 1;
    }

    pub fn block_thread(&mut self, server: u32) {
        self.threads[server as usize].blocked += 1;
    }

    pub fn is_all_blocked(&self, server: u32) -> bool {
        self.threads[server as usize].blocked == self.threads_each
    }

    /// Frees a thread, or gives the job that inherits it.
    #[inline]
    pub fn release_thread(&mut self, server: u32, blocked: bool) -> Option<JobId> {
        let threads = &mut self.threads[server as usize];
        let heir = if threads.queue.is_empty() { None } else { threads.queue.pop_front() };
        threads.blocked -= usize::from(blocked);
        threads.busy -= usize::from(heir.is_none());
        heir
    }

    pub fn join_queue(&mut self, server: u32, job: JobId) -> Index<JobId> {
        self.threads[server as usize].queue.push_back(job)
    }

    pub fn leave_queue(&mut self, server: u32, place: Index<JobId>) {
        self.threads[server as usize].queue.remove(place);
    }

    /// Takes down `count` servers: those in `first`, which are up, then the lowest-numbered.
    pub fn crash(&mut self, event: usize, count: usize, first: &[u32]) -> FxHashSet<u32> {
        let victims: Vec<u32> =
            itertools::Itertools::unique(first.iter().chain(&self.up)).take(count).copied().collect();
        victims.iter().for_each(|&server| self.threads[server as usize] = Threads::default());
        let dead: FxHashSet<u32> = victims.iter().copied().collect();
        self.up.retain(|server| !dead.contains(server));
        self.down.insert(event, victims);
        dead
    }

    /// Brings back the servers that a crash took down.
    pub fn restart(&mut self, event: usize) -> Vec<u32> {
        let servers = self.down.remove(&event).unwrap_or_default();
        self.up.extend(&servers);
        self.up.sort_unstable();
        servers
    }
}
