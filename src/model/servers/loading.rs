//! A load's way down through the strategy's layers to the query and the write, and its answer's way back up.
//!
//! The query and the write are steps of the job itself, so a load that passes no layer needs no task.

use super::Servers;
use crate::model::job::Route;
use crate::model::timers::{CACHE_REPLY, Deadline};
use crate::model::{Command, Engine, JobId, Reply, Step, Store, Ticket};
use crate::strategy::{Answer, Entry, Purpose};
use crate::units::Key;

/// Sets of layers, with one bit for each, the outermost lowest.
#[derive(Default)]
pub struct Routes {
    /// Those that a load passes, for each [`Purpose`].
    pub by_purpose: [u8; 3],
    pub guards: u8,
    /// Those that a load leaves before its write.
    pub around_query: u8,
}

/// Something that a job's layers must do.
#[derive(Clone, Copy)]
pub enum Wakeup {
    /// Start the task of its innermost layer.
    Enter(Ticket),
    Resume(Ticket),
    /// The job has gone, and its tasks in these layers must be dropped.
    Cancel(Route),
}

impl<C: Store, E: Engine> Servers<C, E> {
    #[inline]
    pub(super) fn begin_load(&mut self, id: JobId, purpose: Purpose) {
        let job = &mut self.world.jobs[id];
        (job.load.purpose, job.load.began) = (purpose, Some(self.world.now));
        job.route.ahead = self.routes.by_purpose[purpose as usize];
        if job.owner.needs_thread() {
            self.block_thread(id);
        }
        if self.world.jobs[id].fallback().is_some()
            && let Some(timeout) = self.pipeline.fallback_timeout()
        {
            let ticket = self.world.jobs.lifelong_ticket(id);
            self.world.timers.set_deadline(Deadline::Fallback, self.world.now + timeout, ticket, &self.world.jobs);
        }
        self.descend(id);
    }

    /// Enters the next layer, or else sends the query.
    #[inline]
    pub(super) fn descend(&mut self, id: JobId) {
        let job = &mut self.world.jobs[id];
        if job.route.ahead != 0 {
            if job.route.inside == 0 {
                job.route.task = self.task_slots.take();
            }
            job.route.enter_next();
            job.go_to(Step::Layer, self.world.now);
            self.run_queue.push_back(Wakeup::Enter(self.world.jobs.ticket(id)));
        } else if let Err(error) = self.world.send_query(id) {
            self.pass_error_up(id, Err(error));
        }
    }

    pub(super) fn pass_guards_by(&mut self, id: JobId) {
        self.world.jobs[id].route.ahead &= !self.routes.guards;
        self.world.recorder.evidence.guards_bypassed += 1;
    }

    #[inline]
    pub(super) fn leave_layer(&mut self, id: JobId, answer: Answer) {
        let job = &mut self.world.jobs[id];
        let layer = job.route.innermost();
        job.route.leave_innermost();
        if job.route.inside == 0 {
            self.task_slots.give_back(job.route.task);
        }
        match job.lock.held.take_if(|lock| u32::from(lock.layer) == layer) {
            Some(lock) => self.release_lock(id, lock, answer),
            None if self.routes.around_query & 1 << layer != 0 => self.after_inner_layer(id, answer),
            None => self.pass_answer_up(id, answer),
        }
    }

    #[inline(never)]
    fn pass_error_up(&mut self, id: JobId, error: Answer) {
        self.pass_answer_up(id, error);
    }

    #[inline(never)]
    fn after_inner_layer(&mut self, id: JobId, answer: Answer) {
        self.after_query(id, answer);
    }

    /// Takes the query's answer to a layer that wants it before the write, or else writes it if it is cached.
    #[inline(always)]
    pub(super) fn after_query(&mut self, id: JobId, answer: Answer) {
        let (now, job) = (self.world.now, &self.world.jobs[id]);
        if job.route.inside & self.routes.around_query != 0 {
            return self.pass_answer_up(id, answer);
        }
        let (key, server) = (job.key, job.server);
        if job.lock.held.is_some_and(|lock| lock.expires < now) {
            self.world.recorder.evidence.locks_outlived += 1;
        }
        let to_store = answer.ok().map(|served| served.value).filter(|_| !job.load.stores_nothing);
        let Some((value, ttl)) = to_store.and_then(|value| Some((value, self.pipeline.draw_ttl(key)?))) else {
            return self.pass_answer_up(id, answer);
        };
        let entry = Entry { expires: now + ttl, query_took: now - job.load.query_sent, value, ..Entry::default() };
        let version = self.pipeline.checks_versions().then_some(job.load.version);
        if version.is_some_and(|version| version != self.world.database.row(key)) {
            self.world.recorder.evidence.writes_refused += 1;
        } else if let Some(local) = self.local.as_mut().filter(|_| !job.owner.is_warmer()) {
            local.keep(now, server, key, &entry);
        }
        let (copy, keep_until) = (self.copy_of(server), self.pipeline.wanted_until(key, &entry));
        self.send_before_answering(id, key, Command::Write { copy, entry, keep_until, version }, answer);
    }

    /// Sends a command, and passes `answer` up when its reply comes. Gives that reply, if it is known already.
    #[inline(always)]
    pub(super) fn send_before_answering(
        &mut self,
        id: JobId,
        key: Key,
        command: Command,
        answer: Answer,
    ) -> Option<Reply> {
        let (now, ticket) = (self.world.now, self.world.jobs.ticket(id));
        self.world.recorder.cache_op();
        let sent = self.store.send(now, key, command, ticket);
        let job = &self.world.jobs[id];
        if let (Some(request), Some((reply, takes)), Ok(served)) = (job.owner.request(), sent, answer)
            && job.route.inside == 0
            && job.load.purpose == Purpose::Miss
            && job.fallback().is_none()
            && !self.threads.are_limited()
            && self.can_settle_early(&request, now + takes)
        {
            self.world.deliver(request, served, job.first_read.row, now + takes, None);
            self.world.jobs.end(id);
            return Some(reply);
        }
        let job = &mut self.world.jobs[id];
        job.answer = Some(answer);
        job.go_to(Step::Write, now);
        let (reply, takes) = sent?;
        self.world.timers.push(CACHE_REPLY, now + takes, ticket);
        Some(reply)
    }

    /// Gives an answer to the innermost layer that the job is still in, or else to its client.
    #[inline]
    pub(super) fn pass_answer_up(&mut self, id: JobId, answer: Answer) {
        if self.world.jobs[id].route.inside == 0 {
            return self.finish(id, answer);
        }
        self.world.jobs[id].go_to(Step::Layer, self.world.now);
        self.resume_layer(id, Some(answer));
    }

    #[inline]
    pub(super) fn resume_layer(&mut self, id: JobId, with: Option<Answer>) {
        self.world.jobs[id].answer = with;
        self.run_queue.push_back(Wakeup::Resume(self.world.jobs.ticket(id)));
    }

    /// Ends a job half-way. Its thread is the caller's concern.
    pub(super) fn drop_job(&mut self, id: JobId) {
        self.world.give_up_query(id);
        self.end_own_work(id);
        let job = &self.world.jobs[id];
        if let Some(lock) = job.lock.held {
            self.world.recorder.evidence.locks_orphaned += 1;
            self.world.leaders.stuck_locks.insert(job.key.id, lock.expires);
        }
        if job.route.inside != 0 {
            self.run_queue.push_back(Wakeup::Cancel(job.route));
            self.task_slots.give_back(job.route.task);
        }
        self.world.jobs.end(id);
    }
}
