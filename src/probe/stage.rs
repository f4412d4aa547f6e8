//! One scenario as it is played to a real service: its keys' names and values, and which queries are theirs.

use super::news::Clues;
use super::{Probe, Route};
use crate::model::Keyspace;
use crate::realtime::unique_name;
use crate::scenario::{KeyGroup, Setup};
use crate::units::Key;
use crate::units::text::escaped;
use itertools::Itertools;
use std::borrow::Cow;
use std::time::{Duration, Instant};
use std::{cell::Cell, rc::Rc, sync::Arc};

/// An id may be a whole value, an element of an array, or a word in one, as in `item:7`.
const SEPARATORS: [fn(char) -> bool; 3] =
    [|c| "{},\"".contains(c), |c| !(c.is_alphanumeric() || "-_.".contains(c)), |c| c == '.'];

pub struct Stage {
    pub setup: Arc<Setup>,
    pub keys: Keyspace,
    pub routes: Vec<Route>,
    pub has_real_values: bool,
    /// If so, a statement that names none of its keys is left from an earlier stage, and passes uncounted.
    pub ignores_unnamed: Cell<bool>,
    /// Without real ids, keys get names that start with this. Those hold only letters, digits and hyphens.
    prefix: String,
    epoch: Instant,
}

impl Stage {
    pub fn new(probe: &Probe, setup: Arc<Setup>, routes: Vec<Route>) -> Rc<Self> {
        Rc::new(Self {
            keys: Keyspace::new(&setup.fields.keys),
            has_real_values: probe.has_real_values(&routes),
            setup,
            routes,
            ignores_unnamed: Cell::new(false),
            prefix: format!("herd{}-", unique_name()),
            epoch: Instant::now(),
        })
    }

    pub fn group(&self, key: Key) -> &KeyGroup {
        &self.setup.fields.keys[key.group as usize]
    }

    /// Its id, or else the prefix, the group's number from 0 and the key's rank from 1.
    pub fn name(&self, key: Key) -> Cow<'_, str> {
        match &self.routes[key.group as usize].ids {
            Some((ids, first)) => ids.at(first + self.keys.rank(key) - 1).into(),
            None => format!("{}{}-{}", self.prefix, key.group, self.keys.rank(key)).into(),
        }
    }

    /// A name that looks like a key's, and is not one.
    pub fn decoy(&self, number: u32) -> String {
        format!("{}{number}-0", self.prefix)
    }

    /// `None` unless a statement with this normalised text is a query. `values` gives its parameters and constants.
    pub fn in_statement(&self, text: &str, values: impl FnOnce() -> Vec<String>) -> Option<Clues> {
        let groups = Some(self.groups_matching(text)).filter(|groups| !groups.is_empty())?;
        let named = self.named_in(&values(), &groups);
        (!named.is_empty() || !self.ignores_unnamed.get()).then_some(Clues { named, groups })
    }

    /// The same for a request to the HTTP origin, for which naming a key is enough.
    pub fn in_request(&self, path: &str, text: &str, values: &[String]) -> Option<Clues> {
        let mut groups = self.groups_matching(text);
        let by_default = (0..).zip(&self.routes).filter(|(_, route)| route.matching.is_none());
        let is_its_page = |route: &Route| !route.has_key && route.path.as_ref().is_some_and(|own| own.with("") == path);
        groups.extend(by_default.clone().filter(|(_, route)| is_its_page(route)).map(|(group, _)| group));
        let nameable = groups.iter().copied().chain(by_default.map(|(group, _)| group)).unique().collect_vec();
        let named = self.named_in(values, &nameable);
        (!named.is_empty() || !groups.is_empty()).then_some(Clues { named, groups })
    }

    /// Where one group's `match` is a part of another's, the longer decides.
    fn groups_matching(&self, text: &str) -> Vec<u32> {
        let matching = (0..).zip(&self.routes).filter_map(|(group, route)| Some((group, route.matching.as_ref()?)));
        let matching = matching.filter(|(_, part)| text.contains(*part)).collect_vec();
        let parts = matching.iter().map(|&(_, part)| part).dedup().collect_vec();
        let is_outdone = |own: &String| parts.iter().any(|other| other.len() > own.len() && other.contains(own));
        matching.iter().filter(|(_, part)| !is_outdone(part)).map(|&(group, _)| group).collect()
    }

    fn named_in(&self, values: &[String], groups: &[u32]) -> Vec<Key> {
        let mut found = Vec::new();
        for value in values {
            match self.has_real_values {
                true => self.find_ids(value, groups, &SEPARATORS, &mut found),
                false => found.extend(self.find_own(value)),
            }
        }
        found
    }

    fn find_ids(&self, text: &str, groups: &[u32], separators: &[fn(char) -> bool], found: &mut Vec<Key>) {
        let (before, key_in) = (found.len(), |&group: &u32| {
            let (ids, first) = self.routes[group as usize].ids.as_ref()?;
            self.keys.with_rank(group as usize, ids.place_of(text)?.checked_sub(*first)? as usize + 1)
        });
        found.extend(groups.iter().filter_map(key_in));
        if let Some(level) =
            separators.iter().position(|separator| text.contains(separator)).filter(|_| found.len() == before)
        {
            for part in text.split(separators[level]).filter(|part| !part.is_empty()) {
                self.find_ids(part, groups, &separators[level + 1..], found);
            }
        }
    }

    fn find_own(&self, text: &str) -> Option<Key> {
        let mut numbers = text.split_once(&self.prefix)?.1.split(|c: char| !c.is_ascii_digit());
        self.keys.with_rank(numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?)
    }

    /// A value carries the moment at which it goes stale. None is part of another, or of a page that repeats the URL.
    pub fn value(&self, key: Key, fresh_for: Duration) -> String {
        let name = escaped(&self.name(key));
        format!("value-of-{name}-until-{}-end", (self.epoch.elapsed() + fresh_for).as_micros())
    }

    /// When the value of the key with this name that is in `body` goes stale.
    pub fn expiry_in(&self, body: &[u8], name: &str) -> Option<Instant> {
        let start = ["value-of-", name, "-until-"].concat();
        let rest = &body[memchr::memmem::find(body, start.as_bytes())? + start.len()..];
        let (digits, rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
        let micros = str::from_utf8(digits).ok().filter(|_| rest.starts_with(b"-end"))?.parse().ok()?;
        self.epoch.checked_add(Duration::from_micros(micros))
    }
}
