//! The cache's entries at time 0.

use crate::scenario::{KeyGroup, Scenario, Start};
use crate::strategy::{Entry, Jitter, Strategy, Technique};
use crate::units::{Random, Stream, Time};

/// Draws one group's entries: the hottest key's copies first.
pub struct StartingEntries<'a> {
    group: &'a KeyGroup,
    jitter: Option<Jitter>,
    query_took: Time,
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
            ages: Random::numbered(seed, Stream::Ages, index),
            ttls: Random::numbered(seed, Stream::StartingJitter, index),
        }
    }

    /// An entry as the group's `start` has it.
    pub fn draw(&mut self) -> Entry {
        let entry = self.draw_just_written();
        let age = match self.group.start {
            Start::Staggered => Time((entry.expires.as_nanos() * self.ages.unit()) as i64),
            Start::Warm | Start::Cold => self.group.ttl - self.group.first_expiry(),
        };
        Entry { expires: entry.expires - age, ..entry }
    }

    pub fn draw_just_written(&mut self) -> Entry {
        let expires = self.jitter.map_or(self.group.ttl, |jitter| jitter.draw(self.group.ttl, &mut self.ttls));
        Entry { expires, query_took: self.query_took, query_sent: Time::ZERO - Time::TICK }
    }
}
