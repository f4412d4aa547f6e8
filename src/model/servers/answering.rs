//! The end of a job, and the old values that stand in when a load fails or is late.

use super::Servers;
use crate::model::{Command, Engine, JobId, Owner, Step, Store};
use crate::scenario::OnCancel;
use crate::strategy::{Answer, Error, OnError, Purpose, Served, Via};

impl<C: Store, E: Engine> Servers<C, E> {
    /// Ends a job with the server's answer, and passes its thread on.
    #[inline]
    pub(super) fn finish(&mut self, id: JobId, answer: Answer) {
        let answer = answer.or_else(|error| self.make_up_for(id, error));
        let job = &self.world.jobs[id];
        let (server, has_thread) = (job.server, job.owner.needs_thread());
        if job.load.purpose != Purpose::Miss {
            self.end_own_work(id);
        }
        if has_thread {
            self.prepare_to_free_thread(id);
        }
        if let Owner::Client(_) = self.world.jobs[id].owner {
            self.world.end_attempt(id, answer.map_err(|error| self.world.blame_error(id, error)));
        }
        self.world.jobs.end(id);
        if has_thread {
            self.pass_thread_on(server);
        }
    }

    /// Lets go of what a refresh or a warmer holds back, however it ends.
    pub(super) fn end_own_work(&mut self, id: JobId) {
        let job = &self.world.jobs[id];
        if job.load.purpose == Purpose::Refresh {
            self.pipeline.end_refresh(job.server, job.key);
        } else if let Owner::Restart { .. } = job.owner {
            self.fleet.end_deploy(&[job.server]);
        }
    }

    /// The job's client has gone, and the server knows.
    pub(super) fn lose_client(&mut self, id: JobId) {
        let (on_cancel, job) = (self.world.setup.fields.servers.on_cancel, &mut self.world.jobs[id]);
        if on_cancel == OnCancel::Finish {
            return;
        }
        self.world.recorder.evidence.loads_cancelled += u64::from(job.awaits_query());
        if on_cancel == OnCancel::Discard {
            return job.load.stores_nothing = true;
        }
        if job.step == Step::Thread {
            return self.drop_job(id);
        }
        let server = job.server;
        self.prepare_to_free_thread(id);
        self.drop_job(id);
        self.pass_thread_on(server);
    }

    /// The answer of a job whose load has failed.
    #[inline(never)]
    fn make_up_for(&mut self, id: JobId, error: Error) -> Answer {
        let job = &self.world.jobs[id];
        let (Purpose::Refresh, Some(old)) = (job.load.purpose, job.first_read.found) else {
            return self.fallback_of(id).ok_or(error);
        };
        let (key, copy) = (job.key, self.copy_of(job.server));
        match self.pipeline.on_refresh_error(old.was_stale) {
            OnError::Fail => return Err(error),
            OnError::Delete => _ = self.send_and_forget(key, Command::Delete { copy }),
            OnError::Keep => {}
        }
        Ok(old.served_at(self.world.now))
    }

    fn fallback_of(&self, id: JobId) -> Option<Served> {
        Some(Served { via: Via::Fallback, ..self.world.jobs[id].fallback()?.served_at(self.world.now) })
    }

    /// Answers a miss with its old value. Its load goes on, and holds no thread.
    pub(super) fn answer_before_load(&mut self, id: JobId) {
        self.world.end_attempt(id, Ok(self.fallback_of(id).expect("only a job with a fallback sets this deadline")));
        self.prepare_to_free_thread(id);
        self.world.jobs[id].owner = Owner::Server;
        self.pass_thread_on(self.world.jobs[id].server);
    }
}
