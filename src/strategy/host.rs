//! What a strategy needs from the server that it runs on.

use crate::units::{Key, Time};

/// The request gets an error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failed;

pub type Answer = Result<(), Failed>;

/// A cached value, as plain data that Redis can hold too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// When it goes stale. A rewritten entry has another expiry, so this also serves as its version.
    pub expires: Time,
    /// How long its query took: XFetch's Δ.
    pub query_took: Time,
    pub query_sent: Time,
}

/// A server's number and a key: what a server's own guards are kept under.
pub type LocalKey = (u32, Key);

/// Proves who took a lock.
#[derive(Clone, Copy, PartialEq)]
pub struct Token(pub u64);

#[derive(Clone, Copy)]
pub enum Lock {
    Won(Token),
    Taken,
    /// The cache could not be reached.
    Unavailable,
}

pub trait Runtime {
    fn now(&self) -> Time;
    fn sleep(&self, span: Time) -> impl Future<Output = ()>;
    /// `None` if `work` takes longer than `limit`.
    fn within<T>(&self, limit: Time, work: impl Future<Output = T>) -> impl Future<Output = Option<T>>;
}

pub trait Cache {
    /// The entry's expiry, if there is one that may still be served.
    fn read(&self, key: Key) -> impl Future<Output = Option<Time>>;
    fn write(&self, key: Key, entry: Entry) -> impl Future<Output = ()>;
    /// `SET key token NX PX ttl`.
    fn try_lock(&self, key: Key, ttl: Time) -> impl Future<Output = Lock>;
    /// Deletes the lock: given an `owner`, only if it is still theirs.
    fn release(&self, key: Key, owner: Option<Token>) -> impl Future<Output = ()>;
}

pub trait Database {
    fn query(&self, key: Key) -> impl Future<Output = Answer>;
}

/// One application server.
pub trait Host: Runtime + Cache + Database {
    fn server(&self) -> u32;
}
