//! The model's side of a probe: its attempts go to the system under test, and its queries come from the origin.

use super::client::Client;
use super::expiries::Expiry;
use crate::metrics::{Cause, Source};
use crate::model::{Cores, JobId, Request, Service, Step, Ticket, World};
use crate::realtime::{Post, WallClock};
use crate::strategy::Answer;
use crate::units::{Key, Random, Stream};
use rustc_hash::FxHashMap;
use std::{rc::Rc, time::Instant};
use tokio::{sync::oneshot, task::AbortHandle};

pub enum News {
    /// An attempt that left herdsim at `sent` has its value, or what it got instead.
    Answered { ticket: Ticket, sent: Instant, result: Result<(), String> },
    /// The origin wants to know whether a query succeeds. `number` is its own for that query.
    Queried { number: u64, key: Key, succeeded: oneshot::Sender<bool> },
    /// The origin's peer has gone.
    HungUp { number: u64 },
}

pub struct Outside {
    pub world: World<Cores>,
    pub expiries: Vec<Expiry>,
    client: Rc<Client>,
    post: Post<News>,
    routing: Random,
    attempts: FxHashMap<JobId, AbortHandle>,
    queries: FxHashMap<JobId, (u64, oneshot::Sender<bool>)>,
    job_of_query: FxHashMap<u64, JobId>,
}

impl Outside {
    pub fn new(world: World<Cores>, client: Rc<Client>, post: Post<News>) -> Self {
        let expiries = world.setup.fields.keys.iter().map(Expiry::new).collect();
        let (routing, (attempts, queries, job_of_query)) =
            (Random::new(world.seed, Stream::Routing), Default::default());
        Self { world, expiries, client, post, routing, attempts, queries, job_of_query }
    }

    pub fn receive(&mut self, news: News, clock: &WallClock) {
        match news {
            News::Answered { ticket, sent, result } => {
                let Some(job) = self.world.jobs.redeem(ticket) else { return };
                if let Err(what) = &result {
                    *self.world.recorder.evidence.failures.entry(what.clone()).or_default() += 1;
                }
                self.world.jobs[job].started = clock.time_of(sent);
                self.world.end_attempt(job, result.err().map(|_| Cause::BadAnswer));
                self.attempts.remove(&job);
                self.world.jobs.end(job);
            }
            News::Queried { number, key, succeeded } => self.query(number, key, succeeded),
            News::HungUp { number } => {
                if let Some(&job) = self.job_of_query.get(&number) {
                    self.world.recorder.evidence.loads_cancelled += 1;
                    self.world.give_up_query(job);
                    self.end_query(job);
                }
            }
        }
    }

    fn query(&mut self, number: u64, key: Key, succeeded: oneshot::Sender<bool>) {
        let now = self.world.now();
        if let Some(expiry) = self.expiry_of(key) {
            expiry.load_began(now);
        }
        let job = self.world.jobs.start(key, 0, Step::Layer, now, None);
        if !self.world.setup.fields.keys[key.group as usize].is_cached() {
            self.world.jobs[job].source = Source::Uncacheable;
        }
        self.queries.insert(job, (number, succeeded));
        self.job_of_query.insert(number, job);
        if let Err(error) = self.world.send_query(job) {
            self.query_ended(job, Err(error));
        }
    }

    fn end_query(&mut self, job: JobId) -> Option<oneshot::Sender<bool>> {
        self.world.jobs.end(job);
        let (number, succeeded) = self.queries.remove(&job)?;
        self.job_of_query.remove(&number);
        Some(succeeded)
    }

    /// Only each group's hottest key is watched.
    fn expiry_of(&mut self, key: Key) -> Option<&mut Expiry> {
        (self.world.keys.rank(key) == 1).then(|| &mut self.expiries[key.group as usize])
    }
}

impl Service for Outside {
    type Engine = Cores;

    fn world(&mut self) -> &mut World<Cores> {
        &mut self.world
    }

    fn serve(&mut self, request: Request) {
        let (key, now, instance) = (request.key, self.world.now(), self.routing.below(self.client.instances()));
        if let Some(expiry) = self.expiry_of(key) {
            expiry.requested(now);
        }
        let job = self.world.start_attempt(request, instance as u32, Step::Layer);
        let (client, post, ticket) = (self.client.clone(), self.post.clone(), self.world.jobs.ticket(job));
        let task = tokio::task::spawn_local(async move {
            let sent = Instant::now();
            let result = client.fetch(instance, key).await;
            post.send(Ok(News::Answered { ticket, sent, result }));
        });
        self.attempts.insert(job, task.abort_handle());
    }

    /// Dropping the task closes its connection, which is how HTTP/1.1 cancels.
    fn cancel(&mut self, job: JobId) {
        if let Some(task) = self.attempts.remove(&job) {
            task.abort();
        }
        self.world.jobs.end(job);
    }

    fn query_ended(&mut self, job: JobId, answer: Answer) {
        let (key, now) = (self.world.jobs[job].key, self.world.now());
        let ttl = self.world.setup.fields.keys[key.group as usize].ttl;
        if let Some(expiry) = self.expiry_of(key).filter(|_| answer.is_ok()) {
            expiry.answered(now, ttl);
        }
        if let Some(succeeded) = self.end_query(job) {
            // The peer may have hung up just now.
            let _ = succeeded.send(answer.is_ok());
        }
    }
}
