//! One job's view of its server. It counts what a technique does, so that no technique counts for itself.

use super::Servers;
use crate::executor::suspend;
use crate::metrics::Source;
use crate::model::timers::Deadline;
use crate::model::{Command, Engine, Job, JobId, Reply, Store, Ticket};
use crate::strategy::{Answer, Entry, Host, Polled, Polling, Purpose, Token, Value};
use crate::units::{Key, Time};
use std::cell::{RefCell, RefMut};

pub struct Server<'a, C, E> {
    servers: &'a RefCell<Servers<C, E>>,
    job: JobId,
    // A task that is being dropped still needs these, and by then its job has gone.
    key: Key,
    number: u32,
}

impl<'a, C: Store, E: Engine> Server<'a, C, E> {
    pub fn new(servers: &'a RefCell<Servers<C, E>>, id: JobId, job: &Job) -> Self {
        Self { servers, job: id, key: job.key, number: job.server }
    }

    #[inline]
    fn servers(&self) -> RefMut<'a, Servers<C, E>> {
        self.servers.borrow_mut()
    }

    /// Sends a command, and gives what `read` makes of the reply. That runs as soon as the reply is known, so that a
    /// waiting task holds no more than its result.
    #[inline(always)]
    fn call<T: Copy>(
        &self,
        command: Command,
        read: impl Fn(&mut Servers<C, E>, Reply) -> T,
    ) -> impl Future<Output = T> {
        let mut servers = self.servers();
        let known = servers.send_to_cache(self.job, self.key, command).map(|reply| read(&mut servers, reply));
        async move {
            suspend().await;
            known.unwrap_or_else(|| self.read_late_reply(read))
        }
    }

    #[cold]
    fn read_late_reply<T>(&self, read: impl Fn(&mut Servers<C, E>, Reply) -> T) -> T {
        let mut servers = self.servers();
        let reply = servers.late_reply.take().expect("a task is resumed with the reply that it awaits");
        read(&mut servers, reply)
    }
}

impl<C: Store, E: Engine> Servers<C, E> {
    #[inline]
    pub(super) fn servable(&self, key: Key, reply: Reply) -> Option<Entry> {
        let Reply::Found(entry) = reply else { return None };
        (self.world.now < self.pipeline.served_until(key, &entry)).then_some(entry)
    }
}

impl<C: Store, E: Engine> Host for Server<'_, C, E> {
    type Waiter = Ticket;

    #[inline]
    fn now(&self) -> Time {
        self.servers().world.now
    }

    #[inline]
    fn local_key(&self) -> (u32, u32) {
        (self.number, self.key.id)
    }

    #[inline]
    fn purpose(&self) -> Purpose {
        self.servers().world.jobs[self.job].purpose
    }

    #[inline]
    fn first_read(&self) -> Option<(Time, Value)> {
        self.servers().world.jobs[self.job].first_read
    }

    async fn load(&self) -> Answer {
        self.servers().descend(self.job);
        suspend().await;
        self.servers().answer.expect("a load is resumed with its answer")
    }

    fn load_past_guards(&self) -> impl Future<Output = Answer> {
        let servers = &mut *self.servers();
        let job = &mut servers.world.jobs[self.job];
        job.ahead &= !servers.routes.guards;
        job.source = job.source.unless_uncacheable(Source::GaveUp);
        self.load()
    }

    #[inline]
    fn read(&self) -> impl Future<Output = Option<Entry>> {
        let copy = self.servers().copy_of(self.number);
        self.call(Command::Read { copy }, |servers, reply| servers.servable(self.key, reply))
    }

    #[inline]
    fn lock_or_value(&self, polling: Polling, give_up_at: Time) -> impl Future<Output = Polled> {
        self.servers().begin_polling(self.job, &polling, give_up_at);
        async {
            suspend().await;
            self.servers().world.jobs[self.job].polled.expect("a poller is resumed with its result")
        }
    }

    fn release(&self, owner: Option<Token>) -> impl Future<Output = ()> {
        let held_until = self.servers().world.jobs[self.job].lock_expires.take();
        self.call(Command::Release { owner }, move |Servers { world, .. }, reply| {
            if let (Reply::Failed, Some(expires)) = (reply, held_until) {
                world.recorder.evidence.releases_lost += 1;
                world.stuck_locks.insert(self.key.id, expires);
            }
        })
    }

    #[inline]
    fn waiter(&self) -> Ticket {
        self.servers().world.jobs.ticket(self.job)
    }

    async fn wait(&self, limit: Time) -> Option<Answer> {
        {
            let world = &mut self.servers().world;
            world.timers.set_deadline(Deadline::Waiter, world.now + limit, world.jobs.ticket(self.job), &world.jobs);
        }
        suspend().await;
        self.servers().answer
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
        world.keys.hottest_entries(keys, world.setup.copies())
    }

    async fn turn_to_absent(&self, key: Key, copy: usize) -> bool {
        let known = {
            let servers = &mut *self.servers();
            if servers.has_cache_each && !servers.fleet.is_up(copy as u32) {
                return false;
            }
            let (now, jobs) = (servers.world.now, &mut servers.world.jobs);
            (jobs[self.job].key, jobs[self.job].server) = (key, copy as u32);
            servers.store.send(now, key, Command::Peek { copy }, jobs.ticket(self.job))
        };
        let Some((reply, _)) = known else {
            suspend().await;
            return self.read_late_reply(|servers, reply| servers.servable(key, reply).is_none());
        };
        self.servers().servable(key, reply).is_none()
    }
}
