//! The database as its callers see it: a pool of connections with a queue in front.
//!
//! It owns its queries. A caller that gives up takes a waiting query with it, but a running one runs on.

use super::cores::Cores;
use super::stage::{QueryId, Signal, Stage};
use crate::executor::{DeadlineId, TaskId};
use crate::strategy::{Answer, Failed};
use crate::units::{Key, Random, Stream, Time};
use dlv_list::{Index, VecList};
use futures_util::future::LocalBoxFuture;
use itertools::Itertools;
use slotmap::SlotMap;
use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::task::Poll;

/// A real database, which takes the place of the fake cores behind the pool.
pub trait Remote {
    /// Runs one query on a free connection. `work` is how long the scenario says that it takes.
    fn run(self: Rc<Self>, key: Key, work: Time) -> LocalBoxFuture<'static, Answer>;
}

struct Query {
    key: Key,
    serial: u64,
    work: Time,
    place: Place,
    caller: Caller,
    wait_deadline: Option<DeadlineId>,
    result_deadline: Option<DeadlineId>,
}

#[derive(Clone, Copy)]
enum Place {
    Waiting(Index<QueryId>),
    Running,
    Left,
}

#[derive(Clone, Copy)]
enum Caller {
    Waiting { task: TaskId, server: Option<u32> },
    Answered(Answer),
    Gone,
}

struct Pool {
    queries: SlotMap<QueryId, Query>,
    waiting: VecList<QueryId>,
    running: usize,
    cores: Cores,
    load_by_key: Vec<u32>,
    outages: u32,
    sent: u64,
    random: Random,
}

pub struct Database {
    stage: Rc<Stage>,
    remote: Option<Rc<dyn Remote>>,
    pool: RefCell<Pool>,
}

impl Database {
    pub fn new(stage: Rc<Stage>, remote: Option<Rc<dyn Remote>>) -> Self {
        let pool = Pool {
            queries: SlotMap::default(),
            waiting: VecList::new(),
            running: 0,
            cores: Cores::new(stage.scenario.fields.database.cores.get()),
            load_by_key: vec![0; stage.scenario.key_count()],
            outages: 0,
            sent: 0,
            random: stage.random(Stream::Queries),
        };
        Self { stage, remote, pool: pool.into() }
    }

    /// Queries waiting or running.
    pub fn load(&self) -> usize {
        let pool = self.pool.borrow();
        pool.waiting.len() + pool.running
    }

    /// Sends a query from the current task. Dropping the future gives the query up.
    pub async fn query(self: &Rc<Self>, key: Key, server: Option<u32>) -> Answer {
        let ticket = Ticket { database: self, query: self.send(key, server)? };
        std::future::poll_fn(|_| match self.pool.borrow().queries[ticket.query].caller {
            Caller::Answered(answer) => Poll::Ready(answer),
            _ => Poll::Pending,
        })
        .await
    }

    #[inline(always)]
    fn send(self: &Rc<Self>, key: Key, server: Option<u32>) -> Result<QueryId, Failed> {
        let Stage { scenario, executor, recorder, .. } = &*self.stage;
        let (settings, mut pool) = (&scenario.fields.database, self.pool.borrow_mut());
        let must_wait = pool.running >= settings.connections.get();
        {
            let (mut recorder, same_key) = (recorder.borrow_mut(), pool.load_by_key[key.id as usize]);
            recorder.query_sent(executor.now(), key);
            recorder.db_duplicates += u64::from(same_key > 0);
            if pool.outages > 0 || (must_wait && pool.waiting.len() >= settings.queue.get()) {
                recorder.db_failed += 1;
                return Err(Failed);
            }
            recorder.evidence.peak_key_load = recorder.evidence.peak_key_load.max(u64::from(same_key) + 1);
        }
        pool.load_by_key[key.id as usize] += 1;
        pool.sent += 1;
        let (serial, work) = (pool.sent, scenario.fields.keys[key.group as usize].query.draw(&mut pool.random));
        let caller = Caller::Waiting { task: executor.current_task(), server };
        let id = pool.queries.insert(Query {
            key,
            serial,
            work,
            place: Place::Running,
            caller,
            wait_deadline: None,
            result_deadline: None,
        });
        let deadline = |limit| executor.deadline_after(limit, Signal::QueryDeadline(id));
        if must_wait {
            pool.queries[id].place = Place::Waiting(pool.waiting.push_back(id));
            pool.queries[id].wait_deadline = settings.wait.0.map(deadline);
        } else {
            self.start(&mut pool, id);
        }
        if let Some(timeout) = settings.timeout.0 {
            pool.queries[id].result_deadline = Some(deadline(timeout));
        }
        self.settle(pool);
        Ok(id)
    }

