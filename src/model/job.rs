//! The one record of each attempt, refresh or warmer, from its start until its server has finished with it.

use super::Request;
use super::database::PoolId;
use crate::metrics::{Blame, Source};
use crate::strategy::{Answer, Polled, Purpose, Served, Token, Value, Verdict};
use crate::units::{Key, Time};

#[derive(Clone, Default)]
pub struct Job {
    pub owner: Owner,
    pub key: Key,
    pub server: u32,
    /// Orders jobs by age.
    pub serial: u64,
    pub started: Time,
    pub step: Step,
    step_began: Time,
    spent: Spent,
    /// What it has read, loaded or been woken with, until the reply or the layer that it waits for takes it.
    pub answer: Option<Answer>,
    pub thread_wait: ThreadWait,
    pub first_read: FirstRead,
    pub load: Load,
    pub route: Route,
    pub lock: LockState,
}

/// Who a job is for.
#[derive(Clone, Copy, Default)]
pub enum Owner {
    /// An attempt whose client is waiting.
    Client(Request),
    /// An attempt whose client has gone.
    Abandoned,
    /// The server's own work: a refresh in the background, or a load whose client has had a fallback.
    #[default]
    Server,
    /// A worker that fills the cache after this event. It does not die with the server whose copy it fills.
    Warmer { event: u32 },
    /// A worker that fills its own server's cache or local tier after this deploy, and keeps the server out of service.
    Restart { event: u32 },
}

impl Owner {
    pub fn request(&self) -> Option<Request> {
        if let Self::Client(request) = self { Some(*request) } else { None }
    }

    /// Ends the client's wait, if there is one.
    pub fn take_request(&mut self) -> Option<Request> {
        self.request().inspect(|_| *self = Self::Abandoned)
    }

    pub fn needs_thread(&self) -> bool {
        matches!(self, Self::Client(_) | Self::Abandoned)
    }

    pub fn is_warmer(&self) -> bool {
        matches!(self, Self::Warmer { .. })
    }
}

/// What a job is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Step {
    Thread,
    FirstRead,
    /// Whatever its innermost layer awaits; in a probe, the system's answer.
    Layer,
    /// A connection of its server's pool.
    Pool,
    Connection,
    Query,
    /// The error of a database that is down.
    Failure,
    /// The reply to a write or a release, after which its answer goes on up.
    Write,
    /// There is no job with this id.
    #[default]
    Ended,
}

/// Nanoseconds in each step but the last.
#[derive(Clone, Copy, Default)]
pub struct Spent([f32; Step::Ended as usize]);

impl Spent {
    pub fn on(&self, steps: &[Step]) -> f32 {
        steps.iter().map(|&step| self.0[step as usize]).sum()
    }
}

/// Written by `servers/threads.rs`, if the job waits for a thread.
#[derive(Clone, Copy, Default)]
pub struct ThreadWait {
    /// Whether its key was fresh in the cache when it came.
    pub would_have_hit: bool,
    /// What the threads' holders waited for; `None` if that was only their first reads.
    pub holders: Option<Blame>,
}

/// Written by `servers/reading.rs`.
#[derive(Clone, Copy, Default)]
pub struct FirstRead {
    pub verdict: Verdict,
    /// The row at that moment. An answer that is older is outdated.
    pub row: Value,
    pub found: Option<OldEntry>,
}

/// The entry that a first read found, fresh or not.
#[derive(Clone, Copy)]
pub struct OldEntry {
    pub expires: Time,
    pub value: Value,
    pub was_stale: bool,
    /// Whether it may stand in for the answer of its miss.
    pub is_fallback: bool,
}

impl OldEntry {
    pub fn served_at(&self, now: Time) -> Served {
        Served::cached(self.value, self.expires, now)
    }
}

/// Written by `servers/loading.rs` and the database.
#[derive(Clone, Copy, Default)]
pub struct Load {
    /// When the job went on from its first read, if it has.
    pub began: Option<Time>,
    pub purpose: Purpose,
    pub source: Source,
    pub stores_nothing: bool,
    pub query_sent: Time,
    /// The row at that moment.
    pub version: Value,
    /// How many nanoseconds that query takes on an idle database.
    pub work: f32,
    pub has_hung: bool,
    /// The pool whose connection it has or waits for.
    pub pool: Option<PoolId>,
}

/// A job's place among the strategy's layers, as bit sets with the outermost layer lowest.
#[derive(Clone, Copy, Default)]
// Aligned as a ticket is, so that a `Wakeup` is read in the pieces that it was written in. Others stall the processor.
#[repr(align(8))]
pub struct Route {
    pub inside: u8,
    pub ahead: u8,
    /// The slot of its tasks, while it is inside a layer.
    pub task: u32,
}

impl Route {
    pub fn innermost(&self) -> u32 {
        self.inside.ilog2()
    }

    pub fn enter_next(&mut self) {
        let layer = 1 << self.ahead.trailing_zeros();
        (self.inside, self.ahead) = (self.inside | layer, self.ahead & !layer);
    }

    /// The layer is ahead again, since one above it may ask for another load.
    pub fn leave_innermost(&mut self) {
        let layer = 1 << self.innermost();
        (self.inside, self.ahead) = (self.inside & !layer, self.ahead | layer);
    }
}

/// Written by `servers/locking.rs`.
#[derive(Clone, Copy, Default)]
pub struct LockState {
    /// How its polling ended, until its layer takes that.
    pub polled: Option<Polled>,
    pub held: Option<HeldLock>,
}

#[derive(Clone, Copy)]
pub struct HeldLock {
    pub expires: Time,
    pub token: Token,
    /// The layer that releases it on returning.
    pub layer: u8,
    pub checks_owner: bool,
}

impl Job {
    pub fn new(owner: Owner, key: Key, server: u32, serial: u64, step: Step, now: Time) -> Self {
        Self { owner, key, server, serial, step, started: now, step_began: now, ..Self::default() }
    }

    #[inline]
    pub fn go_to(&mut self, step: Step, now: Time) {
        self.spent.0[self.step as usize] += (now - self.step_began).0 as f32;
        (self.step, self.step_began) = (step, now);
    }

    pub fn spent_until(&self, now: Time) -> Spent {
        let mut spent = self.spent;
        spent.0[self.step as usize] += (now - self.step_began).0 as f32;
        spent
    }

    pub fn awaits_query(&self) -> bool {
        matches!(self.step, Step::Pool | Step::Connection | Step::Query | Step::Failure)
    }

    /// The old entry, if it may stand in for this job's miss.
    pub fn fallback(&self) -> Option<OldEntry> {
        self.first_read.found.filter(|found| found.is_fallback)
    }
}
