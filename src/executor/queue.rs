//! A priority queue that costs no more than a plain one while items come in order, as they do after a fixed delay.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

/// Gives the item with the lowest key first, and of equal keys the one that was pushed first.
pub struct Queue<K, T> {
    in_order: VecDeque<(K, T)>,
    /// Each is due before the last of `in_order`, which is therefore never empty while this is not.
    out_of_order: BinaryHeap<Early<K, T>>,
    pushed: u64,
}

impl<K, T> Default for Queue<K, T> {
    fn default() -> Self {
        Self { in_order: VecDeque::new(), out_of_order: BinaryHeap::new(), pushed: 0 }
    }
}

impl<K: Copy + Ord, T> Queue<K, T> {
    pub fn len(&self) -> usize {
        self.in_order.len() + self.out_of_order.len()
    }

    #[inline]
    pub fn push(&mut self, key: K, item: T) {
        if self.in_order.back().is_none_or(|(last, _)| *last <= key) {
            self.in_order.push_back((key, item));
        } else {
            self.push_out_of_order(key, item);
        }
    }

    #[inline(never)]
    fn push_out_of_order(&mut self, key: K, item: T) {
        self.pushed += 1;
        self.out_of_order.push(Early { key, serial: self.pushed, item });
    }

    #[inline]
    pub fn first_key(&self) -> Option<K> {
        let &(first, _) = self.in_order.front()?;
        Some(self.out_of_order.peek().map_or(first, |early| early.key.min(first)))
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(K, T)> {
        match self.out_of_order.peek() {
            Some(early) if early.key < self.in_order.front()?.0 => self.pop_out_of_order(),
            _ => self.in_order.pop_front(),
        }
    }

    #[inline(never)]
    fn pop_out_of_order(&mut self) -> Option<(K, T)> {
        self.out_of_order.pop().map(|early| (early.key, early.item))
    }
}

struct Early<K, T> {
    key: K,
    serial: u64,
    item: T,
}

/// Reversed, because `BinaryHeap` gives its greatest first.
impl<K: Ord, T> Ord for Early<K, T> {
    fn cmp(&self, other: &Self) -> Ordering {
        (&other.key, other.serial).cmp(&(&self.key, self.serial))
    }
}

impl<K: Ord, T> PartialOrd for Early<K, T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K, T> PartialEq for Early<K, T> {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl<K, T> Eq for Early<K, T> {}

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
                if random.unit() < 0.5 {
                    let key = now + random.below(spread);
                    queue.push(key, serial);
                    sorted.insert((key, serial));
                } else {
                    assert_eq!(queue.first_key(), sorted.first().map(|(key, _)| *key));
                    now = queue.first_key().unwrap_or(now);
                    assert_eq!(queue.pop(), sorted.pop_first());
                }
            }
        }
    }
}
