//! Counts what happens in a run.

mod summing;

use super::groups::GroupTally;
use super::latency::{Latencies, Samples};
use super::timeline::{Activity, Begun};
use super::workload::WorkLog;
use super::{Blame, Coverage, Evidence, RecentCounts, Source, Timeline};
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
}

/// A second whose requests have not all ended.
#[derive(Default)]
struct OpenSecond {
    row: Begun,
    ended: u64,
    samples: Samples,
    /// Of its bad requests.
    blames: FxHashMap<Blame, u64>,
    /// The second in which the last of them ended that suffered from overload.
    overloaded_until: Option<u32>,
}

impl OpenSecond {
    #[inline]
    fn add(&mut self, began: Time, at: Time, succeeded: bool, blame: Option<Blame>) {
        self.ended += 1;
        self.samples.add(at - began);
        if let Some(blame) = blame {
            self.add_bad(at, succeeded, blame);
        }
    }

    #[inline(never)]
    fn add_bad(&mut self, at: Time, succeeded: bool, blame: Blame) {
        self.row.bad += 1;
        self.row.failed += u64::from(!succeeded);
        *self.blames.entry(blame).or_default() += 1;
        if blame.cause.is_contention() {
            self.overloaded_until = Some(at.second());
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
    latencies: Latencies,
    stuck_until: Vec<u32>,
    /// The total before the latest time that the database was saturated.
    saturated: Time,
    /// The start of that time, and its end unless it is still on.
    saturation: (Time, Option<Time>),
    /// Empty if there is only one group, whose figures are the run's.
    groups: Vec<GroupTally>,
    /// Of the requests that have ended.
    bad_requests: u64,
    pub coverage: Coverage,
    pub answers: Answers,
    pub rejected: u64,
    pub local_hits: u64,
    pub evictions: u64,
    db_duplicates: u64,
    work: WorkLog,
    pub evidence: Evidence,
}

impl Recorder {
    /// `mean_queries` has each key group's, in seconds.
    pub fn new(duration: Time, slo: Time, mean_queries: Vec<f64>, coverage: Coverage) -> Self {
        let groups = mean_queries.len();
        let tallies = if groups > 1 { groups } else { 0 };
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
            latencies: Latencies::default(),
            stuck_until: Vec::new(),
            saturated: Time::ZERO,
            saturation: (Time::ZERO, Some(Time::ZERO)),
            answers: Answers::default(),
            rejected: 0,
            local_hits: 0,
            evictions: 0,
            db_duplicates: 0,
            work: WorkLog::new(mean_queries),
            evidence: Evidence {
                prewarmed: vec![0; groups],
                peak_key_loads: vec![0; groups],
                failed_queries: vec![0; groups],
                stalest: vec![Time::ZERO; groups],
                ..Evidence::default()
            },
            groups: std::iter::repeat_with(GroupTally::default).take(tallies).collect(),
            bad_requests: 0,
            coverage,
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

    pub fn bad_requests(&self) -> u64 {
        self.bad_requests
    }

    fn fold(&mut self, OpenSecond { row, samples, blames, overloaded_until, .. }: OpenSecond) {
        let [p50, p99, max] = samples.fold(Some(&mut self.latencies));
        let blame = blames.iter().map(|(&blame, &count)| (count, blame)).max().map(|(_, blame)| blame);
        self.timeline.begun.push(Begun { p50, p99, max, blame, ..row });
        for (blame, count) in blames {
            *self.evidence.blames.entry(blame).or_default() += count;
        }
        if let Some(until) = overloaded_until {
            self.work.note_suffering(row.second, until);
        }
    }

    /// A request has a `blame` if it was bad: if it failed or exceeded the SLO.
    #[inline(always)]
    pub fn request_ended(&mut self, key: Key, began: Time, at: Time, succeeded: bool, blame: Option<Blame>) {
        debug_assert_eq!(blame.is_some(), at - began > self.slo || !succeeded);
        if began >= self.latest_starts {
            self.latest.add(began, at, succeeded, blame);
        } else {
            self.add_to_earlier(began, at, succeeded, blame);
        }
        if let Some(group) = self.groups.get_mut(key.group as usize) {
            group.requests += 1;
            group.failed += u64::from(!succeeded);
            group.bad_requests += u64::from(blame.is_some());
            group.latencies.add(at - began);
        }
        if blame.is_some() {
            self.bad_requests += 1;
            self.note_stuck((began + self.slo).second() + 1, at.second());
        }
    }

    #[inline(never)]
    fn add_to_earlier(&mut self, began: Time, at: Time, succeeded: bool, blame: Option<Blame>) {
        let open = self.earlier.get_mut(&began.second()).expect("a request ends once");
        open.add(began, at, succeeded, blame);
        if open.ended == open.row.requests
            && let Some(finished) = self.earlier.remove(&began.second())
        {
            self.fold(finished);
        }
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
        let saturated_until = self.saturation.1.unwrap_or(Time::NEVER);
        let was_saturated = saturated_until > Time::start_of(self.activity.second);
        self.work.close_second(
            self.activity.second,
            was_saturated,
            self.saturation.1.is_none().then_some(self.activity.db_load),
        );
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

    /// `same_key` is how many queries for the key are waiting or running already.
    #[inline(always)]
    pub fn query_sent(&mut self, key: Key, source: Source, same_key: u32) {
        self.db_duplicates += u64::from(same_key > 0);
        self.activity.db_queries += 1;
        self.count_query(key);
        self.coverage.loaded(key);
        self.work.count(key.group, source, same_key > 0);
    }

    #[cfg(test)]
    pub fn queries_sent(&self) -> u64 {
        self.timeline.activity.iter().chain([&self.activity]).map(|second| second.db_queries).sum()
    }

    /// A query made before time 0, which belongs to no second.
    pub fn prewarmed(&mut self, key: Key) {
        self.evidence.prewarmed[key.group as usize] += 1;
        self.count_query(key);
    }

    fn count_query(&mut self, key: Key) {
        if let Some(group) = self.groups.get_mut(key.group as usize) {
            group.db_queries += 1;
        }
    }

    pub fn query_failed(&mut self, key: Key) {
        self.evidence.failed_queries[key.group as usize] += 1;
    }

    #[inline]
    pub fn db_load(&mut self, now: Time, load: usize, in_pools: usize, is_saturated: bool) {
        self.evidence.peak_past_pools = self.evidence.peak_past_pools.max(load - in_pools);
        self.activity.db_load = load as u32;
        self.activity.db_peak_load = self.activity.db_peak_load.max(load as u32);
        match (self.saturation, is_saturated) {
            ((start, Some(end)), true) => {
                (self.saturated, self.saturation) = (self.saturated + (end - start), (now, None))
            }
            ((_, None), false) => self.saturation.1 = Some(now),
            _ => {}
        }
    }
}
