//! The small cache that each server keeps in front of the shared one.

use crate::executor::TimeQueue;
use crate::scenario::LocalTier;
use crate::strategy::{Entry, Value};
use crate::units::{Key, Time};
use rustc_hash::{FxBuildHasher, FxHashMap};
use schnellru::{ByLength, LruMap};

/// A value, and when the server forgets it.
type Kept = (Time, Value);

enum Tier {
    /// Values that have expired are swept out whenever it has doubled.
    Unlimited {
        values: FxHashMap<u32, Kept>,
        sweep_at: usize,
    },
    Limited(LruMap<u32, Kept, ByLength, FxBuildHasher>),
}

pub struct LocalTiers {
    settings: LocalTier,
    tiers: Vec<Tier>,
    /// Values on their way to a server in a read's reply. They are taken in before anything else happens to a tier,
    /// so they need no timer.
    arriving: TimeQueue<(u32, u32, Kept)>,
    /// Likewise, the ids of invalidated keys on their way to all the tiers.
    notices: TimeQueue<u32>,
}

impl LocalTiers {
    pub fn new(settings: LocalTier, servers: usize) -> Self {
        Self {
            settings,
            tiers: (0..servers).map(|_| Tier::new(&settings)).collect(),
            arriving: TimeQueue::default(),
            notices: TimeQueue::default(),
        }
    }

    #[inline]
    pub fn get(&mut self, now: Time, server: u32, key: Key) -> Option<Value> {
        self.take_in(now);
        let (until, value) = match &mut self.tiers[server as usize] {
            Tier::Unlimited { values, .. } => *values.get(&key.id)?,
            Tier::Limited(values) => *values.get(&key.id)?,
        };
        (now < until).then_some(value)
    }

    /// The server gets this entry `at`, which may lie ahead.
    #[inline]
    pub fn keep(&mut self, at: Time, server: u32, key: Key, entry: &Entry) {
        if at < entry.expires {
            self.arriving.push(at, (server, key.id, (entry.expires.min(at + self.settings.ttl), entry.value)));
        }
    }

    /// The key's row has changed.
    pub fn notify(&mut self, now: Time, key: Key) {
        if let Some(delay) = self.settings.invalidated_after.0 {
            self.take_in(now);
            self.notices.push(now + delay, key.id);
        }
    }

    pub fn empty(&mut self, now: Time, server: u32) {
        self.take_in(now);
        self.tiers[server as usize] = Tier::new(&self.settings);
    }

    #[inline]
    fn take_in(&mut self, now: Time) {
        while self.notices.first_time() <= now {
            self.take_notice();
        }
        self.take_in_values(now);
    }

    /// A value that arrives after it stays, however old it is.
    #[inline(never)]
    fn take_notice(&mut self) {
        let Some((at, id)) = self.notices.pop() else { return };
        self.take_in_values(at);
        for tier in &mut self.tiers {
            match tier {
                Tier::Unlimited { values, .. } => _ = values.remove(&id),
                Tier::Limited(values) => _ = values.remove(&id),
            }
        }
    }

    #[inline]
    fn take_in_values(&mut self, now: Time) {
        while self.arriving.first_time() <= now
            && let Some((at, (server, id, kept))) = self.arriving.pop()
        {
            self.tiers[server as usize].insert(at, id, kept);
        }
    }
}

impl Tier {
    fn new(settings: &LocalTier) -> Self {
        match u32::try_from(settings.capacity.get()) {
            Ok(capacity) => Self::Limited(LruMap::with_hasher(ByLength::new(capacity), FxBuildHasher)),
            Err(_) => Self::Unlimited { values: FxHashMap::default(), sweep_at: 0 },
        }
    }

    #[inline]
    fn insert(&mut self, now: Time, id: u32, kept: Kept) {
        match self {
            Self::Unlimited { values, sweep_at } => {
                if values.len() >= *sweep_at {
                    values.retain(|_, (until, _)| now < *until);
                    *sweep_at = 2 * values.len() + 16;
                    values.shrink_to(2 * *sweep_at);
                }
                values.insert(id, kept);
            }
            Self::Limited(values) => {
                // It would be the next to go in any case.
                while values.peek_oldest().is_some_and(|(_, (until, _))| *until <= now) {
                    values.pop_oldest();
                }
                values.insert(id, kept);
            }
        }
    }
}
