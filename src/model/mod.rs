//! Clients, servers, events, the fake cache and the database's pool: once, for every back end.
//!
//! A run's state has one owner, a [`Service`]: herdsim's own [`Servers`], or a probe's view of a real system. Either
//! holds a [`World`]. A driver moves the world's clock to [`World::next_due`], calls [`step`], lets the strategy's
//! [`Layers`] run, and repeats until [`World::is_over`].

mod blame;
mod budget;
mod cache;
mod clients;
mod database;
mod job;
mod jobs;
mod memory;
mod router;
mod servers;
mod service;
mod timers;
mod traffic;
mod world;

pub use cache::{Change, Command, Entries, FakeCache, Outage, Reply, Store};
pub use clients::Request;
pub use database::{Cores, Engine, Query};
pub use job::{Job, Owner, Step};
pub use jobs::{JobId, Ticket};
pub use router::Router;
pub use servers::{Layers, Servers};
pub use service::{ServerTimer, Service, step};
pub use traffic::{Edge, Keyspace};
pub use world::{RunError, World};
