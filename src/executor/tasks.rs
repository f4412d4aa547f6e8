//! Suspended calls of one async function, each under a number.
//!
//! There are no wakers. Whoever suspends a task has arranged for it to be resumed exactly once.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// Suspends the task, and when it is resumed gives what `result` does.
#[inline]
pub fn when_resumed<T>(result: impl Fn() -> T) -> impl Future<Output = T> {
    let mut was_suspended = false;
    poll_fn(move |_| if std::mem::replace(&mut was_suspended, true) { Poll::Ready(result()) } else { Poll::Pending })
}

pub trait Tasks<In, Out> {
    /// Calls the function, and runs it until it ends or suspends.
    fn start(&mut self, number: usize, input: In) -> Poll<Out>;
    fn resume(&mut self, number: usize) -> Poll<Out>;
    /// Drops the task, if there is one.
    fn cancel(&mut self, number: usize);
}

pub fn tasks<In, F: Future>(function: impl FnMut(In) -> F) -> impl Tasks<In, F::Output> {
    Pool { function, places: Vec::new() }
}

struct Pool<M, F> {
    function: M,
    /// A number keeps its box for its next task, so that starting one allocates nothing.
    places: Vec<Option<Pin<Box<Option<F>>>>>,
}

impl<In, M: FnMut(In) -> F, F: Future> Tasks<In, F::Output> for Pool<M, F> {
    fn start(&mut self, number: usize, input: In) -> Poll<F::Output> {
        if number >= self.places.len() {
            self.places.resize_with(number + 1, || None);
        }
        self.places[number].get_or_insert_with(|| Box::pin(None)).set(Some((self.function)(input)));
        self.resume(number)
    }

    fn resume(&mut self, number: usize) -> Poll<F::Output> {
        let task = self.places[number].as_mut().and_then(|place| place.as_mut().as_pin_mut());
        task.expect("only a task that has started is resumed").poll(&mut Context::from_waker(Waker::noop()))
    }

    fn cancel(&mut self, number: usize) {
        if let Some(Some(place)) = self.places.get_mut(number) {
            place.set(None);
        }
    }
}
