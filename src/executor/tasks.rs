//! The set of tasks, and the queue of those that are ready.

use futures_util::task::AtomicWaker;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

/// An id is used again once its task has ended. A late wake then only polls the new task once too often.
#[derive(Clone, Copy, Default)]
pub struct TaskId(u32);

type Body = Pin<Box<dyn Future<Output = ()>>>;

/// The waker outlives the body, to serve the next task with this id.
struct Slot {
    body: Option<Body>,
    waker: Waker,
}

/// Where wakers leave their tasks, from any thread.
#[derive(Default)]
struct Inbox {
    woken: Mutex<Vec<TaskId>>,
    has_mail: AtomicBool,
    driver: AtomicWaker,
}

struct TaskWaker {
    task: TaskId,
    inbox: Arc<Inbox>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut woken = self.inbox.woken.lock().unwrap_or_else(PoisonError::into_inner);
        woken.push(self.task);
        if woken.len() == 1 {
            self.inbox.has_mail.store(true, Ordering::Release);
            self.inbox.driver.wake();
        }
    }
}

#[derive(Default)]
pub struct Tasks {
    /// A slot is taken out while its task is polled, so that the task can spawn others.
    slots: RefCell<Vec<Option<Slot>>>,
    free: RefCell<Vec<TaskId>>,
    ready: RefCell<VecDeque<TaskId>>,
    inbox: Arc<Inbox>,
    current: Cell<TaskId>,
}

impl Tasks {
    pub fn spawn(&self, body: Body) -> TaskId {
        let mut slots = self.slots.borrow_mut();
        let task = self.free.borrow_mut().pop().unwrap_or_else(|| {
            let task = TaskId(slots.len() as u32);
            slots
                .push(Some(Slot { body: None, waker: Arc::new(TaskWaker { task, inbox: self.inbox.clone() }).into() }));
            task
        });
        slots[task.0 as usize].as_mut().expect("a free slot is not being polled").body = Some(body);
        self.wake(task);
        task
    }

    pub fn abort(&self, task: TaskId) {
        let body = self.slots.borrow_mut()[task.0 as usize].as_mut().and_then(|slot| slot.body.take());
        if body.is_some() {
            drop(body);
            self.free.borrow_mut().push(task);
        }
    }

    pub fn abort_all(&self) {
        let mut task = 0;
        while task < self.slots.borrow().len() {
            self.abort(TaskId(task as u32));
            task += 1;
        }
    }

    pub fn current(&self) -> TaskId {
        self.current.get()
    }

    pub fn wake(&self, task: TaskId) {
        self.ready.borrow_mut().push_back(task);
    }

    #[inline]
    pub fn poll(&self, task: TaskId) {
        let Some(mut slot) = self.slots.borrow_mut()[task.0 as usize].take() else { return };
        self.current.set(task);
        let mut context = Context::from_waker(&slot.waker);
        if slot.body.as_mut().is_some_and(|body| body.as_mut().poll(&mut context).is_ready()) {
            slot.body = None;
            self.free.borrow_mut().push(task);
        }
        self.slots.borrow_mut()[task.0 as usize] = Some(slot);
    }

    #[inline]
    pub fn run_one(&self) -> bool {
        if self.inbox.has_mail.load(Ordering::Acquire) {
            self.collect_mail();
        }
        let Some(task) = self.ready.borrow_mut().pop_front() else { return false };
        self.poll(task);
        true
    }

    fn collect_mail(&self) {
        let mut woken = self.inbox.woken.lock().unwrap_or_else(PoisonError::into_inner);
        self.inbox.has_mail.store(false, Ordering::Release);
        self.ready.borrow_mut().extend(woken.drain(..));
    }

    pub fn poll_ready(&self, driver: &Waker) -> Poll<()> {
        self.inbox.driver.register(driver);
        let idle = self.ready.borrow().is_empty() && !self.inbox.has_mail.load(Ordering::Acquire);
        if idle { Poll::Pending } else { Poll::Ready(()) }
    }
}
