//! The cache's entries at time 0.

use crate::scenario::{Band, KeyGroup, Scenario, Start};
use crate::strategy::{Entry, Jitter, Strategy, Technique};
use crate::units::{Random, Stream, Time};

/// Draws one group's entries, from the hottest key down.
pub struct StartingEntries<'a> {
    group: &'a KeyGroup,
    jitter: Option<Jitter>,
    query_took: Time,
    /// Those that are still to come, the hottest last.
    bands: Vec<Band>,
    /// The group's requests in a nanosecond, for one copy of the cache.
    rate: f64,
    first_half: Time,
    ages: Random,
    ttls: Random,
}

impl<'a> StartingEntries<'a> {
    pub fn new(scenario: &'a Scenario, strategy: &Strategy, seed: u64, index: usize) -> Self {
        let group = &scenario.fields.keys[index];
        Self {
            group,
            jitter: strategy.has(Technique::Jitter).then_some(scenario.fields.strategy.jitter),
            query_took: group.query.median(),
            bands: group.bands().into_iter().rev().collect(),
            rate: scenario.steady_rate() * scenario.share_of_traffic(index) / scenario.copies() as f64 / 1e9,
            first_half: scenario.fields.duration.times(0.5),
            ages: Random::numbered(seed, Stream::Ages, index),
            ttls: Random::numbered(seed, Stream::StartingJitter, index),
        }
    }

    /// An entry as the group's `start` has it.
    pub fn draw(&mut self, rank: u32) -> Entry {
        let entry = self.draw_just_written();
        let expires = match self.group.start {
            Start::Staggered => self.draw_steady_expiry(rank, entry.expires),
            Start::Warm | Start::Cold => entry.expires - (self.group.ttl - self.group.first_expiry()),
        };
        Entry { expires, ..entry }
    }

    /// The key's last read either found it fresh, at any age, or loaded it.
    fn draw_steady_expiry(&mut self, rank: u32, ttl: Time) -> Time {
        while self.bands.pop_if(|band| rank >= band.first_rank + band.width).is_some() {}
        let rate = self.rate * self.bands.last().map_or(0.0, |band| band.share);
        let last_read = Time::from_nanos(self.ages.exponential() / rate);
        // A cycle is a TTL, and then the wait for the next read. One draw places the last read in it.
        let (cycle, place) = (ttl.as_nanos() + 1.0 / rate, self.ages.unit());
        let age = Some(Time::from_nanos(cycle * place)).filter(|&age| age < ttl).unwrap_or_default();
        let expires = ttl - age - last_read;
        if rank > 1 {
            return expires;
        }
        // The hottest key's expiry is what the run is there to test.
        let sooner = Time((self.first_half.as_nanos() * self.ages.unit()) as i64);
        if expires > self.first_half { sooner } else { expires }
    }

    pub fn draw_just_written(&mut self) -> Entry {
        let expires = self.jitter.map_or(self.group.ttl, |jitter| jitter.draw(self.group.ttl, &mut self.ttls));
        Entry { expires, query_took: self.query_took, query_sent: Time::ZERO - Time::TICK }
    }
}
