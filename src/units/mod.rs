//! Time, delays, amounts, random streams and text: the vocabulary of every other module.

mod amount;
mod delay;
mod random;
mod rate;
pub mod text;
mod time;
pub mod words;

pub use amount::{Count, Extent, Limit, Number, Share, not_zero};
pub use delay::Delay;
pub use random::{Batched, Random, Stream, scramble};
pub use rate::Rate;
pub use time::Time;

/// One cache key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    /// Its place among the keys of all groups, from 0.
    pub id: u32,
    pub group: u32,
}
