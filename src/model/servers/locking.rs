//! Taking, renewing and releasing a distributed lock. A job that waits for one sleeps, reads, and on a miss tries the lock again.
//!
//! Thousands may do that many times each, so a poller is a small entry in a queue, and its job and its task are not
//! touched until it has something to tell them.

use super::Servers;
use crate::metrics::Source;
use crate::model::job::HeldLock;
use crate::model::timers::{CACHE_REPLY, Deadline, LOCK_TRY, POLL, Poller};

use crate::model::{Command, Engine, JobId, Reply, Store};
use crate::strategy::{Answer, Lock, Polled, Polling, Token};
use crate::units::{Random, Stream, Time};
use rustc_hash::FxHashMap;

pub struct Pollers {
    /// The same in every call of a run.
    settings: Option<Polling>,
    random: Random,
    /// Those whose store has yet to give its reply, with their token if they asked for the lock.
    awaiting_store: FxHashMap<JobId, (Poller, Option<Token>)>,
    tokens: u32,
}

impl Pollers {
    pub fn new(seed: u64) -> Self {
        Self {
            settings: None,
            random: Random::new(seed, Stream::Poll),
            awaiting_store: FxHashMap::default(),
            tokens: 0,
        }
    }

    #[inline]
    fn settings(&self) -> &Polling {
        self.settings.as_ref().expect("polling has begun")
    }

    #[inline]
    fn copy_of_lock(&self, server: u32) -> usize {
        if self.settings().is_shared { 0 } else { server as usize }
    }
}

impl<C: Store, E: Engine> Servers<C, E> {
    #[inline]
    pub(super) fn begin_polling(&mut self, id: JobId, settings: &Polling, give_up_at: Time, has_tried: bool) {
        self.pollers.settings.get_or_insert(*settings);
        let job = &self.world.jobs[id];
        let poller = Poller { ticket: self.world.jobs.ticket(id), key: job.key, server: job.server, give_up_at };
        if has_tried { self.sleep_from(self.world.now, poller) } else { self.try_lock(poller) }
    }

    #[inline(always)]
    fn sleep_from(&mut self, from: Time, poller: Poller) {
        let Pollers { settings: Some(settings), random, .. } = &mut self.pollers else { return };
        self.world.timers.push(POLL, from + settings.pause.draw(random).max(Time::TICK), poller);
    }

    #[inline]
    pub(super) fn try_lock(&mut self, poller: Poller) {
        self.pollers.tokens = self.pollers.tokens.wrapping_add(1);
        let (token, ttl) = (Token(self.pollers.tokens), self.pollers.settings().lock_ttl);
        self.world.recorder.cache_op();
        let copy = self.pollers.copy_of_lock(poller.server);
        match self.store.send(self.world.now, poller.key, Command::TryLock { copy, token, ttl }, poller.ticket) {
            Some((reply, takes)) => self.after_trying(poller, token, reply, self.world.now + takes),
            None => self.await_store(poller, Some(token)),
        }
    }

    #[inline]
    fn after_trying(&mut self, poller: Poller, token: Token, reply: Reply, known_at: Time) {
        if matches!(reply, Reply::Refused) {
            self.world.recorder.evidence.locks_lost += 1;
            if known_at < poller.give_up_at {
                return self.sleep_from(known_at, poller);
            }
        }
        self.stop_trying(poller, token, reply, known_at);
    }

    #[inline(never)]
    fn stop_trying(&mut self, poller: Poller, token: Token, reply: Reply, known_at: Time) {
        let job = &mut self.world.jobs[poller.ticket.job()];
        let lock = match reply {
            Reply::Done => {
                let Polling { lock_ttl, checks_owner, .. } = *self.pollers.settings();
                let layer = job.route.innermost() as u8;
                job.lock.held = Some(HeldLock { expires: self.world.now + lock_ttl, token, layer, checks_owner });
                self.plan_renewal(poller.ticket.job());
                Lock::Won
            }
            Reply::Failed { is_dead } => {
                job.load.source = job.load.source.unless_uncacheable(Source::failed_cache(is_dead));
                Lock::Unavailable
            }
            _ => Lock::Taken,
        };
        self.stop_polling(poller, Polled::Lock(lock), known_at);
    }

    fn plan_renewal(&mut self, id: JobId) {
        if let Some(every) = self.pollers.settings().renew_every {
            let ticket = self.world.jobs.lifelong_ticket(id);
            self.world.timers.set_deadline(Deadline::Renewal, self.world.now + every, ticket, &self.world.jobs);
        }
    }

    pub(super) fn renew_lock(&mut self, id: JobId) {
        let (now, job, ttl) = (self.world.now, &self.world.jobs[id], self.pollers.settings().lock_ttl);
        let lock = job.lock.held.expect("only a lock that is held is due for renewal");
        let renewal = Command::Renew { copy: self.pollers.copy_of_lock(job.server), owner: lock.token, ttl };
        if self.send_and_forget(job.key, renewal).map_or(now < lock.expires, |reply| matches!(reply, Reply::Done)) {
            self.world.jobs[id].lock.held = Some(HeldLock { expires: now + ttl, ..lock });
        }
        self.plan_renewal(id);
    }

    /// Passes `answer` up once the lock is released.
    #[inline(never)]
    pub(super) fn release_lock(&mut self, id: JobId, lock: HeldLock, answer: Answer) {
        let job = &self.world.jobs[id];
        let (key, copy) = (job.key, self.pollers.copy_of_lock(job.server));
        let release = Command::Release { copy, owner: lock.checks_owner.then_some(lock.token) };
        if let Some(Reply::Failed { .. }) = self.send_before_answering(id, key, release, answer) {
            self.world.recorder.evidence.releases_lost += 1;
            self.world.leaders.stuck_locks.insert(key.id, lock.expires);
        }
    }

    #[inline]
    pub(super) fn read_again(&mut self, poller: Poller) {
        if !self.pollers.settings().reads {
            return self.world.timers.push(LOCK_TRY, self.world.now, poller);
        }
        match self.read(poller.key, poller.server, poller.ticket) {
            Some((reply, takes)) => self.after_reading(poller, reply, self.world.now + takes),
            None => self.await_store(poller, None),
        }
    }

    #[inline]
    fn after_reading(&mut self, poller: Poller, reply: Reply, known_at: Time) {
        match self.servable(poller.key, reply) {
            Some(served) => self.stop_polling(poller, Polled::Value(served), known_at),
            None => self.world.timers.push(LOCK_TRY, known_at, poller),
        }
    }

    #[inline]
    fn stop_polling(&mut self, poller: Poller, result: Polled, known_at: Time) {
        self.world.jobs[poller.ticket.job()].lock.polled = Some(result);
        self.world.timers.push(CACHE_REPLY, known_at, poller.ticket);
    }

    fn await_store(&mut self, poller: Poller, token: Option<Token>) {
        self.pollers.awaiting_store.insert(poller.ticket.job(), (poller, token));
    }

    /// Says whether the job was polling.
    pub(super) fn receive_for_poller(&mut self, job: JobId, reply: Reply) -> bool {
        let is_current = |(poller, _): &(Poller, _)| self.world.jobs.is_valid(poller.ticket);
        match self.pollers.awaiting_store.remove(&job).filter(is_current) {
            Some((poller, Some(token))) => self.after_trying(poller, token, reply, self.world.now),
            Some((poller, None)) => self.after_reading(poller, reply, self.world.now),
            None => return false,
        }
        true
    }
}
