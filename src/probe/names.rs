//! Keys and values as they cross the system under test. They hold only letters, digits and hyphens, so that no
//! escaping changes them.

use crate::model::Keyspace;
use crate::realtime::unique_name;
use crate::units::Key;
use std::rc::Rc;

pub struct Names {
    pub keys: Rc<Keyspace>,
    run: String,
}

impl Names {
    pub fn new(keys: Rc<Keyspace>) -> Self {
        Self { keys, run: format!("herd{}-", unique_name()) }
    }

    /// `herd`, the run, the group's number from 0 and the key's rank from 1.
    pub fn key(&self, key: Key) -> String {
        format!("{}{}-{}", self.run, key.group, self.keys.rank(key))
    }

    /// No key's value is part of another's, or of a page that merely repeats the URL.
    pub fn value(key: &str) -> String {
        ["value-of-", key, "-end"].concat()
    }

    /// The key of this run that is anywhere in `text`.
    pub fn find(&self, text: &str) -> Option<Key> {
        let mut numbers = text.split_once(&self.run)?.1.split(|c: char| !c.is_ascii_digit());
        self.keys.with_rank(numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?)
    }
}
