//! Keys and values as they cross the system under test.

use super::ids::Ids;
use crate::model::Keyspace;
use crate::realtime::unique_name;
use crate::units::Key;
use crate::units::text::escaped;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub struct Names {
    pub keys: Rc<Keyspace>,
    /// Without real ids, keys get names of the run's own. Those hold only letters, digits and hyphens.
    ids: Option<Rc<Ids>>,
    run: String,
    epoch: Instant,
}

impl Names {
    pub fn new(keys: Rc<Keyspace>, ids: Option<Rc<Ids>>) -> Self {
        Self { keys, ids, run: format!("herd{}-", unique_name()), epoch: Instant::now() }
    }

    pub fn are_real(&self) -> bool {
        self.ids.is_some()
    }

    /// As it goes in a URL: its id, or else `herd`, the run, the group's number from 0 and the key's rank from 1.
    pub fn key(&self, key: Key) -> String {
        match &self.ids {
            Some(ids) => escaped(ids.at(key.id)),
            None => format!("{}{}-{}", self.run, key.group, self.keys.rank(key)),
        }
    }

    /// A name that looks like a key's, and is not one.
    pub fn decoy(&self, number: u32) -> String {
        format!("{}{number}-0", self.run)
    }

    /// Adds the keys that a parameter or a part of a URL names: all of it, or else words in it, as in `item:7`.
    pub fn find(&self, text: &str, found: &mut Vec<Key>) {
        let Some(ids) = &self.ids else { return found.extend(self.find_own(text)) };
        let key = |id: &str| self.keys.with_id(ids.place_of(id)?);
        match key(text) {
            Some(key) => found.push(key),
            None => found.extend(text.split(|c: char| !(c.is_alphanumeric() || c == '-' || c == '_')).filter_map(key)),
        }
    }

    fn find_own(&self, text: &str) -> Option<Key> {
        let mut numbers = text.split_once(&self.run)?.1.split(|c: char| !c.is_ascii_digit());
        self.keys.with_rank(numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?)
    }

    /// A value carries the moment at which it goes stale. None is part of another, or of a page that repeats the URL.
    pub fn value(&self, key: Key, fresh_for: Duration) -> String {
        format!("value-of-{}-until-{}-end", self.key(key), (self.epoch.elapsed() + fresh_for).as_micros())
    }

    /// When the value of this key that is in `body` goes stale.
    pub fn expiry_in(&self, body: &[u8], key: &str) -> Option<Instant> {
        let start = ["value-of-", key, "-until-"].concat();
        let rest = &body[memchr::memmem::find(body, start.as_bytes())? + start.len()..];
        let (digits, rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
        let micros = str::from_utf8(digits).ok().filter(|_| rest.starts_with(b"-end"))?.parse().ok()?;
        self.epoch.checked_add(Duration::from_micros(micros))
    }
}
