//! Queues of things that are due, and pools of suspended tasks. Nothing here knows about caches or has a clock.

mod calendar;
mod numbers;
mod queue;
mod tasks;

pub use calendar::Calendar;
pub use numbers::Numbers;
pub use queue::{NO_KEY, Queue, TimeQueue};
pub use tasks::{Tasks, tasks, when_resumed};
