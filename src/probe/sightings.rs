//! Which key each query is for, and whether a key that should have been cold was answered without one.
//!
//! A statement may name several keys: a batch does, and `LIMIT 1` names key 1 by chance. A constant such as that is in
//! every query, so of the keys that a query names, the one that has been named least is its own. Until that
//! tells them apart, it is the coldest, since constants are small.

use crate::units::Key;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::{cmp::Reverse, collections::VecDeque};

#[derive(Default)]
struct Seen {
    was_asked: bool,
    /// How many queries named it.
    named: u64,
    /// Whether a query could only have been for this key.
    was_alone: bool,
    /// For a cold key, once it has been answered: whether a query had named it by then.
    was_loaded_first: Option<bool>,
}

#[derive(Default)]
pub struct Sightings {
    seen: FxHashMap<Key, Seen>,
    /// Cold keys, in the order in which they were first asked for.
    cold: VecDeque<Key>,
    latest: Key,
    queries: u64,
    /// Queries that named no key.
    pub unnamed: u64,
}

impl Sightings {
    pub fn asked(&mut self, key: Key, is_cold: bool) {
        self.latest = key;
        if !std::mem::replace(&mut self.seen.entry(key).or_default().was_asked, true) && is_cold {
            self.cold.push_back(key);
        }
    }

    pub fn answered_cold(&mut self, key: Key) {
        let seen = self.seen.entry(key).or_default();
        seen.was_loaded_first.get_or_insert(seen.named > 0);
    }

    /// Takes the keys that a query names, and gives the one that it is for.
    pub fn queried(&mut self, mut named: Vec<Key>) -> Key {
        self.queries += 1;
        if named.is_empty() {
            self.unnamed += 1;
            named.push(self.guess());
        }
        let named = named.into_iter().unique().collect_vec();
        for &key in &named {
            self.seen.entry(key).or_default().named += 1;
        }
        let asked = named.iter().filter(|key| self.seen[key].was_asked);
        let own = *asked.clone().min_by_key(|key| (self.seen[key].named, Reverse(key.id))).unwrap_or(&named[0]);
        let is_alone = asked.count() <= 1;
        self.seen.entry(own).or_default().was_alone |= is_alone;
        own
    }

    /// Each cold key needs a query, so those get one first.
    fn guess(&mut self) -> Key {
        std::iter::from_fn(|| self.cold.pop_front()).find(|key| self.seen[key].named == 0).unwrap_or(self.latest)
    }

    /// The cold keys that were answered before any query for them, hottest first.
    pub fn not_cold(&self) -> Vec<Key> {
        let some_vary = self.seen.values().any(|seen| seen.was_asked && (1..self.queries).contains(&seen.named));
        let is_constant = |seen: &Seen| some_vary && seen.named == self.queries && !seen.was_alone;
        let was_cached = |seen: &Seen| seen.was_loaded_first.is_some_and(|first| !first || is_constant(seen));
        self.seen.iter().filter(|(_, seen)| was_cached(seen)).map(|(&key, _)| key).sorted_by_key(|key| key.id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for cold keys, makes queries that name these, and answers all. Gives each query's key, and those not cold.
    fn watch(asked: &[u32], queries: &[&[u32]]) -> (Vec<u32>, Vec<u32>) {
        let (mut sightings, key) = (Sightings::default(), |&id: &u32| Key { id, group: 0 });
        asked.iter().for_each(|id| sightings.asked(key(id), true));
        let owners = queries.iter().map(|named| sightings.queried(named.iter().map(key).collect()).id).collect();
        asked.iter().for_each(|id| sightings.answered_cold(key(id)));
        (owners, sightings.not_cold().iter().map(|key| key.id).collect())
    }

    #[test]
    fn a_constant_neither_takes_the_queries_nor_passes_for_a_load() {
        assert_eq!(watch(&[1, 7, 8], &[&[1, 1], &[1, 7], &[8, 1]]), (vec![1, 7, 8], vec![]));
        assert_eq!(watch(&[1, 7, 8], &[&[7, 1], &[8, 1]]), (vec![7, 8], vec![1]));
        assert_eq!(watch(&[7], &[&[1, 7]]), (vec![7], vec![]));
        assert_eq!(watch(&[1, 7], &[&[1, 7], &[1, 1]]), (vec![7, 1], vec![]));
        assert_eq!(watch(&[7], &[&[7, 9]]), (vec![7], vec![]));
    }

    #[test]
    fn a_batch_loads_all_its_keys() {
        assert_eq!(watch(&[1, 2, 3], &[&[1, 2, 3]]).1, [0; 0]);
        assert_eq!(watch(&[1, 2, 3], &[&[1, 2]]).1, [3]);
    }

    #[test]
    fn queries_that_name_no_key_must_be_enough_for_the_cold_ones() {
        assert_eq!(watch(&[1, 2], &[&[], &[], &[]]), (vec![1, 2, 2], vec![]));
        assert_eq!(watch(&[1, 2], &[&[]]).1, [2]);
    }
}
