//! Suspended calls of one async function, each in a slot.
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
    fn start(&mut self, slot: usize, input: In) -> Poll<Out>;
    fn resume(&mut self, slot: usize) -> Poll<Out>;
    /// Drops the task, if there is one.
    fn cancel(&mut self, slot: usize);
}

pub fn tasks<In, F: Future>(function: impl FnMut(In) -> F) -> impl Tasks<In, F::Output> {
    Slab { function, slots: Vec::new() }
}

struct Slab<M, F> {
    function: M,
    /// A slot keeps its box for its next task, so that starting one allocates nothing.
    slots: Vec<Option<Pin<Box<Option<F>>>>>,
}

impl<In, M: FnMut(In) -> F, F: Future> Tasks<In, F::Output> for Slab<M, F> {
    fn start(&mut self, slot: usize, input: In) -> Poll<F::Output> {
        if slot >= self.slots.len() {
            self.slots.resize_with(slot + 1, || None);
        }
        self.slots[slot].get_or_insert_with(|| Box::pin(None)).set(Some((self.function)(input)));
        self.resume(slot)
    }

    fn resume(&mut self, slot: usize) -> Poll<F::Output> {
        let task = self.slots[slot].as_mut().and_then(|boxed| boxed.as_mut().as_pin_mut());
        task.expect("only a task that has started is resumed").poll(&mut Context::from_waker(Waker::noop()))
    }

    fn cancel(&mut self, slot: usize) {
        if let Some(Some(boxed)) = self.slots.get_mut(slot) {
            boxed.set(None);
        }
    }
}
