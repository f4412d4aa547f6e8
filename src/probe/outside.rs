//! The model's side of a probe: its attempts go to the system under test, and its queries come from the origin.

use super::Stage;
use super::cache::CacheRelay;
use super::client::Client;
use super::expiries::{Expiry, LEEWAY, Timing};
use super::news::{Clues, Ending, Fetched, News, Reply};
use super::sightings::Sightings;
use crate::metrics::{Blame, Cause, Found, Outcome, Source};
use crate::model::{Cores, Edge, JobId, Owner, Request, Router, RunError, ServerTimer, Service, Step, World};
use crate::realtime::{Post, WallClock};
use crate::scenario::{CacheFault, FailsAfter, KeyGroup, ServerFault};
use crate::strategy::{Answer, Served};
use crate::units::{Key, Time};
use rustc_hash::FxHashMap;
use std::{rc::Rc, time::Instant};
use tokio::task::AbortHandle;

enum Query {
    /// In the fake database.
    Held(JobId),
    /// With the real one, or being answered.
    PassedOn(Key),
}

pub struct Outside {
    pub world: World<Cores>,
    expiries: Vec<Expiry>,
    sightings: Sightings,
    stage: Rc<Stage>,
    client: Rc<Client>,
    cache: Option<Rc<CacheRelay>>,
    post: Post<News>,
    router: Router,
    attempts: FxHashMap<JobId, AbortHandle>,
    /// Under the origin's numbers for them.
    queries: FxHashMap<u64, Query>,
    held: FxHashMap<JobId, (u64, Reply)>,
}

/// A missing row may be turned away without a query, and a background group is not under test.
fn must_be_loaded_first(group: &KeyGroup) -> bool {
    !group.starts_cached() && !group.missing && !group.background
}

impl Outside {
    pub fn new(
        world: World<Cores>,
        stage: Rc<Stage>,
        client: Rc<Client>,
        cache: Option<Rc<CacheRelay>>,
        post: Post<News>,
    ) -> Self {
        let expiries = world.setup.fields.keys.iter().map(Expiry::new).collect();
        let router = Router::new(world.setup.fields.servers.routing, world.seed);
        let (sightings, attempts, queries, held) = Default::default();
        Self { world, expiries, sightings, stage, client, cache, post, router, attempts, queries, held }
    }

    /// Hangs up on the attempts that nobody waits for, and ends the cache's outages.
    pub fn end(self) -> (Vec<Expiry>, Sightings) {
        self.attempts.values().for_each(AbortHandle::abort);
        self.cache.inspect(|cache| cache.end_outages());
        (self.expiries, self.sightings)
    }

    pub fn receive(&mut self, news: News, clock: &WallClock) {
        match news {
            News::Answered { ticket, sent, result } => {
                if let Some(job) = self.world.jobs.redeem(ticket) {
                    self.world.jobs[job].started = clock.time_of(sent);
                    self.answered(job, result);
                }
            }
            News::Queried { number, clues, reply } => self.query(number, clues, reply),
            News::QueryOver { number, ending } => match self.queries.remove(&number) {
                Some(Query::Held(job)) => {
                    self.world.recorder.evidence.loads_cancelled += 1;
                    match ending {
                        Ending::Cancelled => self.world.cancel_query(job),
                        Ending::Answered | Ending::Failed => self.world.give_up_query(job),
                    }
                    self.sightings.query_ended(self.world.jobs[job].key);
                    self.world.jobs.end(job);
                    self.held.remove(&job);
                }
                Some(Query::PassedOn(key)) => self.query_over(key, ending != Ending::Answered),
                None => {}
            },
        }
    }

    fn group(&self, key: Key) -> &KeyGroup {
        self.stage.group(key)
    }

    /// From outside, one miss looks like another.
    fn source_of(&self, key: Key) -> Source {
        if self.group(key).is_cached() { Source::Absent } else { Source::Uncacheable }
    }

    fn answered(&mut self, job: JobId, result: Fetched) {
        let (key, has_timed_out) = (self.world.jobs[job].key, self.world.jobs[job].owner.request().is_none());
        // In an outage, a service may answer with a default of its own.
        let is_cold = must_be_loaded_first(self.group(key)) && !self.world.is_database_stopped();
        self.sightings.answered(key, result.is_ok() && is_cold);
        let served = result.as_ref().map(|&stale_by| Served { stale_by, ..Served::default() });
        self.world.end_attempt(job, served.or(Err(Blame::new(Cause::BadAnswer, key.group, self.source_of(key)))));
        match result {
            _ if has_timed_out => {}
            Ok(Time::ZERO) => {}
            Ok(_) => self.world.recorder.first_read(key, Found::Stale),
            Err(what) => *self.world.recorder.evidence.failures.entry(what).or_default() += 1,
        }
        self.attempts.remove(&job);
        self.world.jobs.end(job);
    }

