//! An attempt's way from a thread, through its first read, to a hit or the start of a load.

use super::Servers;
use crate::metrics::{Blame, Cause, Found, Source};
use crate::model::job::OldEntry;
use crate::model::timers::CACHE_REPLY;
use crate::model::{Command, Engine, Job, JobId, Owner, Reply, Request, Step, Store, Ticket};
use crate::strategy::{Purpose, Served, Verdict, Via};
use crate::units::{Key, Time};

impl<C: Store, E: Engine> Servers<C, E> {
    #[inline(always)]
    pub(super) fn take_attempt(&mut self, request: Request) {
        let (now, key) = (self.world.now, request.key);
        let server = self.fleet.route();
        let Some(server) = server.filter(|&server| self.threads.has_free(server)) else {
            let job = self.world.start_attempt(request, server.unwrap_or(0), Step::Thread);
            return if server.is_some() { self.wait_for_thread(job) } else { self.turn_away(job) };
        };
        let Some((reply, takes)) = self.read(key, server, self.world.jobs.next_ticket()) else {
            self.threads.take(server);
            self.world.start_attempt(request, server, Step::FirstRead);
            return;
        };
        let verdict = self.judge(key, &reply, request.began);
        if let (Verdict::Serve, Some(served)) = (verdict, served(reply, now))
            && self.can_settle_early(&request, now + takes)
        {
            self.world.deliver(request, served, self.world.database.row(key), now + takes, None);
            if self.threads.are_limited() {
                self.threads.take(server);
                self.world.timers.push(CACHE_REPLY, now + takes, Ticket::for_no_job(server));
            }
        } else {
            self.await_first_read(request, server, reply, verdict, takes);
        }
    }

    /// No server is in service.
    #[cold]
    fn turn_away(&mut self, id: JobId) {
        let cause = if self.fleet.any_has_crashed() { Cause::Crash } else { Cause::Deploy };
        self.world.end_attempt(id, Err(Blame::new(cause, self.world.jobs[id].key.group, Source::Hit)));
        self.world.jobs.end(id);
    }

    /// Whether nothing can keep an answer that is due `at` from being in time.
    #[inline]
    pub(super) fn can_settle_early(&self, request: &Request, at: Time) -> bool {
        at < self.settle_before && self.world.clients.is_in_time(request, at)
    }

    #[inline(always)]
    fn await_first_read(&mut self, request: Request, server: u32, reply: Reply, verdict: Verdict, takes: Time) {
        self.threads.take(server);
        let job = self.world.start_attempt(request, server, Step::FirstRead);
        self.keep_first_read(job, reply, verdict);
        if takes == Time::ZERO && self.world.next_due() > self.world.now {
            return self.act_on_first_read(job);
        }
        self.world.timers.push(CACHE_REPLY, self.world.now + takes, self.world.jobs.ticket(job));
    }

    #[inline(never)]
    pub(super) fn read_after_waiting(&mut self, id: JobId) {
        let job = &mut self.world.jobs[id];
        job.go_to(Step::FirstRead, self.world.now);
        let (key, server) = (job.key, job.server);
        if let Some(reply) = self.read_for(id, key, server) {
            self.note_first_read(id, reply);
        }
    }

    /// Reads through the server's own tier. It gives what [`Store::send`] does.
    #[inline(always)]
    pub(super) fn read(&mut self, key: Key, server: u32, ticket: Ticket) -> Option<(Reply, Time)> {
        if let Some(value) = self.local.as_mut().and_then(|local| local.get(self.world.now, server, key)) {
            return Some((Reply::Local(value), Time::ZERO));
        }
        self.read_store(key, server, ticket)
    }

    #[inline(always)]
    fn read_store(&mut self, key: Key, server: u32, ticket: Ticket) -> Option<(Reply, Time)> {
        self.world.recorder.cache_op();
        let (reply, takes) =
            self.store.send(self.world.now, key, Command::Read { copy: self.copy_of(server) }, ticket)?;
        if let (Some(local), Reply::Found(entry)) = (&mut self.local, &reply) {
            local.keep(self.world.now + takes, server, key, entry);
        }
        Some((reply, takes))
    }

    /// Sends a read for which the job waits, and gives the reply if it is known already.
    #[inline(always)]
    pub(super) fn read_for(&mut self, job: JobId, key: Key, server: u32) -> Option<Reply> {
        let ticket = self.world.jobs.ticket(job);
        // A refresh asks whether another has replaced the entry, which its own server's copy cannot tell.
        let passes_local = self.local.is_none() || self.world.jobs[job].load.purpose == Purpose::Refresh;
        let (reply, takes) =
            if passes_local { self.read_store(key, server, ticket) } else { self.read(key, server, ticket) }?;
        self.world.timers.push(CACHE_REPLY, self.world.now + takes, ticket);
        Some(reply)
    }

