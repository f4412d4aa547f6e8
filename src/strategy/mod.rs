//! The defences against a stampede: one file for each technique, and the pipeline that joins them.
//!
//! They are written against the traits in [`host`], so the same code runs on the virtual clock and on real servers.

mod coalescing;
mod distributed_lock;
mod host;
mod jitter;
mod mutex;
mod name;
mod pipeline;
mod prewarm;
mod settings;
mod swr;
mod xfetch;

pub use host::{Answer, Cache, Database, Entry, Failed, Host, Lock, Runtime, Token};
pub use jitter::Jitter;
pub use name::{Strategy, Technique, identity};
pub use pipeline::{Claim, Pipeline, Verdict};
pub use settings::Settings;
