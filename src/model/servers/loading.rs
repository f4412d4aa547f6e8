//! A load's way down through the strategy's layers to the query and the write, and its answer's way back up.
//!
//! The query and the write are steps of the job itself, so a load that passes no layer needs no task.

use super::Servers;
use crate::model::{Command, Engine, JobId, Step, Store, Ticket};
use crate::strategy::{Answer, Entry, Purpose};

/// Sets of layers, with one bit for each, the outermost lowest.
#[derive(Default)]
pub struct Routes {
    /// Those that a load passes, for each [`Purpose`].
    pub by_purpose: [u8; 3],
    pub guards: u8,
}

/// Something that a job's layers must do.
#[derive(Clone, Copy)]
pub struct Turn {
    pub ticket: Ticket,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub enum Action {
    Enter {
        layer: u8,
    },
    Resume {
        layer: u8,
        with: Option<Answer>,
    },
    /// The job has gone, and its tasks in these layers must be dropped.
    Cancel {
        layers: u8,
    },
}

impl<C: Store, E: Engine> Servers<C, E> {
    #[inline]
    pub(super) fn begin_load(&mut self, id: JobId, purpose: Purpose) {
        let job = &mut self.world.jobs[id];
        (job.purpose, job.is_loading, job.ahead) = (purpose, true, self.routes.by_purpose[purpose as usize]);
        if job.is_attempt {
            self.fleet.block_thread(job.server);
        }
        self.descend(id);
    }

    /// Enters the next layer, or else sends the query.
    #[inline]
    pub(super) fn descend(&mut self, id: JobId) {
        let job = &mut self.world.jobs[id];
        if job.ahead != 0 {
            let layer = job.ahead.trailing_zeros() as u8;
            (job.inside, job.ahead) = (job.inside | 1 << layer, job.ahead & !(1 << layer));
            job.go_to(Step::Layer, self.world.now);
            self.turns.push_back(Turn { ticket: self.world.jobs.ticket(id), action: Action::Enter { layer } });
        } else if let Err(error) = self.world.send_query(id) {
            self.pass_error_up(id, Err(error));
        }
    }

    #[inline]
    pub(super) fn leave_layer(&mut self, id: JobId, layer: u8, answer: Answer) {
        let job = &mut self.world.jobs[id];
        // A layer above may ask for another load.
        (job.inside, job.ahead) = (job.inside & !(1 << layer), job.ahead | 1 << layer);
        self.pass_answer_up(id, answer);
    }

    #[inline(never)]
    fn pass_error_up(&mut self, id: JobId, error: Answer) {
        self.pass_answer_up(id, error);
    }

    /// Writes what the job's query gave, if it gave anything that is cached.
    #[inline]
    pub(super) fn write_loaded(&mut self, id: JobId, answer: Answer) {
        let (now, job) = (self.world.now, &mut self.world.jobs[id]);
        let (key, server) = (job.key, job.server);
        if job.lock_expires.is_some_and(|expires| expires < now) {
            self.world.recorder.evidence.locks_outlived += 1;
        }
        let Some((value, ttl)) = answer.ok().and_then(|value| Some((value, self.pipeline.draw_ttl(key)?))) else {
            return self.pass_answer_up(id, answer);
        };
        let entry = Entry { expires: now + ttl, query_took: now - job.query_sent, value };
        job.loaded = value;
        job.go_to(Step::Write, now);
        let (copy, keep_until) = (self.copy_of(server), self.pipeline.served_until(key, &entry));
        self.send_to_cache(id, key, Command::Write { copy, entry, keep_until });
    }

    /// Gives an answer to the innermost layer that the job is still in, or else to its client.
    #[inline]
    pub(super) fn pass_answer_up(&mut self, id: JobId, answer: Answer) {
        if self.world.jobs[id].inside == 0 {
            return self.finish(id, answer);
        }
        self.world.jobs[id].go_to(Step::Layer, self.world.now);
        self.resume_layer(id, Some(answer));
    }

    #[inline]
    pub(super) fn resume_layer(&mut self, id: JobId, with: Option<Answer>) {
        let layer = self.world.jobs[id].inside.ilog2() as u8;
        self.turns.push_back(Turn { ticket: self.world.jobs.ticket(id), action: Action::Resume { layer, with } });
    }

    /// Ends a job half-way. Its thread is the caller's concern.
    pub(super) fn drop_job(&mut self, id: JobId) {
        self.world.give_up_query(id);
        let job = &self.world.jobs[id];
        if job.purpose == Purpose::Refresh {
            self.pipeline.end_refresh(job.server, job.key);
        }
        if let Some(expires) = job.lock_expires {
            self.world.recorder.evidence.locks_orphaned += 1;
            self.world.stuck_locks.insert(job.key.id, expires);
        }
        if job.inside != 0 {
            self.turns
                .push_back(Turn { ticket: self.world.jobs.ticket(id), action: Action::Cancel { layers: job.inside } });
        }
        self.world.jobs.end(id);
    }
}
