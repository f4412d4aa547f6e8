//! One task's view of its server. It counts what the strategy does, so that no strategy counts for itself.

use super::Servers;
use crate::metrics::Evidence;
use crate::model::{JobId, Stage, Store};
use crate::strategy::{Answer, Cache, Database, Entry, Host, Lock, Pipeline, Runtime, Token};
use crate::units::{Key, Time};
use std::{cell::Cell, rc::Rc};

pub struct Server<C: Store> {
    servers: Rc<Servers<C>>,
    number: u32,
    /// The warmer writes to a server's copy, but does not die with it.
    is_warmer: bool,
    /// When the lock that this task holds expires; [`Time::NEVER`] if it holds none.
    lock_expires: Cell<Time>,
}

impl<C: Store> Server<C> {
    pub fn new(servers: Rc<Servers<C>>, number: u32) -> Self {
        Self { servers, number, is_warmer: false, lock_expires: Cell::new(Time::NEVER) }
    }

    pub fn warmer(servers: Rc<Servers<C>>, copy: usize) -> Self {
        let mut server = Self::new(servers, copy as u32);
        server.is_warmer = true;
        server
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.servers.pipeline
    }

    pub fn answer(&self, job: JobId, answer: Answer) {
        self.servers.end(job, Some(answer));
    }

    #[inline]
    fn stage(&self) -> &Stage {
        &self.servers.world.stage
    }

    #[inline]
    fn note(&self, note: impl FnOnce(&mut Evidence)) {
        note(&mut self.stage().recorder.borrow_mut().evidence);
    }

    /// The store, for one counted operation.
    #[inline]
    fn cache_op(&self) -> &C {
        self.stage().recorder.borrow_mut().cache_op(self.now());
        &self.servers.store
    }
}

impl<C: Store> Drop for Server<C> {
    fn drop(&mut self) {
        if self.lock_expires.get() != Time::NEVER {
            self.note(|evidence| evidence.locks_orphaned += 1);
        }
    }
}

impl<C: Store> Host for Server<C> {
    fn server(&self) -> u32 {
        self.number
    }
}

impl<C: Store> Runtime for Server<C> {
    #[inline]
    fn now(&self) -> Time {
        self.stage().now()
    }

    #[inline(always)]
    fn sleep(&self, span: Time) -> impl Future<Output = ()> {
        self.stage().executor.sleep(span)
    }

    fn within<T>(&self, limit: Time, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        self.stage().executor.within(limit, work)
    }
}

impl<C: Store> Cache for Server<C> {
    #[inline(always)]
    fn read(&self, key: Key) -> impl Future<Output = Option<Time>> {
        let sent = self.now();
        self.cache_op().read(self.servers.copy_of(self.number), key, move |entry| {
            entry.filter(|entry| sent < self.pipeline().served_until(key, entry)).map(|entry| entry.expires)
        })
    }

    fn write(&self, key: Key, entry: Entry) -> impl Future<Output = ()> {
        let servers = &self.servers;
        self.cache_op().write(servers.copy_of(self.number), key, entry, servers.pipeline.served_until(key, &entry))
    }

    #[inline(always)]
    fn try_lock(&self, key: Key, ttl: Time) -> impl Future<Output = Lock> {
        let expires = self.now() + ttl;
        self.cache_op().try_lock(key, Token(self.servers.next_number()), ttl, move |lock| match lock {
            Lock::Won(_) => self.lock_expires.set(expires),
            Lock::Taken => self.note(|evidence| evidence.locks_lost += 1),
            Lock::Unavailable => {}
        })
    }

    fn release(&self, key: Key, owner: Option<Token>) -> impl Future<Output = ()> {
        self.lock_expires.set(Time::NEVER);
        self.cache_op().release(key, owner)
    }
}

impl<C: Store> Database for Server<C> {
    async fn query(&self, key: Key) -> Answer {
        let answer = self.servers.world.database.query(key, (!self.is_warmer).then_some(self.number)).await;
        if self.lock_expires.get() < self.now() {
            self.note(|evidence| evidence.locks_outlived += 1);
        }
        answer
    }
}
