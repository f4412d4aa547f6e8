//! Where the server's answer to a command ends.

use super::wire::{self, Parts};

const MORE_RESULTS: u64 = 0x08;
const CURSOR_EXISTS: u64 = 0x40;

/// What the server sends next.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    Nothing,
    OnePacket,
    Result,
    Columns,
    Rows,
    Prepared,
    /// So many lists of a prepared statement's parameters and columns.
    Lists(u8),
    /// The client sends a file first, which ends with an empty packet.
    File,
    /// The two take turns until the server accepts or refuses.
    Login,
}

impl Awaited {
    pub fn of(command: u8) -> Self {
        match command {
            wire::QUIT | wire::LONG_DATA | wire::CLOSE => Self::Nothing,
            wire::QUERY | wire::EXECUTE | wire::BULK_EXECUTE => Self::Result,
            wire::FETCH | wire::FIELD_LIST => Self::Rows,
            wire::PREPARE => Self::Prepared,
            wire::CHANGE_USER => Self::Login,
            _ => Self::OnePacket,
        }
    }

    pub fn after(self, payload: &[u8]) -> Self {
        let status = status(payload).unwrap_or(0);
        let next_result = if status & MORE_RESULTS == 0 { Self::Nothing } else { Self::Result };
        // A row may start with the same byte, but is then far longer.
        let is_eof = payload.first() == Some(&wire::EOF) && payload.len() < 9;
        match (self, payload.first().copied()) {
            (Self::OnePacket, _) | (_, Some(wire::ERROR)) | (Self::Login, Some(wire::OK)) => Self::Nothing,
            (Self::Result, Some(wire::OK)) => next_result,
            (Self::Result, Some(wire::LOCAL_FILE)) => Self::File,
            (Self::Result, _) => Self::Columns,
            (Self::Columns, _) if is_eof && status & CURSOR_EXISTS != 0 => Self::Nothing,
            (Self::Columns, _) if is_eof => Self::Rows,
            (Self::Rows, _) if is_eof => next_result,
            (Self::Prepared, _) => {
                let (_, columns, parameters) = prepared(payload).unwrap_or_default();
                Self::lists(u8::from(columns > 0) + u8::from(parameters > 0))
            }
            (Self::Lists(count), _) if is_eof => Self::lists(count - 1),
            (same, _) => same,
        }
    }

    fn lists(count: u8) -> Self {
        if count == 0 { Self::Nothing } else { Self::Lists(count) }
    }
}

/// If it is an OK or an EOF packet.
fn status(payload: &[u8]) -> Option<u64> {
    let mut parts = Parts(payload);
    match parts.take(1)?[0] {
        wire::OK => parts.count().and(parts.count())?,
        _ => parts.integer(2)?,
    };
    parts.integer(2)
}

/// A statement's id, and how many columns and parameters it has.
pub fn prepared(payload: &[u8]) -> Option<(u64, u64, u64)> {
    let mut parts = Parts(payload.strip_prefix(&[wire::OK])?);
    Some((parts.integer(4)?, parts.integer(2)?, parts.integer(2)?))
}
