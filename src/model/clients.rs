//! The clients: their requests, timeouts and retries. They know nothing of servers.

use super::budget::RetryBudget;
use super::timers::{Deadline, RETRY};
use super::traffic::Arrivals;
use super::{Engine, JobId, Owner, Step, World};
use crate::log::Line;
use crate::metrics::Blame;
use crate::scenario::{OnTimeout, Setup, limits};
use crate::strategy::{Served, Value, Via};
use crate::units::{Batched, Key, Random, Stream, Time};

/// In real time, a start that is later than this, and than half the attempt's latency, distorts it.
const TOLERATED_LAG: Time = Time::millis(50);
/// How many of a log's lines ahead the cache is told of a key.
const LOOK_AHEAD: usize = 12;

/// A request between its start and its outcome.
#[derive(Clone, Copy)]
pub struct Request {
    pub key: Key,
    pub began: Time,
    /// How long its client thinks afterwards; zero if it does not come back.
    think: Time,
    retries: u8,
    /// What went wrong with its longest failed attempt, and how many nanoseconds that took.
    setback: Option<Blame>,
    setback_took: f32,
}

impl Request {
    pub fn is_retry(&self) -> bool {
        self.retries > 0
    }

    /// Gives the blame of the longest attempt so far.
    fn note_setback(&mut self, blame: Blame, took: Time) -> Blame {
        if took.0 as f32 > self.setback_took {
            (self.setback, self.setback_took) = (Some(blame), took.0 as f32);
        }
        *self.setback.get_or_insert(blame)
    }
}

pub struct Clients {
    arrivals: Arrivals,
    keys: Batched<Key>,
    backoff: Random,
    /// How much longer than the first each retry pauses.
    backoff_factors: Vec<f64>,
    budget: Option<RetryBudget>,
    timeout: Time,
    slo: Time,
    /// The shorter of the two.
    patience: Time,
    open: usize,
    last_outcome: Time,
}

impl Clients {
    pub fn new(setup: &Setup, seed: u64) -> Self {
        let (fields, settings) = (&setup.fields, &setup.fields.clients);
        Self {
            arrivals: Arrivals::new(&setup.traffic, fields.duration, Random::new(seed, Stream::Arrivals)),
            keys: Batched::new(Random::new(seed, Stream::Keys)),
            backoff: Random::new(seed, Stream::Backoff),
            backoff_factors: (0..settings.retries.0)
                .map(|retry| libm::pow(settings.backoff_factor.0, retry as f64))
                .collect(),
            budget: settings.retry_budget.0.map(RetryBudget::new),
            timeout: settings.timeout,
            slo: fields.slo,
            patience: settings.timeout.min(fields.slo),
            open: 0,
            last_outcome: Time::ZERO,
        }
    }

    #[inline]
    pub fn next_arrival(&self) -> Time {
        self.arrivals.next
    }

    /// Whether an attempt that is answered `at` neither times out nor makes its request slow.
    #[inline]
    pub fn is_in_time(&self, request: &Request, at: Time) -> bool {
        at - request.began <= self.patience
    }

    pub fn open(&self) -> usize {
        self.open
    }

    pub fn last_outcome(&self) -> Time {
        self.last_outcome
    }

    #[inline]
    pub fn all_ended_before(&self, instant: Time) -> bool {
        self.open == 0 && self.last_outcome < instant
    }
}

impl<E: Engine> World<E> {
    /// Begins the clients' next request. Keys are drawn a batch ahead, and shown to `prefetch` then.
    #[inline]
    pub fn next_request(&mut self, prefetch: impl Fn(Key)) -> Request {
        let key = self.clients.keys.next(|random| {
            let key = self.keys.pick(None, random);
            prefetch(key);
            key
        });
        let (at, think) = (self.clients.arrivals.next, self.clients.arrivals.advance());
        self.begin_request(at, key, think)
    }

    /// If the clients replay a log: its next line, on the run's clock. A key that comes soon is shown to `prefetch`.
    #[inline]
    pub(super) fn next_logged(&mut self, prefetch: impl Fn(Key)) -> Option<Line> {
        let lines = self.clients.arrivals.logged()?;
        let mut line = lines[0];
        lines.get(LOOK_AHEAD).inspect(|soon| prefetch(soon.key()));
        line.at = self.clients.arrivals.next;
        self.clients.arrivals.advance();
        Some(line)
    }

    #[inline]
    pub(super) fn begin_request(&mut self, at: Time, key: Key, think: Option<Time>) -> Request {
        self.recorder.request_began(at);
        self.clients.open += 1;
        Request { key, began: at, think: think.unwrap_or_default(), retries: 0, setback: None, setback_took: 0.0 }
    }

