//! The clients: their requests, timeouts and retries. They know nothing of servers.

use super::arrivals::Arrivals;
use super::stage::{AttemptId, Signal, Stage};
use crate::executor::DeadlineId;
use crate::metrics::Cohort;
use crate::scenario::limits;
use crate::strategy::{Answer, Failed};
use crate::units::{Ahead, Key, Random, Stream, Time};
use slotmap::SlotMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// In real time, a start that is later than this, and than half the request's latency, distorts it.
const TOLERATED_LAG: Time = Time::millis(50);

/// A request between its start and its outcome. It cannot be copied, so it ends at most once.
pub struct Request {
    pub key: Key,
    began: Time,
    cohort: Cohort,
    retries: u32,
    /// How long its client thinks afterwards; zero if it does not come back.
    think: Time,
    /// How late herdsim itself was in sending it.
    lag: Time,
}

struct Open {
    request: Request,
    /// `None` while it waits to be retried.
    timeout: Option<DeadlineId>,
}

struct Draws {
    arrivals: Arrivals,
    keys: Ahead<Key>,
    backoff: Random,
}

pub struct Clients {
    stage: Rc<Stage>,
    pub timeout: Time,
    draws: RefCell<Draws>,
    open: RefCell<SlotMap<AttemptId, Open>>,
    last_outcome: Cell<Time>,
}

impl Clients {
    pub fn new(stage: Rc<Stage>) -> Self {
        let arrivals = Arrivals::new(stage.scenario.traffic, stage.duration, stage.random(Stream::Arrivals));
        Self {
            timeout: stage.scenario.fields.clients.timeout,
            draws: Draws {
                arrivals,
                keys: Ahead::new(stage.random(Stream::Keys)),
                backoff: stage.random(Stream::Backoff),
            }
            .into(),
            open: RefCell::default(),
            last_outcome: Cell::default(),
            stage,
        }
    }

    #[inline]
    pub fn next_arrival(&self) -> Time {
        self.draws.borrow().arrivals.next
    }

    pub fn open(&self) -> usize {
        self.open.borrow().len()
    }

    pub fn last_outcome(&self) -> Time {
        self.last_outcome.get()
    }

    pub fn all_ended_before(&self, instant: Time) -> bool {
        self.open() == 0 && self.last_outcome() < instant
    }

    /// Begins the request that is due at [`Self::next_arrival`]. Keys are drawn ahead, and shown to `expect`.
    #[inline(always)]
    pub fn arrive(&self, expect: impl Fn(Key)) -> Request {
        let Draws { arrivals, keys, .. } = &mut *self.draws.borrow_mut();
        let key = keys.next(|random| {
            let key = self.stage.keys.pick(None, random);
            expect(key);
            key
        });
        self.begin(arrivals.next, key, arrivals.advance())
    }

    #[inline(always)]
    pub fn begin(&self, at: Time, key: Key, think: Option<Time>) -> Request {
        let cohort = self.stage.recorder.borrow_mut().request_began(at);
        Request { key, began: at, cohort, retries: 0, think: think.unwrap_or_default(), lag: self.stage.now() - at }
    }

    /// Starts the wait for an attempt's result.
    #[inline(always)]
    pub fn await_result(&self, request: Request) -> AttemptId {
        let mut open = self.open.borrow_mut();
        let attempt = open.insert(Open { request, timeout: None });
        open[attempt].timeout = Some(self.stage.executor.deadline_after(self.timeout, Signal::Timeout(attempt)));
        attempt
    }

    /// Notes that an attempt leaves herdsim only now.
    pub fn note_sent(&self, attempt: AttemptId) {
        if let Some(Open { request, .. }) =
            self.open.borrow_mut().get_mut(attempt).filter(|open| open.request.retries == 0)
        {
            request.lag = self.stage.now() - request.began;
        }
    }

    /// Gives an attempt its result. A reply, a timeout and a crash all come here, and the first wins.
    #[inline]
    pub fn settle(&self, attempt: AttemptId, answer: Answer) {
        let Some(Open { request, timeout }) = self.open.borrow_mut().remove(attempt) else { return };
        self.stage.executor.cancel(timeout);
        match answer {
            Ok(()) => self.end(request, self.stage.now(), true),
            Err(Failed) => self.fail(request),
        }
    }

    pub fn time_out(&self, attempt: AttemptId) {
        self.stage.recorder.borrow_mut().evidence.client_timeouts += 1;
        self.settle(attempt, Err(Failed));
    }

    /// Retries the request after its backoff, or ends it if it has no retries left.
    pub fn fail(&self, request: Request) {
        let settings = &self.stage.scenario.fields.clients;
        if u64::from(request.retries) == settings.retries.0 {
            return self.end(request, self.stage.now(), false);
        }
        let pause = settings.backoff.draw(&mut self.draws.borrow_mut().backoff);
        let pause = pause.times(libm::pow(settings.backoff_factor.0, request.retries.into())).min(limits::BACKOFF);
        let waiting = self.open.borrow_mut().insert(Open { request, timeout: None });
        self.stage.executor.signal_after(pause, Signal::Retry(waiting));
    }

    pub fn retry(&self, waiting: AttemptId) -> Request {
        let Open { request, .. } =
            self.open.borrow_mut().remove(waiting).expect("nothing else knows a waiting request");
        self.stage.recorder.borrow_mut().retries += 1;
        Request { retries: request.retries + 1, ..request }
    }

    /// Records a request's outcome. `at` may lie ahead, if nothing can come between.
    #[inline(always)]
    pub fn end(&self, request: Request, at: Time, succeeded: bool) {
        let mut recorder = self.stage.recorder.borrow_mut();
        recorder.request_ended(request.key, request.cohort, request.began, at, succeeded);
        if request.lag > Time::ZERO {
            recorder.evidence.worst_lag = recorder.evidence.worst_lag.max(request.lag);
            recorder.evidence.distorted += u64::from(request.lag > TOLERATED_LAG.max((at - request.began).times(0.5)));
        }
        self.last_outcome.set(self.last_outcome().max(at));
        if request.think > Time::ZERO {
            self.draws.borrow_mut().arrivals.expect(at + request.think);
        }
    }
}
