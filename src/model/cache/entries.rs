//! Every copy of every key, in as little memory as the run allows.

use crate::scenario::Setup;
use crate::strategy::{Entry, Value};
use crate::units::{Key, Time};

/// Zero marks an absent entry, so that the system maps the memory of a cold cache only when it is used.
const PRESENT: i64 = i64::MIN;

/// Each field of the entries has its own array, which stays empty if the run never reads it.
pub struct Entries {
    copies: usize,
    expires: Vec<i64>,
    query_took: Vec<i64>,
    values: Vec<u32>,
}

impl Entries {
    pub fn new(setup: &Setup) -> Self {
        let length = |needed: bool| if needed { setup.key_count() * setup.copies() } else { 0 };
        Self {
            copies: setup.copies(),
            expires: vec![0; length(true)],
            query_took: vec![0; length(setup.strategy.techniques.need_query_times())],
            values: vec![0; length(setup.has_invalidations())],
        }
    }

    #[inline]
    fn place(&self, key: Key, copy: usize) -> usize {
        key.id as usize * self.copies + copy
    }

    #[inline]
    pub fn get(&self, key: Key, copy: usize) -> Option<Entry> {
        let place = self.place(key, copy);
        let expires = Some(self.expires[place]).filter(|&stored| stored != 0)?;
        Some(Entry {
            expires: Time(expires ^ PRESENT),
            query_took: Time(self.query_took.get(place).copied().unwrap_or(0)),
            value: Value(self.values.get(place).copied().unwrap_or(0)),
        })
    }

    #[inline]
    pub fn set(&mut self, key: Key, copy: usize, entry: Entry) {
        let place = self.place(key, copy);
        self.expires[place] = entry.expires.0 ^ PRESENT;
        if let Some(query_took) = self.query_took.get_mut(place) {
            *query_took = entry.query_took.0;
        }
        if let Some(value) = self.values.get_mut(place) {
            *value = entry.value.0;
        }
    }

    pub fn remove(&mut self, key: Key, copy: usize) {
        let place = self.place(key, copy);
        self.expires[place] = 0;
    }

    /// Asks the processor to fetch a key's entry: among millions, it is in no cache of its own.
    #[inline]
    pub fn prefetch(&self, key: Key) {
        branches::prefetch_read_data::<_, 0>(self.expires.as_ptr().wrapping_add(self.place(key, 0)));
    }
}
