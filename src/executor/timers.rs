//! The timer queues. Timers with one delay are due in the order set, so each common delay has a plain queue.

use crate::units::Time;
use slab::Slab;
use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

/// Identifies a timer, and orders those of one instant. From the top bit down: whether it is a deadline, a
/// counter, and the queue that it is in.
pub type Serial = u64;
const DEADLINE: Serial = 1 << 63;
const QUEUE_BITS: u32 = 4;

/// A timer's time above its serial, so that one comparison orders two timers.
type Rank = u128;
const NONE: Rank = (i64::MAX as Rank) << 64;

const HEAP: usize = 0;
const ALARM: usize = 1;
const FIRST_LANE: usize = 2;

#[derive(Clone, Copy)]
struct Timer<T> {
    at: Time,
    serial: Serial,
    target: T,
}

impl<T> Timer<T> {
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
    link: u32,
    serial: Serial,
}

/// Most deadlines are cancelled, so those of one limit form a ring from which any can be cut.
struct Link<T> {
    /// `None` in the link that anchors the ring.
    timer: Option<Timer<T>>,
    previous: u32,
    next: u32,
}

pub struct Timers<T> {
    counter: u64,
    /// The rank of each queue's first timer: the heap, the alarm, the lanes, then the rings.
    heads: Vec<Rank>,
    earliest: Rank,
    heap: BinaryHeap<Timer<T>>,
    alarm: Option<Timer<T>>,
    lanes: Vec<(Time, VecDeque<Timer<T>>)>,
    /// Each ring's limit and anchor.
    rings: Vec<(Time, u32)>,
    links: Slab<Link<T>>,
}

impl<T: Copy> Timers<T> {
    pub fn new(common_delays: impl IntoIterator<Item = Time>) -> Self {
        let lanes: Vec<_> =
            itertools::Itertools::unique(common_delays.into_iter()).map(|delay| (delay, VecDeque::new())).collect();
        Self {
            counter: 0,
            heads: vec![NONE; FIRST_LANE + lanes.len()],
            earliest: NONE,
            heap: BinaryHeap::new(),
            alarm: None,
            lanes,
            rings: Vec::new(),
            links: Slab::new(),
        }
    }

    #[inline]
    pub fn next_due(&self) -> Time {
        Time((self.earliest >> 64) as i64)
    }

    pub fn len(&self) -> usize {
        let in_lanes: usize = self.lanes.iter().map(|(_, lane)| lane.len()).sum();
        self.heap.len() + usize::from(self.alarm.is_some()) + in_lanes + self.links.len() - self.rings.len()
    }

    /// Numbers a timer that is about to join `queue`.
    #[inline]
    fn enter(&mut self, queue: usize, class: Serial, at: Time, target: T) -> Timer<T> {
        self.counter += 1;
        let timer = Timer { at, serial: class | self.counter << QUEUE_BITS | queue as Serial, target };
        if timer.rank() < self.heads[queue] {
            self.heads[queue] = timer.rank();
            self.earliest = self.earliest.min(timer.rank());
        }
        timer
    }

    #[inline]
    fn set_head(&mut self, queue: usize, head: Option<Rank>) {
        let previous = std::mem::replace(&mut self.heads[queue], head.unwrap_or(NONE));
        if previous == self.earliest {
            self.earliest = self.heads.iter().copied().fold(NONE, Rank::min);
        }
    }

    pub fn push_at(&mut self, at: Time, target: T) -> Serial {
        let timer = self.enter(HEAP, 0, at, target);
        self.heap.push(timer);
        timer.serial
    }

    #[inline]
    pub fn push_after(&mut self, now: Time, delay: Time, target: T) -> Serial {
        let Some(lane) = self.lanes.iter().position(|(of, _)| *of == delay) else {
            return self.push_at(now + delay, target);
        };
        let timer = self.enter(FIRST_LANE + lane, 0, now + delay, target);
        self.lanes[lane].1.push_back(timer);
        timer.serial
    }

    pub fn set_alarm(&mut self, at: Option<Time>, target: T) {
        if self.alarm.map(|alarm| alarm.at) != at {
            self.set_head(ALARM, None);
            self.alarm = at.map(|at| self.enter(ALARM, 0, at, target));
        }
    }

    #[inline]
    pub fn push_deadline(&mut self, now: Time, limit: Time, target: T) -> (Serial, DeadlineId) {
        let ring = self.rings.iter().position(|(of, _)| *of == limit).unwrap_or_else(|| self.add_ring(limit));
        let timer = self.enter(FIRST_LANE + self.lanes.len() + ring, DEADLINE, now + limit, target);
        let (next, link) = (self.rings[ring].1, self.links.vacant_key() as u32);
        let previous = std::mem::replace(&mut self.links[next as usize].previous, link);
        self.links[previous as usize].next = link;
        self.links.insert(Link { timer: Some(timer), previous, next });
        (timer.serial, DeadlineId { link, serial: timer.serial })
    }

    #[cold]
    fn add_ring(&mut self, limit: Time) -> usize {
        assert!(self.heads.len() < 1 << QUEUE_BITS, "a scenario has only a few distinct limits");
        let anchor = self.links.vacant_key() as u32;
        self.links.insert(Link { timer: None, previous: anchor, next: anchor });
        self.heads.push(NONE);
        self.rings.push((limit, anchor));
        self.rings.len() - 1
    }

    #[inline]
    pub fn cancel(&mut self, DeadlineId { link, serial }: DeadlineId) {
        if self.links.get(link as usize).and_then(|link| link.timer).is_some_and(|timer| timer.serial == serial) {
            self.cut(link, queue_of(serial));
        }
    }

    #[inline]
    fn cut(&mut self, link: u32, queue: usize) -> Option<Timer<T>> {
        let Link { timer, previous, next } = self.links.remove(link as usize);
        self.links[next as usize].previous = previous;
        self.links[previous as usize].next = next;
        if self.links[previous as usize].timer.is_none() {
            self.set_head(queue, self.links[next as usize].timer.as_ref().map(Timer::rank));
        }
        timer
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(Serial, T)> {
        let queue = queue_of(self.earliest as Serial);
        let (timer, next) = match queue {
            HEAP => (self.heap.pop(), self.heap.peek().map(Timer::rank)),
            ALARM => (self.alarm.take(), None),
            _ => match self.lanes.get_mut(queue - FIRST_LANE) {
                Some((_, lane)) => (lane.pop_front(), lane.front().map(Timer::rank)),
                None => {
                    let (_, anchor) = self.rings[queue - FIRST_LANE - self.lanes.len()];
                    return self.cut(self.links[anchor as usize].next, queue).map(|timer| (timer.serial, timer.target));
                }
            },
        };
        self.set_head(queue, next);
        timer.map(|timer| (timer.serial, timer.target))
    }
}

fn queue_of(serial: Serial) -> usize {
    (serial % (1 << QUEUE_BITS)) as usize
}