    fn start(self: &Rc<Self>, pool: &mut Pool, id: QueryId) {
        let query = &mut pool.queries[id];
        query.place = Place::Running;
        self.stage.executor.cancel(query.wait_deadline.take());
        pool.running += 1;
        match &self.remote {
            None => pool.cores.start(self.stage.now(), id, query.work),
            Some(remote) => {
                let (database, result) = (self.clone(), remote.clone().run(query.key, query.work));
                self.stage.executor.spawn(async move {
                    let answer = result.await;
                    let mut pool = database.pool.borrow_mut();
                    database.finish(&mut pool, id, answer);
                    database.settle(pool);
                });
            }
        }
    }

    pub fn finish_due(self: &Rc<Self>) {
        let mut pool = self.pool.borrow_mut();
        while let Some(id) = pool.cores.take_finished(self.stage.now()) {
            self.finish(&mut pool, id, Ok(()));
        }
        self.settle(pool);
    }

    fn finish(self: &Rc<Self>, pool: &mut Pool, id: QueryId, answer: Answer) {
        self.answer(pool, id, answer);
        pool.remove(id);
        if let Some(next) = pool.waiting.pop_front() {
            self.start(pool, next);
        }
    }

    /// The query's `wait` or `timeout` has passed.
    pub fn expire(&self, id: QueryId) {
        self.stage.recorder.borrow_mut().evidence.query_timeouts += 1;
        self.give_up(id);
    }

    fn give_up(&self, id: QueryId) {
        let mut pool = self.pool.borrow_mut();
        self.answer(&mut pool, id, Err(Failed));
        if let Place::Waiting(_) = pool.queries[id].place {
            pool.remove(id);
            self.settle(pool);
        }
    }

    /// Does nothing if the caller has had its answer.
    fn answer(&self, pool: &mut Pool, id: QueryId, answer: Answer) {
        let query = &mut pool.queries[id];
        let Caller::Waiting { task, .. } = query.caller else { return };
        query.caller = Caller::Answered(answer);
        self.stage.executor.wake(task);
        self.stage.executor.cancel(query.wait_deadline);
        self.stage.executor.cancel(query.result_deadline);
        self.stage.recorder.borrow_mut().db_failed += u64::from(answer.is_err());
    }

    /// Ends every change to the pool: records the load, and moves the timer to the next query's end.
    fn settle(&self, pool: RefMut<Pool>) {
        let mut recorder = self.stage.recorder.borrow_mut();
        let saturated = !pool.waiting.is_empty() || pool.cores.are_oversubscribed();
        recorder.db_load(self.stage.now(), pool.waiting.len() + pool.running, saturated);
        recorder.evidence.peak_running = recorder.evidence.peak_running.max(pool.running as u64);
        self.stage.executor.set_alarm(pool.cores.next_finish(), Signal::QueryFinished);
    }

    pub fn slow_down(&self, event: usize, factor: Option<f64>) {
        let mut pool = self.pool.borrow_mut();
        pool.cores.slow_down(self.stage.now(), event, factor);
        self.settle(pool);
    }

    pub fn go_down(&self) {
        let mut pool = self.pool.borrow_mut();
        pool.outages += 1;
        pool.cores.clear();
        let present = pool.queries.iter().filter(|(_, query)| !matches!(query.place, Place::Left));
        for (_, id) in present.map(|(id, query)| (query.serial, id)).sorted() {
            self.answer(&mut pool, id, Err(Failed));
            pool.remove(id);
        }
        self.settle(pool);
    }

    pub fn come_back(&self) {
        self.pool.borrow_mut().outages -= 1;
    }

    /// The servers that are waiting for a query, the one with the oldest first.
    pub fn waiting_servers(&self) -> Vec<u32> {
        let waiting = |query: &Query| match query.caller {
            Caller::Waiting { server, .. } => Some((query.serial, server?)),
            _ => None,
        };
        self.pool.borrow().queries.values().filter_map(waiting).sorted().map(|(_, server)| server).unique().collect()
    }
}

impl Pool {
    /// Takes a query out of the queue or off its connection. Its record stays until its caller has gone.
    fn remove(&mut self, id: QueryId) {
        let query = &mut self.queries[id];
        match std::mem::replace(&mut query.place, Place::Left) {
            Place::Waiting(place) => drop(self.waiting.remove(place)),
            Place::Running => self.running -= 1,
            Place::Left => return,
        }
        self.load_by_key[query.key.id as usize] -= 1;
        if let Caller::Gone = query.caller {
            self.queries.remove(id);
        }
    }
}

/// A caller's hold on its query.
struct Ticket<'a> {
    database: &'a Database,
    query: QueryId,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if matches!(self.database.pool.borrow().queries[self.query].caller, Caller::Waiting { .. }) {
            self.database.give_up(self.query);
        }
        let queries = &mut self.database.pool.borrow_mut().queries;
        match queries[self.query].place {
            Place::Left => drop(queries.remove(self.query)),
            _ => queries[self.query].caller = Caller::Gone,
        }
    }
}
