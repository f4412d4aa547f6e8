//! A queue of millions of instants, earliest first, that stays in the processor's cache where a heap would not.
//!
//! It is a radix queue: an instant waits in the bucket of the highest byte in which it differs from the cursor.
//! When a bucket's turn comes it is sorted if it is small, and otherwise spread over the level below.

use crate::units::Time;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const SORTED_AT_MOST: usize = 4_096;
/// Larger buffers are freed, because each bucket would otherwise keep the most that it ever held.
const KEPT_CAPACITY: usize = 4_096;
/// With more than this in one slot of the counting sort, insertion would take quadratic time.
const CROWDED_SLOT: u32 = 16;
const BUCKETS: usize = 8 * 256;

pub struct Calendar {
    /// The bucket whose turn it is, latest first.
    front: Vec<u64>,
    /// Instants before `front_ends` that came after the front was sorted.
    latecomers: BinaryHeap<Reverse<u64>>,
    front_ends: u64,
    /// Room for the counting sort, kept between buckets.
    starts: Vec<u32>,
    cursor: u64,
    buckets: Vec<Vec<u64>>,
    /// One bit for each bucket that holds something.
    occupied: [u64; BUCKETS / 64],
}

impl Calendar {
    pub fn new() -> Self {
        Self {
            front: Vec::new(),
            latecomers: BinaryHeap::new(),
            front_ends: 0,
            starts: Vec::new(),
            cursor: 0,
            buckets: vec![Vec::new(); BUCKETS],
            occupied: [0; BUCKETS / 64],
        }
    }

    #[inline]
    pub fn push(&mut self, at: Time) {
        let at = at.0 as u64;
        if at < self.front_ends { self.latecomers.push(Reverse(at)) } else { self.file(at) }
    }

    #[inline(always)]
    fn file(&mut self, at: u64) {
        let level = ((at ^ self.cursor) | 1).ilog2() / 8;
        let bucket = level as usize * 256 + (at >> (8 * level)) as u8 as usize;
        self.occupied[bucket / 64] |= 1 << (bucket % 64);
        let instants = &mut self.buckets[bucket];
        instants.push(at);
        // Hundreds of buckets fill side by side, which is more than the processor follows by itself.
        branches::prefetch_write_data::<_, 0>(instants.as_ptr().wrapping_add(instants.len() + 8));
    }

    /// Removes and returns the earliest instant, or [`Time::NEVER`] if there is none.
    #[inline]
    pub fn pop(&mut self) -> Time {
        if let Some(&Reverse(late)) = self.latecomers.peek()
            && self.front.last().is_none_or(|&first| late < first)
        {
            self.latecomers.pop();
            return Time(late as i64);
        }
        if self.front.is_empty() {
            self.refill();
        }
        self.front.pop().map_or(Time::NEVER, |at| Time(at as i64))
    }

    /// A counting sort on the leading bits leaves few instants out of place, and insertion mends those.
    fn sort_into_front(&mut self, instants: &[u64], width: u64) {
        let bits = (2 * instants.len()).ilog2().min(width.ilog2());
        let slot = |at: u64| ((self.cursor + width - 1 - at) >> (width.ilog2() - bits)) as usize;
        self.starts.clear();
        self.starts.resize((1 << bits) + 1, 0);
        for &at in instants {
            self.starts[slot(at) + 1] += 1;
        }
        let (mut total, mut most) = (0, 0);
        for start in &mut self.starts {
            (total, most) = (total + *start, most.max(*start));
            *start = total;
        }
        self.front.resize(instants.len(), 0);
        for &at in instants {
            let start = &mut self.starts[slot(at)];
            self.front[*start as usize] = at;
            *start += 1;
        }
        if most > CROWDED_SLOT {
            return self.front.sort_unstable_by(|a, b| b.cmp(a));
        }
        for next in 1..self.front.len() {
            let (at, mut place) = (self.front[next], next);
            while place > 0 && self.front[place - 1] < at {
                self.front[place] = self.front[place - 1];
                place -= 1;
            }
            self.front[place] = at;
        }
    }

    fn refill(&mut self) {
        while let Some(word) = self.occupied.iter().position(|&bits| bits != 0) {
            let bucket = word * 64 + self.occupied[word].trailing_zeros() as usize;
            self.occupied[word] &= self.occupied[word] - 1;
            let mut instants = std::mem::take(&mut self.buckets[bucket]);
            let width = 1 << (8 * (bucket / 256));
            self.cursor = instants[0] & !(width - 1);
            let sorted = instants.len() <= SORTED_AT_MOST || width == 1;
            if sorted {
                self.sort_into_front(&instants, width);
                instants.clear();
                self.front_ends = self.cursor + width;
            } else {
                for at in instants.drain(..) {
                    self.file(at);
                }
            }
            if instants.capacity() <= KEPT_CAPACITY {
                self.buckets[bucket] = instants;
            }
            if sorted {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::{Random, Stream};

    #[test]
    fn gives_the_same_order_as_a_heap() {
        for spread in [1, 300, 100_000, 10_000_000_000] {
            let mut random = Random::new(1, Stream::Arrivals);
            let (mut calendar, mut heap, mut now) = (Calendar::new(), BinaryHeap::new(), Time::ZERO);
            for step in 0..60_000 {
                if step < 5_000 || random.unit() < 0.44 {
                    let at = now + Time(random.below(spread) as i64);
                    calendar.push(at);
                    heap.push(Reverse(at));
                } else {
                    let expected = heap.pop().map(|Reverse(at)| at);
                    assert_eq!(calendar.pop(), expected.unwrap_or(Time::NEVER));
                    now = expected.unwrap_or(now);
                }
            }
        }
    }
}
