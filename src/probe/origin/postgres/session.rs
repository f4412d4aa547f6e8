//! Follows one connection's prepared statements and portals, to tell which of its messages run a query.

use super::sql::statements;
use super::wire::{self, Message, Parts};
use crate::probe::names::Names;
use crate::units::Key;
use itertools::Itertools;
use memchr::memmem::Finder;
use rustc_hash::FxHashMap;

/// The keys that a query names.
type Named = Vec<Key>;

pub struct Session<'a> {
    matching: &'a Finder<'a>,
    names: &'a Names,
    /// Only those that match. `PREPARE` and the protocol share one set of names.
    prepared: FxHashMap<Vec<u8>, Named>,
    /// Only those that match and have not run yet: fetching more rows is no new query.
    portals: FxHashMap<Vec<u8>, Named>,
}

fn set(map: &mut FxHashMap<Vec<u8>, Named>, name: &[u8], named: Option<Named>) {
    match named {
        Some(named) => map.insert(name.into(), named),
        None => map.remove(name),
    };
}

impl<'a> Session<'a> {
    pub fn new(matching: &'a Finder, names: &'a Names) -> Self {
        Self { matching, names, prepared: FxHashMap::default(), portals: FxHashMap::default() }
    }

    /// A message that is malformed has none, and is left to the server to refuse.
    pub fn queries_in(&mut self, message: Message) -> Vec<Named> {
        self.follow(message.kind(), Parts(message.body())).unwrap_or_default()
    }

    fn follow(&mut self, kind: u8, mut body: Parts) -> Option<Vec<Named>> {
        match kind {
            wire::QUERY => return Some(self.queries_in_sql(body.text()?)),
            wire::EXECUTE => return Some(vec![self.portals.remove(body.text()?)?]),
            wire::PARSE => {
                let (name, query) = (body.text()?, self.queries_in_sql(body.text()?).pop());
                set(&mut self.prepared, name, query);
            }
            wire::BIND => {
                let (portal, in_sql) = (body.text()?, self.prepared.get(body.text()?));
                let named =
                    in_sql.map(|in_sql| [&self.keys_in_parameters(body).unwrap_or_default()[..], in_sql].concat());
                set(&mut self.portals, portal, named);
            }
            wire::CLOSE if body.take(1)? == b"S" => set(&mut self.prepared, body.text()?, None),
            wire::CLOSE => set(&mut self.portals, body.text()?, None),
            _ => {}
        }
        None
    }

    fn queries_in_sql(&mut self, sql: &[u8]) -> Vec<Named> {
        let mut queries = Vec::new();
        if self.prepared.is_empty() && self.matching.find(sql).is_none() {
            return queries;
        }
        for statement in statements(&String::from_utf8_lossy(sql)) {
            let mut named = Vec::new();
            for constant in &statement.constants {
                self.names.find(constant, &mut named);
            }
            let matches = self.matching.find(statement.text.as_bytes()).is_some();
            match &statement.opening[..] {
                [verb, name] if verb == "prepare" => set(&mut self.prepared, name.as_bytes(), matches.then_some(named)),
                [verb, name] if verb == "deallocate" => set(&mut self.prepared, name.as_bytes(), None),
                [verb, name] if verb == "execute" && self.prepared.contains_key(name.as_bytes()) => {
                    queries.push([&named[..], &self.prepared[name.as_bytes()]].concat());
                }
                _ => queries.extend(matches.then_some(named)),
            }
        }
        queries
    }

    fn keys_in_parameters(&self, mut body: Parts) -> Option<Named> {
        let formats: Vec<usize> = (0..body.short()?).map(|_| body.short()).collect::<Option<_>>()?;
        let mut named = Vec::new();
        for index in 0..body.short()? {
            let (value, is_binary) = (body.value()?, formats.get(index).or(formats.first()) == Some(&1));
            match array_elements(value).filter(|_| is_binary) {
                Some(elements) => elements.into_iter().for_each(|element| self.find_in(element, true, &mut named)),
                None => self.find_in(value, is_binary, &mut named),
            }
        }
        Some(named)
    }

    /// A client need not say what type a value has, so a binary one is tried as all that its length allows.
    fn find_in(&self, value: &[u8], is_binary: bool, named: &mut Named) {
        if let Some(text) = str::from_utf8(value).ok().filter(|text| !text.contains(char::is_control)) {
            self.names.find(text, named);
        }
        let number = || value.iter().fold(0u64, |number, &byte| number << 8 | u64::from(byte));
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).join("");
        match value.len() {
            2 | 4 | 8 if is_binary => self.names.find(&number().to_string(), named),
            16 if is_binary => {
                self.names.find(&[0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&value[part])).join("-"), named)
            }
            _ => {}
        }
    }
}

/// `None` unless it is a binary array of one dimension.
fn array_elements(value: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parts = Parts(value);
    let (dimensions, _flags_and_type, count, _first_index) =
        (parts.long()?, parts.take(8)?, parts.long()?, parts.long()?);
    (0..count).map(|_| parts.value()).collect::<Option<_>>().filter(|_| dimensions == 1 && parts.0.is_empty())
}
