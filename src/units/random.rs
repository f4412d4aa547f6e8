//! Random streams that are the same on every machine.

use rand::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// What a stream is for. Each purpose has its own, so one part's draws never shift another's.
#[derive(Clone, Copy)]
pub enum Stream {
    Arrivals,
    Keys,
    Routing,
    CacheLatency,
    Queries,
    Backoff,
    Ages,
    StartingJitter,
    Jitter,
    Xfetch,
    Poll,
    Event,
    Invalidations,
}

pub struct Random(pub Xoshiro256PlusPlus);

impl Random {
    /// No draw of [`Self::exponential`] is larger: it is ln 2⁵³, rounded up.
    pub const LARGEST_EXPONENTIAL: f64 = 37.0;

    pub fn new(seed: u64, stream: Stream) -> Self {
        Self::numbered(seed, stream, 0)
    }

    /// One of several streams with the same purpose.
    pub fn numbered(seed: u64, stream: Stream, number: usize) -> Self {
        let name = (stream as u64) << 32 | number as u64;
        Self(Xoshiro256PlusPlus::seed_from_u64(scramble(scramble(seed) ^ name)))
    }

    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform in [0, 1).
    pub fn unit(&mut self) -> f64 {
        to_unit(self.bits())
    }

    /// A number in [0, 1) that depends only on `salt` and `id`.
    pub fn fixed_unit(salt: u64, id: u32) -> f64 {
        to_unit(scramble(salt ^ u64::from(id)))
    }

    /// Uniform in [0, `bound`).
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// Exponential with mean 1. It calls libm because `f64::ln` differs between platforms.
    pub fn exponential(&mut self) -> f64 {
        -libm::log(1.0 - self.unit())
    }

    /// Standard normal, by Box and Muller's method.
    pub fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * libm::cos(std::f64::consts::PI * self.unit())
    }
}

fn scramble(bits: u64) -> u64 {
    SplitMix64::seed_from_u64(bits).next_u64()
}

fn to_unit(bits: u64) -> f64 {
    (bits >> 11) as i64 as f64 / (1u64 << 53) as f64
}
