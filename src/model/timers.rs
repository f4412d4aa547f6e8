//! What is due next.

use super::jobs::Jobs;
use super::{Query, Request, Step, Ticket};
use crate::executor::TimeQueue;
use crate::units::{Key, Time};
use enum_map::{Enum, EnumMap};

/// At one instant, things happen in this order, and the clients' arrivals after them all. Deadlines come last so
/// that a result which arrives exactly at one is in time.
#[derive(Clone, Copy, Enum)]
pub enum Due {
    EventEdge,
    QueryEnd,
    QueryFailure,
    HangEnd,
    Poll,
    Retry,
    LockTry,
    CacheReply,
    Extra,
    Deadline,
}

/// A kind of timer that carries a `T`.
pub struct Timer<T> {
    due: Due,
    queue: fn(&mut Timers) -> &mut TimeQueue<T>,
}

pub const QUERY_FAILURE: Timer<Ticket> = Timer { due: Due::QueryFailure, queue: |timers| &mut timers.query_failures };
/// With the work that the query then has to do.
pub const HANG_END: Timer<(Query, Time)> = Timer { due: Due::HangEnd, queue: |timers| &mut timers.hung_queries };
pub const POLL: Timer<Poller> = Timer { due: Due::Poll, queue: |timers| &mut timers.polls };
pub const RETRY: Timer<Request> = Timer { due: Due::Retry, queue: |timers| &mut timers.retries };
pub const LOCK_TRY: Timer<Poller> = Timer { due: Due::LockTry, queue: |timers| &mut timers.lock_tries };
/// For a hit that was settled early and has only a thread to give back, it carries [`Ticket::for_no_job`].
pub const CACHE_REPLY: Timer<Ticket> = Timer { due: Due::CacheReply, queue: |timers| &mut timers.replies };

/// A job that waits for a distributed lock, with all that its next try needs.
#[derive(Clone, Copy)]
pub struct Poller {
    pub ticket: Ticket,
    pub key: Key,
    pub server: u32,
    pub give_up_at: Time,
}

/// A timer that is usually not needed in the end. Two of one kind may differ in length.
#[derive(Clone, Copy, PartialEq, Enum)]
pub enum Deadline {
    /// A miss has waited long enough, and is answered with an old value.
    Fallback,
    Client,
    Waiter,
    Connection,
    Query,
    /// A lock is due to be extended.
    Renewal,
}

impl Deadline {
    #[inline(always)]
    fn still_matters(self, ticket: Ticket, jobs: &Jobs) -> bool {
        match self {
            Self::Fallback => jobs.lives_and(ticket, |job| job.owner.needs_thread()),
            Self::Client => jobs.lives_and(ticket, |job| job.owner.request().is_some()),
            Self::Renewal => jobs.lives_and(ticket, |job| job.lock.held.is_some()),
            Self::Connection => {
                jobs.is_valid(ticket) && matches!(jobs[ticket.job()].step, Step::Pool | Step::Connection)
            }
            Self::Waiter | Self::Query => jobs.is_valid(ticket),
        }
    }
}

#[derive(Default)]
struct Deadlines {
    queue: TimeQueue<Ticket>,
    /// Most deadlines are met. When the queue has grown to this, those are swept out.
    sweep_at: usize,
}

/// `time << 4 | kind`, so the minimum is the next timer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank(u64);

impl Rank {
    fn new(at: Time, due: Due) -> Self {
        Self((at.0 as u64) << 4 | due as u64)
    }
}

impl Default for Rank {
    fn default() -> Self {
        Self::new(Time::NEVER, Due::EventEdge)
    }
}

#[derive(Default)]
pub struct Timers {
    /// The next timer of each kind.
    next: EnumMap<Due, Rank>,
    /// The minimum over the kinds that are not [`is_frequent`].
    next_infrequent: Rank,
    query_failures: TimeQueue<Ticket>,
    hung_queries: TimeQueue<(Query, Time)>,
    polls: TimeQueue<Poller>,
    lock_tries: TimeQueue<Poller>,
    retries: TimeQueue<Request>,
    replies: TimeQueue<Ticket>,
    deadlines: EnumMap<Deadline, Deadlines>,
}

/// Nearly every miss moves these.
fn is_frequent(due: Due) -> bool {
    matches!(due, Due::QueryEnd | Due::CacheReply)
}

