//! The timer queues. Timers with one delay are due in the order set, so each common delay has a plain queue: a lane.

use crate::units::Time;
use itertools::Itertools;
use slab::Slab;
use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

/// Identifies a timer, and orders those of one instant. From the top bit down: whether it is a deadline, a
/// counter, and the queue that it is in.
pub type Serial = u64;
const DEADLINE: Serial = 1 << 63;
const QUEUES: usize = 8;

/// A timer's time above its serial, so that one comparison orders two timers.
type Rank = u128;
const NONE: Rank = (i64::MAX as Rank) << 64;

// The numbers of the queues.
const LANES: usize = 3;
const ALARM: usize = LANES;
const HEAP: usize = LANES + 1;
const DEADLINES: usize = LANES + 2;

/// The tasks of a shorter lane are still in the processor's cache when their turn comes.
const LONG_LANE: usize = 1_000;

pub enum Horizon {
    Soon,
    Sooner,
}

#[derive(Clone, Copy)]
struct Timer<T> {
    at: Time,
    serial: Serial,
    target: T,
}

impl<T> Timer<T> {
    #[inline]
    fn rank(&self) -> Rank {
        (self.at.0 as Rank) << 64 | Rank::from(self.serial)
    }
}

/// Reversed, because `BinaryHeap` gives its greatest first.
impl<T> Ord for Timer<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank().cmp(&self.rank())
    }
}

impl<T> PartialOrd for Timer<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Timer<T> {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl<T> Eq for Timer<T> {}

#[derive(Clone, Copy)]
pub struct DeadlineId {
    slot: u32,
    pub(super) serial: Serial,
}

/// A timer with its slot in `Timers::armed`.
type Deadline<T> = Timer<(T, u32)>;

pub struct Timers<T> {
    counter: u64,
    /// The rank of each queue's first timer.
    heads: [Rank; DEADLINES + 1],
    earliest: Rank,
    delays: [Time; LANES],
    lanes: [VecDeque<Timer<T>>; LANES],
    alarm: Option<Timer<T>>,
    heap: BinaryHeap<Timer<T>>,
    /// A lane for each limit. Most deadlines are cancelled, which only clears their slot in `armed`; the lanes
    /// are swept before the cancelled ones outnumber the rest by much.
    deadlines: Vec<(Time, VecDeque<Deadline<T>>)>,
    armed: Slab<Serial>,
    cancelled: usize,
}

impl<T: Copy> Timers<T> {
    pub fn new(common_delays: impl IntoIterator<Item = Time>) -> Self {
        let mut common_delays = common_delays.into_iter().unique();
        Self {
            counter: 0,
            heads: [NONE; DEADLINES + 1],
            earliest: NONE,
            delays: std::array::from_fn(|_| common_delays.next().unwrap_or(Time::NEVER)),
            lanes: Default::default(),
            alarm: None,
            heap: BinaryHeap::new(),
            deadlines: Vec::new(),
            armed: Slab::new(),
            cancelled: 0,
        }
    }

    #[inline]
    pub fn next_due(&self) -> Time {
        Time((self.earliest >> 64) as i64)
    }

    pub fn len(&self) -> usize {
        self.lanes.iter().map(VecDeque::len).sum::<usize>()
            + usize::from(self.alarm.is_some())
            + self.heap.len()
            + self.armed.len()
    }

    /// Numbers a timer that is about to join `queue`.
    #[inline(always)]
    fn enter<U>(&mut self, queue: usize, at: Time, target: U) -> Timer<U> {
        self.counter += QUEUES as u64;
        let class = if queue == DEADLINES { DEADLINE } else { 0 };
        let timer = Timer { at, serial: class | self.counter | queue as Serial, target };
        if timer.rank() < self.heads[queue] {
            self.heads[queue] = timer.rank();
            self.earliest = self.earliest.min(timer.rank());
        }
        timer
    }

