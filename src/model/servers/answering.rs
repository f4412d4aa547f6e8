//! The end of a job, and the old values that stand in when a load fails or is late.

use super::Servers;
use crate::model::{Command, Engine, JobId, Store};
use crate::strategy::{Answer, Error, OnError, Purpose, Value};

impl<C: Store, E: Engine> Servers<C, E> {
    /// Ends a job with the server's answer, and passes its thread on.
    #[inline]
    pub(super) fn finish(&mut self, id: JobId, answer: Answer) {
        let answer = answer.or_else(|error| self.make_up_for(id, error));
        let job = &self.world.jobs[id];
        let (server, is_attempt, was_blocked) = (job.server, job.is_attempt, job.is_loading);
        if job.purpose == Purpose::Refresh {
            self.pipeline.end_refresh(server, job.key);
        }
        if is_attempt {
            self.answer_attempt(id, answer);
        }
        self.world.jobs.end(id);
        if is_attempt {
            self.pass_thread_on(server, was_blocked);
        }
    }

    #[inline(always)]
    fn answer_attempt(&mut self, id: JobId, answer: Answer) {
        let job = &self.world.jobs[id];
        self.world.recorder.outdated += u64::from(answer.is_ok_and(|value| value < job.current));
        let failure = answer.err().filter(|_| job.request.is_some()).map(|error| self.world.cause_of_error(id, error));
        self.world.end_attempt(id, failure);
    }

    /// The answer of a job whose load has failed.
    #[inline(never)]
    fn make_up_for(&mut self, id: JobId, error: Error) -> Answer {
        let job = &self.world.jobs[id];
        if job.purpose != Purpose::Refresh {
            return if job.has_fallback && job.is_attempt { Ok(self.fall_back(id)) } else { Err(error) };
        }
        let (key, copy, found) = (job.key, self.copy_of(job.server), job.found);
        match self.pipeline.on_refresh_error(job.found_stale) {
            OnError::Fail => return Err(error),
            OnError::Delete => _ = self.send_and_forget(key, Command::Delete { copy }),
            OnError::Keep => {}
        }
        Ok(found)
    }

    fn fall_back(&mut self, id: JobId) -> Value {
        let job = &self.world.jobs[id];
        self.world.recorder.fell_back(self.world.now - job.found_expires);
        job.found
    }

    /// Answers a miss with its old value. Its load goes on, and holds no thread.
    pub(super) fn answer_before_load(&mut self, id: JobId) {
        let old = self.fall_back(id);
        self.answer_attempt(id, Ok(old));
        self.world.jobs[id].is_attempt = false;
        self.pass_thread_on(self.world.jobs[id].server, true);
    }
}
