//! Timers and tasks for one thread. It has no clock of its own: `sim` jumps from timer to timer, and
//! `realtime` waits for them on tokio.
//!
//! The ordering contract:
//! - The driver moves time only when no task is ready.
//! - Timers due at one instant fire in the order in which they were set, except that deadlines fire after
//!   all others, so that a result that arrives exactly at a deadline is in time.
//! - A cancelled deadline never fires, and cancelled ones do not pile up.
//! - Tasks are dropped outside any borrow, so their destructors may use the executor.

mod calendar;
mod tasks;
mod timers;

pub use calendar::Calendar;
pub use tasks::TaskId;
pub use timers::DeadlineId;

use crate::units::Time;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};
use tasks::Tasks;
use timers::{Horizon, Serial, Timers};

#[derive(Clone, Copy)]
enum Target<S> {
    Task(TaskId),
    Signal(S),
}

/// A timer either resumes a task or hands a plain signal of type `S` to the driver, which is far cheaper.
pub struct Executor<S> {
    now: Cell<Time>,
    timers: RefCell<Timers<Target<S>>>,
    /// The timer that is resuming the current task, or 0.
    firing: Cell<Serial>,
    tasks: Tasks,
}

impl<S: Copy> Executor<S> {
    /// Timers of the first three `common_delays` get a plain queue each, which is quicker than the heap.
    pub fn new(common_delays: impl IntoIterator<Item = Time>) -> Self {
        let timers = RefCell::new(Timers::new(common_delays));
        Self { now: Cell::default(), timers, firing: Cell::default(), tasks: Tasks::default() }
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.now.get()
    }

    #[inline]
    pub fn advance_to(&self, now: Time) {
        debug_assert!(now >= self.now.get(), "time never runs backwards");
        self.now.set(now);
    }

    #[inline]
    pub fn next_due(&self) -> Time {
        self.timers.borrow().next_due()
    }

    pub fn timer_count(&self) -> usize {
        self.timers.borrow().len()
    }

    /// Fires the earliest timer: resumes its task, or returns its signal.
    #[inline(always)]
    pub fn fire(&self) -> Option<S> {
        let (serial, target) = self.timers.borrow_mut().pop(|upcoming, horizon| match (upcoming, horizon) {
            (Target::Task(task), Horizon::Soon) => self.tasks.prefetch_slot(task),
            (Target::Task(task), Horizon::Sooner) => self.tasks.prefetch_body(task),
            (Target::Signal(_), _) => {}
        })?;
        match target {
            Target::Signal(signal) => return Some(signal),
            Target::Task(task) => {
                self.firing.set(serial);
                self.tasks.poll(task);
                self.firing.set(0);
            }
        }
        None
    }

    pub fn signal_at(&self, at: Time, signal: S) {
        self.timers.borrow_mut().push_at(at, Target::Signal(signal));
    }

    #[inline(always)]
    pub fn signal_after(&self, delay: Time, signal: S) {
        self.timers.borrow_mut().push_after(self.now(), delay, Target::Signal(signal));
    }

    /// Sets or clears the one timer that can be moved.
    pub fn set_alarm(&self, at: Option<Time>, signal: S) {
        self.timers.borrow_mut().set_alarm(at, Target::Signal(signal));
    }

    #[inline(always)]
    pub fn deadline_after(&self, limit: Time, signal: S) -> DeadlineId {
        self.timers.borrow_mut().push_deadline(self.now(), limit, Target::Signal(signal))
    }

    /// Does nothing if there is no deadline, or if it has fired.
    #[inline]
    pub fn cancel(&self, deadline: Option<DeadlineId>) {
        if let Some(deadline) = deadline {
            self.timers.borrow_mut().cancel(deadline);
        }
    }

    /// Resumes the current task `delay` after this call. It bypasses the waker, so the task must await it at once,
    /// directly or through combinators that poll all their parts.
    #[inline(always)]
    pub fn sleep(&self, delay: Time) -> impl Future<Output = ()> {
        self.sleep_then(delay, ())
    }

    #[inline(always)]
    pub fn sleep_then<T: Copy>(&self, delay: Time, output: T) -> impl Future<Output = T> {
        let serial = self.timers.borrow_mut().push_after(self.now(), delay, Target::Task(self.current_task()));
        poll_fn(move |_| if self.firing.get() == serial { Poll::Ready(output) } else { Poll::Pending })
    }

