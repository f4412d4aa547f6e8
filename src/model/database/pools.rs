//! Each server's own pool of connections, in front of the database's.

use crate::model::Ticket;
use crate::model::jobs::Jobs;
use crate::units::Time;
use std::collections::VecDeque;
use std::num::NonZeroU32;

/// A server gets a new pool when it crashes, since the queries of the old one may run on.
#[derive(Clone, Copy)]
pub struct PoolId(NonZeroU32);

#[derive(Default)]
struct Pool {
    taken: usize,
    /// The waiting queries with their work, and void tickets of those that were given up.
    queue: VecDeque<(Ticket, Time)>,
}

pub struct Pools {
    size: usize,
    /// It is empty if the pools are unlimited.
    of_server: Vec<PoolId>,
    all: Vec<Pool>,
}

impl Pools {
    pub fn new(servers: usize, size: usize) -> Self {
        let mut pools = Self { size, of_server: Vec::new(), all: vec![Pool::default()] };
        pools.of_server = (0..if size == usize::MAX { 0 } else { servers }).map(|_| pools.add()).collect();
        pools
    }

    fn add(&mut self) -> PoolId {
        self.all.push(Pool::default());
        PoolId(NonZeroU32::new(self.all.len() as u32 - 1).expect("the first slot is no pool's"))
    }

    fn pool(&mut self, PoolId(id): PoolId) -> &mut Pool {
        &mut self.all[id.get() as usize]
    }

    #[inline]
    pub fn of(&self, server: u32) -> Option<PoolId> {
        self.of_server.get(server as usize).copied()
    }

    pub fn replace(&mut self, server: u32) {
        if let Some(old) = self.of(server) {
            // Its waiters die with the server, and none may take the connection of another.
            self.pool(old).queue.clear();
            self.of_server[server as usize] = self.add();
        }
    }

    pub fn is_full(&mut self, id: PoolId) -> bool {
        self.pool(id).taken >= self.size
    }

    pub fn take(&mut self, id: PoolId) {
        self.pool(id).taken += 1;
    }

    pub fn join_queue(&mut self, id: PoolId, ticket: Ticket, work: Time, jobs: &Jobs) {
        let queue = &mut self.pool(id).queue;
        // The oldest give up first, so this keeps void tickets from piling up.
        while queue.pop_front_if(|(first, _)| !jobs.is_valid(*first)).is_some() {}
        queue.push_back((ticket, work));
    }

    /// Frees a connection, or gives the waiting query that gets it next.
    pub fn release(&mut self, id: PoolId, jobs: &Jobs) -> Option<(Ticket, Time)> {
        let pool = self.pool(id);
        let next = std::iter::from_fn(|| pool.queue.pop_front()).find(|(ticket, _)| jobs.is_valid(*ticket));
        pool.taken -= usize::from(next.is_none());
        next
    }

    /// Empties every queue, for a database that fails all its queries.
    pub fn clear_queues(&mut self) {
        for pool in &mut self.all {
            pool.queue.clear();
        }
    }
}
