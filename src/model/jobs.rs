//! The one record of each attempt, refresh or warmer, from its start until its server has finished with it.

use super::Request;
use crate::executor::Numbers;
use crate::metrics::Source;
use crate::strategy::{Answer, Polled, Purpose, Token, Value, Verdict};
use crate::units::{Key, Time};
use std::ops::{Index, IndexMut};

/// An id is used again once its job has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JobId(u32);

impl JobId {
    pub fn number(self) -> usize {
        self.0 as usize
    }
}

/// Names one wait of one job. A reply, a deadline and a crash may all be on their way to end that wait: the first
/// redeems the ticket, and the rest find it void. So nothing ever has to be taken out of a queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticket(u64);

// It is one number because a processor stalls on reading as a whole what it has just written in halves.
impl Ticket {
    #[inline]
    fn new(job: JobId, wait: u32) -> Self {
        Self(u64::from(wait) << 32 | u64::from(job.0))
    }

    #[inline]
    pub fn job(self) -> JobId {
        JobId(self.0 as u32)
    }

    #[inline]
    fn wait(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Lets a queue of tickets hold a plain number too.
    #[inline]
    pub fn for_no_job(number: u32) -> Self {
        Self::new(JobId(u32::MAX), number)
    }

    #[inline]
    pub fn number_without_job(self) -> Option<u32> {
        (self.job().0 == u32::MAX).then_some(self.wait())
    }
}

/// What a job is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Step {
    /// There is no job with this id.
    #[default]
    Ended,
    Thread,
    FirstRead,
    /// Whatever its innermost layer awaits; in a probe, the system's answer.
    Layer,
    Connection,
    Query,
    /// The error of a database that is down.
    Failure,
    /// The reply to a write or a release, after which its answer goes on up.
    Write,
}

/// Where a job's time has gone, in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Spent([f32; 8]);

impl Spent {
    pub fn on(&self, steps: &[Step]) -> f32 {
        steps.iter().map(|&step| self.0[step as usize]).sum()
    }
}

#[derive(Clone, Default)]
pub struct Job {
    pub step: Step,
    /// One bit for each of the strategy's layers that it is inside, and for each that it has yet to enter.
    pub inside: u8,
    pub ahead: u8,
    pub purpose: Purpose,
    pub key: Key,
    pub server: u32,
    /// `None` if there is no client, or it has had its result.
    pub request: Option<Request>,
    /// Whether the server is working on it for a client, which takes a thread.
    pub is_attempt: bool,
    pub verdict: Verdict,
    /// Whether it has gone on from its first read to a load.
    pub is_loading: bool,
    /// What its query would be put down to.
    pub source: Source,
    /// Orders jobs by age.
    pub serial: u64,
    pub started: Time,
    pub step_began: Time,
    spent: Spent,
    /// The expiry and the value of the entry that the first read found, if it `has_found` one.
    pub found_expires: Time,
    pub found: Value,
    pub has_found: bool,
    pub found_stale: bool,
    /// Whether that entry may stand in for the answer of its miss.
    pub has_fallback: bool,
    /// Whether what it loads is left unwritten.
    pub stores_nothing: bool,
    /// The row as of the first read. An answer that is older is outdated.
    pub current: Value,
    pub query_sent: Time,
    /// The row as of then.
    pub version: Value,
    /// What its query gave, or what it was woken with, until the write or the layer that waits takes it.
    pub answer: Option<Answer>,
    /// The number of its tasks, while it is inside a layer.
    pub task: u32,
    pub polled: Option<Polled>,
    /// When the distributed lock expires, if it `holds_lock`.
    pub lock_expires: Time,
    pub lock_token: Token,
    pub holds_lock: bool,
    /// The layer that releases the lock as it returns, and the owner that it gave.
    pub release: Option<(u8, Option<Token>)>,
}

impl Job {
    #[inline]
    pub fn go_to(&mut self, step: Step, now: Time) {
        self.spent.0[self.step as usize] += (now - self.step_began).0 as f32;
        (self.step, self.step_began) = (step, now);
    }

