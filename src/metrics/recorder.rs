//! Counts what happens in a run, and sums it up at the end.

use super::groups::GroupTally;
use super::latency::{Distribution, Samples, percentile};
use super::timeline::{Activity, Begun};
use super::{Evidence, Exercise, Gap, Metric, Outcome, Summary, Timeline};
use crate::units::{Key, Time};
use rustc_hash::FxHashMap;

/// Names the second in which a request began.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cohort(u32);

/// What an attempt's first read found.
pub enum Found {
    Fresh,
    Stale { by: Time },
    Nothing,
}

/// A second whose requests have not all ended.
#[derive(Default)]
struct OpenSecond {
    row: Begun,
    ended: u64,
    samples: Samples,
}

pub struct Recorder {
    duration: Time,
    slo: Time,
    timeline: Timeline,
    latest: OpenSecond,
    latest_ends: Time,
    earlier: FxHashMap<Cohort, OpenSecond>,
    activity: Activity,
    activity_ends: Time,
    distribution: Distribution,
    stuck_until: Vec<u32>,
    max_staleness: Time,
    saturated: Time,
    saturated_since: Option<Time>,
    /// Empty if there is only one group, whose figures are the run's.
    groups: Vec<GroupTally>,
    /// Each group's hottest key, and what happened to it.
    hottest: Vec<(u32, Exercise)>,
    any_key: Exercise,
    pub retries: u64,
    pub outdated: u64,
    pub db_duplicates: u64,
    pub db_failed: u64,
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
            latest_ends: Time::secs(1),
            earlier: FxHashMap::default(),
            activity: Activity::default(),
            activity_ends: Time::secs(1),
            distribution: Distribution::new(),
            stuck_until: Vec::new(),
            max_staleness: Time::ZERO,
            saturated: Time::ZERO,
            saturated_since: None,
            retries: 0,
            outdated: 0,
            db_duplicates: 0,
            db_failed: 0,
            evidence: Evidence { prewarmed: vec![0; hottest.len()], ..Evidence::default() },
            groups: std::iter::repeat_with(GroupTally::default).take(tallies).collect(),
            any_key: Exercise::Untouched,
            hottest,
        }
    }

    #[inline]
    pub fn request_began(&mut self, at: Time) -> Cohort {
        if at >= self.latest_ends {
            self.open_second(at.second());
        }
        self.latest.row.requests += 1;
        Cohort(self.latest.row.second)
    }

    #[cold]
    fn open_second(&mut self, second: u32) {
        let next = OpenSecond { row: Begun { second, ..Begun::default() }, ..OpenSecond::default() };
        let previous = std::mem::replace(&mut self.latest, next);
        self.latest_ends = Time::start_of(second + 1);
        if previous.ended < previous.row.requests {
            self.earlier.insert(Cohort(previous.row.second), previous);
        } else if previous.ended > 0 {
            self.fold(previous);
        }
    }

    fn fold(&mut self, OpenSecond { row, samples, .. }: OpenSecond) {
        let max = samples.max;
        let [p50, p99] = self.distribution.absorb(samples);
        self.timeline.begun.push(Begun { p50, p99, max, ..row });
    }

    #[inline(always)]
    pub fn request_ended(&mut self, key: Key, cohort: Cohort, began: Time, at: Time, succeeded: bool) {
        let latency = at - began;
        let slow = latency > self.slo;
        let is_latest = cohort.0 == self.latest.row.second;
        let open =
            if is_latest { &mut self.latest } else { self.earlier.get_mut(&cohort).expect("a request ends once") };
        open.ended += 1;
        open.samples.add(latency);
        if slow || !succeeded {
            open.row.bad += 1;
            open.row.failed += u64::from(!succeeded);
        }
        if !is_latest && open.ended == open.row.requests {
            self.fold_earlier(cohort);
        }
        if let Some(group) = self.groups.get_mut(key.group as usize) {
            group.requests += 1;
            group.failed += u64::from(!succeeded);
            group.bad_requests += u64::from(slow || !succeeded);
            group.latencies.add(latency);
        }
        if slow {
            self.note_stuck((began + self.slo).second() + 1, at.second());
        }
    }

    #[cold]
    fn fold_earlier(&mut self, cohort: Cohort) {
        if let Some(finished) = self.earlier.remove(&cohort) {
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
    fn activity(&mut self, now: Time) -> &mut Activity {
        if now >= self.activity_ends {
            self.open_activity(now);
        }
        &mut self.activity
    }

    #[cold]
    fn open_activity(&mut self, now: Time) {
        let (second, db_load) = (now.second(), self.activity.db_load);
        self.timeline.activity.push(self.activity);
        self.activity = Activity { second, db_peak_load: db_load, db_load, ..Activity::default() };
        self.activity_ends = Time::start_of(second + 1);
    }

    #[inline]
    pub fn cache_op(&mut self, now: Time) {
        self.activity(now).cache_ops += 1;
    }

    #[inline(always)]
    pub fn first_read(&mut self, now: Time, key: Key, found: Found) {
        if let Some(group) = self.groups.get_mut(key.group as usize) {
            match found {
                Found::Fresh => group.hits += 1,
                Found::Stale { .. } => group.stale += 1,
                Found::Nothing => group.misses += 1,
            }
        }
        match found {
            Found::Fresh => self.activity(now).hits += 1,
            Found::Nothing => self.activity(now).misses += 1,
            Found::Stale { by } => {
                self.activity(now).stale += 1;
                self.max_staleness = self.max_staleness.max(by);
            }
        }
    }

    pub fn query_sent(&mut self, now: Time, key: Key) {
        self.activity(now).db_queries += 1;
        self.count_query(key, Exercise::Tested);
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

    /// What the run left untested, given the number and name of each hot group.
    fn find_gap<'a>(&mut self, hot: impl Iterator<Item = (usize, &'a str)>) -> Option<Gap> {
        let (mut least, mut never_loaded) = (self.any_key, Vec::new());
        for (group, name) in hot {
            least = least.min(self.hottest[group].1);
            if self.hottest[group].1 == Exercise::Untouched {
                never_loaded.push(name.into());
            }
        }
        self.evidence.rests_on_prewarming = least == Exercise::Prewarmed;
        if self.timeline.begun.is_empty() {
            Some(Gap::NoRequest)
        } else if !never_loaded.is_empty() {
            Some(Gap::HotKeysNeverLoaded(never_loaded))
        } else {
            (least == Exercise::Untouched).then_some(Gap::NothingLoaded)
        }
    }

    pub fn db_load(&mut self, now: Time, load: usize, saturated: bool) {
        let activity = self.activity(now);
        activity.db_load = load as u32;
        activity.db_peak_load = activity.db_peak_load.max(load as u32);
        if let Some(since) = std::mem::replace(&mut self.saturated_since, saturated.then_some(now)) {
            self.saturated = self.saturated + (now - since);
        }
    }

    /// Sums up a run that ended at `end`, when every request had its outcome.
    pub fn finish<'a>(&mut self, end: Time, hot_groups: impl Iterator<Item = (usize, &'a str)>) -> Outcome {
        self.open_second(self.timeline.length);
        let gap = self.find_gap(hot_groups);
        assert!(self.earlier.is_empty(), "every request has its outcome before the run ends");
        self.timeline.activity.push(self.activity);
        self.timeline.begun.sort_unstable_by_key(|begun| begun.second);
        let saturated = self.saturated + self.saturated_since.map_or(Time::ZERO, |since| (end - since).max(Time::ZERO));
        let timeline = std::mem::take(&mut self.timeline);
        let latencies = self.distribution.buckets();
        let bad = timeline.bad_seconds(&self.stuck_until);

        let mut summary = Summary::default();
        let begun = |field: fn(&Begun) -> u64| timeline.begun.iter().map(field).sum::<u64>();
        let activity = |field: fn(&Activity) -> u64| timeline.activity.iter().map(field);
        let (requests, failed) = (begun(|row| row.requests), begun(|row| row.failed));
        for (metric, count) in [
            (Metric::Requests, requests),
            (Metric::Failed, failed),
            (Metric::Retries, self.retries),
            (Metric::Hits, activity(|row| row.hits).sum()),
            (Metric::Stale, activity(|row| row.stale).sum()),
            (Metric::Misses, activity(|row| row.misses).sum()),
            (Metric::Outdated, self.outdated),
            (
                Metric::DbQueries,
                self.evidence.prewarmed.iter().sum::<u64>() + activity(|row| row.db_queries).sum::<u64>(),
            ),
            (Metric::DbDuplicates, self.db_duplicates),
            (Metric::DbFailed, self.db_failed),
            (Metric::DbPeakQps, activity(|row| row.db_queries).fold(0, u64::max)),
            (Metric::DbPeakLoad, activity(|row| row.db_peak_load.into()).fold(0, u64::max)),
            (Metric::CacheOps, activity(|row| row.cache_ops).sum()),
            (Metric::BadSeconds, bad.iter().filter(|&&bad| bad).count() as u64),
            (Metric::Recovered, timeline.recovered(&bad).into()),
            (Metric::BadRequests, begun(|row| row.bad)),
            (Metric::Tested, gap.is_none().into()),
        ] {
            summary[metric] = Some(count as f64);
        }
        summary[Metric::ErrorRate] = (requests > 0).then(|| failed as f64 / requests as f64);

        // The run's p99 cannot exceed every second's, so rounding must not make it seem to.
        let worst_p99 = timeline.begun.iter().map(|row| row.p99).max();
        let up_to_p99 = |per_million| percentile(&latencies, per_million).min(worst_p99);
        for (metric, time) in [
            (Metric::DbSaturated, Some(saturated)),
            (Metric::Mean, self.distribution.mean()),
            (Metric::P50, up_to_p99(500_000)),
            (Metric::P90, up_to_p99(900_000)),
            (Metric::P99, up_to_p99(990_000)),
            (Metric::P999, percentile(&latencies, 999_000)),
            (Metric::Max, self.distribution.max()),
            (Metric::WorstP99, worst_p99),
            (Metric::MaxStaleness, Some(self.max_staleness)),
        ] {
            summary[metric] = time.map(Time::as_millis);
        }

        let whole_seconds = timeline.seconds().take(self.duration.second() as usize);
        let evidence = Evidence {
            quietest_second: whole_seconds.map(|second| second.begun.requests).min(),
            first_bad_second: bad.iter().position(|&bad| bad).map(|second| second as u32),
            final_load: timeline.seconds().nth(bad.len() - 1).map_or(0, |last| last.activity.db_peak_load.into()),
            ..std::mem::take(&mut self.evidence)
        };
        let groups = match std::mem::take(&mut self.groups) {
            tallies if tallies.is_empty() => vec![summary.clone()],
            tallies => tallies.into_iter().map(GroupTally::summary).collect(),
        };
        Outcome { summary, groups, gap, timeline, latencies, evidence }
    }
}
