//! A cap on how many loads do something at once.

use crate::units::{Count, Limit};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::hash_map::Entry::Occupied;

/// The same number of seats in each of many rooms.
pub struct Seats {
    limit: Option<Count>,
    taken: RefCell<FxHashMap<u64, u64>>,
}

/// It is given back when it is dropped. Without a limit, nothing is counted.
pub struct Seat<'a>(Option<(&'a Seats, u64)>);

impl Seats {
    pub fn new(limit: Limit<Count>) -> Self {
        Self { limit: limit.0, taken: RefCell::default() }
    }

    #[inline]
    pub fn take(&self, room: u64) -> Option<Seat<'_>> {
        let Some(Count(limit)) = self.limit else { return Some(Seat(None)) };
        let mut rooms = self.taken.borrow_mut();
        let taken = rooms.get(&room).copied().unwrap_or(0);
        (taken < limit).then(|| {
            rooms.insert(room, taken + 1);
            Seat(Some((self, room)))
        })
    }

    fn give_back(&self, room: u64) {
        if let Occupied(mut taken) = self.taken.borrow_mut().entry(room) {
            *taken.get_mut() -= 1;
            if *taken.get() == 0 {
                taken.remove();
            }
        }
    }
}

impl Drop for Seat<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((seats, room)) = self.0 {
            seats.give_back(room);
        }
    }
}
