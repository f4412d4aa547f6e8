//! Every copy of every key, in as little memory as the run allows.

use super::Reply;
use super::recency::Recency;
use crate::model::RunError;
use crate::model::memory::zeroed;
use crate::scenario::Setup;
use crate::strategy::{Entry, Value};
use crate::units::{Key, Time};

/// Zero marks an absent entry, so that the system maps the memory of a cold cache only when it is used.
const PRESENT: i64 = i64::MIN;
/// Marks one that is absent because of a deploy.
const DEPLOYED: i64 = 1;

/// Each field of the entries has its own array, which stays empty if the run never reads it.
pub struct Entries {
    copies: usize,
    expires: Vec<i64>,
    query_took: Vec<i64>,
    values: Vec<u32>,
    claimed_until: Vec<i64>,
    /// `None` if every key fits. An entry that it does not hold has been evicted, though its fields remain.
    recency: Option<Recency>,
    pub evictions: u64,
}

impl Entries {
    pub fn new(setup: &Setup) -> Result<Self, RunError> {
        let length = |needed: bool| if needed { setup.key_count() * setup.copies() } else { 0 };
        Ok(Self {
            copies: setup.copies(),
            expires: zeroed(length(true))?,
            query_took: zeroed(length(setup.strategy.techniques.need_query_times()))?,
            values: zeroed(length(setup.has_invalidations()))?,
            claimed_until: zeroed(length(setup.strategy.techniques.need_claims()))?,
            recency: setup
                .evicting_capacity()
                .map(|capacity| Recency::new(length(true), setup.copies(), capacity))
                .transpose()?,
            evictions: 0,
        })
    }

    #[inline]
    fn slot(&self, key: Key, copy: usize) -> usize {
        key.id as usize * self.copies + copy
    }

    /// Looks without making the entry more recent.
    pub fn get(&self, key: Key, copy: usize) -> Option<Entry> {
        let slot = self.slot(key, copy);
        self.fields(slot).filter(|_| self.recency.as_ref().is_none_or(|recency| recency.holds(slot)))
    }

    #[inline(always)]
    pub fn read(&mut self, key: Key, copy: usize, now: Time) -> Reply {
        let slot = self.slot(key, copy);
        let Some(entry) = self.fields(slot) else {
            return if self.expires[slot] == DEPLOYED { Reply::Deployed } else { Reply::Miss };
        };
        match &mut self.recency {
            Some(recency) if recency.holds(slot) => recency.touch(slot, copy),
            Some(_) => return if now < entry.expires { Reply::Evicted } else { Reply::Miss },
            None => {}
        }
        Reply::Found(entry)
    }

    #[inline]
    fn fields(&self, slot: usize) -> Option<Entry> {
        let expires = Some(self.expires[slot]).filter(|&stored| stored != 0 && stored != DEPLOYED)?;
        Some(Entry {
            expires: Time(expires ^ PRESENT),
            query_took: Time(self.query_took.get(slot).copied().unwrap_or(0)),
            value: Value(self.values.get(slot).copied().unwrap_or(0)),
            claimed_until: Time(self.claimed_until.get(slot).copied().unwrap_or(0)),
        })
    }

    #[inline]
    pub fn write(&mut self, key: Key, copy: usize, entry: Entry) {
        self.set_fields(key, copy, entry);
        self.admit(key, copy);
    }

    /// Gives the entry its place, as the most recent.
    #[inline]
    pub fn admit(&mut self, key: Key, copy: usize) {
        let slot = self.slot(key, copy);
        if let Some(recency) = &mut self.recency {
            self.evictions += u64::from(recency.insert(slot, copy));
        }
    }

    pub fn expire(&mut self, key: Key, copy: usize, now: Time) {
        if let Some(entry) = self.fields(self.slot(key, copy)) {
            self.set_fields(key, copy, Entry { expires: entry.expires.min(now), ..entry });
        }
    }

    pub fn claim(&mut self, key: Key, copy: usize, expires: Time, claimed_until: Time) {
        if let Some(entry) = self.get(key, copy).filter(|entry| entry.expires == expires) {
            self.write(key, copy, Entry { claimed_until, ..entry });
        }
    }

    /// In a cache that evicts, this gives the entry no place.
    #[inline]
    pub fn set_fields(&mut self, key: Key, copy: usize, entry: Entry) {
        let slot = self.slot(key, copy);
        self.expires[slot] = entry.expires.0 ^ PRESENT;
        if let Some(query_took) = self.query_took.get_mut(slot) {
            *query_took = entry.query_took.0;
        }
        if let Some(value) = self.values.get_mut(slot) {
            *value = entry.value.0;
        }
        if let Some(claimed_until) = self.claimed_until.get_mut(slot) {
            *claimed_until = entry.claimed_until.0;
        }
    }

    pub fn remove(&mut self, key: Key, copy: usize) {
        let slot = self.slot(key, copy);
        self.expires[slot] = 0;
        if let Some(recency) = &mut self.recency {
            recency.remove(slot, copy);
        }
    }

    pub fn lose_to_deploy(&mut self, key: Key, copy: usize, now: Time) {
        let (slot, was_fresh) = (self.slot(key, copy), self.get(key, copy).is_some_and(|entry| now < entry.expires));
        self.remove(key, copy);
        if was_fresh {
            self.expires[slot] = DEPLOYED;
        }
    }

    /// Asks the processor to fetch a key's entry: among millions, it is in no cache of its own.
    #[inline]
    pub fn prefetch(&self, key: Key) {
        branches::prefetch_read_data::<_, 0>(self.expires.as_ptr().wrapping_add(self.slot(key, 0)));
        if let Some(recency) = &self.recency {
            recency.prefetch(self.slot(key, 0));
        }
    }
}
