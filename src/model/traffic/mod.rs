//! When requests begin, and for which keys.

mod alias;
mod arrivals;
mod events;
mod keyspace;

pub use arrivals::Arrivals;
pub use events::{Edge, Events, Extra};
pub use keyspace::Keyspace;
