//! The keys, and how popular each is.

use super::alias::AliasTable;
use crate::scenario::{self, KeyGroup, Setup};
use crate::units::{Key, Random};
use itertools::Itertools;
use std::ops::Range;

pub struct Keyspace {
    groups: Vec<Group>,
    /// `None` if there is no choice to make.
    by_weight: Option<AliasTable>,
}

struct Group {
    ids: Range<u32>,
    zipf: f64,
    /// Each band's ids, after its keys' share of the traffic, up to a factor that all groups have in common.
    heats: Vec<(f64, Range<u32>)>,
    cacheable: bool,
    /// `None` if all ranks are equally likely.
    bands: Option<(AliasTable, Vec<Band>)>,
}

/// Neighbouring ranks of nearly equal popularity. A table of bands stays in the processor's cache where a
/// table of a million keys would not, and rejecting a few draws makes it exact.
struct Band {
    first_rank: u32,
    width: u32,
    /// Out of 2³²: the chance that the band's least popular rank is accepted.
    surely_accepted: u64,
}

const TWO_TO_32: f64 = (1u64 << 32) as f64;

impl Keyspace {
    pub fn new(groups: &[KeyGroup]) -> Self {
        let mut next_id = 0;
        let group = |group: &KeyGroup| {
            let first = next_id;
            next_id += group.count.0 as u32;
            Group::new(group, first..next_id)
        };
        let weights = groups.iter().map(|group| group.weight.0).collect_vec();
        Self {
            by_weight: (weights.len() > 1).then(|| AliasTable::new(&weights)).flatten(),
            groups: groups.iter().map(group).collect(),
        }
    }

    /// A key of `group`, or of any group by weight.
    #[inline(always)]
    pub fn pick(&self, group: Option<usize>, random: &mut Random) -> Key {
        let group = group.or_else(|| self.by_weight.as_ref().map(|table| table.pick(random))).unwrap_or(0);
        Key { id: self.groups[group].pick(random), group: group as u32 }
    }

    /// Hottest first.
    pub fn of_group(&self, group: usize) -> impl Iterator<Item = Key> + use<> {
        self.groups[group].ids.clone().map(move |id| Key { id, group: group as u32 })
    }

    /// The keys of `group`, or of all.
    pub fn of_groups(&self, group: Option<usize>) -> impl Iterator<Item = Key> {
        group.map_or(0..self.groups.len(), |group| group..group + 1).flat_map(|group| self.of_group(group))
    }

    pub fn group_of(&self, id: u32) -> usize {
        self.groups.partition_point(|group| group.ids.end <= id)
    }

    /// From 1, within its group.
    pub fn rank(&self, key: Key) -> u32 {
        key.id - self.groups[key.group as usize].ids.start + 1
    }

    /// Whether a key is in a share of its group. Steps of the golden ratio spread any share evenly over the ranks,
    /// and always take the hottest key, so that no seed dodges a fault.
    pub fn is_in_share(&self, key: Key, share: f64) -> bool {
        let steps = f64::from(self.rank(key) - 1) * 0.618_033_988_749_894_9;
        steps - f64::from(steps as u32) < share
    }

    pub fn with_rank(&self, group: usize, rank: usize) -> Option<Key> {
        let id = self.groups.get(group)?.ids.clone().nth(rank.checked_sub(1)?)?;
        Some(Key { id, group: group as u32 })
    }

    /// Each copy of the hottest `keys` cacheable keys of all groups, hottest first. Never more than the cache holds,
    /// since writing those would push the hottest out.
    pub fn hottest_entries(&self, keys: usize, setup: &Setup) -> Box<dyn Iterator<Item = (Key, usize)>> {
        let (keys, copies) = (keys.min(setup.fields.cache.capacity.get()), setup.copies());
        Box::new(self.hottest().take(keys).flat_map(move |key| (0..copies).map(move |copy| (key, copy))))
    }

