//! Drives a model on tokio, as time really passes.

use crate::failure::{Failure, unless_interrupted};
use crate::metrics::Outcome;
use crate::model::{Service, step};
use crate::units::Time;
use crate::units::words::grouped;
use std::cell::RefCell;
use std::pin::pin;
use std::time::{Duration, Instant};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Sockets get a turn after this many steps, however much else is due.
const STEPS_BETWEEN_YIELDS: usize = 256;
/// Past this the load is no longer the scenario's, and the run stops.
const WORST_LAG: Time = Time::secs(2);
/// Health and Ctrl-C are checked at least this often.
const LONGEST_SLEEP: Time = Time::millis(50);

pub trait Clock {
    fn now(&self) -> Time;
    /// It may return early.
    fn sleep_until(&self, at: Time) -> impl Future<Output = ()>;
}

pub struct WallClock(Instant);

impl WallClock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn time_of(&self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.0).into()
    }
}

impl Clock for WallClock {
    fn now(&self) -> Time {
        self.0.elapsed().into()
    }

    /// tokio's own timers round up to a millisecond, which would double a cache's latency.
    async fn sleep_until(&self, at: Time) {
        // Waking a sleeping thread takes about this long.
        const SPIN: Time = Time(100_000);
        // An exact timer costs a call to another thread, so tokio's does all but the last stretch.
        const LAST_STRETCH: Time = Time::millis(3);
        let left = at - self.now();
        if left > LAST_STRETCH {
            tokio::time::sleep_until((self.0 + Duration::from(at - LAST_STRETCH)).into()).await;
        } else if left > SPIN {
            async_io::Timer::at(self.0 + Duration::from(at - SPIN)).await;
        } else {
            tokio::task::yield_now().await;
        }
    }
}

/// Runs `work` on a new single-threaded tokio runtime.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    // A burst needs far more sockets than the usual soft limit. If it cannot be raised, running out is reported.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// `work`, unless Ctrl-C comes first.
pub async fn interruptible<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let mut work = pin!(work);
    loop {
        unless_interrupted()?;
        if let Ok(result) = tokio::time::timeout(LONGEST_SLEEP.into(), &mut work).await {
            return result;
        }
    }
}

/// How the tasks that talk to real servers bring their news to the driver. An error stops the run.
pub struct Post<T>(UnboundedSender<Result<T, String>>);

pub struct Inbox<T>(UnboundedReceiver<Result<T, String>>);

pub fn post<T>() -> (Post<T>, Inbox<T>) {
    let (sender, receiver) = unbounded_channel();
    (Post(sender), Inbox(receiver))
}

impl<T> Clone for Post<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Post<T> {
    /// Once the run has ended, nobody is listening.
    pub fn send(&self, news: Result<T, String>) {
        let _ = self.0.send(news);
    }
}

impl<T> Inbox<T> {
    /// `work`, unless an error or Ctrl-C comes first. Other news is dropped.
    pub async fn unless_error<R>(&mut self, work: impl Future<Output = Result<R, Failure>>) -> Result<R, Failure> {
        let error = async {
            loop {
                if let Err(cause) = self.0.recv().await? {
                    return Some(cause);
                }
            }
        };
        tokio::select! {
            biased;
            Some(cause) = error => Err(Failure::Run(cause)),
            result = interruptible(work) => result,
        }
    }
}

/// Runs the model to its end. `receive` hands it news, and `settle` is called after each change to it.
pub async fn drive<S: Service, T>(
    service: &RefCell<S>,
    clock: &impl Clock,
    Inbox(inbox): &mut Inbox<T>,
    mut receive: impl FnMut(&mut S, T),
    mut settle: impl FnMut(),
) -> Result<Outcome, Failure> {
    let mut waiting = None;
    loop {
        let mut steps = 0;
        while steps < STEPS_BETWEEN_YIELDS {
            {
                let (service, now) = (&mut *service.borrow_mut(), clock.now());
                service.world().advance_to(now);
                match waiting.take().or_else(|| inbox.try_recv().ok()) {
                    Some(news) => receive(service, news.map_err(Failure::Run)?),
                    None if service.world().next_due() <= now => step(service),
                    None => break,
                }
            }
            settle();
            steps += 1;
        }
        unless_interrupted()?;
        let Some(wake_at) = next_wake(&mut *service.borrow_mut())? else {
            return Ok(service.borrow_mut().outcome()?);
        };
        if steps == STEPS_BETWEEN_YIELDS {
            tokio::task::yield_now().await;
            continue;
        }
        tokio::select! {
            biased;
            Some(news) = inbox.recv() => waiting = Some(news),
            () = clock.sleep_until(wake_at) => {}
        }
        service.borrow_mut().world().recorder.evidence.note_stall(clock.now() - wake_at);
    }
}

/// `None` if the run is over.
fn next_wake(service: &mut impl Service) -> Result<Option<Time>, Failure> {
    let world = service.world();
    let (now, due, duration) = (world.now(), world.next_due(), world.setup.fields.duration);
    // A generator that is behind also lets work pile up, and then the pile is not the system's.
    if now - due > WORST_LAG || (now - due > LONGEST_SLEEP && world.health().is_err()) {
        return Err(fell_behind(&format!("it was {} late after {}", (now - due).rounded(), now.rounded())));
    }
    world.health()?;
    let end = if now < duration { duration } else { Time::NEVER };
    Ok((!world.is_over(due.min(now))).then(|| due.min(end).min(now + LONGEST_SLEEP)))
}

/// With more than 1% of requests distorted, the p99 would be herdsim's and not the system's.
pub fn trusted(outcome: Outcome) -> Result<Outcome, Failure> {
    let (distorted, requests) =
        (outcome.evidence.distorted as f64, outcome.summary.or_zero(crate::metrics::Metric::Requests));
    if distorted * 100.0 <= requests {
        return Ok(outcome);
    }
    let (distorted, requests, lag) = (grouped(distorted), grouped(requests), outcome.evidence.worst_lag.rounded());
    Err(fell_behind(&format!(
        "{distorted} of {requests} requests left so late, by up to {lag}, that this was most of their latency"
    )))
}

fn fell_behind(how: &str) -> Failure {
    Failure::Run(format!(
        "the load generator fell behind its schedule, so the result cannot be trusted: {how}. \
         Lower the rate, spread a burst with `over`, or use a less busy machine"
    ))
}

/// Tells this run's keys from those of every other.
pub fn unique_name() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}
