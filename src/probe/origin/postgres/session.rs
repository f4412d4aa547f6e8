//! Follows one connection's portals, to tell which of its messages run a query, and for which keys.

use super::wire::{self, Message, Parts};
use crate::probe::news::Clues;
use crate::probe::origin::Origin;
use crate::probe::origin::sql::Dialect;
use crate::probe::origin::statements::{Query, Statements, readings};
use itertools::Itertools;
use rustc_hash::FxHashMap;

const TRANSACTION_ENDS: [&[u8]; 4] = [b"rollback", b"abort", b"commit", b"end"];

pub struct Session<'a> {
    statements: Statements<'a>,
    /// Only those that match and have not run yet: fetching more rows is no new query.
    portals: FxHashMap<Vec<u8>, Clues>,
}

impl<'a> Session<'a> {
    pub fn new(origin: &'a Origin) -> Self {
        Self { statements: Statements::new(origin, Dialect::Postgres), portals: FxHashMap::default() }
    }

    /// And whether it starts by ending a transaction. One that is malformed has none, and is left to the server.
    pub fn queries_in(&mut self, message: Message) -> (Vec<Query>, bool) {
        self.follow(message.kind(), Parts(message.body())).unwrap_or_default()
    }

    fn follow(&mut self, kind: u8, mut body: Parts) -> Option<(Vec<Query>, bool)> {
        match kind {
            wire::QUERY => {
                let statements = Dialect::Postgres.statements(body.text()?);
                let ends_transaction = TRANSACTION_ENDS.contains(&&statements.first()?.opening[0][..]);
                return Some((self.statements.run(statements), ends_transaction));
            }
            wire::EXECUTE => return Some((vec![Query { start: 0, clues: self.portals.remove(body.text()?)? }], false)),
            wire::PARSE => self.statements.prepare(body.text()?, body.text()?),
            wire::BIND => {
                let (portal, name) = (body.text()?, body.text()?);
                match self.statements.execute(name, || parameters(body).unwrap_or_default()) {
                    Some(clues) => self.portals.insert(portal.into(), clues),
                    None => self.portals.remove(portal),
                };
            }
            wire::CLOSE if body.take(1)? == b"S" => self.statements.forget(body.text()?),
            wire::CLOSE => drop(self.portals.remove(body.text()?)),
            _ => {}
        }
        None
    }
}

fn parameters(mut body: Parts) -> Option<Vec<String>> {
    let formats: Vec<usize> = (0..body.short()?).map(|_| body.short()).collect::<Option<_>>()?;
    let mut values = Vec::new();
    for index in 0..body.short()? {
        match (body.value()?, formats.get(index).or(formats.first())) {
            (value, Some(1)) => {
                values.extend(array_elements(value).unwrap_or(vec![value]).into_iter().flat_map(binary_readings))
            }
            (value, _) => values.extend(readings(value)),
        }
    }
    Some(values)
}

/// A client need not say what type a value has, so a binary one is tried as all that its bytes allow.
fn binary_readings(value: &[u8]) -> impl Iterator<Item = String> {
    let integer = [2, 4, 8].contains(&value.len()).then(|| {
        let sign = i64::from(value[0] as i8) >> 8;
        value.iter().fold(sign, |number, &byte| number << 8 | i64::from(byte)).to_string()
    });
    readings(value).chain(integer).chain(whole_numeric(value))
}

/// `None` unless it is a binary `numeric` that is whole and positive. Its digits are in base 10,000.
fn whole_numeric(value: &[u8]) -> Option<String> {
    let mut parts = Parts(value);
    let (count, weight, sign, _scale) = (parts.short()?, parts.short()?, parts.short()?, parts.short()?);
    let digits: Vec<usize> =
        (0..count).map(|_| parts.short().filter(|&digit| digit < 10_000)).collect::<Option<_>>()?;
    let is_whole =
        sign == 0 && weight < 64 && parts.0.is_empty() && digits.iter().skip(weight + 1).all(|&digit| digit == 0);
    let text =
        is_whole.then(|| (0..=weight).map(|place| format!("{:04}", digits.get(place).unwrap_or(&0))).join(""))?;
    Some(text.trim_start_matches('0').into())
}

/// `None` unless it is a binary array of one dimension.
fn array_elements(value: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parts = Parts(value);
    let (dimensions, _flags_and_type, count, _first_index) =
        (parts.long()?, parts.take(8)?, parts.long()?, parts.long()?);
    (0..count).map(|_| parts.value()).collect::<Option<_>>().filter(|_| dimensions == 1 && parts.0.is_empty())
}