    #[inline(always)]
    fn set_head(&mut self, queue: usize, head: Option<Rank>) {
        self.heads[queue] = head.unwrap_or(NONE);
        let [a, b, c, d, e, f] = self.heads;
        self.earliest = a.min(b).min(c.min(d)).min(e.min(f));
    }

    pub fn push_at(&mut self, at: Time, target: T) -> Serial {
        let timer = self.enter(HEAP, at, target);
        self.heap.push(timer);
        timer.serial
    }

    #[inline(always)]
    pub fn push_after(&mut self, now: Time, delay: Time, target: T) -> Serial {
        let Some(lane) = self.delays.iter().position(|&common| common == delay) else {
            return self.push_at(now + delay, target);
        };
        let timer = self.enter(lane, now + delay, target);
        self.lanes[lane].push_back(timer);
        timer.serial
    }

    #[inline]
    pub fn set_alarm(&mut self, at: Option<Time>, target: T) {
        if self.alarm.map(|alarm| alarm.at) != at {
            if self.alarm.is_some() {
                self.set_head(ALARM, None);
            }
            self.alarm = at.map(|at| self.enter(ALARM, at, target));
        }
    }

    #[inline(always)]
    pub fn push_deadline(&mut self, now: Time, limit: Time, target: T) -> DeadlineId {
        let lane = self.deadlines.iter().position(|(of, _)| *of == limit).unwrap_or_else(|| {
            self.deadlines.push((limit, VecDeque::new()));
            self.deadlines.len() - 1
        });
        let slot = self.armed.vacant_key() as u32;
        let timer = self.enter(DEADLINES, now + limit, (target, slot));
        self.armed.insert(timer.serial);
        self.deadlines[lane].1.push_back(timer);
        DeadlineId { slot, serial: timer.serial }
    }

    #[inline]
    pub fn cancel(&mut self, DeadlineId { slot, serial }: DeadlineId) {
        if self.armed.get(slot as usize) == Some(&serial) {
            self.armed.remove(slot as usize);
            self.cancelled += 1;
            if self.cancelled > 2 * self.armed.len() + 256 {
                self.sweep();
            }
        }
    }

    #[cold]
    fn sweep(&mut self) {
        for (_, lane) in &mut self.deadlines {
            lane.retain(|timer| self.armed.get(timer.target.1 as usize) == Some(&timer.serial));
        }
        self.cancelled = 0;
        self.set_head(DEADLINES, self.first_deadline());
    }

    fn first_deadline(&self) -> Option<Rank> {
        self.deadlines.iter().filter_map(|(_, lane)| lane.front()).map(Timer::rank).min()
    }

    /// Takes the earliest timer, which gives nothing if it was a cancelled deadline.
    /// In a long lane, it also shows `prepare` two timers that will be due shortly.
    #[inline(always)]
    pub fn pop(&mut self, prepare: impl Fn(T, Horizon)) -> Option<(Serial, T)> {
        let queue = self.earliest as usize % QUEUES;
        let (timer, next) = match self.lanes.get_mut(queue) {
            Some(lane) => {
                if lane.len() > LONG_LANE {
                    prepare(lane[6].target, Horizon::Soon);
                    prepare(lane[3].target, Horizon::Sooner);
                }
                (lane.pop_front(), lane.front().map(Timer::rank))
            }
            None if queue == ALARM => (self.alarm.take(), None),
            None if queue == HEAP => (self.heap.pop(), self.heap.peek().map(Timer::rank)),
            None => (self.pop_deadline(), self.first_deadline()),
        };
        self.set_head(queue, next);
        timer.map(|timer| (timer.serial, timer.target))
    }

    fn pop_deadline(&mut self) -> Option<Timer<T>> {
        let is_due = |timer: &mut Deadline<T>| timer.rank() == self.earliest;
        let Timer { at, serial, target: (target, slot) } =
            self.deadlines.iter_mut().find_map(|(_, lane)| lane.pop_front_if(is_due))?;
        if self.armed.get(slot as usize) != Some(&serial) {
            self.cancelled -= 1;
            return None;
        }
        self.armed.remove(slot as usize);
        Some(Timer { at, serial, target })
    }
}
