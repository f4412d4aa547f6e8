//! A priority queue that costs no more than a plain one while items come in order, as they do after a fixed delay.

use crate::units::Time;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// What [`Queue::first_key`] gives if there is no item.
pub const NO_KEY: u64 = u64::MAX;

/// Gives the item with the lowest key first, and of equal keys the one that was pushed first.
pub struct Queue<T> {
    in_order: VecDeque<(u64, T)>,
    /// The key of the last that joined `in_order`.
    last: u64,
    /// The rest, each packed as key, serial number and index into `parked`, which compares with no branch.
    out_of_order: BinaryHeap<Reverse<u128>>,
    first_out_of_order: u64,
    parked: Vec<T>,
    free: Vec<u32>,
    serial: u64,
}

/// The bits of that index. They allow for more items than fit in memory, and for 2³⁶ pushes.
const PLACE_BITS: u32 = 28;

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let (in_order, out_of_order, parked, free) = Default::default();
        Self { in_order, last: 0, out_of_order, first_out_of_order: NO_KEY, parked, free, serial: 0 }
    }
}

impl<T: Copy> Queue<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.in_order.len() + self.out_of_order.len()
    }

    #[inline(always)]
    pub fn push(&mut self, key: u64, item: T) {
        if key >= self.last || self.in_order.is_empty() {
            self.last = key;
            self.in_order.push_back((key, item));
        } else {
            self.push_out_of_order(key, item);
        }
    }

    #[inline(always)]
    fn push_out_of_order(&mut self, key: u64, item: T) {
        let place = self.free.pop().unwrap_or(self.parked.len() as u32);
        match self.parked.get_mut(place as usize) {
            Some(parked) => *parked = item,
            None => self.parked.push(item),
        }
        self.serial = self.serial.wrapping_add(1 << PLACE_BITS);
        self.out_of_order.push(Reverse(u128::from(key) << 64 | u128::from(self.serial | u64::from(place))));
        self.first_out_of_order = self.first_out_of_order.min(key);
    }

    #[inline]
    pub fn first_key(&self) -> u64 {
        self.in_order.front().map_or(NO_KEY, |&(first, _)| first.min(self.first_out_of_order))
    }

    /// Every key in the heap is below `last`, so `in_order` is the last to become empty.
    #[inline]
    pub fn pop(&mut self) -> Option<(u64, T)> {
        if self.first_out_of_order < self.in_order.front()?.0 {
            let (key, place) = (self.first_out_of_order, self.pop_out_of_order()?);
            return Some((key, self.parked[place]));
        }
        self.in_order.pop_front()
    }

    #[inline]
    pub fn peek(&self) -> Option<(u64, T)> {
        let &(key, item) = self.in_order.front()?;
        Some(match self.out_of_order.peek() {
            Some(first) if self.first_out_of_order < key => (self.first_out_of_order, self.parked[place_of(first)]),
            _ => (key, item),
        })
    }

    /// An item whose turn comes soon, for prefetching.
    #[inline]
    pub fn soon(&self) -> Option<T> {
        self.in_order.get(8).map(|&(_, item)| item)
    }

    pub fn retain(&mut self, keep: impl Fn(T) -> bool) {
        if !self.out_of_order.is_empty() {
            self.in_order = std::iter::from_fn(|| self.pop()).collect();
        }
        // Usually nearly all that go are at the front, and dropping those moves nothing.
        let leading = self.in_order.iter().take_while(|&&(_, item)| !keep(item)).count();
        self.in_order.drain(..leading);
        self.in_order.retain(|&(_, item)| keep(item));
        self.last = self.in_order.back().map_or(0, |&(key, _)| key);
    }

    #[inline(never)]
    fn pop_out_of_order(&mut self) -> Option<usize> {
        let place = place_of(&self.out_of_order.pop()?);
        self.first_out_of_order = self.out_of_order.peek().map_or(NO_KEY, |next| (next.0 >> 64) as u64);
        self.free.push(place as u32);
        Some(place)
    }
}

fn place_of(Reverse(entry): &Reverse<u128>) -> usize {
    *entry as usize & ((1 << PLACE_BITS) - 1)
}

/// A queue by instants, which must not be negative.
pub struct TimeQueue<T>(Queue<T>);

impl<T> Default for TimeQueue<T> {
    fn default() -> Self {
        Self(Queue::default())
    }
}

impl<T: Copy> TimeQueue<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn push(&mut self, at: Time, item: T) {
        self.0.push(at.0 as u64, item);
    }

    /// [`Time::NEVER`] if there is no item.
    #[inline]
    pub fn first_time(&self) -> Time {
        Time(self.0.first_key().min(Time::NEVER.0 as u64) as i64)
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(Time, T)> {
        self.0.pop().map(|(at, item)| (Time(at as i64), item))
    }

    #[inline]
    pub fn peek(&self) -> Option<(Time, T)> {
        self.0.peek().map(|(at, item)| (Time(at as i64), item))
    }

    #[inline]
    pub fn soon(&self) -> Option<T> {
        self.0.soon()
    }

    pub fn retain(&mut self, keep: impl Fn(T) -> bool) {
        self.0.retain(keep);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::{Random, Stream};
    use std::collections::BTreeSet;

    #[test]
    fn gives_the_lowest_key_and_then_the_oldest() {
        for spread in [1, 3, 1_000] {
            let (mut queue, mut sorted, mut now) = (Queue::default(), BTreeSet::new(), 0);
            let mut random = Random::new(1, Stream::Arrivals);
            for serial in 0..20_000 {
                if serial % 500 == 0 {
                    queue.retain(|item| item % 3 != 0);
                    sorted.retain(|(_, item)| item % 3 != 0);
                } else if random.unit() < 0.55 {
                    let key = now + random.below(spread) as u64;
                    queue.push(key, serial);
                    sorted.insert((key, serial));
                } else {
                    assert_eq!(queue.first_key(), sorted.first().map_or(NO_KEY, |(key, _)| *key));
                    now = sorted.first().map_or(now, |(key, _)| *key);
                    assert_eq!(queue.peek(), sorted.first().copied());
                    assert_eq!(queue.pop(), sorted.pop_first());
                }
            }
        }
    }
}
