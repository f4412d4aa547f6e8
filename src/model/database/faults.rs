//! The events that strike the database.

use super::Engine;
use crate::model::timers::{Due, HANG_END};
use crate::model::{JobId, Ticket, World};
use crate::units::{Delay, Time};
use itertools::Itertools;

impl<E: Engine> World<E> {
    /// Starts an event's slowdown, or with no factor ends it.
    pub(in crate::model) fn slow_database(&mut self, event: usize, factor: Option<f64>) {
        let database = &mut self.database;
        database.slowdowns.remove(&event);
        database.slowdowns.extend(factor.map(|factor| (event, factor)));
        database.earlier_slowdown = (database.slowdown, self.now);
        database.slowdown = database.slowdowns.values().product::<f64>().min(Time::LONGEST.as_nanos());
        database.engine.slow_down(self.now, database.slowdown);
        self.timers.set(Due::QueryEnd, database.engine.next_end());
    }

    /// Fails every query. The service must hear of those with these tickets, the oldest first.
    pub(in crate::model) fn take_database_down(&mut self, event: usize, latency: Delay) -> Vec<Ticket> {
        self.database.outages.push((event, latency));
        self.database.pools.clear_queues();
        let failed = self.jobs_awaiting_queries();
        for &job in &failed {
            self.give_up_query(job);
        }
        let hung = std::iter::from_fn(|| self.timers.pop(HANG_END)).map(|(query, _)| query).collect_vec();
        for query in self.database.engine.stop_all().into_iter().chain(hung) {
            self.database.load_by_key[query.key.id as usize] -= 1;
            self.release_pooled(query.pool);
        }
        self.database.running = 0;
        self.timers.set(Due::QueryEnd, Time::NEVER);
        self.record_load();
        failed.into_iter().map(|job| self.jobs.ticket(job)).collect()
    }

    pub(in crate::model) fn bring_database_back(&mut self, event: usize) {
        self.database.outages.retain(|&(other, _)| other != event);
    }

    pub(in crate::model) fn hang_next_query(&mut self, group: usize, lasts: Time) {
        self.database.hangs.arm(self.keys.with_rank(group, 1).expect("a group has a key"), lasts);
    }

    #[cold]
    pub(in crate::model) fn end_hang(&mut self) -> Option<()> {
        let (query, work) = self.timers.pop(HANG_END)?;
        self.database.engine.start(self.now, query, work);
        self.timers.set(Due::QueryEnd, self.database.engine.next_end());
        self.record_load();
        Some(())
    }

    /// The one with the oldest query first.
    pub(in crate::model) fn jobs_awaiting_queries(&self) -> Vec<JobId> {
        let awaiting = self.jobs.iter().filter(|(_, job)| job.awaits_query());
        awaiting.sorted_by_key(|(_, job)| (job.load.query_sent, job.serial)).map(|(id, _)| id).collect()
    }
}