    fn query(&mut self, number: u64, mut clues: Clues, reply: Reply) {
        self.world.recorder.evidence.logins_refused += u64::from(clues.named.is_empty() && clues.groups.is_empty());
        if let ([], &[group]) = (&clues.named[..], &clues.groups[..])
            && self.world.setup.fields.keys[group as usize].count.0 == 1
        {
            clues.named.extend(self.world.keys.with_rank(group as usize, 1));
        }
        let hottest = self.world.keys.with_rank(clues.groups.first().map_or(0, |&group| group as usize), 1);
        let (key, now) = (self.sightings.queried(clues).or(hottest).unwrap_or_default(), self.world.now());
        match self.expiry_of(key).map(|expiry| expiry.load_began(now)) {
            Some(Timing::Early) => self.world.recorder.coverage.refreshed_early(key, now),
            _ => self.world.recorder.coverage.found_unfresh(key, now - LEEWAY..=now),
        }
        let job = self.world.jobs.start(Owner::Server, key, 0, Step::Layer, now);
        self.world.jobs[job].load.source = self.source_of(key);
        self.queries.insert(number, Query::Held(job));
        self.held.insert(job, (number, reply));
        if let Err(error) = self.world.send_query(job) {
            self.query_ended(job, Err(error));
        }
    }

    fn query_over(&mut self, key: Key, has_failed: bool) {
        let (now, group) = (self.world.now(), self.group(key));
        let is_stored_for = (!has_failed && group.is_cached()).then_some(group.ttl);
        self.world.end_query_elsewhere(key);
        if has_failed {
            self.world.recorder.query_failed(key);
        }
        if let Some((expiry, ttl)) = self.expiry_of(key).zip(is_stored_for) {
            expiry.answered(now, ttl);
        }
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

    fn arrive(&mut self) {
        let request = self.world.next_request(|_| ());
        self.serve(request);
    }

    fn serve(&mut self, request: Request) {
        let (key, now, instance) = (request.key, self.world.now(), self.router.pick(self.client.instances.len()));
        if let Some(expiry) = self.expiry_of(key) {
            expiry.requested(now);
        }
        self.sightings.asked(key);
        let job = self.world.start_attempt(request, instance as u32, Step::Layer);
        self.world.jobs[job].load.source = self.source_of(key);
        if self.world.is_being_queried(key) {
            self.world.recorder.coverage.found_unfresh(key, request.began..=request.began);
        }
        let (client, stage, post) = (self.client.clone(), self.stage.clone(), self.post.clone());
        let ticket = self.world.jobs.ticket(job);
        let task = tokio::task::spawn_local(async move {
            let sent = Instant::now();
            let result = client.instances[instance].fetch(&stage, key, sent).await;
            post.send(Ok(News::Answered { ticket, sent, result }));
        });
        self.attempts.insert(job, task.abort_handle());
    }

    fn time_out(&mut self, job: JobId) {
        if self.world.time_out(job) {
            self.cancel(job);
        }
    }

    /// Dropping the task closes its connection, which is how HTTP/1.1 cancels.
    fn cancel(&mut self, job: JobId) {
        if let Some(task) = self.attempts.remove(&job) {
            task.abort();
        }
        self.sightings.answered(self.world.jobs[job].key, false);
        self.world.jobs.end(job);
    }

    fn query_ended(&mut self, job: JobId, answer: Answer) {
        let key = self.world.jobs[job].key;
        self.world.jobs.end(job);
        self.sightings.query_ended(key);
        let Some((number, reply)) = self.held.remove(&job) else { return };
        if answer.is_ok() {
            self.queries.insert(number, Query::PassedOn(key));
            self.world.go_on_elsewhere(key);
        } else {
            self.queries.remove(&number);
        }
        // The peer may have hung up just now.
        let _ = reply.send(answer.map(|_| key));
    }

    fn timer_fired(&mut self, _: ServerTimer) {
        unreachable!("the system under test keeps its own timers");
    }

    fn invalidate(&mut self, _: Key) {
        unreachable!("probe refuses invalidations");
    }

    fn strike_cache(&mut self, fault: CacheFault, Edge { is_start, event, .. }: Edge) {
        let cache = self.cache.as_ref().expect("probe refuses faults of a cache that it does not relay");
        match fault {
            CacheFault::Flush { .. } => cache.flush(),
            CacheFault::Outage { fails_after, .. } if is_start => {
                cache.begin_outage(event, fails_after != FailsAfter::Usual)
            }
            CacheFault::Outage { .. } => cache.end_outage(event),
        }
    }

    fn strike_servers(&mut self, _: ServerFault, _: Edge) {
        unreachable!("probe refuses faults of the servers");
    }

    fn outcome(&mut self) -> Result<Outcome, RunError> {
        self.world.finish()
    }
}
