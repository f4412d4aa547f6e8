//! Where entries and locks are kept.

mod backlog;
mod entries;
mod fake;
mod local;
mod recency;
mod sparse;
mod starting;
mod store;

pub use backlog::Backlog;
pub use entries::Entries;
pub use fake::FakeCache;
pub use local::LocalTiers;
pub use starting::{StartingEntries, fill};
pub use store::{Change, Command, Outage, Reply, Store};
