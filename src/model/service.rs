//! What the clients talk to, and the step that hands it whatever is due.

use super::timers::{CACHE_REPLY, Deadline, Due, LOCK_TRY, POLL, Poller, QUERY_FAILURE};
use super::traffic::Extra;
use super::{Edge, Engine, JobId, Request, RunError, World};
use crate::metrics::{Blame, Cause, Outcome, Source};
use crate::scenario::{CacheFault, DatabaseFault, Effect, ServerFault};
use crate::strategy::{Answer, Error};
use crate::units::Key;
use itertools::Itertools;

/// herdsim's own servers, or a system under test. It owns the run's state.
///
/// No method has a default. What a back end cannot do it refuses before the run, and so may take as unreachable here.
pub trait Service {
    type Engine: Engine;

    fn world(&mut self) -> &mut World<Self::Engine>;
    /// Takes on the request that the clients send next.
    fn arrive(&mut self);
    /// Takes on one attempt, and sooner or later gives the world its result.
    fn serve(&mut self, request: Request);
    /// A job's client has waited for as long as it will. The service must call [`World::time_out`].
    fn time_out(&mut self, job: JobId);
    /// A job's client has had its result, and has closed its connection.
    fn cancel(&mut self, job: JobId);
    fn query_ended(&mut self, job: JobId, answer: Answer);
    fn timer_fired(&mut self, timer: ServerTimer);
    fn invalidate(&mut self, key: Key);
    fn strike_cache(&mut self, fault: CacheFault, edge: Edge);
    fn strike_servers(&mut self, fault: ServerFault, edge: Edge);
    fn outcome(&mut self) -> Result<Outcome, RunError>;
}

/// A timer that herdsim's own servers have set.
pub enum ServerTimer {
    CacheReplied(JobId),
    /// On this server.
    ThreadFreed(u32),
    PollerWoke(Poller),
    /// A poller's read has missed, and it tries the lock again.
    PollerMissed(Poller),
    /// A layer's wait has run out.
    WaitEnded(JobId),
    FallbackDue(JobId),
    RenewalDue(JobId),
}

/// Does the one thing that is due first.
#[inline]
pub fn step(service: &mut impl Service) {
    let world = service.world();
    if world.clients.next_arrival() < world.timers.next_time() { service.arrive() } else { _ = fire_timer(service) }
}

/// `None` if the timer no longer matters.
#[inline]
fn fire_timer(service: &mut impl Service) -> Option<()> {
    let world = service.world();
    match world.timers.next_due() {
        Due::QueryEnd => {
            let (job, value) = world.take_finished_query()?;
            service.query_ended(job, Ok(value.into()));
        }
        Due::CacheReply => {
            let ticket = world.timers.pop(CACHE_REPLY)?;
            match ticket.number_without_job() {
                None => world.jobs.redeem(ticket).map(|job| service.timer_fired(ServerTimer::CacheReplied(job)))?,
                Some(server) => service.timer_fired(ServerTimer::ThreadFreed(server)),
            }
        }
        Due::Poll => {
            let poller = world.timers.pop(POLL).filter(|poller| world.jobs.is_valid(poller.ticket))?;
            service.timer_fired(ServerTimer::PollerWoke(poller));
        }
        Due::LockTry => {
            let poller = world.timers.pop(LOCK_TRY).filter(|poller| world.jobs.is_valid(poller.ticket))?;
            service.timer_fired(ServerTimer::PollerMissed(poller));
        }
        Due::Retry => {
            let request = world.take_retry()?;
            service.serve(request);
        }
        Due::QueryFailure => {
            let job = world.timers.pop(QUERY_FAILURE).filter(|&ticket| world.jobs.is_valid(ticket))?.job();
            world.give_up_query(job);
            service.query_ended(job, Err(Error::DatabaseDown));
        }
        Due::HangEnd => world.end_hang()?,
        Due::Deadline => miss_deadline(service)?,
        Due::Extra => send_extra(service)?,
        Due::EventEdge => apply_edges(service),
    }
    Some(())
}

