//! Every copy of every key, in as little memory as the run allows.

use super::Reply;
use super::recency::Recency;
use super::sparse::{NOWHERE, Sparse};
use crate::model::RunError;
use crate::model::memory::zeroed;
use crate::scenario::Setup;
use crate::strategy::{Entry, Value};
use crate::units::{Key, Time};

/// Zero marks an absent entry, so that the system maps the memory of a cold cache only when it is used.
const PRESENT: i64 = i64::MIN;
/// Marks one that is absent because of a deploy.
const DEPLOYED: i64 = 1;
/// Up to this many, a slot for each key and copy is small, and quicker than looking one up.
const FEW_SLOTS: usize = 4_000_000;

/// Each field of the entries has its own array, which stays empty if the run never reads it.
pub struct Entries {
    copies: usize,
    expires: Vec<i64>,
    query_took: Vec<i64>,
    values: Vec<u32>,
    claimed_until: Vec<i64>,
    room: Room,
    pub evictions: u64,
}

enum Room {
    /// Each key and copy has a slot.
    Unlimited,
    /// The same, but an entry that this does not hold has been evicted, though its fields remain.
    Evicting(Recency),
    /// Only what is held has a slot.
    Sparse(Sparse),
}

impl Entries {
    pub fn new(setup: &Setup) -> Result<Self, RunError> {
        let (keys, copies) = (setup.key_count(), setup.copies());
        let is_sparse = copies > 1 && keys * copies > FEW_SLOTS && setup.fields.cache.capacity.get() <= keys / 2;
        Self::laid_out(setup, is_sparse)
    }

    fn laid_out(setup: &Setup, is_sparse: bool) -> Result<Self, RunError> {
        let (keys, copies) = (setup.key_count(), setup.copies());
        let room = match setup.evicting_capacity() {
            None => Room::Unlimited,
            Some(capacity) if is_sparse => Room::Sparse(Sparse::new(keys, copies, capacity, setup.fields.duration)?),
            Some(capacity) => Room::Evicting(Recency::new(keys * copies, copies, capacity)?),
        };
        let slots = if let Room::Sparse(sparse) = &room { sparse.slots() } else { keys * copies };
        let length = |needed: bool| if needed { slots } else { 0 };
        Ok(Self {
            copies,
            expires: zeroed(slots)?,
            query_took: zeroed(length(setup.strategy.techniques.need_query_times()))?,
            values: zeroed(length(setup.has_invalidations()))?,
            claimed_until: zeroed(length(setup.strategy.techniques.need_claims()))?,
            room,
            evictions: 0,
        })
    }

    #[inline]
    fn own_slot(&self, key: Key, copy: usize) -> usize {
        key.id as usize * self.copies + copy
    }

    /// Looks without making the entry more recent.
    pub fn get(&self, key: Key, copy: usize) -> Option<Entry> {
        let slot = self.own_slot(key, copy);
        match &self.room {
            Room::Unlimited => self.fields(slot),
            Room::Evicting(recency) => self.fields(slot).filter(|_| recency.holds(slot)),
            Room::Sparse(sparse) => self.fields(sparse.peek(key.id, copy)),
        }
    }

    #[inline(always)]
    pub fn read(&mut self, key: Key, copy: usize, now: Time) -> Reply {
        if let Room::Sparse(_) = self.room {
            return self.read_sparse(key, copy, now);
        }
        let slot = self.own_slot(key, copy);
        let Some(entry) = self.fields(slot) else {
            return if self.expires[slot] == DEPLOYED { Reply::Deployed } else { Reply::Miss };
        };
        if let Room::Evicting(recency) = &mut self.room {
            if !recency.holds(slot) {
                return if now < entry.expires { Reply::Evicted } else { Reply::Miss };
            }
            recency.touch(slot, copy);
        }
        Reply::Found(entry)
    }

