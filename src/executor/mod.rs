//! Queues of things that are due, and slabs of suspended tasks. Nothing here knows about caches or has a clock.

mod calendar;
mod free_list;
mod queue;
mod tasks;

pub use calendar::Calendar;
pub use free_list::FreeList;
pub use queue::{NO_KEY, Queue, TimeQueue};
pub use tasks::{Tasks, tasks, when_resumed};
