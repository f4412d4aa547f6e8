//! Which queries the database was sent while it was saturated. They are weighed by their group's mean query time,
//! since a few slow ones can fill it where thousands of quick ones do not.

use super::Source;
use enum_map::EnumMap;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::ops::Range;

/// Of each second, only so many groups are kept apart: the heaviest.
const GROUPS_KEPT: usize = 8;

/// Work is in seconds of an idle database's time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub seconds: u32,
    pub work: f64,
    /// By key group and source.
    pub parts: BTreeMap<(u16, Source), f64>,
    /// By key group: the work of queries for a cacheable key that already had one waiting or running.
    pub duplicates: BTreeMap<u16, f64>,
}

impl Workload {
    /// The share of the work that had this source.
    pub fn share_of(&self, source: Source) -> f64 {
        let parts = self.parts.iter().filter(|((_, own), _)| *own == source);
        parts.map(|(_, work)| work).sum::<f64>() / self.work.max(f64::MIN_POSITIVE)
    }

    /// The key group and source with the most work, and their share of it.
    pub fn heaviest(&self) -> Option<(u16, Source, f64)> {
        let (&(group, source), work) = self.parts.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        (self.work > 0.0).then(|| (group, source, work / self.work))
    }
}

/// One key group's queries in one second.
#[derive(Clone, Default)]
struct Sent {
    queries: u32,
    by_source: EnumMap<Source, u32>,
    duplicates: u32,
}

struct SaturatedSecond {
    second: u32,
    /// The load at its end, if the database was still saturated then.
    backlog: Option<u32>,
    work: f64,
    groups: Vec<(u16, Sent)>,
}

/// Second by second, so that a harmless rush at one time is not blamed for the failures at another.
pub struct WorkLog {
    mean_queries: Vec<f64>,
    /// For each key group, and the groups that have any.
    this_second: Vec<Sent>,
    active: Vec<u16>,
    saturated: Vec<SaturatedSecond>,
    /// For each second in which a request began that suffered from overload: the second after the last of them ended.
    suffered_until: BTreeMap<u32, u32>,
}

impl WorkLog {
    /// `mean_queries` has each key group's, in seconds.
    pub fn new(mean_queries: Vec<f64>) -> Self {
        let (this_second, (active, saturated, suffered_until)) =
            (vec![Sent::default(); mean_queries.len()], Default::default());
        Self { mean_queries, this_second, active, saturated, suffered_until }
    }

    #[inline]
    pub fn count(&mut self, group: u32, source: Source, is_duplicate: bool) {
        let sent = &mut self.this_second[group as usize];
        if sent.queries == 0 {
            self.active.push(group as u16);
        }
        sent.queries += 1;
        sent.by_source[source] += 1;
        sent.duplicates += u32::from(is_duplicate && source != Source::Uncacheable);
    }

    pub fn close_second(&mut self, second: u32, was_saturated: bool, backlog: Option<u32>) {
        let groups =
            self.active.drain(..).map(|group| (group, std::mem::take(&mut self.this_second[usize::from(group)])));
        if !was_saturated {
            return groups.for_each(drop);
        }
        let work = |(group, sent): &(u16, Sent)| f64::from(sent.queries) * self.mean_queries[usize::from(*group)];
        let groups = groups.sorted_by(|a, b| work(b).total_cmp(&work(a))).collect_vec();
        let (work, groups) = (groups.iter().map(work).sum(), groups[..groups.len().min(GROUPS_KEPT)].into());
        self.saturated.push(SaturatedSecond { second, backlog, work, groups });
    }

    pub fn note_suffering(&mut self, began: u32, last_ended: u32) {
        self.suffered_until.insert(began, last_ended + 1);
    }

    /// When the backlog that the database had in this second began to build up.
    pub fn backlog_since(&self, second: u32) -> u32 {
        let earlier = &self.saturated[..self.saturated.partition_point(|each| each.second < second)];
        // A second in which nothing happened is not listed, and has the backlog of the one before.
        let stretch = earlier.iter().rev().take_while(|each| each.backlog.is_some());
        // An older backlog may have been draining until this one began.
        match (stretch.clone().min_by_key(|each| each.backlog), stretch.last()) {
            (Some(lowest), Some(first)) => lowest.second + u32::from(lowest.second != first.second),
            _ => second,
        }
    }

    pub fn during(&self, seconds: Range<u32>) -> Workload {
        self.sum(self.saturated.iter().filter(|each| seconds.contains(&each.second)))
    }

    /// That of the seconds in which a request suffered from overload, and of those that built their backlog up.
    pub fn harmful(&self) -> Workload {
        let (mut is_harmful, mut spans, mut until) = (Vec::new(), self.suffered_until.iter().peekable(), 0);
        for each in &self.saturated {
            while let Some((_, &end)) = spans.next_if(|(began, _)| **began <= each.second) {
                until = until.max(end);
            }
            is_harmful.push(each.second < until);
        }
        for later in (1..is_harmful.len()).rev() {
            is_harmful[later - 1] |= is_harmful[later] && self.saturated[later - 1].backlog.is_some();
        }
        self.sum(self.saturated.iter().zip(is_harmful).filter_map(|(each, is_harmful)| is_harmful.then_some(each)))
    }

    fn sum<'a>(&self, seconds: impl Iterator<Item = &'a SaturatedSecond>) -> Workload {
        let mut total = Workload::default();
        for second in seconds {
            (total.seconds, total.work) = (total.seconds + 1, total.work + second.work);
            for (group, sent) in &second.groups {
                let work = |count: u32| f64::from(count) * self.mean_queries[usize::from(*group)];
                *total.duplicates.entry(*group).or_default() += work(sent.duplicates);
                for (source, &count) in sent.by_source.iter().filter(|(_, count)| **count > 0) {
                    *total.parts.entry((*group, source)).or_default() += work(count);
                }
            }
        }
        total
    }
}
