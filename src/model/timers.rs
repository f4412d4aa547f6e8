//! What is due next.

use super::jobs::{Jobs, Step};
use super::{Request, Ticket};
use crate::executor::TimeQueue;
use crate::units::{Key, Time};
use std::collections::VecDeque;

/// At one instant, things happen in this order, and the clients' arrivals after them all. Deadlines come last so
/// that a result which arrives exactly at one is in time.
#[derive(Clone, Copy)]
pub enum Due {
    EventEdge,
    QueryEnd,
    QueryFailure,
    Poll,
    Retry,
    LockTry,
    CacheReply,
    Extra,
    Deadline,
}

/// Who a cache's reply is for.
pub enum Recipient {
    Job(Ticket),
    /// An attempt that was settled early, and has only a thread to give back to this server.
    Server(u32),
}

/// A job that waits for a distributed lock, with all that its next try needs.
#[derive(Clone, Copy)]
pub struct Poller {
    pub ticket: Ticket,
    pub key: Key,
    pub server: u32,
    pub give_up_at: Time,
}

/// Each kind has one length in a run, so its deadlines come due in the order in which they were set.
#[derive(Clone, Copy, PartialEq)]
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

const DEADLINES: [Deadline; 6] =
    [Deadline::Fallback, Deadline::Client, Deadline::Waiter, Deadline::Connection, Deadline::Query, Deadline::Renewal];

impl Deadline {
    #[inline(always)]
    fn still_matters(self, ticket: Ticket, jobs: &Jobs) -> bool {
        match self {
            Self::Fallback => jobs.lives_and(ticket, |job| job.is_attempt),
            Self::Client => jobs.lives_and(ticket, |job| job.request.is_some()),
            Self::Renewal => jobs.lives_and(ticket, |job| job.holds_lock),
            Self::Connection => jobs.is_valid(ticket) && jobs[ticket.job()].step == Step::Connection,
            Self::Waiter | Self::Query => jobs.is_valid(ticket),
        }
    }
}

#[derive(Default)]
struct DeadlineQueue {
    deadlines: VecDeque<(Time, Ticket)>,
    /// Most deadlines are met. When the queue has grown to this, those are swept out.
    sweep_at: usize,
}

pub struct Timers {
    /// For each [`Due`], its next time above its number, so that the least is the next of all.
    next: [u64; 9],
    /// The least of those but for the two that nearly every miss moves.
    earliest_of_rest: u64,
    query_failures: TimeQueue<Ticket>,
    polls: TimeQueue<Poller>,
    lock_tries: TimeQueue<Poller>,
    retries: TimeQueue<Request>,
    replies: TimeQueue<Ticket>,
    deadlines: [DeadlineQueue; DEADLINES.len()],
}

#[inline]
fn rank(at: Time, due: Due) -> u64 {
    (at.0 as u64) << 4 | due as u64
}

impl Timers {
    pub fn new() -> Self {
        let (next, (query_failures, polls, lock_tries, retries, replies, deadlines)) =
            ([rank(Time::NEVER, Due::EventEdge); 9], Default::default());
        Self { next, earliest_of_rest: next[0], query_failures, polls, lock_tries, retries, replies, deadlines }
    }

    #[inline]
    fn earliest(&self) -> u64 {
        self.earliest_of_rest.min(self.next[Due::QueryEnd as usize]).min(self.next[Due::CacheReply as usize])
    }

    #[inline]
    pub fn next_time(&self) -> Time {
        Time((self.earliest() >> 4) as i64)
    }

    #[inline]
    pub fn next_due(&self) -> Due {
        match self.earliest() & 15 {
            0 => Due::EventEdge,
            1 => Due::QueryEnd,
            2 => Due::QueryFailure,
            3 => Due::Poll,
            4 => Due::Retry,
            5 => Due::LockTry,
            6 => Due::CacheReply,
            7 => Due::Extra,
            _ => Due::Deadline,
        }
    }

    /// Without the deadlines, most of which no longer matter.
    pub fn len(&self) -> usize {
        self.query_failures.len() + self.polls.len() + self.lock_tries.len() + self.retries.len() + self.replies.len()
    }

    /// Says when something is due next, in place of whenever it was.
    #[inline]
    pub fn set(&mut self, due: Due, at: Time) {
        self.next[due as usize] = rank(at, due);
        if !matches!(due, Due::QueryEnd | Due::CacheReply) {
            let [edge, _, failure, poll, retry, lock_try, _, extra, deadline] = self.next;
            self.earliest_of_rest = edge.min(extra).min(failure).min(deadline.min(retry)).min(poll.min(lock_try));
        }
    }

