//! Which key each query is for, and whether a key that should have been cold was surely answered without one.
//!
//! A statement may name several keys: a batch does, and `LIMIT 1` names key 1 by chance. A constant such as that is in
//! every query, so of the keys that a query names, the one that has been named least is its own.

use super::news::Clues;
use crate::units::Key;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::{cmp::Reverse, collections::BTreeMap};

#[derive(Default)]
struct Seen {
    /// Its attempts that are open, and the number of the one since which it has had some.
    open: u32,
    open_since: u64,
    /// How many queries had ended when it was first asked for.
    first_asked: Option<u64>,
    /// How many queries named it.
    named: u64,
    /// Those under way that were put down to it.
    loading: u32,
    /// For a cold key, once it has been answered: whether that was with no sign of a load.
    came_unloaded: Option<bool>,
}

#[derive(Default)]
pub struct Sightings {
    seen: FxHashMap<Key, Seen>,
    /// The keys with attempts open, by `open_since`.
    waiting: BTreeMap<u64, Key>,
    latest: Option<Key>,
    attempts: u64,
    queries: u64,
    queries_ended: u64,
    /// Queries that named no key.
    pub unnamed: u64,
}

impl Sightings {
    pub fn asked(&mut self, key: Key) {
        (self.latest, self.attempts) = (Some(key), self.attempts + 1);
        let seen = self.seen.entry(key).or_default();
        seen.first_asked.get_or_insert(self.queries_ended);
        seen.open += 1;
        if seen.open == 1 {
            seen.open_since = self.attempts;
            self.waiting.insert(self.attempts, key);
        }
    }

    /// An attempt has ended. If it `was_cold`, it succeeded, and its key must have been loaded first.
    pub fn answered(&mut self, key: Key, was_cold: bool) {
        let seen = self.seen.entry(key).or_default();
        if was_cold {
            seen.came_unloaded.get_or_insert(seen.named == 0 && seen.first_asked == Some(self.queries_ended));
        }
        seen.open -= 1;
        if seen.open == 0 {
            self.waiting.remove(&seen.open_since);
        }
    }

    /// The key that a query is for, or the likeliest. `None` if no key of its groups has been asked for.
    pub fn queried(&mut self, Clues { named, groups }: Clues) -> Option<Key> {
        self.queries += 1;
        self.unnamed += u64::from(named.is_empty());
        let times = named.iter().counts();
        for &&key in times.keys() {
            self.seen.entry(key).or_default().named += 1;
        }
        // Among equals, a key that is also a constant is named twice, and a herd's has the most attempts.
        let own = named.iter().copied().min_by_key(|key| {
            let seen = &self.seen[key];
            (seen.first_asked.is_none(), seen.named, Reverse(times[key]), Reverse(seen.open))
        });
        let own = own.or_else(|| self.guess(&groups))?;
        self.seen.entry(own).or_default().loading += 1;
        Some(own)
    }

    pub fn query_ended(&mut self, key: Key) {
        self.queries_ended += 1;
        self.seen.entry(key).and_modify(|seen| seen.loading = seen.loading.saturating_sub(1));
    }

    /// A hit is soon over, so it is the key that has waited longest for a query.
    fn guess(&self, groups: &[u32]) -> Option<Key> {
        let fits = |key: &Key| groups.is_empty() || groups.contains(&key.group);
        let mut waiting = self.waiting.values().copied().filter(fits);
        let unserved = waiting.clone().find(|key| self.seen[key].loading < self.seen[key].open);
        unserved.or(waiting.next()).or(self.latest.filter(fits))
    }

    /// The cold keys that were surely answered before any query for them, hottest first.
    pub fn not_cold(&self) -> Vec<Key> {
        // A query that names no key, or a range of them, may have loaded any.
        let varying = self.seen.values().map(|seen| seen.named).filter(|&named| named < self.queries);
        let each_loaded_one = self.unnamed == 0 && varying.sum::<u64>() == self.queries;
        let is_sure =
            |seen: &Seen| seen.came_unloaded == Some(true) && (seen.first_asked == Some(0) || each_loaded_one);
        self.seen.iter().filter(|(_, seen)| is_sure(seen)).map(|(&key, _)| key).sorted_by_key(|key| key.id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays steps such as `+7` (asked), `?7,1` (a query that names these), `.` (the open queries end) and `-7`
    /// (answered). Gives each query's key, and the keys that were not cold.
    fn watch(steps: &str) -> (Vec<u32>, Vec<u32>) {
        let (mut sightings, mut owners, mut open) = (Sightings::default(), Vec::new(), Vec::new());
        for (step, ids) in steps.split(' ').map(|step| step.split_at(1)) {
            let named = ids.split_terminator(',').map(|id| Key { id: id.parse().unwrap(), group: 0 }).collect_vec();
            match step {
                "+" => named.into_iter().for_each(|key| sightings.asked(key)),
                "-" => named.into_iter().for_each(|key| sightings.answered(key, true)),
                "." => open.drain(..).for_each(|key| sightings.query_ended(key)),
                _ => {
                    open.extend(sightings.queried(Clues { named, groups: vec![0] }));
                    owners.extend(open.last().map(|key| key.id));
                }
            }
        }
        (owners, sightings.not_cold().iter().map(|key| key.id).collect())
    }

    #[test]
    fn constants_take_no_query_and_make_no_key_look_cached() {
        assert_eq!(watch("+1,7,21 ?7,1,21 ?1,1,21 ?21,1,21 . -1,7,21"), (vec![7, 1, 21], vec![]));
        assert_eq!(watch("+1,7,7,21 ?1,7,21 ?1,7,21 . -1,7,7,21"), (vec![7, 7], vec![]));
        assert_eq!(watch("+7 ?1,7 . -7"), (vec![7], vec![]));
    }

    #[test]
    fn a_key_that_is_answered_before_any_query_has_ended_was_cached() {
        assert_eq!(watch("+1,2 ?1 -2 . -1").1, [2]);
        assert_eq!(watch("+1,2 ? -2 . -1").1, [2]);
    }

    #[test]
    fn later_on_that_is_known_only_if_each_query_loads_one_key() {
        assert_eq!(watch("+7,8 ?7,1 ?8,1 . -7,8 +9 -9").1, [9]);
        for queries in ["? ?", "?1 ?1", "?7,50 ?8,60"] {
            assert_eq!(watch(&format!("+1,7,8 {queries} . -1,7,8 +9 -9")).1, [0; 0], "{queries}");
        }
    }

    #[test]
    fn a_query_that_names_no_key_goes_to_the_key_that_has_waited_longest_for_one() {
        assert_eq!(watch("+1,1,2 ? ? ? . -2,1,1"), (vec![1, 1, 2], vec![]));
    }
}
