//! A cap on how many loads do something at once.

use crate::units::{Count, Limit};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::hash_map::Entry::Occupied;

/// A semaphore for each key.
pub struct Semaphores {
    limit: Option<Count>,
    taken: RefCell<FxHashMap<u64, u64>>,
}

/// It is released when it is dropped. Without a limit, nothing is counted.
pub struct Permit<'a>(Option<(&'a Semaphores, u64)>);

impl Semaphores {
    pub fn new(limit: Limit<Count>) -> Self {
        Self { limit: limit.0, taken: RefCell::default() }
    }

    #[inline]
    pub fn try_acquire(&self, key: u64) -> Option<Permit<'_>> {
        let Some(Count(limit)) = self.limit else { return Some(Permit(None)) };
        let mut counts = self.taken.borrow_mut();
        let taken = counts.get(&key).copied().unwrap_or(0);
        (taken < limit).then(|| {
            counts.insert(key, taken + 1);
            Permit(Some((self, key)))
        })
    }

    fn release(&self, key: u64) {
        if let Occupied(mut taken) = self.taken.borrow_mut().entry(key) {
            *taken.get_mut() -= 1;
            if *taken.get() == 0 {
                taken.remove();
            }
        }
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((semaphores, key)) = self.0 {
            semaphores.release(key);
        }
    }
}
