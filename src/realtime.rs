//! Drives a model on tokio, as time really passes.

use crate::failure::{Failure, unless_interrupted};
use crate::metrics::Outcome;
use crate::model::{Model, Service, Stage};
use crate::units::Time;
use crate::units::words::grouped;
use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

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
}

impl Clock for WallClock {
    fn now(&self) -> Time {
        self.0.elapsed().into()
    }

    /// tokio's own timers round up to a millisecond, which would double a cache's latency.
    async fn sleep_until(&self, at: Time) {
        // Waking a sleeping thread takes about this long.
        const SPIN: Time = Time(100_000);
        if at - self.now() > SPIN {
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
    // All the model's tasks are one task to tokio, so its budget for one task must not apply.
    let result = runtime.block_on(tokio::task::coop::unconstrained(work));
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

/// Runs the stage's tasks, with its clock still at zero, until `work` is done.
pub async fn before_start<T>(stage: &Stage, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let mut work = pin!(interruptible(work));
    loop {
        while stage.executor.run_ready() {}
        stage.health()?;
        tokio::select! {
            biased;
            result = &mut work => return result,
            () = poll_fn(|context| stage.executor.poll_ready(context.waker())) => {}
        }
    }
}

pub async fn drive<S: Service>(model: &Model<S>, clock: &impl Clock) -> Result<Outcome, Failure> {
    let stage = &model.world.stage;
    loop {
        let busy = (0..STEPS_BETWEEN_YIELDS).all(|_| take_step(model, clock.now()));
        let (now, due) = (stage.now(), model.next_due());
        unless_interrupted()?;
        stage.health()?;
        // A generator that is behind also lets work pile up, and then the pile is not the system's.
        if now - due > WORST_LAG || (now - due > LONGEST_SLEEP && model.health().is_err()) {
            return Err(fell_behind(&format!("it was {} late after {}", (now - due).rounded(), now.rounded())));
        }
        model.health()?;
        if model.is_over(due.min(now)) {
            return trusted(model.finish()?);
        }
        if busy {
            tokio::task::yield_now().await;
            continue;
        }
        let end = if now < stage.duration { stage.duration } else { Time::NEVER };
        tokio::select! {
            biased;
            () = poll_fn(|context| stage.executor.poll_ready(context.waker())) => {}
            () = clock.sleep_until(due.min(end).min(now + LONGEST_SLEEP)) => {}
        }
    }
}

/// Runs a ready task, or else whatever is due, and says whether there was anything to do.
fn take_step<S: Service>(model: &Model<S>, now: Time) -> bool {
    let executor = &model.world.stage.executor;
    executor.advance_to(now);
    if executor.run_ready() {
        return true;
    }
    let is_due = model.next_due() <= now;
    if is_due {
        model.step();
    }
    is_due
}

/// With more than 1% of requests distorted, the p99 would be herdsim's and not the system's.
fn trusted(outcome: Outcome) -> Result<Outcome, Failure> {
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
