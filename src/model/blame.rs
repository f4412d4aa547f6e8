//! Why an attempt failed or was slow. It is judged as the attempt ends, while the state that explains it is there.

use super::{Engine, JobId, Step, World};
use crate::metrics::Cause;
use crate::strategy::Error;
use crate::units::Time;
use rustc_hash::FxHashMap;

/// For each key whose lock lost its holder: when that lock expires.
pub type StuckLocks = FxHashMap<u32, Time>;

impl<E: Engine> World<E> {
    pub fn cause_of_error(&self, id: JobId, error: Error) -> Cause {
        match error {
            Error::DatabaseDown => Cause::DatabaseDown,
            Error::QueryTimedOut if self.database.is_down() => Cause::DatabaseDown,
            Error::DatabaseFull => Cause::Overload,
            Error::QueryTimedOut if self.was_mostly_overloaded(id) => Cause::Overload,
            Error::QueryTimedOut => Cause::SlowQuery,
            Error::LeaderCancelled => Cause::SharedCancellation,
            Error::Crowded => Cause::Crowded,
            Error::Rejected => Cause::Rejected,
            Error::GaveUp => match self.cause_of_delay(id) {
                cause @ (Cause::StuckLock | Cause::Overload | Cause::DatabaseDown) => cause,
                _ => Cause::GaveUp,
            },
        }
    }

    /// Puts the attempt down to where most of its time went.
    #[inline(never)]
    pub(super) fn cause_of_delay(&self, id: JobId) -> Cause {
        let job = &self.jobs[id];
        let spent = job.spent_until(self.now);
        let (thread, cache) = (spent.on(&[Step::Thread]), spent.on(&[Step::FirstRead, Step::Write]));
        let (database, layers) = (spent.on(&[Step::Connection, Step::Query]), spent.on(&[Step::Layer]));
        let outage = spent.on(&[Step::Failure]);
        let most = thread.max(cache).max(database).max(layers).max(outage);
        if thread == most {
            Cause::Threads
        } else if outage == most || (layers == most && self.database.is_down()) {
            Cause::DatabaseDown
        } else if cache == most || (layers == most && 3.0 * cache >= layers) {
            // The layers' own cache operations were as slow as the first read.
            Cause::SlowCache
        } else if layers == most && self.stuck_locks.get(&job.key.id).is_some_and(|&expires| expires > job.started) {
            Cause::StuckLock
        } else if self.was_mostly_overloaded(id) {
            Cause::Overload
        } else if database == most || layers <= self.usual_load(id).0 as f32 {
            Cause::SlowQuery
        } else {
            Cause::Turns
        }
    }

    /// The longest that one of the job's loads would plausibly take on a database with room for it.
    fn usual_load(&self, id: JobId) -> Time {
        let job = &self.jobs[id];
        self.database.mean_query(job.key).times(1.5 * self.database.slowdown_since(job.started))
    }

    /// Whether the database was saturated for much of the job's life, and that made a difference.
    fn was_mostly_overloaded(&self, id: JobId) -> bool {
        let job = &self.jobs[id];
        let (took, saturated) = (self.now - job.started, self.recorder.latest_saturation_since(job.started, self.now));
        if took < self.database.mean_query(job.key) {
            // Not even an idle database would have answered by now.
            return false;
        }
        let queued = job.spent_until(self.now).on(&[Step::Connection]) >= took.0 as f32 / 2.0;
        queued || (saturated.0 * 2 >= took.0 && (took > self.usual_load(id) || self.database.is_crowded()))
    }
}
