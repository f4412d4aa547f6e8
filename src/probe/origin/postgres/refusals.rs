//! Fails a query as the scenario says.
//!
//! The real server is sent something that cannot run in its place, so that it aborts the transaction and skips the rest
//! of a pipeline just as it would. Its error quotes that marker, and is exchanged for the right one on the way back.

use super::wire::{self, Message};
use crate::strategy::Error;

#[derive(Clone, Copy)]
pub struct Refusal {
    /// PostgreSQL's SQLSTATE for it.
    code: &'static str,
    text: &'static str,
}

impl Refusal {
    const DOWN: Self = Self { code: "57P03", text: "the database is down" };
    const FULL: Self = Self { code: "53300", text: "the database has no room for this query" };
    pub const CANCELLED: Self = Self { code: "57014", text: "the query timed out, or was cancelled" };

    fn marker(self) -> String {
        format!("herdsim_refuses_{}", self.code)
    }

    /// A statement that does not parse, or the execution of a portal that does not exist.
    pub fn in_place_of(self, message: Message) -> Vec<u8> {
        let any_rows: &[u8] = if message.kind() == wire::EXECUTE { &[0; 4] } else { &[] };
        wire::message(message.kind(), &[self.marker().as_bytes(), &[0], any_rows].concat())
    }

    pub fn behind(error: Message) -> Option<Self> {
        let is_quoted = |refusal: &Self| memchr::memmem::find(error.body(), refusal.marker().as_bytes()).is_some();
        [Self::DOWN, Self::FULL, Self::CANCELLED].into_iter().find(is_quoted)
    }

    pub fn as_error(self) -> Vec<u8> {
        wire::message(wire::ERROR, format!("SERROR\0VERROR\0C{}\0Mherdsim: {}\0\0", self.code, self.text).as_bytes())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::DatabaseFull => Self::FULL,
            Error::QueryTimedOut => Self::CANCELLED,
            _ => Self::DOWN,
        }
    }
}
