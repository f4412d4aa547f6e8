//! What only a probe does with the database, whose queries are a real service's.

use super::Cores;
use crate::model::timers::HANG_END;
use crate::model::{JobId, Step, World};
use crate::scenario::{DatabaseFault, Effect};
use crate::units::Key;
use itertools::Itertools;

impl World<Cores> {
    /// The query has had its time here, and stays in the load while the real database runs it.
    pub fn go_on_elsewhere(&mut self, key: Key) {
        self.database.unconnected += 1;
        self.database.load_by_key[key.id as usize] += 1;
        self.record_load();
    }

    pub fn end_query_elsewhere(&mut self, key: Key) {
        self.database.unconnected -= 1;
        self.database.load_by_key[key.id as usize] -= 1;
        self.record_load();
    }

    /// Gives the job's query up, and stops it even if it is running.
    pub fn cancel_query(&mut self, id: JobId) {
        let (ticket, is_running) = (self.jobs.ticket(id), self.jobs[id].step == Step::Query);
        self.give_up_query(id);
        if !is_running {
            return;
        }
        let mut stopped = self.database.engine.stop(self.now, ticket);
        for (at, hung) in std::iter::from_fn(|| self.timers.pop_with_time(HANG_END)).collect_vec() {
            match hung {
                (query, _) if query.ticket == ticket => stopped = Some(query),
                _ => self.timers.push(HANG_END, at, hung),
            }
        }
        self.end_query(stopped.expect("a query that has a connection is running or hung"));
    }

    /// Whether an outage has closed its connections.
    pub fn is_database_stopped(&self) -> bool {
        let is_hard = |effect| matches!(effect, Effect::Database(DatabaseFault::Outage { soft: false, .. }));
        self.database.outages.iter().any(|&(event, _)| is_hard(self.setup.events[event].effect))
    }
}
