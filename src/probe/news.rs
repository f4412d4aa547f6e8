//! What the clients' and the origin's tasks tell the model.

use crate::model::Ticket;
use crate::strategy::Error;
use crate::units::{Key, Time};
use std::time::Instant;
use tokio::sync::oneshot;

/// How far past its TTL an attempt's value was, or what the attempt got in place of one.
pub type Fetched = Result<Time, String>;
/// The key that a query was for, once it has been held for long enough.
pub type Reply = oneshot::Sender<Result<Key, Error>>;

pub enum News {
    /// An attempt that left herdsim at `sent` has ended.
    Answered {
        ticket: Ticket,
        sent: Instant,
        result: Fetched,
    },
    /// The origin has a query. `number` is its own for that query.
    Queried {
        number: u64,
        clues: Clues,
        reply: Reply,
    },
    QueryOver {
        number: u64,
        ending: Ending,
    },
}

/// What a query shows of its key.
#[derive(Default)]
pub struct Clues {
    /// The keys that it names, in order.
    pub named: Vec<Key>,
    /// The key groups that it may be for. A login that was refused has none.
    pub groups: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Answered,
    /// With an error, or because its connection closed. If it was running, it runs on.
    Failed,
    /// Its sender had the database stop it.
    Cancelled,
}