    /// The output of `work`, or `None` if it is not ready within `limit`.
    pub async fn within<T>(&self, limit: Time, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let mut armed = Armed { executor: self, deadline: None };
        poll_fn(|context| {
            if let Poll::Ready(output) = work.as_mut().poll(context) {
                return Poll::Ready(Some(output));
            }
            let arm = || self.timers.borrow_mut().push_deadline(self.now(), limit, Target::Task(self.current_task()));
            let serial = armed.deadline.get_or_insert_with(arm).serial;
            if self.firing.get() == serial { Poll::Ready(None) } else { Poll::Pending }
        })
        .await
    }

    /// The task first runs when its turn comes in [`Self::run_ready`].
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) -> TaskId {
        self.tasks.spawn(Box::pin(task))
    }

    /// Drops a task that has not finished and is not the current one.
    pub fn abort(&self, task: TaskId) {
        self.tasks.abort(task);
    }

    /// Tasks own what owns the executor, so they must be dropped by hand at the end.
    pub fn abort_all(&self) {
        self.tasks.abort_all();
    }

    pub fn current_task(&self) -> TaskId {
        self.tasks.current()
    }

    pub fn wake(&self, task: TaskId) {
        self.tasks.wake(task);
    }

    /// Polls one ready task, and says whether there was one.
    #[inline(always)]
    pub fn run_ready(&self) -> bool {
        self.tasks.any_ready() && self.tasks.run_one()
    }

    /// Ready when a task is; otherwise `driver` is woken when one becomes so.
    pub fn poll_ready(&self, driver: &Waker) -> Poll<()> {
        self.tasks.poll_ready(driver)
    }
}

/// Cancels a deadline when its wait ends in any way.
struct Armed<'a, S: Copy> {
    executor: &'a Executor<S>,
    deadline: Option<DeadlineId>,
}

impl<S: Copy> Drop for Armed<'_, S> {
    fn drop(&mut self) {
        self.executor.cancel(self.deadline);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::rc::Rc;

    fn drain(executor: &Executor<char>) -> String {
        let mut signals = String::new();
        loop {
            while executor.run_ready() {}
            if executor.next_due() == Time::NEVER {
                return signals;
            }
            executor.advance_to(executor.next_due());
            signals.extend(executor.fire());
        }
    }

    #[test]
    fn equal_times_fire_in_the_order_set_and_deadlines_last() {
        let executor = Executor::new([Time(5)]);
        executor.deadline_after(Time(5), 'z');
        executor.signal_at(Time(5), 'b');
        executor.signal_after(Time(5), 'c');
        executor.set_alarm(Some(Time(5)), 'd');
        executor.signal_at(Time(5), 'e');
        executor.signal_after(Time(4), 'a');
        assert_eq!(drain(&executor), "abcdez");
    }

    #[test]
    fn cancelled_deadlines_neither_fire_nor_pile_up() {
        let executor = Executor::new([]);
        let deadlines = ['a', 'b', 'c'].map(|signal| executor.deadline_after(Time(5), signal));
        (0..10_000).for_each(|at| executor.cancel(Some(executor.deadline_after(Time(1 + at % 2), 'x'))));
        executor.cancel(Some(deadlines[0]));
        executor.cancel(Some(deadlines[0]));
        assert_eq!(executor.timer_count(), 2);
        let steps =
            std::iter::from_fn(|| (executor.next_due() != Time::NEVER).then(|| executor.fire())).collect::<Vec<_>>();
        assert!(steps.len() < 300);
        assert_eq!(steps.into_iter().flatten().collect::<String>(), "bc");
    }

    #[test]
    fn a_result_exactly_at_the_deadline_is_in_time() {
        for (takes, expected) in [(5, Some(())), (6, None)] {
            let (executor, result) = (Rc::new(Executor::<char>::new([])), Rc::new(Cell::new(None)));
            let (inner, slot) = (executor.clone(), result.clone());
            executor.spawn(async move { slot.set(Some(inner.within(Time(5), inner.sleep(Time(takes))).await)) });
            drain(&executor);
            assert_eq!(result.get(), Some(expected));
        }
    }

    #[test]
    fn the_timer_of_an_aborted_task_does_not_wake_its_successor_early() {
        let executor = Rc::new(Executor::new([]));
        let sleeper = |delay, signal| {
            let executor = executor.clone();
            async move {
                executor.sleep(Time(delay)).await;
                executor.signal_after(Time::ZERO, signal);
            }
        };
        let doomed = executor.spawn(sleeper(1, 'x'));
        executor.run_ready();
        executor.abort(doomed);
        executor.spawn(sleeper(3, 'b'));
        executor.signal_at(Time(2), 'a');
        assert_eq!(drain(&executor), "ab");
    }
}