    #[inline(never)]
    fn read_sparse(&mut self, key: Key, copy: usize, now: Time) -> Reply {
        let Room::Sparse(sparse) = &mut self.room else { return Reply::Miss };
        match sparse.touch(key.id, copy) {
            NOWHERE => match sparse.why_lost(key.id, copy, now) {
                (true, _) => Reply::Deployed,
                (_, true) => Reply::Evicted,
                _ => Reply::Miss,
            },
            slot => self.fields(slot).map_or(Reply::Miss, Reply::Found),
        }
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

    /// It becomes the most recent.
    #[inline]
    pub fn write(&mut self, key: Key, copy: usize, entry: Entry) {
        let mut slot = self.own_slot(key, copy);
        match &mut self.room {
            Room::Unlimited => {}
            Room::Evicting(recency) => self.evictions += u64::from(recency.insert(slot, copy)),
            Room::Sparse(sparse) => {
                let evicted;
                (slot, evicted) = sparse.admit(key.id, copy);
                evicted.inspect(|&id| sparse.note_evicted(id, copy, Time(self.expires[slot] ^ PRESENT)));
                self.evictions += u64::from(evicted.is_some());
            }
        }
        self.store(slot, entry);
    }

    /// For the start: an entry that is held only if there is room for all.
    #[inline]
    pub fn write_unless_evicted(&mut self, key: Key, copy: usize, entry: Entry) {
        match &mut self.room {
            Room::Sparse(sparse) => sparse.note_evicted(key.id, copy, entry.expires),
            Room::Unlimited | Room::Evicting(_) => self.store(self.own_slot(key, copy), entry),
        }
    }

    pub fn reserve(&mut self, copy: usize, entries: usize) {
        if let Room::Sparse(sparse) = &mut self.room {
            sparse.reserve(copy, entries);
        }
    }

    pub fn expire(&mut self, key: Key, copy: usize, now: Time) {
        let mut slot = self.own_slot(key, copy);
        if let Room::Sparse(sparse) = &mut self.room {
            sparse.note_evicted(key.id, copy, Time::ZERO);
            slot = sparse.peek(key.id, copy);
        }
        if let Some(entry) = self.fields(slot) {
            self.store(slot, Entry { expires: entry.expires.min(now), ..entry });
        }
    }

    pub fn claim(&mut self, key: Key, copy: usize, expires: Time, claimed_until: Time) {
        if let Some(entry) = self.get(key, copy).filter(|entry| entry.expires == expires) {
            self.write(key, copy, Entry { claimed_until, ..entry });
        }
    }

    #[inline]
    fn store(&mut self, slot: usize, entry: Entry) {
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
        self.take_out(key, copy, false);
    }

    pub fn lose_to_deploy(&mut self, key: Key, copy: usize, now: Time) {
        self.take_out(key, copy, self.get(key, copy).is_some_and(|entry| now < entry.expires));
    }

    fn take_out(&mut self, key: Key, copy: usize, by_deploy: bool) {
        let slot = self.own_slot(key, copy);
        match &mut self.room {
            Room::Unlimited => {}
            Room::Evicting(recency) => recency.remove(slot, copy),
            Room::Sparse(sparse) => return sparse.remove(key.id, copy, by_deploy),
        }
        self.expires[slot] = if by_deploy { DEPLOYED } else { 0 };
    }

    /// Asks the processor to fetch a key's entry: among millions, it is in no cache of its own.
    #[inline]
    pub fn prefetch(&self, key: Key) {
        branches::prefetch_read_data::<_, 0>(self.expires.as_ptr().wrapping_add(self.own_slot(key, 0)));
        if let Room::Evicting(recency) = &self.room {
            recency.prefetch(self.own_slot(key, 0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Scenario;
    use crate::units::{Random, Stream};

    #[test]
    fn a_cache_with_slots_for_only_what_it_holds_answers_as_one_with_all() {
        // Times are whole steps of the sparse one, so that it rounds nothing.
        let text = "duration = '253999999999ns'\nclients.rate = 1\nservers.count = 3\ncache = { scope = 'per-server', capacity = 4 }
            keys = [{ name = 'k', count = 12, ttl = '1s', query = '1s', invalidations = 1 }]";
        let setup = Scenario::parse("s", text).unwrap().plain;
        let (mut both, mut random) = (
            [false, true].map(|is_sparse| Entries::laid_out(&setup, is_sparse).unwrap()),
            Random::new(1, Stream::Keys),
        );
        let mut replies = std::collections::HashSet::new();
        for step in 0..20_000 {
            let (key, copy, now) =
                (Key { id: random.below(12) as u32, group: 0 }, random.below(3), Time::secs(step / 100));
            let (action, entry) = (
                random.below(12),
                Entry {
                    expires: now + Time::secs(random.below(3) as i64),
                    value: Value(step as u32),
                    ..Entry::default()
                },
            );
            let [dense, sparse] = both.each_mut().map(|entries| {
                match action {
                    0 => entries.remove(key, copy),
                    1 => entries.lose_to_deploy(key, copy, now),
                    2 if entries.get(key, copy).is_some() => entries.expire(key, copy, now),
                    3..=8 => entries.write(key, copy, entry),
                    _ => {}
                }
                (entries.read(Key { id: key.id / 2, ..key }, copy, now), entries.evictions)
            });
            assert_eq!(format!("{dense:?}"), format!("{sparse:?}"), "step {step}");
            replies.insert(std::mem::discriminant(&dense.0));
        }
        assert_eq!(replies.len(), 4);
    }
}
