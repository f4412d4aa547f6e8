//! Follows one connection's SQL and prepared statements, to tell what runs a query.

use super::Origin;
use super::sql::{Dialect, Statement, normalise};
use crate::probe::news::Clues;
use itertools::Itertools;
use rustc_hash::FxHashMap;

pub struct Query {
    /// Where its statement starts in the message's SQL.
    pub start: usize,
    pub clues: Clues,
}

pub struct Statements<'a> {
    origin: &'a Origin,
    dialect: Dialect,
    /// Each with its normalised text. In PostgreSQL, `PREPARE` and the protocol share one set of names.
    prepared: FxHashMap<Vec<u8>, (Statement, String)>,
}

impl<'a> Statements<'a> {
    pub fn new(origin: &'a Origin, dialect: Dialect) -> Self {
        Self { origin, dialect, prepared: FxHashMap::default() }
    }

    /// The queries among statements that run at once.
    pub fn run(&mut self, statements: Vec<Statement>) -> Vec<Query> {
        let mut queries = Vec::new();
        for mut statement in statements {
            let (start, opening) = (statement.start, std::mem::take(&mut statement.opening));
            let clues = match opening.iter().map(Vec::as_slice).collect_vec()[..] {
                [b"prepare", name, ..] => {
                    // MySQL takes the statement as a constant.
                    match statement.constants.first().filter(|_| self.dialect == Dialect::Mysql) {
                        Some(sql) => self.prepare(name, sql),
                        None => self.keep(name, statement),
                    }
                    None
                }
                [b"deallocate" | b"drop", b"prepare", name] | [b"deallocate", name] => {
                    self.forget(name);
                    None
                }
                _ => self.clues(&opening, &statement, &normalise(&statement.source), Vec::new),
            };
            queries.extend(clues.map(|clues| Query { start, clues }));
        }
        queries
    }

    pub fn prepare(&mut self, name: &[u8], sql: &[u8]) {
        self.keep(name, self.dialect.statements(sql).pop().unwrap_or_default());
    }

    fn keep(&mut self, name: &[u8], statement: Statement) {
        let text = normalise(&statement.source);
        self.prepared.insert(name.into(), (statement, text));
    }

    pub fn forget(&mut self, name: &[u8]) {
        self.prepared.remove(name);
    }

    /// `None` unless the statement that was prepared under this name is a query.
    pub fn execute(&self, name: &[u8], parameters: impl FnOnce() -> Vec<String>) -> Option<Clues> {
        let (statement, text) = self.prepared.get(name)?;
        self.clues(&statement.opening, statement, text, parameters)
    }

    fn clues(
        &self,
        opening: &[Vec<u8>],
        own: &Statement,
        text: &str,
        parameters: impl FnOnce() -> Vec<String>,
    ) -> Option<Clues> {
        let inner = match opening {
            [verb, name, ..] if verb == b"execute" => self.prepared.get(name),
            _ => None,
        };
        let (statement, text) = inner.map_or((own, text), |(statement, text)| (statement, text));
        let constants = own.constants.iter().chain(inner.into_iter().flat_map(|(inner, _)| &inner.constants));
        let values = || parameters().into_iter().chain(constants.flat_map(|constant| readings(constant))).collect();
        let clues = self.origin.stage().in_statement(text, values);
        if clues.is_none() {
            self.origin.note_unmatched(|| self.dialect.shape(&statement.source));
        }
        clues
    }
}

/// What a value's bytes may stand for: text, or a UUID.
pub fn readings(value: &[u8]) -> impl Iterator<Item = String> + use<> {
    let text = str::from_utf8(value).ok().filter(|text| !text.contains(char::is_control)).map(String::from);
    text.into_iter().chain(value.try_into().ok().map(|bytes| format!("{:032x}", u128::from_be_bytes(bytes))))
}
