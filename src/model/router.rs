//! The load balancer.

use crate::scenario::Routing;
use crate::units::{Random, Stream};

pub enum Router {
    Random(Random),
    /// With the attempts so far.
    RoundRobin(usize),
}

impl Router {
    pub fn new(routing: Routing, seed: u64) -> Self {
        match routing {
            Routing::Random => Self::Random(Random::new(seed, Stream::Routing)),
            Routing::RoundRobin => Self::RoundRobin(0),
        }
    }

    /// One of so many places, from 0.
    #[inline]
    pub fn pick(&mut self, count: usize) -> usize {
        match self {
            Self::Random(random) => random.below(count),
            Self::RoundRobin(attempts) => std::mem::replace(attempts, *attempts + 1) % count.max(1),
        }
    }
}
