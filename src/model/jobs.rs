//! The table of open jobs, and the tickets that name their generations.

use super::{Job, Owner, Step};
use crate::executor::FreeList;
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
pub struct Ticket(pub(super) u64);

// `generation << 32 | job`. Two fields would be stored apart and loaded together, which stalls the processor.
impl Ticket {
    #[inline]
    fn new(job: JobId, generation: u32) -> Self {
        Self(u64::from(generation) << 32 | u64::from(job.0))
    }

    #[inline]
    pub fn job(self) -> JobId {
        JobId(self.0 as u32)
    }

    #[inline]
    fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Lets a queue of tickets hold a plain number too.
    #[inline]
    pub fn for_no_job(number: u32) -> Self {
        Self::new(JobId(u32::MAX), number)
    }

    #[inline]
    pub fn number_without_job(self) -> Option<u32> {
        (self.job().0 == u32::MAX).then_some(self.generation())
    }
}

#[derive(Default)]
pub struct Jobs {
    all: Vec<Job>,
    /// A generation counter for each slot, which a redeemed ticket raises. It is apart from `all` to stay in cache.
    generations: Vec<u32>,
    ids: FreeList,
    started: u64,
}

impl Jobs {
    pub fn len(&self) -> usize {
        self.ids.in_use()
    }

    #[inline]
    pub fn start(&mut self, owner: Owner, key: Key, server: u32, step: Step, now: Time) -> JobId {
        let id = JobId(self.ids.take());
        if id.number() == self.all.len() {
            self.grow();
        }
        self.started += 1;
        self.all[id.number()] = Job::new(owner, key, server, self.started, step, now);
        id
    }

    #[cold]
    fn grow(&mut self) {
        self.all.push(Job::default());
        self.generations.push(0);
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
        Ticket::new(job, self.generations[job.number()])
    }

    /// For the first wait of the job that starts next.
    #[inline]
    pub fn next_ticket(&self) -> Ticket {
        let job = JobId(self.ids.peek());
        Ticket::new(job, self.generations.get(job.number()).copied().unwrap_or(0))
    }

    #[inline]
    pub fn is_valid(&self, ticket: Ticket) -> bool {
        self.generations[ticket.job().number()] == ticket.generation()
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
        let generation = &mut self.generations[id.number()];
        *generation = generation.wrapping_add(1);
    }

    /// For a wait that outlasts many of the job's own, such as its client's.
    #[inline]
    pub fn lifelong_ticket(&self, job: JobId) -> Ticket {
        Ticket::new(job, self[job].serial as u32)
    }

    /// Whether that job is still open, and meets the condition.
    #[inline]
    pub fn lives_and(&self, lifelong_ticket: Ticket, condition: impl Fn(&Job) -> bool) -> bool {
        let job = &self[lifelong_ticket.job()];
        (job.serial as u32 == lifelong_ticket.generation()) & (job.step != Step::Ended) & condition(job)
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