    pub fn hottest(&self) -> impl Iterator<Item = Key> + use<> {
        let cacheable = self.groups.iter().zip(0..).filter(|(group, _)| group.cacheable);
        let bands =
            cacheable.flat_map(|(own, group)| own.heats.iter().map(move |(heat, ids)| (*heat, group, ids.clone())));
        bands.sorted_by(|a, b| b.0.total_cmp(&a.0)).flat_map(|(_, group, ids)| ids.map(move |id| Key { id, group }))
    }
}

impl Group {
    fn new(group: &KeyGroup, ids: Range<u32>) -> Self {
        // A log's keys are taken to be equally popular within a band.
        let (ranks, zipf) = (group.bands(), if group.logged.is_some() { 0.0 } else { group.zipf() });
        let heat = |rank: f64| libm::pow(rank, -zipf);
        let (mut bands, mut weights) = (Vec::new(), Vec::new());
        for &scenario::Band { first_rank, width, share } in &ranks {
            let (first, last) = (f64::from(first_rank), f64::from(first_rank + width - 1));
            bands.push(Band { first_rank, width, surely_accepted: (heat(last / first) * TWO_TO_32) as u64 });
            weights.push(f64::from(width) * if group.logged.is_some() { share } else { heat(first) });
        }
        let bands = (ids.len() > 1 && group.zipf() > 0.0)
            .then(|| AliasTable::new(&weights))
            .flatten()
            .map(|table| (table, bands));
        let ids_of =
            |band: &scenario::Band| ids.start + band.first_rank - 1..ids.start + band.first_rank - 1 + band.width;
        let heats = ranks.iter().map(|band| (group.weight.0 * band.share, ids_of(band))).collect();
        Self { ids, zipf, heats, cacheable: group.is_cached(), bands }
    }

    #[cold]
    fn acceptance(&self, band: &Band, rank: u32) -> u64 {
        (libm::pow(f64::from(rank) / f64::from(band.first_rank), -self.zipf) * TWO_TO_32) as u64
    }

    #[inline(always)]
    fn pick(&self, random: &mut Random) -> u32 {
        if self.ids.len() == 1 {
            return self.ids.start;
        }
        let Some((table, bands)) = &self.bands else { return self.ids.start + random.below(self.ids.len()) as u32 };
        loop {
            let (band, bits) = (&bands[table.pick(random)], random.bits());
            let rank = band.first_rank + (((bits >> 32) * u64::from(band.width)) >> 32) as u32;
            let chance = bits & u64::from(u32::MAX);
            if chance < band.surely_accepted || chance < self.acceptance(band, rank) {
                return self.ids.start + rank - 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Stream;

    fn keyspace(groups: &[&str]) -> Keyspace {
        let group = |fields| toml::from_str(&format!("name = 'a'\nttl = '1s'\nquery = '1s'\n{fields}")).unwrap();
        Keyspace::new(&groups.iter().map(group).collect_vec())
    }

    #[test]
    fn ranks_follow_zipfs_law() {
        const DRAWS: f64 = 4e6;
        let (keys, mut random) = (keyspace(&["count = 100_000\nzipf = 0.9"]), Random::new(1, Stream::Keys));
        let counts = (0..DRAWS as u32).map(|_| keys.rank(keys.pick(None, &mut random)).ilog2()).counts();
        let heat = |ranks: Range<u32>| ranks.map(|rank| f64::from(rank).powf(-0.9)).sum::<f64>();
        for octave in 0..17 {
            let expected = DRAWS * heat(1 << octave..100_001.min(2 << octave)) / heat(1..100_001);
            assert!((counts[&octave] as f64 - expected).abs() < 4.0 * expected.sqrt(), "octave {octave}");
        }
    }

    #[test]
    fn the_hottest_keys_are_ranked_across_groups() {
        // The shares are 6/11, 3/11 and 2/11; 0.25 twice; and none.
        let keys = keyspace(&["count = 3", "count = 2\nzipf = 0\nweight = 0.5", "weight = 9\ncacheable = false"]);
        assert_eq!(keys.hottest().map(|key| key.id).collect_vec(), [0, 1, 3, 4, 2]);
    }
}