    pub(super) fn note_first_read(&mut self, job: JobId, reply: Reply) {
        let Job { key, owner, started, .. } = self.world.jobs[job];
        let verdict = self.judge(key, &reply, owner.request().map_or(started, |request| request.began));
        self.keep_first_read(job, reply, verdict);
    }

    /// Judges and counts the first read of a request that `began` then.
    #[inline(always)]
    fn judge(&mut self, key: Key, reply: &Reply, began: Time) -> Verdict {
        let (now, mut verdict, mut found) = (self.world.now, Verdict::Miss, Found::Nothing);
        if let Reply::Found(entry) = reply {
            verdict = self.pipeline.judge(key, entry, now);
            if verdict != Verdict::Miss {
                found = if now < entry.expires { Found::Fresh } else { Found::Stale };
            }
        }
        if let Reply::Local(_) = reply {
            (verdict, found) = (Verdict::Serve, Found::Fresh);
            self.world.recorder.local_hits += 1;
        }
        if !matches!(found, Found::Fresh) {
            self.world.recorder.coverage.found_unfresh(key, began..=began);
        }
        self.world.recorder.first_read(key, found);
        verdict
    }

    #[inline(always)]
    fn keep_first_read(&mut self, id: JobId, reply: Reply, verdict: Verdict) {
        let (now, job) = (self.world.now, &mut self.world.jobs[id]);
        (job.first_read.verdict, job.first_read.row) = (verdict, self.world.database.row(job.key));
        if verdict != Verdict::Miss {
            job.answer = served(reply, now).map(Ok);
        }
        job.load.source = match reply {
            Reply::Found(entry) => {
                job.first_read.found = Some(OldEntry {
                    expires: entry.expires,
                    value: entry.value,
                    was_stale: now >= entry.expires,
                    is_fallback: verdict == Verdict::Miss && now < self.pipeline.stands_in_until(job.key, &entry),
                });
                match verdict {
                    Verdict::Serve => Source::Hit,
                    Verdict::ServeAndRefresh => Source::Refresh,
                    Verdict::Miss => Source::Expired,
                }
            }
            Reply::Local(_) => return,
            _ if self.pipeline.ttl(job.key).is_none() => Source::Uncacheable,
            Reply::Failed { is_dead } => Source::failed_cache(is_dead),
            Reply::Evicted => Source::Evicted,
            Reply::Deployed => Source::Deployed,
            Reply::Miss | Reply::Refused | Reply::Done => Source::Absent,
        };
        self.world.recorder.evidence.misses[job.load.source] += u64::from(verdict == Verdict::Miss);
    }

    #[inline]
    pub(super) fn act_on_first_read(&mut self, id: JobId) {
        let is_miss = self.world.jobs[id].first_read.verdict == Verdict::Miss;
        if is_miss { self.begin_load(id, Purpose::Miss) } else { self.serve_found(id) }
    }

    #[inline(never)]
    fn serve_found(&mut self, id: JobId) {
        let Job { key, server, first_read, answer, .. } = self.world.jobs[id];
        let answer = answer.expect("its first read found something to serve");
        if first_read.verdict == Verdict::Serve || !self.pipeline.begin_refresh(server, key, self.world.now) {
            return self.finish(id, answer);
        }
        if first_read.found.is_some_and(|old| !old.was_stale) {
            self.world.recorder.coverage.refreshed_early(key, self.world.now);
        }
        let mut refresh = id;
        if self.pipeline.refreshes_in_background() {
            self.finish(id, answer);
            refresh = self.world.jobs.start(Owner::Server, key, server, Step::Layer, self.world.now);
            let job = &mut self.world.jobs[refresh];
            (job.first_read, job.load.source) = (first_read, Source::Refresh);
        }
        self.begin_load(refresh, Purpose::Refresh);
    }
}

/// The value in a reply, however old it is.
#[inline(always)]
pub(super) fn served(reply: Reply, now: Time) -> Option<Served> {
    match reply {
        Reply::Found(entry) => Some(Served::cached(entry.value, entry.expires, now)),
        Reply::Local(value) => Some(Served { via: Via::LocalTier, ..value.into() }),
        _ => None,
    }
}
