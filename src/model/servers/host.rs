//! One job's view of its server. It counts what a technique does, so that no technique counts for itself.

use super::Servers;
use crate::executor::when_resumed;
use crate::model::timers::{Deadline, Recipient};
use crate::model::{Command, Engine, Job, JobId, Reply, Store, Ticket};
use crate::strategy::{Answer, Entry, Error, Host, Polled, Polling, Purpose, Token, Value};
use crate::units::{Key, Limit, Time};
use std::cell::{RefCell, RefMut};

pub struct Server<'a, C, E> {
    servers: &'a RefCell<Servers<C, E>>,
    job: JobId,
    // A task that is being dropped still needs these, and by then its job has gone.
    key: Key,
    number: u32,
}

impl<'a, C: Store, E: Engine> Server<'a, C, E> {
    #[inline]
    pub fn new(servers: &'a RefCell<Servers<C, E>>, job: JobId) -> Self {
        let Job { key, server, .. } = servers.borrow().world.jobs[job];
        Self { servers, job, key, number: server }
    }

    #[inline]
    fn servers(&self) -> RefMut<'a, Servers<C, E>> {
        self.servers.borrow_mut()
    }

    /// Gives the entry, if it may be served, when the reply to a read comes. `known` is that reply, unless the store
    /// will bring it later.
    #[inline(always)]
    fn entry_from(&self, key: Key, known: Option<Reply>) -> impl Future<Output = Option<Entry>> {
        let known = known.map(|reply| self.servers().servable(key, reply));
        when_resumed(move || {
            known.unwrap_or_else(|| {
                let mut servers = self.servers();
                let reply = servers.late_reply.take().expect("a task is resumed with the reply that it awaits");
                servers.servable(key, reply)
            })
        })
    }
}

impl<C: Store, E: Engine> Servers<C, E> {
    #[inline]
    pub(super) fn servable(&self, key: Key, reply: Reply) -> Option<Entry> {
        match reply {
            Reply::Found(entry) => (self.world.now < self.pipeline.served_until(key, &entry)).then_some(entry),
            Reply::Local(value) => Some(Entry { expires: Time::NEVER, value, ..Entry::default() }),
            _ => None,
        }
    }
}

impl<C: Store, E: Engine> Host for Server<'_, C, E> {
    type Waiter = Ticket;

    #[inline]
    fn now(&self) -> Time {
        self.servers().world.now
    }

    #[inline]
    fn local_key(&self) -> u64 {
        u64::from(self.number) << 32 | u64::from(self.key.id)
    }

    #[inline]
    fn server(&self) -> u64 {
        u64::from(self.servers().fleet.crashes(self.number)) << 32 | u64::from(self.number)
    }

    #[inline]
    fn is_cacheable(&self) -> bool {
        self.servers().pipeline.ttl(self.key).is_some()
    }

    #[inline]
    fn purpose(&self) -> Purpose {
        self.servers().world.jobs[self.job].purpose
    }

    #[inline]
    fn first_read(&self) -> Option<(Time, Value)> {
        let job = &self.servers().world.jobs[self.job];
        job.has_found.then_some((job.found_expires, job.found))
    }

    #[inline]
    fn load(&self) -> impl Future<Output = Answer> {
        self.servers().descend(self.job);
        when_resumed(|| self.servers().world.jobs[self.job].answer.expect("a load is resumed with its answer"))
    }

    fn load_past_guards(&self) -> impl Future<Output = Answer> {
        self.servers().pass_guards_by(self.job);
        self.load()
    }

    fn store_nothing(&self) {
        self.servers().world.jobs[self.job].stores_nothing = true;
    }

    fn reject(&self) -> Answer {
        self.servers().world.recorder.rejected += 1;
        Err(Error::Rejected)
    }

    fn claim(&self, until: Time) -> impl Future<Output = ()> {
        let servers = &mut *self.servers();
        let (now, ticket) = (servers.world.now, servers.world.jobs.ticket(self.job));
        let claimed =
            Entry { expires: servers.world.jobs[self.job].found_expires, claimed_until: until, ..Entry::default() };
        let (copy, keep_until) = (servers.copy_of(self.number), servers.pipeline.wanted_until(self.key, &claimed));
        let claim = Command::Claim { copy, expires: claimed.expires, until, keep_until };
        servers.world.recorder.cache_op();
        if let Some((_, takes)) = servers.store.send(now, self.key, claim, ticket) {
            servers.world.timers.reply_at(now + takes, Recipient::Job(ticket));
        }
        when_resumed(|| ())
    }

    #[inline(always)]
    fn read(&self) -> impl Future<Output = Option<Entry>> {
        let known = self.servers().read_for(self.job, self.key, self.number);
        self.entry_from(self.key, known)
    }

    #[inline]
    fn lock_or_value(&self, polling: Polling, give_up_at: Time, has_tried: bool) -> impl Future<Output = Polled> {
        self.servers().begin_polling(self.job, &polling, give_up_at, has_tried);
        when_resumed(|| self.servers().world.jobs[self.job].polled.expect("a poller is resumed with its result"))
    }

    #[inline]
    fn release_on_return(&self, owner: Option<Token>) {
        let job = &mut self.servers().world.jobs[self.job];
        job.release = Some((job.inside.ilog2() as u8, owner));
    }

    #[inline]
    fn waiter(&self) -> Ticket {
        self.servers().world.jobs.ticket(self.job)
    }

    #[inline]
    fn wait(&self, limit: Limit<Time>) -> impl Future<Output = Option<Answer>> {
        let world = &mut self.servers().world;
        if let Some(limit) = limit.0 {
            world.timers.set_deadline(Deadline::Waiter, world.now + limit, world.jobs.ticket(self.job), &world.jobs);
        }
        when_resumed(|| self.servers().world.jobs[self.job].answer)
    }

    #[inline]
    fn is_waiting(&self, waiter: Ticket) -> bool {
        self.servers().world.jobs.is_valid(waiter)
    }

    #[inline]
    fn wake(&self, waiter: Ticket, answer: Answer) -> bool {
        let mut servers = self.servers();
        servers.world.jobs.redeem(waiter).map(|job| servers.resume_layer(job, Some(answer))).is_some()
    }

    fn flush_number(&self) -> usize {
        // A warmer belongs to no server, and starts with this in the place of one.
        self.number as usize
    }

    fn hottest_entries(&self, keys: usize) -> Box<dyn Iterator<Item = (Key, usize)>> {
        let world = &self.servers().world;
        world.keys.hottest_entries(keys, &world.setup)
    }

    async fn turn_to_absent(&self, key: Key, copy: usize) -> bool {
        let known = {
            let servers = &mut *self.servers();
            if servers.has_cache_each && servers.fleet.has_crashed(copy as u32) {
                return false;
            }
            let (now, jobs) = (servers.world.now, &mut servers.world.jobs);
            (jobs[self.job].key, jobs[self.job].server) = (key, copy as u32);
            servers.store.send(now, key, Command::Peek { copy }, jobs.ticket(self.job))
        };
        match known {
            Some((reply, _)) => self.servers().servable(key, reply).is_none(),
            None => self.entry_from(key, None).await.is_none(),
        }
    }
}
