//! Where entries and locks are kept.

mod entries;
mod fake;
mod starting;
mod store;

pub use entries::Entries;
pub use fake::FakeCache;
pub use starting::{StartingEntries, fill};
pub use store::{Command, Outage, Reply, Store};
