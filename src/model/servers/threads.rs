//! Each server's threads: who has them, who waits for one, and what their holders are waiting for.

use super::Servers;
use crate::metrics::Blame;
use crate::model::{Engine, JobId, Store, Ticket};
use crate::units::Time;
use std::collections::VecDeque;

/// A queue is put down to loads if they had this share of the threads' time, and otherwise to first reads.
const HELD_BY_LOADS: f64 = 1.0 / 3.0;
/// How often the holders are looked at, in the time that a request takes to go bad.
const SURVEYS: i64 = 8;

pub struct Threads {
    /// For each server. It is empty if they are unlimited.
    pools: Vec<ThreadPool>,
    each: usize,
}

#[derive(Default)]
struct ThreadPool {
    busy: usize,
    /// With void tickets for those that were cancelled.
    queue: VecDeque<Ticket>,
    /// The lifelong tickets of the holders that have begun a load, oldest first, and of some that have ended.
    loading: Vec<Ticket>,
    survey: Survey,
}

/// What is known of the holders since the queue formed. Times are in nanoseconds, summed over threads.
#[derive(Default)]
struct Survey {
    since: Time,
    next: Time,
    ended_loads: f64,
    is_held_by_loads: bool,
    /// The blame of a typical load when the open ones were at their oldest, and their ages then.
    blame: Option<Blame>,
    ages: f64,
}

impl Threads {
    pub fn new(servers: usize, each: usize) -> Self {
        let pools = std::iter::repeat_with(ThreadPool::default).take(if each == usize::MAX { 0 } else { servers });
        Self { pools: pools.collect(), each }
    }

    #[inline]
    pub fn are_limited(&self) -> bool {
        !self.pools.is_empty()
    }

    #[inline]
    pub fn has_free(&self, server: u32) -> bool {
        self.pools.get(server as usize).is_none_or(|pool| pool.busy < self.each)
    }

    #[inline]
    pub fn take(&mut self, server: u32) {
        if let Some(pool) = self.pools.get_mut(server as usize) {
            pool.busy += 1;
        }
    }

    /// For a server that has crashed.
    pub fn reset(&mut self, server: u32) {
        if let Some(pool) = self.pools.get_mut(server as usize) {
            *pool = ThreadPool::default();
        }
    }
}

impl<C: Store, E: Engine> Servers<C, E> {
    #[inline(never)]
    pub(super) fn wait_for_thread(&mut self, id: JobId) {
        let (now, key, server) = (self.world.now, self.world.jobs[id].key, self.world.jobs[id].server);
        self.world.jobs[id].thread_wait.would_have_hit = self.store.has_fresh(now, key, self.copy_of(server));
        let (pool, jobs) = (&mut self.threads.pools[server as usize], &self.world.jobs);
        if pool.queue.is_empty() {
            pool.survey =
                Survey { since: now, next: now + Time(self.world.leaders.limit.0 / SURVEYS), ..Survey::default() };
        }
        // The oldest are cancelled first, so this keeps void tickets from piling up.
        while pool.queue.pop_front_if(|first| !jobs.is_valid(*first)).is_some() {}
        pool.queue.push_back(jobs.ticket(id));
    }

    /// The job, which has a thread, begins a load.
    #[inline]
    pub(super) fn block_thread(&mut self, id: JobId) {
        let jobs = &self.world.jobs;
        if let Some(pool) = self.threads.pools.get_mut(jobs[id].server as usize) {
            if pool.loading.len() / 2 > self.threads.each + 8 {
                pool.loading.retain(|&ticket| jobs.lives_and(ticket, |job| job.owner.needs_thread()));
            }
            pool.loading.push(jobs.lifelong_ticket(id));
        }
    }

    /// Call it while the job still has its thread, and then [`Self::pass_thread_on`].
    #[inline]
    pub(super) fn prepare_to_free_thread(&mut self, id: JobId) {
        let job = &self.world.jobs[id];
        let (server, load_began) = (job.server, job.load.began);
        if let Some(began) = load_began
            && self.threads.pools.get(server as usize).is_some_and(|pool| !pool.queue.is_empty())
        {
            self.holders_of(server);
            let survey = &mut self.threads.pools[server as usize].survey;
            survey.ended_loads += (self.world.now - began.max(survey.since)).as_nanos();
        }
    }

    /// Frees a thread, or gives it to the job that has waited longest.
    #[inline]
    pub(super) fn pass_thread_on(&mut self, server: u32) {
        if self.threads.are_limited() {
            self.hand_thread_over(server);
        }
    }

    fn hand_thread_over(&mut self, server: u32) {
        let (pool, jobs) = (&mut self.threads.pools[server as usize], &mut self.world.jobs);
        let Some(next) = std::iter::from_fn(|| pool.queue.pop_front()).find_map(|ticket| jobs.redeem(ticket)) else {
            return pool.busy -= 1;
        };
        // In a long queue, the one behind it has left the processor's cache.
        if let Some(behind) = pool.queue.front() {
            jobs.prefetch(behind.job());
        }
        self.world.jobs[next].thread_wait.holders = self.holders_of(server);
        self.read_after_waiting(next);
    }

    /// What the holders of a server's threads have been waiting for; `None` if mostly their first reads.
    #[inline]
    pub(super) fn holders_of(&mut self, server: u32) -> Option<Blame> {
        if self.world.now >= self.threads.pools[server as usize].survey.next {
            self.survey_threads(server);
        }
        let survey = &self.threads.pools[server as usize].survey;
        survey.blame.filter(|_| survey.is_held_by_loads)
    }

    #[inline(never)]
    fn survey_threads(&mut self, server: u32) {
        let (world, ThreadPool { loading, survey, .. }) = (&self.world, &mut self.threads.pools[server as usize]);
        survey.next = world.now + Time(world.leaders.limit.0 / SURVEYS);
        loading.retain(|&ticket| world.jobs.lives_and(ticket, |job| job.owner.needs_thread()));
        let began = loading.iter().filter_map(|ticket| world.jobs[ticket.job()].load.began);
        let ages: f64 = began.map(|began| (world.now - began.max(survey.since)).as_nanos()).sum();
        let all = (world.now - survey.since).as_nanos() * self.threads.each as f64;
        survey.is_held_by_loads = survey.ended_loads + ages >= HELD_BY_LOADS * all;
        if let Some(median) = loading.get(loading.len() / 2).filter(|_| 2.0 * ages >= survey.ages) {
            (survey.blame, survey.ages) = (Some(world.blame_work(&world.jobs[median.job()])), ages.max(survey.ages));
        }
    }
}
