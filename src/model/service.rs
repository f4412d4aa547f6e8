//! What the clients talk to, and the step that hands it whatever is due.

use super::timers::{Deadline, Due, Poller, Recipient};
use super::traffic::Extra;
use super::{Edge, Engine, JobId, Request, RunError, World};
use crate::metrics::Outcome;
use crate::scenario::{Effect, OnTimeout};
use crate::strategy::{Answer, Error};
use crate::units::Key;

/// herdsim's own servers, or a system under test. It owns the run's state.
pub trait Service {
    type Engine: Engine;

    fn world(&mut self) -> &mut World<Self::Engine>;
    /// Takes on one attempt, and sooner or later gives the world its result.
    fn serve(&mut self, request: Request);
    /// A job's client has timed out, and cancels.
    fn cancel(&mut self, job: JobId);
    fn query_ended(&mut self, job: JobId, answer: Answer);

    /// Takes on the request that the clients send next.
    fn arrive(&mut self) {
        let request = self.world().next_request(|_| ());
        self.serve(request);
    }

    fn outcome(&mut self) -> Result<Outcome, RunError> {
        self.world().finish()
    }

    // The rest never happen to a system that runs its own servers and cache.
    fn cache_replied(&mut self, _job: JobId) {}
    fn thread_freed(&mut self, _server: u32) {}
    fn poller_woke(&mut self, _poller: Poller) {}
    fn poller_missed(&mut self, _poller: Poller) {}
    /// A layer's wait has run out.
    fn wait_ended(&mut self, _job: JobId) {}
    fn fallback_due(&mut self, _job: JobId) {}
    fn renewal_due(&mut self, _job: JobId) {}
    fn invalidate(&mut self, _key: Key) {}
    fn apply_event(&mut self, _event: usize, _batch: usize, _edge: Edge) {}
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
            service.query_ended(job, Ok(value));
        }
        Due::CacheReply => match world.timers.take_reply()? {
            Recipient::Job(ticket) => world.jobs.redeem(ticket).map(|job| service.cache_replied(job))?,
            Recipient::Server(server) => service.thread_freed(server),
        },
        Due::Poll => {
            let poller = world.timers.take_poll().filter(|poller| world.jobs.is_valid(poller.ticket))?;
            service.poller_woke(poller);
        }
        Due::LockTry => {
            let poller = world.timers.take_lock_try().filter(|poller| world.jobs.is_valid(poller.ticket))?;
            service.poller_missed(poller);
        }
        Due::Retry => {
            let request = world.take_retry()?;
            service.serve(request);
        }
        Due::QueryFailure => {
            let job = world.timers.take_query_failure().filter(|&ticket| world.jobs.is_valid(ticket))?.job();
            world.give_up_query(job);
            service.query_ended(job, Err(Error::DatabaseDown));
        }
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
        Deadline::Client => {
            world.time_out(ticket.job());
            if world.setup.fields.clients.on_timeout == OnTimeout::Cancel {
                service.cancel(ticket.job());
            }
        }
        Deadline::Fallback => service.fallback_due(ticket.job()),
        Deadline::Renewal => service.renewal_due(ticket.job()),
        Deadline::Waiter => world.jobs.redeem(ticket).map(|job| service.wait_ended(job))?,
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
    while let Some((edge, event, batch)) = service.world().events.take_edge(instant) {
        let world = service.world();
        match (world.setup.events[event].effect, edge) {
            (Effect::Burst { .. } | Effect::Surge { .. }, Edge::Start) => send_extra_requests(service, event),
            (Effect::DbSlowdown { factor }, _) => world.slow_database(event, (edge == Edge::Start).then_some(factor)),
            (Effect::DbOutage { latency }, Edge::Start) => failed.extend(world.take_database_down(event, latency)),
            (Effect::DbOutage { .. }, Edge::End) => world.bring_database_back(event),
            _ => service.apply_event(event, batch, edge),
        }
    }
    service.world().note_events();
    for ticket in failed {
        if let Some(job) = service.world().jobs.redeem(ticket) {
            service.query_ended(job, Err(Error::DatabaseDown));
        }
    }
}
