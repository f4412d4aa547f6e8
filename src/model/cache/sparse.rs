//! Where each server's cache keeps its entries, when it holds only a small part of the keys.

use crate::model::RunError;
use crate::model::memory::zeroed;
use crate::units::Time;
use rustc_hash::FxBuildHasher;
use schnellru::{ByLength, LruMap};

/// The slot of every entry that is not held. Nothing is ever written to it.
pub const NOWHERE: usize = 0;
const DEPLOYED: u8 = u8::MAX;
const STEPS: u8 = DEPLOYED - 1;

struct Held {
    /// Under each key's id.
    slots: LruMap<u32, u32, ByLength, FxBuildHasher>,
    free: Vec<u32>,
}

pub struct Sparse {
    copies: Vec<Held>,
    capacity: usize,
    /// For each key and copy that is not held: for how many steps of the run it would have been fresh, or `DEPLOYED`.
    /// It only says why a read missed, so a byte is precise enough.
    lost: Vec<u8>,
    step: Time,
}

impl Sparse {
    pub fn new(keys: usize, copies: usize, capacity: usize, duration: Time) -> Result<Self, RunError> {
        let held =
            |_| Held { slots: LruMap::with_hasher(ByLength::new(capacity as u32), FxBuildHasher), free: Vec::new() };
        let step = Time(duration.0 / i64::from(STEPS) + 1);
        Ok(Self { copies: (0..copies).map(held).collect(), capacity, lost: zeroed(keys * copies)?, step })
    }

    pub fn slots(&self) -> usize {
        1 + self.copies.len() * self.capacity
    }

    pub fn reserve(&mut self, copy: usize, entries: usize) {
        self.copies[copy].slots.reserve_or_panic(entries);
    }

    pub fn peek(&self, id: u32, copy: usize) -> usize {
        self.copies[copy].slots.peek(&id).map_or(NOWHERE, |&slot| slot as usize)
    }

    /// Makes it the most recent.
    pub fn touch(&mut self, id: u32, copy: usize) -> usize {
        self.copies[copy].slots.get(&id).map_or(NOWHERE, |slot| *slot as usize)
    }

    /// Gives the key a slot as the most recent, and the id of any key that lost it.
    pub fn admit(&mut self, id: u32, copy: usize) -> (usize, Option<u32>) {
        let Held { slots, free } = &mut self.copies[copy];
        if let Some(&mut slot) = slots.get(&id) {
            return (slot as usize, None);
        }
        let evicted = if slots.len() == self.capacity { slots.pop_oldest() } else { None };
        let unused = (1 + copy * self.capacity + slots.len()) as u32;
        let slot = evicted.map(|(_, slot)| slot).or_else(|| free.pop()).unwrap_or(unused);
        slots.insert(id, slot);
        (slot as usize, evicted.map(|(id, _)| id))
    }

    pub fn remove(&mut self, id: u32, copy: usize, by_deploy: bool) {
        let Held { slots, free } = &mut self.copies[copy];
        free.extend(slots.remove(&id));
        *self.lost_mut(id, copy) = if by_deploy { DEPLOYED } else { 0 };
    }

    fn lost_mut(&mut self, id: u32, copy: usize) -> &mut u8 {
        &mut self.lost[id as usize * self.copies.len() + copy]
    }

    pub fn note_evicted(&mut self, id: u32, copy: usize, expires: Time) {
        *self.lost_mut(id, copy) = (expires.as_nanos() / self.step.as_nanos()).min(STEPS.into()) as u8;
    }

    /// Of an entry that is not held: whether a deploy took it, and whether it would still be fresh.
    pub fn why_lost(&self, id: u32, copy: usize, now: Time) -> (bool, bool) {
        let steps = self.lost[id as usize * self.copies.len() + copy];
        (steps == DEPLOYED, now.0 < self.step.0 * i64::from(steps))
    }
}
