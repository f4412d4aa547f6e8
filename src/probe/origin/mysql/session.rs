//! Follows one connection's prepared statements, to tell which of its commands run a query, and for which keys.

use super::answers;
use super::wire::{self, Parts};
use crate::probe::origin::Origin;
use crate::probe::origin::sql::Dialect;
use crate::probe::origin::statements::{Query, Statements, readings};
use rustc_hash::FxHashMap;

/// To MariaDB this id means the statement that was prepared last.
const LATEST: u64 = 0xffff_ffff;
/// An execution's command, statement id, flags and iteration count.
const EXECUTE_HEAD: usize = 10;

#[derive(Default)]
struct Parameters {
    count: usize,
    /// Two bytes for each. A client sends them only when they change.
    types: Vec<u8>,
    /// If so, they came with an execution that was refused, and the server has not seen them.
    are_types_owed: bool,
}

pub struct Session<'a> {
    statements: Statements<'a>,
    parameters: FxHashMap<u64, Parameters>,
    latest: u64,
}

/// What a command does that herdsim must know of.
#[derive(Default)]
pub struct Meaning {
    pub queries: Vec<Query>,
    /// The connection whose statement it stops.
    pub kills: Option<Vec<u8>>,
}

/// No statement that SQL prepares has such a name.
fn name(id: u64) -> Vec<u8> {
    format!("\0{id}").into()
}

impl<'a> Session<'a> {
    pub fn new(origin: &'a Origin) -> Self {
        Self { statements: Statements::new(origin, Dialect::Mysql), parameters: FxHashMap::default(), latest: LATEST }
    }

    /// A command that is malformed means nothing, and is left to the server to refuse.
    pub fn read(&mut self, command: &[u8]) -> Option<Meaning> {
        match *command.first()? {
            wire::QUERY => {
                let statements = Dialect::Mysql.statements(&command[1..]);
                let kill = statements.iter().find(|statement| statement.opening[0] == b"kill");
                let kills = kill.and_then(|statement| statement.constants.first().cloned());
                Some(Meaning { queries: self.statements.run(statements), kills })
            }
            kind @ (wire::EXECUTE | wire::BULK_EXECUTE) => {
                let id = self.id_in(command)?;
                let values =
                    self.parameters.get_mut(&id).filter(|_| kind == wire::EXECUTE).and_then(|own| own.read(command));
                let clues = self.statements.execute(&name(id), || values.unwrap_or_default())?;
                Some(Meaning { queries: vec![Query { start: 0, clues }], kills: None })
            }
            wire::CLOSE => {
                let id = self.id_in(command)?;
                self.parameters.remove(&id);
                self.statements.forget(&name(id));
                None
            }
            _ => None,
        }
    }

    /// Takes a command that prepares a statement, and the first packet of its answer.
    pub fn note_prepared(&mut self, command: &[u8], answer: &[u8]) {
        self.latest = LATEST;
        if let Some((id, _, count)) = answers::prepared(answer) {
            self.statements.prepare(&name(id), &command[1..]);
            self.parameters.insert(id, Parameters { count: count as usize, ..Parameters::default() });
            self.latest = id;
        }
    }

    pub fn note_refused(&mut self, command: &[u8]) {
        if let Some(parameters) = self.parameters_of(command) {
            parameters.are_types_owed = true;
        }
    }

    /// An execution with its types put in, if the server needs them and the client thinks that it has them.
    pub fn with_owed_types(&mut self, command: &[u8]) -> Option<Vec<u8>> {
        let parameters = self.parameters_of(command)?;
        let (before, after) = command.split_at_checked(EXECUTE_HEAD + parameters.count.div_ceil(8))?;
        let values = after.strip_prefix(&[0]).filter(|_| parameters.are_types_owed);
        parameters.are_types_owed = false;
        Some([before, &[1], &parameters.types, values?].concat())
    }

    fn parameters_of(&mut self, command: &[u8]) -> Option<&mut Parameters> {
        let id = self.id_in(command).filter(|_| command[0] == wire::EXECUTE)?;
        self.parameters.get_mut(&id)
    }

    fn id_in(&self, command: &[u8]) -> Option<u64> {
        Parts(command.get(1..)?).integer(4).map(|id| if id == LATEST { self.latest } else { id })
    }
}

impl Parameters {
    fn read(&mut self, command: &[u8]) -> Option<Vec<String>> {
        let (mut parts, mut values) = (Parts(command.get(EXECUTE_HEAD..)?), Vec::new());
        let nulls = parts.take(self.count.div_ceil(8))?;
        if parts.integer(1)? == 1 {
            self.types = parts.take(2 * self.count)?.into();
        }
        for (index, kind) in self.types.iter().step_by(2).enumerate() {
            match kind {
                _ if nulls[index / 8] & 1 << (index % 8) != 0 => {}
                0x01 => values.push(parts.integer(1)?.to_string()),
                0x02 | 0x0d => values.push(parts.integer(2)?.to_string()),
                0x03 | 0x09 => values.push(parts.integer(4)?.to_string()),
                0x08 => values.push(parts.integer(8)?.to_string()),
                0x04 => values.push(f32::from_bits(parts.integer(4)? as u32).to_string()),
                // JavaScript's clients send every number so.
                0x05 => values.push(f64::from_bits(parts.integer(8)?).to_string()),
                _ => {
                    let length = parts.count()?;
                    values.extend(readings(parts.take(length as usize)?));
                }
            }
        }
        Some(values)
    }
}
