//! Counts what happens in a run.

mod summing;

use super::excess::ExcessLog;
use super::groups::GroupTally;
use super::latency::{Distribution, Samples};
use super::timeline::{Activity, Begun};
use super::{Cause, Evidence, Exercise, RecentCounts, Timeline};
use crate::units::{Key, Time};
use rustc_hash::FxHashMap;

/// What an attempt's first read found.
pub enum Found {
    Fresh,
    Stale,
    Nothing,
}

/// Of the answers that clients got in time.
#[derive(Default)]
pub struct Answers {
    pub outdated: u64,
    /// Those of them that came from a local tier.
    pub outdated_local: u64,
    pub fallbacks: u64,
    pub max_staleness: Time,
}

/// A second whose requests have not all ended.
#[derive(Default)]
struct OpenSecond {
    row: Begun,
    ended: u64,
    samples: Samples,
}

impl OpenSecond {
    #[inline]
    fn add(&mut self, latency: Time, succeeded: bool, is_bad: bool) {
        self.ended += 1;
        self.samples.add(latency);
        if is_bad {
            self.row.bad += 1;
            self.row.failed += u64::from(!succeeded);
        }
    }
}

pub struct Recorder {
    duration: Time,
    slo: Time,
    timeline: Timeline,
    latest: OpenSecond,
    latest_starts: Time,
    latest_ends: Time,
    earlier: FxHashMap<u32, OpenSecond>,
    /// Requests begun in the seconds before the latest.
    recent: RecentCounts,
    activity: Activity,
    activity_ends: Time,
    distribution: Distribution,
    stuck_until: Vec<u32>,
    /// Before the latest spell of saturation.
    saturated: Time,
    /// That spell's start, and its end unless it is still on.
    spell: (Time, Option<Time>),
    /// Empty if there is only one group, whose figures are the run's.
    groups: Vec<GroupTally>,
    /// Each group's hottest key, and what happened to it.
    hottest: Vec<(u32, Exercise)>,
    any_key: Exercise,
    pub answers: Answers,
    pub rejected: u64,
    pub local_hits: u64,
    pub evictions: u64,
    db_duplicates: u64,
    pub db_failed: u64,
    pub excess: ExcessLog,
    pub evidence: Evidence,
}

impl Recorder {
    pub fn new(duration: Time, slo: Time, group_sizes: impl Iterator<Item = u32>) -> Self {
        let (mut hottest, mut first_id) = (Vec::new(), 0);
        for size in group_sizes {
            hottest.push((first_id, Exercise::Untouched));
            first_id += size;
        }
        let tallies = if hottest.len() > 1 { hottest.len() } else { 0 };
        Self {
            duration,
            slo,
            timeline: Timeline { length: duration.seconds_begun(), ..Timeline::default() },
            latest: OpenSecond::default(),
            latest_starts: Time::ZERO,
            latest_ends: Time::secs(1),
            earlier: FxHashMap::default(),
            recent: RecentCounts::default(),
            activity: Activity::default(),
            activity_ends: Time::secs(1),
            distribution: Distribution::default(),
            stuck_until: Vec::new(),
            saturated: Time::ZERO,
            spell: (Time::ZERO, Some(Time::ZERO)),
            answers: Answers::default(),
            rejected: 0,
            local_hits: 0,
            evictions: 0,
            db_duplicates: 0,
            db_failed: 0,
            excess: ExcessLog::default(),
            evidence: Evidence { prewarmed: vec![0; hottest.len()], ..Evidence::default() },
            groups: std::iter::repeat_with(GroupTally::default).take(tallies).collect(),
            any_key: Exercise::Untouched,
            hottest,
        }
    }

    #[inline]
    pub fn request_began(&mut self, at: Time) {
        if at >= self.latest_ends {
            self.open_second(at.second());
        }
        self.latest.row.requests += 1;
    }

    #[cold]
    fn open_second(&mut self, second: u32) {
        let next = OpenSecond { row: Begun { second, ..Begun::default() }, ..OpenSecond::default() };
        let previous = std::mem::replace(&mut self.latest, next);
        (self.latest_starts, self.latest_ends) = (Time::start_of(second), Time::start_of(second + 1));
        self.recent.add(previous.row.second, previous.row.requests);
        if previous.ended < previous.row.requests {
            self.earlier.insert(previous.row.second, previous);
        } else if previous.ended > 0 {
            self.fold(previous);
        }
    }

    /// Those begun in this second and the nine before.
    pub fn recent_requests(&self, second: u32) -> u64 {
        let latest = &self.latest.row;
        self.recent.total(second) + if RecentCounts::is_recent(latest.second, second) { latest.requests } else { 0 }
    }

    fn fold(&mut self, OpenSecond { row, samples, .. }: OpenSecond) {
        let [p50, p99, max] = self.distribution.absorb(samples);
        self.timeline.begun.push(Begun { p50, p99, max, ..row });
    }

