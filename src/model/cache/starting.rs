//! The cache's entries at time 0.

use super::{Entries, Reply};
use crate::metrics::Recorder;
use crate::model::{Keyspace, RunError};
use crate::scenario::{Band, KeyGroup, OnInvalidate, Replay, Setup, Start};
use crate::strategy::{Entry, Pipeline, StartingCache, Techniques};
use crate::units::{Key, Random, Stream, Time};

/// The entries as the scenario has them, and then as the strategy prepares them.
pub fn fill(
    setup: &Setup,
    seed: u64,
    keys: &Keyspace,
    pipeline: &Pipeline,
    recorder: &mut Recorder,
) -> Result<Entries, RunError> {
    let (mut entries, mut groups) = (Entries::new(setup)?, Vec::<StartingEntries>::new());
    let mut latest_reads = setup.evicting_capacity().map(|capacity| LatestReads::new(capacity, setup));
    for (index, group) in setup.fields.keys.iter().enumerate() {
        let mut starting = StartingEntries::new(setup, seed, index);
        for (key, rank) in keys.of_group(index).zip(1..).take_while(|_| group.starts_cached()) {
            for copy in 0..setup.copies() {
                let entry = starting.draw(rank);
                entries.write_unless_evicted(key, copy, entry);
                if let Some(latest_reads) = &mut latest_reads {
                    latest_reads.add(key, copy, starting.last_read(rank), entry.expires);
                }
            }
        }
        groups.push(starting);
    }
    if let Some(latest_reads) = latest_reads {
        latest_reads.admit_into(&mut entries, |id| groups[keys.group_of(id)].query_took);
    }
    let mut cache = Filling { entries, groups, setup, keys, pipeline, recorder };
    if let Some(replay) = setup.replay() {
        cache.warm_up(replay, Random::numbered(seed, Stream::Routing, 1));
    }
    setup.strategy.techniques.before_start(&mut cache);
    cache.entries.evictions = 0;
    Ok(cache.entries)
}

/// For each copy, the keys that were read last: how long ago as the bits of an `f32`, above the key's id.
/// Each has its expiry, and with them all is a read that is known to be too long ago.
struct LatestReads {
    capacity: usize,
    copies: Vec<(Vec<(u64, Time)>, u64)>,
}

impl LatestReads {
    fn new(capacity: usize, setup: &Setup) -> Self {
        // Growing side by side, the copies would leave as much memory again in holes.
        let starting: usize =
            setup.fields.keys.iter().filter(|group| group.starts_cached()).map(|group| group.count.get()).sum();
        let empty = |_| (Vec::with_capacity(starting.min(Self::most(capacity))), u64::MAX);
        Self { capacity, copies: (0..setup.copies()).map(empty).collect() }
    }

    fn most(capacity: usize) -> usize {
        capacity + capacity / 4 + 1
    }

    fn add(&mut self, key: Key, copy: usize, ago: Time, expires: Time) {
        let (reads, too_old) = &mut self.copies[copy];
        let read = u64::from((ago.0 as f32).to_bits()) << 32 | u64::from(key.id);
        if read < *too_old {
            reads.push((read, expires));
        }
        if reads.len() == Self::most(self.capacity) {
            *too_old = reads.select_nth_unstable_by_key(self.capacity, |&(read, _)| read).1.0;
            reads.truncate(self.capacity);
        }
    }

    fn admit_into(self, entries: &mut Entries, query_took: impl Fn(u32) -> Time) {
        for (copy, (mut reads, _)) in self.copies.into_iter().enumerate() {
            reads.sort_unstable_by_key(|&(read, _)| read);
            entries.reserve(copy, reads.len().min(self.capacity));
            for &(read, expires) in reads.iter().take(self.capacity).rev() {
                let entry = Entry { expires, query_took: query_took(read as u32), ..Entry::default() };
                entries.write(Key { id: read as u32, ..Key::default() }, copy, entry);
            }
        }
    }
}

struct Filling<'a> {
    entries: Entries,
    groups: Vec<StartingEntries<'a>>,
    setup: &'a Setup,
    keys: &'a Keyspace,
    pipeline: &'a Pipeline,
    recorder: &'a mut Recorder,
}