    pub fn spent_until(&self, now: Time) -> Spent {
        let mut job = self.clone();
        job.go_to(self.step, now);
        job.spent
    }

    pub fn awaits_query(&self) -> bool {
        matches!(self.step, Step::Connection | Step::Query | Step::Failure)
    }
}

#[derive(Default)]
pub struct Jobs {
    all: Vec<Job>,
    /// For each id, the waits of every job that has had it. Apart from the jobs, these stay in the processor's cache.
    waits: Vec<u32>,
    ids: Numbers,
    started: u64,
}

impl Jobs {
    pub fn len(&self) -> usize {
        self.ids.in_use()
    }

    #[inline]
    pub fn start(&mut self, key: Key, server: u32, step: Step, now: Time, request: Option<Request>) -> JobId {
        let id = JobId(self.ids.take());
        if id.number() == self.all.len() {
            self.grow();
        }
        self.started += 1;
        let (job, serial) = (&mut self.all[id.number()], self.started);
        *job = Job {
            request,
            is_attempt: request.is_some(),
            key,
            server,
            step,
            serial,
            started: now,
            step_began: now,
            ..Job::default()
        };
        id
    }

    #[cold]
    fn grow(&mut self) {
        self.all.push(Job::default());
        self.waits.push(0);
    }

    #[inline]
    pub fn end(&mut self, id: JobId) {
        self.void_ticket(id);
        self[id].step = Step::Ended;
        self.ids.give_back(id.0);
    }

    /// For the wait that the job is in, or starts next.
    #[inline]
    pub fn ticket(&self, job: JobId) -> Ticket {
        Ticket::new(job, self.waits[job.number()])
    }

    /// For the first wait of the job that starts next.
    #[inline]
    pub fn next_ticket(&self) -> Ticket {
        let job = JobId(self.ids.peek());
        Ticket::new(job, self.waits.get(job.number()).copied().unwrap_or(0))
    }

    #[inline]
    pub fn is_valid(&self, ticket: Ticket) -> bool {
        self.waits[ticket.job().number()] == ticket.wait()
    }

    /// Ends the ticket's wait, unless something else has.
    #[inline]
    pub fn redeem(&mut self, ticket: Ticket) -> Option<JobId> {
        self.is_valid(ticket).then(|| {
            self.void_ticket(ticket.job());
            ticket.job()
        })
    }

    #[inline]
    pub fn void_ticket(&mut self, id: JobId) {
        let waits = &mut self.waits[id.number()];
        *waits = waits.wrapping_add(1);
    }

    /// For a wait that outlasts many of the job's own, such as its client's.
    #[inline]
    pub fn lifelong_ticket(&self, job: JobId) -> Ticket {
        Ticket::new(job, self[job].serial as u32)
    }

    /// Whether that job is still there, and `holds` of it.
    #[inline]
    pub fn lives_and(&self, lifelong_ticket: Ticket, holds: impl Fn(&Job) -> bool) -> bool {
        let job = &self[lifelong_ticket.job()];
        (job.serial as u32 == lifelong_ticket.wait()) & (job.step != Step::Ended) & holds(job)
    }

    #[inline]
    pub fn prefetch(&self, id: JobId) {
        for line in 0..size_of::<Job>().div_ceil(64) {
            branches::prefetch_read_data::<_, 0>(
                self.all.as_ptr().wrapping_add(id.number()).wrapping_byte_add(64 * line),
            );
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (JobId, &Job)> {
        (0..).map(JobId).zip(&self.all).filter(|(_, job)| job.step != Step::Ended)
    }
}

impl Index<JobId> for Jobs {
    type Output = Job;

    #[inline]
    fn index(&self, id: JobId) -> &Job {
        &self.all[id.number()]
    }
}

impl IndexMut<JobId> for Jobs {
    #[inline]
    fn index_mut(&mut self, id: JobId) -> &mut Job {
        &mut self.all[id.number()]
    }
}
