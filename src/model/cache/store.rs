//! What the servers ask of a cache, fake or real.

use crate::model::Ticket;
use crate::scenario::FailsAfter;
use crate::strategy::{Entry, Token, Value};
use crate::units::{Key, Time};

/// `copy` is 0 for a shared entry or lock, and otherwise the server's number.
#[derive(Clone, Copy)]
pub enum Command {
    Read {
        copy: usize,
    },
    /// The entry need not be kept past `keep_until`. Given a `version`, it is stored only if that is still the row's.
    Write {
        copy: usize,
        entry: Entry,
        keep_until: Time,
        version: Option<Value>,
    },
    /// Sets [`Entry::claimed_until`], if the entry is still the one that `expires` then.
    Claim {
        copy: usize,
        expires: Time,
        until: Time,
        keep_until: Time,
    },
    Delete {
        copy: usize,
    },
    TryLock {
        copy: usize,
        token: Token,
        ttl: Time,
    },
    /// Starts the lock's TTL again, if it is still that owner's.
    Renew {
        copy: usize,
        owner: Token,
        ttl: Time,
    },
    /// Given an `owner`, only if the lock is still theirs.
    Release {
        copy: usize,
        owner: Option<Token>,
    },
    /// A read that takes no time, and that no outage stops.
    Peek {
        copy: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Reply {
    /// It may have expired.
    Found(Entry),
    Miss,
    /// The lock is another's, or the row has changed.
    Refused,
    /// A miss that a larger cache would have hit.
    Evicted,
    /// A miss on an entry that a deploy removed while it was fresh.
    Deployed,
    /// From the server's own tier, and not from the store.
    Local(Value),
    Done,
    /// The operation had no effect: the key's shard is dead, or else the operation timed out.
    Failed {
        is_dead: bool,
    },
}

/// What happens to an entry from outside, other than its plain deletion.
#[derive(Clone, Copy)]
pub enum Change {
    Expire,
    Update {
        entry: Entry,
        keep_until: Time,
    },
    /// A deploy removes it from a server's own cache.
    Deploy,
    /// Tells the cache the row's version, for all copies.
    Version(Value),
}

#[derive(Clone, Copy)]
pub struct Outage {
    pub share: f64,
    pub fails_after: FailsAfter,
    pub ends: Time,
}

/// A cache with one or more copies of each key. Commands take effect in the order in which they are sent.
pub trait Store {
    /// Gives the reply and how long it takes to arrive, if that is known now. If not, the store's driver brings the
    /// reply later, with `ticket`.
    fn send(&mut self, now: Time, key: Key, command: Command, ticket: Ticket) -> Option<(Reply, Time)>;

    /// Deletes these copies of these keys. It takes no time, and no outage stops it.
    fn remove(&mut self, entries: &mut dyn Iterator<Item = (Key, usize)>);

    /// Likewise changes an entry.
    fn change(&mut self, now: Time, key: Key, copy: usize, change: Change);

    /// Whether a read would find a fresh entry now. Only the findings ask, and a real cache says no.
    fn has_fresh(&self, now: Time, key: Key, copy: usize) -> bool;

    /// Entries that writes have pushed out.
    fn evictions(&self) -> u64;

    /// Starts an event's outage, or with `None` ends it.
    fn set_outage(&mut self, event: usize, outage: Option<Outage>);

    /// A hint that a request for this key comes soon.
    fn prefetch(&self, _key: Key) {}
}

/// For real time, where a call through a pointer costs nothing beside a round trip.
impl Store for Box<dyn Store> {
    fn send(&mut self, now: Time, key: Key, command: Command, ticket: Ticket) -> Option<(Reply, Time)> {
        (**self).send(now, key, command, ticket)
    }

    fn remove(&mut self, entries: &mut dyn Iterator<Item = (Key, usize)>) {
        (**self).remove(entries);
    }

    fn change(&mut self, now: Time, key: Key, copy: usize, change: Change) {
        (**self).change(now, key, copy, change);
    }

    fn has_fresh(&self, now: Time, key: Key, copy: usize) -> bool {
        (**self).has_fresh(now, key, copy)
    }

    fn evictions(&self) -> u64 {
        (**self).evictions()
    }

    fn set_outage(&mut self, event: usize, outage: Option<Outage>) {
        (**self).set_outage(event, outage);
    }
}