#[inline(never)]
fn miss_deadline(service: &mut impl Service) -> Option<()> {
    let world = service.world();
    let (kind, ticket) = world.timers.take_deadline(&world.jobs)?;
    match kind {
        Deadline::Client => service.time_out(ticket.job()),
        Deadline::Fallback => service.timer_fired(ServerTimer::FallbackDue(ticket.job())),
        Deadline::Renewal => service.timer_fired(ServerTimer::RenewalDue(ticket.job())),
        Deadline::Waiter => world.jobs.redeem(ticket).map(|job| service.timer_fired(ServerTimer::WaitEnded(job)))?,
        Deadline::Connection | Deadline::Query => {
            world.recorder.evidence.query_timeouts += 1;
            world.give_up_query(ticket.job());
            service.query_ended(
                ticket.job(),
                Err(if kind == Deadline::Query { Error::QueryTimedOut } else { Error::DatabaseFull }),
            );
        }
    }
    Some(())
}

#[inline(never)]
fn send_extra(service: &mut impl Service) -> Option<()> {
    let world = service.world();
    match world.events.take_extra()? {
        (_, Extra::Requests(event)) => send_extra_requests(service, event),
        (at, Extra::Invalidation(group)) => {
            let key = world.events.invalidated_key(group, at, &world.keys);
            service.invalidate(key);
        }
    }
    service.world().note_events();
    Some(())
}

fn send_extra_requests(service: &mut impl Service, event: usize) {
    for sent in 1u64.. {
        let world = service.world();
        if sent.is_multiple_of(4_096) && world.health().is_err() {
            return;
        }
        let Some((at, key)) = world.events.extra_request(event, &world.keys) else { return };
        let request = world.begin_request(at, key, None);
        service.serve(request);
    }
}

/// All the edges of one instant happen in one step, so that nothing comes between them.
#[cold]
fn apply_edges(service: &mut impl Service) {
    let (instant, mut failed) = (service.world().events.next_edge(), Vec::new());
    while let Some(edge) = service.world().events.take_edge(instant) {
        let (world, Edge { is_start, event, .. }) = (service.world(), edge);
        match world.setup.events[event].effect {
            Effect::Traffic(_) if is_start => send_extra_requests(service, event),
            Effect::Traffic(_) => {}
            Effect::HangUp(count) => hang_up(service, count),
            Effect::Cache(fault) => service.strike_cache(fault, edge),
            Effect::Servers(fault) => service.strike_servers(fault, edge),
            Effect::Database(DatabaseFault::Slowdown { factor }) => {
                world.slow_database(event, is_start.then_some(factor))
            }
            Effect::Database(DatabaseFault::Outage { latency, .. }) if is_start => {
                failed.extend(world.take_database_down(event, latency));
            }
            Effect::Database(DatabaseFault::Outage { .. }) => world.bring_database_back(event),
            Effect::Database(DatabaseFault::Hang { group, lasts }) if is_start => world.hang_next_query(group, lasts),
            Effect::Database(DatabaseFault::Hang { .. }) => {}
        }
    }
    service.world().note_events();
    for ticket in failed {
        if let Some(job) = service.world().jobs.redeem(ticket) {
            service.query_ended(job, Err(Error::DatabaseDown));
        }
    }
}

fn hang_up(service: &mut impl Service, count: usize) {
    let jobs = &service.world().jobs;
    let waiting = jobs.iter().filter(|(_, job)| job.owner.request().is_some());
    let longest = waiting.k_smallest_by_key(count, |(_, job)| job.serial).map(|(id, _)| jobs.lifelong_ticket(id));
    for ticket in longest.collect_vec() {
        let (world, job) = (service.world(), ticket.job());
        if world.jobs.lives_and(ticket, |job| job.owner.request().is_some()) {
            world.end_attempt(job, Err(Blame::new(Cause::HungUp, world.jobs[job].key.group, Source::Hit)));
            service.cancel(job);
        }
    }
}