impl Filling<'_> {
    /// Plays a log's lines before time 0, as if each load took no time.
    fn warm_up(&mut self, replay: &Replay, mut routing: Random) {
        let copies = self.setup.copies();
        for line in &replay.trace.lines[..replay.first_played()] {
            let (key, now) = (line.key(), replay.time_of(line));
            let (Some(ttl), group) = (self.pipeline.ttl(key), &mut self.groups[key.group as usize]) else { continue };
            let written = |ttl| Entry { expires: now + ttl, query_took: group.query_took, ..Entry::default() };
            if !line.is_change {
                let copy = routing.below(copies);
                if !matches!(self.entries.read(key, copy, now), Reply::Found(entry) if now < entry.expires) {
                    self.entries.write(key, copy, written(group.techniques.draw_ttl(ttl, &mut group.ttls)));
                }
                continue;
            }
            for copy in 0..copies {
                match group.group.on_invalidate {
                    OnInvalidate::Delete => self.entries.remove(key, copy),
                    OnInvalidate::Expire => self.entries.expire(key, copy, now),
                    OnInvalidate::Update => self.entries.write(key, copy, written(ttl)),
                }
            }
        }
    }
}

impl StartingCache for Filling<'_> {
    fn hottest_entries(&self, keys: usize) -> Box<dyn Iterator<Item = (Key, usize)>> {
        self.keys.hottest_entries(keys, self.setup)
    }

    fn can_serve(&self, key: Key, copy: usize) -> bool {
        self.entries.get(key, copy).is_some_and(|entry| self.pipeline.served_until(key, &entry) > Time::ZERO)
    }

    fn load(&mut self, key: Key, copy: usize) {
        self.entries.write(key, copy, self.groups[key.group as usize].draw_just_written());
        self.recorder.prewarmed(key);
    }
}

/// Draws one group's entries, from the hottest key down.
pub struct StartingEntries<'a> {
    group: &'a KeyGroup,
    techniques: &'a Techniques,
    query_took: Time,
    /// Those that are still to come, the hottest last.
    bands: Vec<Band>,
    /// The group's requests in a nanosecond, for one copy of the cache.
    rate: f64,
    first_half: Time,
    /// Of the staggered entry that was drawn last.
    last_read: Time,
    last_reads: Random,
    ages: Random,
    ttls: Random,
}

impl<'a> StartingEntries<'a> {
    pub fn new(setup: &'a Setup, seed: u64, index: usize) -> Self {
        let group = &setup.fields.keys[index];
        Self {
            group,
            techniques: &setup.strategy.techniques,
            query_took: group.query.median(),
            bands: group.bands().into_iter().rev().collect(),
            rate: setup.starting_rate() * setup.share_of_traffic(index) / setup.copies() as f64 / 1e9,
            first_half: setup.fields.duration.times(0.5),
            last_read: Time::ZERO,
            last_reads: Random::numbered(seed, Stream::LastReads, index),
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

    /// The requests in a nanosecond for a key that is no hotter than the last.
    fn rate_of(&mut self, rank: u32) -> f64 {
        while self.bands.pop_if(|band| rank >= band.first_rank + band.width).is_some() {}
        self.rate * self.bands.last().map_or(0.0, |band| band.share)
    }

    /// How long before time 0 the entry that was drawn last was read.
    fn last_read(&mut self, rank: u32) -> Time {
        match self.group.start {
            Start::Staggered => self.last_read,
            Start::Warm | Start::Cold => Time::from_nanos(self.last_reads.exponential() / self.rate_of(rank)),
        }
    }

    /// The key's last read either found it fresh, at any age, or loaded it.
    fn draw_steady_expiry(&mut self, rank: u32, ttl: Time) -> Time {
        let rate = self.rate_of(rank);
        self.last_read = Time::from_nanos(self.ages.exponential() / rate);
        // A cycle is a TTL, and then the wait for the next read. One draw places the last read in it.
        let (cycle, place) = (ttl.as_nanos() + 1.0 / rate, self.ages.unit());
        let age = Some(Time::from_nanos(cycle * place)).filter(|&age| age < ttl).unwrap_or_default();
        let expires = ttl - age - self.last_read;
        if rank > 1 {
            return expires;
        }
        if let Some(left) = self.group.expires_in {
            self.last_read = self.last_read.min(self.group.ttl - left);
            return left;
        }
        // The hottest key's expiry is what the run is there to test.
        let sooner = Time((self.first_half.as_nanos() * self.ages.unit()) as i64);
        if expires > self.first_half { sooner } else { expires }
    }

    fn draw_just_written(&mut self) -> Entry {
        Entry {
            expires: self.techniques.draw_ttl(self.group.ttl, &mut self.ttls),
            query_took: self.query_took,
            ..Entry::default()
        }
    }
}
