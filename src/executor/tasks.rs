//! The set of tasks, and the queue of those that are ready.

use branches::prefetch_read_data;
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
    /// A body is taken out while it is polled, so that it can spawn others.
    bodies: RefCell<Vec<Option<Body>>>,
    /// Each serves every task that gets its id.
    wakers: RefCell<Vec<Waker>>,
    free: RefCell<Vec<TaskId>>,
    ready: RefCell<VecDeque<TaskId>>,
    inbox: Arc<Inbox>,
    current: Cell<TaskId>,
}

impl Tasks {
    pub fn spawn(&self, body: Body) -> TaskId {
        let mut bodies = self.bodies.borrow_mut();
        let task = self.free.borrow_mut().pop().unwrap_or_else(|| {
            bodies.push(None);
            TaskId(bodies.len() as u32 - 1)
        });
        bodies[task.0 as usize] = Some(body);
        self.wake(task);
        task
    }

    #[inline(always)]
    fn take(&self, task: TaskId) -> Option<Body> {
        self.bodies.borrow_mut()[task.0 as usize].take()
    }

    pub fn abort(&self, task: TaskId) {
        if let Some(body) = self.take(task) {
            drop(body);
            self.free.borrow_mut().push(task);
        }
    }

    pub fn abort_all(&self) {
        let mut task = 0;
        while task < self.bodies.borrow().len() {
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
    pub fn prefetch_slot(&self, task: TaskId) {
        prefetch_read_data::<_, 0>(self.bodies.borrow().as_ptr().wrapping_add(task.0 as usize));
    }

    /// Asks the processor to fetch a task from memory. With thousands asleep, waiting for that is most of a poll.
    #[inline]
    pub fn prefetch_body(&self, task: TaskId) {
        if let Some(body) = &self.bodies.borrow()[task.0 as usize] {
            let start = std::ptr::from_ref(&**body).cast::<u8>();
            // Five lines hold a task that polls a lock. A larger one has its outermost state at its end.
            for offset in [0, 64, 128, 192, 256, size_of_val(&**body).saturating_sub(8)] {
                prefetch_read_data::<_, 0>(start.wrapping_add(offset));
            }
        }
    }

    #[inline(always)]
    pub fn poll(&self, task: TaskId) {
        let Some(mut body) = self.take(task) else { return };
        let mut wakers = self.wakers.borrow_mut();
        while wakers.len() <= task.0 as usize {
            let task = TaskId(wakers.len() as u32);
            wakers.push(Arc::new(TaskWaker { task, inbox: self.inbox.clone() }).into());
        }
        self.current.set(task);
        match body.as_mut().poll(&mut Context::from_waker(&wakers[task.0 as usize])) {
            Poll::Ready(()) => self.free.borrow_mut().push(task),
            Poll::Pending => self.bodies.borrow_mut()[task.0 as usize] = Some(body),
        }
    }

    #[inline(always)]
    pub fn any_ready(&self) -> bool {
        !self.ready.borrow().is_empty() || self.inbox.has_mail.load(Ordering::Acquire)
    }

    #[inline(never)]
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
        if self.any_ready() { Poll::Ready(()) } else { Poll::Pending }
    }
}