    /// Makes the record of an attempt, and starts its timeout.
    #[inline(always)]
    pub fn start_attempt(&mut self, request: Request, server: u32, step: Step) -> JobId {
        let id = self.jobs.start(Owner::Client(request), request.key, server, step, self.now);
        self.timers.set_deadline(
            Deadline::Client,
            self.now + self.clients.timeout,
            self.jobs.lifelong_ticket(id),
            &self.jobs,
        );
        id
    }

    /// Gives a job's client its result. An answer, a timeout and a crash all come here, and the first wins.
    #[inline(always)]
    pub fn end_attempt(&mut self, id: JobId, result: Result<Served, Blame>) {
        let job = &mut self.jobs[id];
        let (Some(mut request), started, row) = (job.owner.take_request(), job.started, job.first_read.row) else {
            return;
        };
        if started > request.began && !request.is_retry() {
            self.note_lag(started - request.began, self.now - request.began);
        }
        match result {
            Ok(served) => {
                let is_slow = self.now - request.began > self.clients.slo;
                let blame = is_slow.then(|| request.note_setback(self.blame_delay(id), self.now - started));
                self.deliver(request, served, row, self.now, blame);
            }
            Err(blame) => self.attempt_failed(request, blame, self.now - started),
        }
    }

    /// The one place where a client gets an answer, and so where answers are counted. `row` is the row as of the
    /// attempt's first read. `at` may lie ahead, if nothing can come between. A slow request has a `blame`.
    #[inline(always)]
    pub(super) fn deliver(&mut self, request: Request, served: Served, row: Value, at: Time, blame: Option<Blame>) {
        let answers = &mut self.recorder.answers;
        if served.value < row {
            answers.outdated += 1;
            answers.outdated_local += u64::from(served.via == Via::LocalTier);
        }
        answers.fallbacks += u64::from(served.via == Via::Fallback);
        if served.stale_by > Time::ZERO {
            let stalest = &mut self.recorder.evidence.stalest[request.key.group as usize];
            *stalest = served.stale_by.max(*stalest);
        }
        self.end_request(request, at, true, blame);
    }

    /// In real time, herdsim itself may be late in sending a request.
    #[cold]
    fn note_lag(&mut self, lag: Time, latency: Time) {
        let evidence = &mut self.recorder.evidence;
        evidence.worst_lag = evidence.worst_lag.max(lag);
        evidence.distorted += u64::from(lag > TOLERATED_LAG.max(latency.times(0.5)));
    }

    /// Fails the attempt, and says whether its client cancels.
    pub fn time_out(&mut self, id: JobId) -> bool {
        self.recorder.evidence.client_timeouts += 1;
        self.end_attempt(id, Err(self.blame_delay(id)));
        self.setup.fields.clients.on_timeout == OnTimeout::Cancel
    }

    /// Retries the request after its backoff, or ends it if it has no retries left or the budget is spent.
    #[inline(never)]
    fn attempt_failed(&mut self, mut request: Request, blame: Blame, took: Time) {
        let blame = request.note_setback(blame, took);
        let Some(&factor) = self.clients.backoff_factors.get(usize::from(request.retries)) else {
            return self.end_request(request, self.now, false, Some(blame));
        };
        if self.clients.budget.as_mut().is_some_and(|budget| !budget.spend(self.now.second(), &self.recorder)) {
            self.recorder.evidence.retries_denied += 1;
            return self.end_request(request, self.now, false, Some(blame));
        }
        let pause = self.setup.fields.clients.backoff.draw(&mut self.clients.backoff).times(factor);
        self.timers.push(RETRY, self.now + pause.min(limits::BACKOFF), request);
    }

    pub(super) fn take_retry(&mut self) -> Option<Request> {
        let request = self.timers.pop(RETRY)?;
        self.recorder.retry_sent();
        Some(Request { retries: request.retries + 1, ..request })
    }

    #[inline(always)]
    fn end_request(&mut self, request: Request, at: Time, succeeded: bool, blame: Option<Blame>) {
        self.recorder.request_ended(request.key, request.began, at, succeeded, blame);
        self.clients.open -= 1;
        self.clients.last_outcome = self.clients.last_outcome.max(at);
        if request.think > Time::ZERO {
            self.recorder.evidence.clients_waited += (at.min(self.setup.fields.duration) - request.began).as_nanos();
            self.clients.arrivals.expect(at + request.think);
        }
    }
}
