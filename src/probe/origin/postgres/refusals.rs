//! Fails a query as the scenario says.
//!
//! The real server is sent something that cannot run in its place, so that it aborts the transaction and skips the rest
//! of a pipeline just as it would. Its error quotes that marker, and is exchanged for the right one on the way back.

use super::wire::{self, Message};
use crate::probe::origin::Refusal;

/// PostgreSQL's SQLSTATE for it.
fn code(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::Down => "57P03",
        Refusal::Full => "53300",
        Refusal::Cancelled => "57014",
    }
}

fn marker(refusal: Refusal) -> String {
    format!("herdsim_refuses_{}", code(refusal).to_lowercase())
}

/// The execution of a portal that does not exist. Or the statements before `start`, which must still run, and then
/// one with a column that does not.
pub fn in_place_of(message: Message, start: usize, refusal: Refusal) -> Vec<u8> {
    let body = match message.kind() {
        wire::EXECUTE => [marker(refusal).as_bytes(), &[0; 5]].concat(),
        _ => [&message.body()[..start], b"SELECT ", marker(refusal).as_bytes(), &[0]].concat(),
    };
    wire::message(message.kind(), &body)
}

/// The error to give in place of the server's, if that is about a marker.
pub fn behind(own: Message) -> Option<Vec<u8>> {
    let is_quoted = |&refusal: &Refusal| memchr::memmem::find(own.body(), marker(refusal).as_bytes()).is_some();
    let refusal = [Refusal::Down, Refusal::Full, Refusal::Cancelled].into_iter().find(is_quoted)?;
    Some(error("ERROR", code(refusal), refusal))
}

pub fn no_login() -> Vec<u8> {
    error("FATAL", code(Refusal::Down), Refusal::Down)
}

/// As a server that is stopped says it to each session.
pub fn shutdown() -> Vec<u8> {
    error("FATAL", "57P01", Refusal::Down)
}

fn error(severity: &str, code: &str, refusal: Refusal) -> Vec<u8> {
    wire::message(wire::ERROR, format!("S{severity}\0V{severity}\0C{code}\0M{}\0\0", refusal.text()).as_bytes())
}