impl Timers {
    #[inline]
    fn earliest(&self) -> Rank {
        self.next_infrequent.min(self.next[Due::QueryEnd]).min(self.next[Due::CacheReply])
    }

    #[inline]
    pub fn next_time(&self) -> Time {
        Time((self.earliest().0 >> 4) as i64)
    }

    #[inline]
    pub fn next_due(&self) -> Due {
        Due::from_usize((self.earliest().0 & 15) as usize)
    }

    /// Without the deadlines, most of which no longer matter.
    pub fn len(&self) -> usize {
        self.query_failures.len() + self.polls.len() + self.lock_tries.len() + self.retries.len() + self.replies.len()
    }

    /// Says when something is due next, in place of whenever it was.
    #[inline(always)]
    pub fn set(&mut self, due: Due, at: Time) {
        self.next[due] = Rank::new(at, due);
        if !is_frequent(due) {
            let infrequent = self.next.iter().filter(|&(due, _)| !is_frequent(due));
            self.next_infrequent = infrequent.fold(Rank::default(), |first, (_, &rank)| first.min(rank));
        }
    }

    #[inline]
    fn set_if_sooner(&mut self, due: Due, at: Time) {
        self.next[due] = self.next[due].min(Rank::new(at, due));
        if !is_frequent(due) {
            self.next_infrequent = self.next_infrequent.min(Rank::new(at, due));
        }
    }

    #[inline(always)]
    pub fn push<T: Copy>(&mut self, timer: Timer<T>, at: Time, item: T) {
        (timer.queue)(self).push(at, item);
        self.set_if_sooner(timer.due, at);
    }

    #[inline(always)]
    pub fn pop<T: Copy>(&mut self, timer: Timer<T>) -> Option<T> {
        self.pop_with_time(timer).map(|(_, item)| item)
    }

    #[inline(always)]
    pub fn pop_with_time<T: Copy>(&mut self, timer: Timer<T>) -> Option<(Time, T)> {
        let queue = (timer.queue)(self);
        let (first, next) = (queue.pop()?, queue.first_time());
        self.set(timer.due, next);
        Some(first)
    }

    #[inline(always)]
    pub fn set_deadline(&mut self, kind: Deadline, at: Time, ticket: Ticket, jobs: &Jobs) {
        let deadlines = &mut self.deadlines[kind];
        if deadlines.queue.len() >= deadlines.sweep_at {
            deadlines.sweep(kind, jobs);
        }
        deadlines.queue.push(at, ticket);
        self.set_if_sooner(Due::Deadline, at);
    }

    /// The deadline that is due, unless it has been met.
    pub fn take_deadline(&mut self, jobs: &Jobs) -> Option<(Deadline, Ticket)> {
        let (now, mut missed, mut next) = (self.next_time(), None, Time::NEVER);
        for (kind, Deadlines { queue, .. }) in &mut self.deadlines {
            while let Some((at, ticket)) = queue.peek() {
                if kind.still_matters(ticket, jobs) {
                    if at > now || missed.is_some() {
                        next = next.min(at);
                        break;
                    }
                    missed = Some((kind, ticket));
                }
                queue.pop();
                // In a backlog, these jobs have left the processor's cache.
                queue.soon().inspect(|soon| jobs.prefetch(soon.job()));
            }
        }
        self.set(Due::Deadline, next);
        missed
    }
}

impl Deadlines {
    #[inline(never)]
    fn sweep(&mut self, kind: Deadline, jobs: &Jobs) {
        self.queue.retain(
            #[inline(always)]
            |ticket| kind.still_matters(ticket, jobs),
        );
        self.sweep_at = 4 * self.queue.len() + 512;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Owner;

    #[test]
    fn a_short_deadline_behind_a_long_one_of_its_kind_comes_on_time() {
        let (mut timers, mut jobs) = (Timers::default(), Jobs::default());
        let [long, short] = [9, 1].map(|secs| {
            let job = jobs.start(Owner::Server, Key::default(), 0, Step::Layer, Time::ZERO);
            timers.set_deadline(Deadline::Waiter, Time::secs(secs), jobs.ticket(job), &jobs);
            jobs.ticket(job)
        });
        for (secs, ticket) in [(1, short), (9, long)] {
            assert_eq!(timers.next_time(), Time::secs(secs));
            assert!(timers.take_deadline(&jobs) == Some((Deadline::Waiter, ticket)));
        }
    }
}
