//! Random streams that are the same on every machine.

use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Exp1, StandardNormal};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

// rand_distr's ziggurats make their values by multiplication, except in their tails, where they call the platform's
// `ln`, whose last bit varies. A draw beyond these bounds, which lie just inside those tails, is made again with libm.
// The platform's `exp` still decides whether a few draws are kept, but only a tie in the last bit could change that.
const EXPONENTIAL_TAIL: f64 = 7.5;
const NORMAL_TAIL: f64 = 3.5;

/// What a stream is for. Each purpose has its own, so one part's draws never shift another's. Changing a number
/// changes every user's results.
#[derive(Clone, Copy)]
pub enum Stream {
    Arrivals = 0,
    Keys = 1,
    Routing = 2,
    CacheLatency = 3,
    Queries = 4,
    Backoff = 5,
    Ages = 6,
    StartingJitter = 7,
    Jitter = 8,
    Xfetch = 9,
    Poll = 10,
    Event = 11,
    Invalidations = 12,
    QueryFailures = 13,
    LastReads = 14,
}

pub struct Random(Xoshiro256PlusPlus);

impl Random {
    /// No draw of [`Self::exponential`] is larger: its tail reaches ln 2⁵³, or under 37, beyond its start.
    pub const LARGEST_EXPONENTIAL: f64 = EXPONENTIAL_TAIL + 37.0;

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

    /// Uniform in [0, `bound`).
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// Exponential with mean 1.
    #[inline(always)]
    pub fn exponential(&mut self) -> f64 {
        let draw: f64 = Exp1.sample(&mut self.0);
        if draw < EXPONENTIAL_TAIL { draw } else { EXPONENTIAL_TAIL + self.exponential_by_logarithm() }
    }

    #[cold]
    fn exponential_by_logarithm(&mut self) -> f64 {
        -libm::log(1.0 - self.unit())
    }

    /// Log-normal with median 1.
    #[inline(never)]
    pub fn log_normal(&mut self, sigma: f64) -> f64 {
        libm::exp(sigma * self.normal())
    }

    /// Standard normal.
    fn normal(&mut self) -> f64 {
        let draw: f64 = StandardNormal.sample(&mut self.0);
        if draw.abs() < NORMAL_TAIL {
            return draw;
        }
        // Marsaglia's method for the tail.
        loop {
            let excess = self.exponential_by_logarithm() / NORMAL_TAIL;
            if 2.0 * self.exponential_by_logarithm() > excess * excess {
                return (NORMAL_TAIL + excess).copysign(draw);
            }
        }
    }
}

/// A stream whose values are drawn a batch ahead. One draw is a long chain of dependent steps, and the processor
/// overlaps the chains of a batch.
pub struct Batched<T> {
    random: Random,
    drawn: [T; BATCH],
    used: usize,
}

const BATCH: usize = 64;

impl<T: Copy + Default> Batched<T> {
    pub fn new(random: Random) -> Self {
        Self { random, drawn: [T::default(); BATCH], used: BATCH }
    }

    /// `draw` must be the same in every call.
    #[inline(always)]
    pub fn next(&mut self, draw: impl FnMut(&mut Random) -> T) -> T {
        if self.used >= BATCH {
            self.draw_batch(draw);
        }
        self.used += 1;
        self.drawn[(self.used - 1) % BATCH]
    }

    #[inline(never)]
    fn draw_batch(&mut self, mut draw: impl FnMut(&mut Random) -> T) {
        for value in &mut self.drawn {
            *value = draw(&mut self.random);
        }
        self.used = 0;
    }
}

/// A good hash of a number.
pub fn scramble(bits: u64) -> u64 {
    SplitMix64::seed_from_u64(bits).next_u64()
}

fn to_unit(bits: u64) -> f64 {
    (bits >> 11) as i64 as f64 / (1u64 << 53) as f64
}
