//! The defences against a stampede: one file for each technique, and the pipeline that joins them.
//!
//! They are written against [`Host`], so the same code runs on the virtual clock and on real servers.

mod description;
mod host;
mod pipeline;
mod refreshing;
mod semaphores;
mod spec;
mod techniques;
mod waiting;

pub use description::Description;
pub use host::{
    Answer, Caching, Entry, Error, Host, Layer, Lock, Locking, Polled, Polling, Purpose, Served, StartingCache, Token,
    Value, Via, Waiting, Warming,
};
pub use pipeline::{LayerList, Pipeline, Verdict};
pub use refreshing::OnError;
pub use spec::{Strategy, identity};
pub use techniques::{Settings, Techniques};
pub use waiting::GiveUp;
