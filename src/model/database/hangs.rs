//! Queries that stand still. Such a query has its connection, and is given to the engine only when its hang is over.

use crate::units::{Key, Time};

#[derive(Default)]
pub struct Hangs {
    /// The keys whose next query hangs, and for how long.
    armed: Vec<(Key, Time)>,
}

impl Hangs {
    pub fn arm(&mut self, key: Key, lasts: Time) {
        self.armed.push((key, lasts));
    }

    /// How long a query for this key hangs, if it starts to run now.
    #[inline]
    pub fn strike(&mut self, key: Key) -> Option<Time> {
        let place = self.armed.iter().position(|&(armed, _)| armed == key)?;
        Some(self.armed.remove(place).1)
    }

    /// Those whose hang has yet to meet a query.
    pub fn armed_groups(&self) -> impl Iterator<Item = usize> {
        self.armed.iter().map(|(key, _)| key.group as usize)
    }
}
