//! What the clients' and the origin's tasks tell the model.

use crate::model::Ticket;
use crate::realtime::Post;
use crate::strategy::Error;
use crate::units::{Key, Time};
use std::{io, time::Instant};
use tokio::sync::oneshot;

/// How far past its TTL an attempt's value was, or what the attempt got in place of one.
pub type Fetched = Result<Time, String>;
/// The key that a query was for, once it has been held for long enough.
pub type Reply = oneshot::Sender<Result<Key, Error>>;

pub enum News {
    /// An attempt that left herdsim at `sent` has ended.
    Answered { ticket: Ticket, sent: Instant, result: Fetched },
    /// The origin has a query that names these keys. `number` is its own for that query.
    Queried { number: u64, named: Vec<Key>, reply: Reply },
    /// It has been answered, or its sender has given it up.
    QueryOver { number: u64, has_failed: bool },
}

/// Stops the run if herdsim itself lacks files or ports, which would otherwise count against the target.
pub fn out_of_sockets(post: &Post<News>, cause: &io::Error) {
    // ENFILE and EMFILE, which have no `ErrorKind`.
    if matches!(cause.raw_os_error(), Some(23 | 24))
        || matches!(
            cause.kind(),
            io::ErrorKind::AddrNotAvailable | io::ErrorKind::AddrInUse | io::ErrorKind::OutOfMemory
        )
    {
        post.send(Err(format!(
            "herdsim ran out of sockets ({cause}), so the result cannot be trusted. It needs one for each open request \
             and one for each open query: raise `ulimit -Hn`, or lighten the load"
        )));
    }
}