    /// `setback` is what the request is put down to if it was bad.
    #[inline(always)]
    pub fn request_ended(&mut self, key: Key, began: Time, at: Time, succeeded: bool, setback: Option<Cause>) {
        let latency = at - began;
        let is_bad = latency > self.slo || !succeeded;
        if began >= self.latest_starts {
            self.latest.add(latency, succeeded, is_bad);
        } else {
            self.add_to_earlier(began.second(), latency, succeeded, is_bad);
        }
        if let Some(group) = self.groups.get_mut(key.group as usize) {
            group.requests += 1;
            group.failed += u64::from(!succeeded);
            group.bad_requests += u64::from(is_bad);
            group.latencies.add(latency);
        }
        if is_bad {
            self.note_bad(began, at, setback);
        }
    }

    #[inline(never)]
    fn add_to_earlier(&mut self, second: u32, latency: Time, succeeded: bool, is_bad: bool) {
        let open = self.earlier.get_mut(&second).expect("a request ends once");
        open.add(latency, succeeded, is_bad);
        if open.ended == open.row.requests
            && let Some(finished) = self.earlier.remove(&second)
        {
            self.fold(finished);
        }
    }

    #[inline(never)]
    fn note_bad(&mut self, began: Time, at: Time, setback: Option<Cause>) {
        if let Some(cause) = setback {
            self.evidence.bad_requests[cause] += 1;
        }
        if setback == Some(Cause::Overload) {
            self.excess.note_suffering(began.second(), at.second());
        }
        self.note_stuck((began + self.slo).second() + 1, at.second());
    }

    fn note_stuck(&mut self, from: u32, until: u32) {
        if from < until.min(self.timeline.length) {
            self.stuck_until.resize(self.timeline.length as usize, 0);
            self.stuck_until[from as usize] = self.stuck_until[from as usize].max(until);
        }
    }

    #[inline]
    pub fn advance_to(&mut self, now: Time) {
        if now >= self.activity_ends {
            self.open_activity(now.second());
        }
    }

    #[cold]
    fn open_activity(&mut self, second: u32) {
        self.excess.close_second(self.activity.second);
        let idle = |second, db_load| Activity { second, db_peak_load: db_load, db_load, ..Activity::default() };
        let load_before = self.timeline.activity.last().map_or(0, |last| last.db_load);
        if self.activity != idle(self.activity.second, load_before) {
            self.timeline.activity.push(self.activity);
        }
        (self.activity, self.activity_ends) = (idle(second, self.activity.db_load), Time::start_of(second + 1));
    }

    #[inline]
    pub fn cache_op(&mut self) {
        self.activity.cache_ops += 1;
    }

    pub fn retry_sent(&mut self) {
        self.activity.retries += 1;
    }

    #[inline(always)]
    pub fn first_read(&mut self, key: Key, found: Found) {
        if let Some(group) = self.groups.get_mut(key.group as usize) {
            match found {
                Found::Fresh => group.hits += 1,
                Found::Stale => group.stale += 1,
                Found::Nothing => group.misses += 1,
            }
        }
        match found {
            Found::Fresh => self.activity.hits += 1,
            Found::Nothing => self.activity.misses += 1,
            Found::Stale => self.activity.stale += 1,
        }
    }

    #[inline]
    pub fn query_sent(&mut self, key: Key, is_duplicate: bool) {
        self.db_duplicates += u64::from(is_duplicate);
        self.activity.db_queries += 1;
        self.count_query(key, Exercise::Tested);
    }

    #[cfg(test)]
    pub fn queries_sent(&self) -> u64 {
        self.timeline.activity.iter().chain([&self.activity]).map(|second| second.db_queries).sum()
    }

    /// A query made before time 0, which belongs to no second.
    pub fn prewarmed(&mut self, key: Key) {
        self.evidence.prewarmed[key.group as usize] += 1;
        self.count_query(key, Exercise::Prewarmed);
    }

    pub fn invalidated(&mut self, key: Key) {
        self.exercise(key, Exercise::Tested);
    }

    fn count_query(&mut self, key: Key, exercise: Exercise) {
        if let Some(group) = self.groups.get_mut(key.group as usize) {
            group.db_queries += 1;
        }
        self.exercise(key, exercise);
    }

    /// Pre-warming comes before all else, so the latest exercise is also the most.
    fn exercise(&mut self, key: Key, exercise: Exercise) {
        self.any_key = exercise;
        let (hottest, exercised) = &mut self.hottest[key.group as usize];
        if key.id == *hottest {
            *exercised = exercise;
        }
    }

    #[inline]
    pub fn db_load(&mut self, now: Time, load: usize, is_saturated: bool) {
        self.activity.db_load = load as u32;
        self.activity.db_peak_load = self.activity.db_peak_load.max(load as u32);
        match (self.spell, is_saturated) {
            ((start, Some(end)), true) => (self.saturated, self.spell) = (self.saturated + (end - start), (now, None)),
            ((_, None), false) => self.spell.1 = Some(now),
            _ => {}
        }
    }

    /// How much of the database's latest spell of saturation lies between `since` and `now`.
    pub fn latest_saturation_since(&self, since: Time, now: Time) -> Time {
        let (start, end) = self.spell;
        (end.unwrap_or(now) - start.max(since)).max(Time::ZERO)
    }
}
