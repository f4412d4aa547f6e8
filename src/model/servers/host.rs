//! One job's view of its server. It counts what a technique does, so that no technique counts for itself.

use super::Servers;
use super::reading::served;
use crate::executor::when_resumed;
use crate::model::timers::{CACHE_REPLY, Deadline};
use crate::model::{Command, Engine, Job, JobId, Owner, Reply, Store, Ticket};
use crate::strategy::{
    Answer, Caching, Entry, Error, Host, Locking, Polled, Polling, Purpose, Served, Waiting, Warming,
};
use crate::units::{Key, Limit, Time, scramble};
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

    /// What `interpret` makes of a read's reply, when that comes. `known` is the reply, unless the store will bring
    /// it later.
    #[inline(always)]
    fn on_reply<T: Copy>(
        &self,
        known: Option<Reply>,
        interpret: impl Fn(&Servers<C, E>, Reply) -> T,
    ) -> impl Future<Output = T> {
        let known = known.map(|reply| interpret(&self.servers(), reply));
        when_resumed(move || {
            known.unwrap_or_else(|| {
                let mut servers = self.servers();
                let reply = servers.late_reply.take().expect("a task is resumed with the reply that it awaits");
                interpret(&servers, reply)
            })
        })
    }
}

impl<C: Store, E: Engine> Servers<C, E> {
    /// The value in a reply, if the strategy may serve it.
    #[inline]
    pub(super) fn servable(&self, key: Key, reply: Reply) -> Option<Served> {
        match reply {
            Reply::Found(entry) if self.world.now >= self.pipeline.served_until(key, &entry) => None,
            _ => served(reply, self.world.now),
        }
    }
}

impl<C: Store, E: Engine> Host for Server<'_, C, E> {
    #[inline]
    fn now(&self) -> Time {
        self.servers().world.now
    }

    #[inline]
    fn local_key(&self) -> u64 {
        u64::from(self.number) << 32 | u64::from(self.key.id)
    }

    fn local_slot(&self, slots: u64) -> u64 {
        u64::from(self.number) << 32 | u64::from((scramble(self.key.id.into()) % slots) as u32)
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
        self.servers().world.jobs[self.job].load.purpose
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
        self.servers().world.jobs[self.job].load.stores_nothing = true;
    }

    fn reject(&self) -> Answer {
        self.servers().world.recorder.rejected += 1;
        Err(Error::Rejected)
    }
}

impl<C: Store, E: Engine> Caching for Server<'_, C, E> {
    #[inline]
    fn old_value(&self) -> Option<Served> {
        let world = &self.servers().world;
        world.jobs[self.job].first_read.found.map(|old| old.served_at(world.now))
    }

    #[inline(always)]
    fn read_new(&self) -> impl Future<Output = Option<Served>> {
        let known = self.servers().read_for(self.job, self.key, self.number);
        self.on_reply(known, |servers, reply| match (reply, servers.world.jobs[self.job].first_read.found) {
            (Reply::Found(entry), Some(old)) if entry.expires == old.expires => None,
            _ => servers.servable(self.key, reply),
        })
    }

    fn claim(&self, until: Time) -> impl Future<Output = ()> {
        let servers = &mut *self.servers();
        let (now, ticket) = (servers.world.now, servers.world.jobs.ticket(self.job));
        let old = servers.world.jobs[self.job].first_read.found.expect("a refresh has found an entry");
        let claimed = Entry { expires: old.expires, claimed_until: until, ..Entry::default() };
        let (copy, keep_until) = (servers.copy_of(self.number), servers.pipeline.wanted_until(self.key, &claimed));
        let claim = Command::Claim { copy, expires: claimed.expires, until, keep_until };
        servers.world.recorder.cache_op();
        if let Some((_, takes)) = servers.store.send(now, self.key, claim, ticket) {
            servers.world.timers.push(CACHE_REPLY, now + takes, ticket);
        }
        when_resumed(|| ())
    }
}

impl<C: Store, E: Engine> Locking for Server<'_, C, E> {
    #[inline]
    fn lock_or_value(&self, polling: Polling, give_up_at: Time, has_tried: bool) -> impl Future<Output = Polled> {
        self.servers().begin_polling(self.job, &polling, give_up_at, has_tried);
        when_resumed(|| self.servers().world.jobs[self.job].lock.polled.expect("a poller is resumed with its result"))
    }
}

impl<C: Store, E: Engine> Waiting for Server<'_, C, E> {
    type Waiter = Ticket;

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
}

impl<C: Store, E: Engine> Warming for Server<'_, C, E> {
    fn round(&self) -> u64 {
        let (Owner::Warmer { event } | Owner::Restart { event }) = self.servers().world.jobs[self.job].owner else {
            unreachable!("only a warmer warms")
        };
        u64::from(self.number) << 32 | u64::from(event)
    }

    fn hottest_entries(&self, keys: usize) -> Box<dyn Iterator<Item = (Key, usize)>> {
        let (world, server) = (&self.servers().world, self.number as usize);
        if world.jobs[self.job].owner.is_warmer() {
            return world.keys.hottest_entries(keys, &world.setup);
        }
        Box::new(world.keys.hottest().take(keys.min(world.setup.own_capacity())).map(move |key| (key, server)))
    }

    async fn turn_to_absent(&self, key: Key, copy: usize) -> bool {
        let (known, takes_time) = {
            let servers = &mut *self.servers();
            if servers.has_cache_each && servers.fleet.has_crashed(copy as u32) {
                return false;
            }
            let (now, jobs) = (servers.world.now, &mut servers.world.jobs);
            (jobs[self.job].key, jobs[self.job].server) = (key, copy as u32);
            if servers.has_cache_each || jobs[self.job].owner.is_warmer() {
                (
                    servers.store.send(now, key, Command::Peek { copy }, jobs.ticket(self.job)).map(|(reply, _)| reply),
                    false,
                )
            } else {
                // A local tier is filled by reading through it.
                (servers.read_for(self.job, key, self.number), true)
            }
        };
        match known {
            Some(reply) if !takes_time => self.servers().servable(key, reply).is_none(),
            _ => self.on_reply(known, |servers, reply| servers.servable(key, reply)).await.is_none(),
        }
    }
}