    #[inline]
    fn set_if_sooner(&mut self, due: Due, at: Time) {
        self.next[due as usize] = self.next[due as usize].min(rank(at, due));
        if !matches!(due, Due::QueryEnd | Due::CacheReply) {
            self.earliest_of_rest = self.earliest_of_rest.min(rank(at, due));
        }
    }

    #[inline(always)]
    pub fn poll_at(&mut self, at: Time, poller: Poller) {
        self.polls.push(at, poller);
        self.set_if_sooner(Due::Poll, at);
    }

    #[inline(always)]
    pub fn take_poll(&mut self) -> Option<Poller> {
        let (_, poller) = self.polls.pop()?;
        self.set(Due::Poll, self.polls.first_time());
        Some(poller)
    }

    #[inline(always)]
    pub fn try_lock_at(&mut self, at: Time, poller: Poller) {
        self.lock_tries.push(at, poller);
        self.set_if_sooner(Due::LockTry, at);
    }

    #[inline(always)]
    pub fn take_lock_try(&mut self) -> Option<Poller> {
        let (_, poller) = self.lock_tries.pop()?;
        self.set(Due::LockTry, self.lock_tries.first_time());
        Some(poller)
    }

    pub fn fail_query_at(&mut self, at: Time, ticket: Ticket) {
        self.query_failures.push(at, ticket);
        self.set_if_sooner(Due::QueryFailure, at);
    }

    pub fn take_query_failure(&mut self) -> Option<Ticket> {
        let (_, ticket) = self.query_failures.pop()?;
        self.set(Due::QueryFailure, self.query_failures.first_time());
        Some(ticket)
    }

    pub fn retry_at(&mut self, at: Time, request: Request) {
        self.retries.push(at, request);
        self.set_if_sooner(Due::Retry, at);
    }

    pub fn take_retry(&mut self) -> Option<Request> {
        let (_, request) = self.retries.pop()?;
        self.set(Due::Retry, self.retries.first_time());
        Some(request)
    }

    #[inline(always)]
    pub fn reply_at(&mut self, at: Time, recipient: Recipient) {
        let ticket = match recipient {
            Recipient::Job(ticket) => ticket,
            Recipient::Server(server) => Ticket::for_no_job(server),
        };
        self.replies.push(at, ticket);
        self.set_if_sooner(Due::CacheReply, at);
    }

    #[inline(always)]
    pub fn take_reply(&mut self) -> Option<Recipient> {
        let (_, ticket) = self.replies.pop()?;
        self.set(Due::CacheReply, self.replies.first_time());
        Some(ticket.number_without_job().map_or(Recipient::Job(ticket), Recipient::Server))
    }

    #[inline]
    pub fn set_deadline(&mut self, kind: Deadline, at: Time, ticket: Ticket, jobs: &Jobs) {
        let queue = &mut self.deadlines[kind as usize];
        if queue.deadlines.len() >= queue.sweep_at {
            queue.sweep(kind, jobs);
        }
        queue.deadlines.push_back((at, ticket));
        // Otherwise the timer is set for the first of them, or sooner.
        if queue.deadlines.len() == 1 {
            self.set_if_sooner(Due::Deadline, at);
        }
    }

    /// The deadline that is due, unless it has been met.
    pub fn take_deadline(&mut self, jobs: &Jobs) -> Option<(Deadline, Ticket)> {
        let (now, mut missed, mut next) = (self.next_time(), None, Time::NEVER);
        for (kind, DeadlineQueue { deadlines, .. }) in DEADLINES.into_iter().zip(&mut self.deadlines) {
            while let Some(&(at, ticket)) = deadlines.front() {
                if kind.still_matters(ticket, jobs) {
                    if at > now || missed.is_some() {
                        next = next.min(at);
                        break;
                    }
                    missed = Some((kind, ticket));
                }
                deadlines.pop_front();
            }
        }
        self.set(Due::Deadline, next);
        missed
    }
}

impl DeadlineQueue {
    #[inline(never)]
    fn sweep(&mut self, kind: Deadline, jobs: &Jobs) {
        let met = self.deadlines.iter().take_while(|&&(_, ticket)| !kind.still_matters(ticket, jobs)).count();
        self.deadlines.drain(..met);
        self.deadlines.retain(|&(_, ticket)| kind.still_matters(ticket, jobs));
        self.sweep_at = 4 * self.deadlines.len() + 512;
    }
}
