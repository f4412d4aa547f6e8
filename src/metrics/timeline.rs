//! A run, second by second.

use super::Blame;
use crate::units::Time;
use itertools::{EitherOrBoth, Itertools};

/// The requests that began in one second, whenever they ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Begun {
    pub second: u32,
    pub requests: u64,
    pub failed: u64,
    /// Those that failed or exceeded the SLO.
    pub bad: u64,
    /// What most of those are put down to.
    pub blame: Option<Blame>,
    pub p50: Time,
    pub p99: Time,
    pub max: Time,
}

/// What the cache and the database did in one second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub second: u32,
    pub hits: u64,
    pub stale: u64,
    pub misses: u64,
    pub db_queries: u64,
    pub cache_ops: u64,
    pub retries: u64,
    pub db_peak_load: u32,
    /// Queries still waiting or running at its end.
    pub db_load: u32,
}

pub struct Second {
    pub second: u32,
    pub begun: Begun,
    pub activity: Activity,
}

/// Holds only the seconds in which something happened, so that a quiet week is small.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// The seconds of `duration`.
    pub length: u32,
    pub begun: Vec<Begun>,
    pub activity: Vec<Activity>,
}

impl Timeline {
    /// Every second of `duration`, then any later second with activity.
    pub fn seconds(&self) -> impl Iterator<Item = Second> {
        let mut begun = self.begun.iter().peekable();
        let mut db_load = 0;
        (0..self.length).merge_join_by(&self.activity, |second, activity| second.cmp(&activity.second)).map(
            move |pair| {
                let activity = match pair {
                    EitherOrBoth::Left(second) => {
                        Activity { second, db_peak_load: db_load, db_load, ..Activity::default() }
                    }
                    EitherOrBoth::Right(activity) | EitherOrBoth::Both(_, activity) => *activity,
                };
                db_load = activity.db_load;
                let begun = begun.next_if(|begun| begun.second == activity.second).copied().unwrap_or_default();
                Second { second: activity.second, begun, activity }
            },
        )
    }

    /// Whether each second of `duration` is bad. `stuck_until[s]` is the end of the longest run of seconds
    /// from `s` through which a request stayed open though it was already older than the SLO.
    pub fn bad_seconds(&self, stuck_until: &[u32]) -> Vec<bool> {
        let mut stuck_to = 0;
        let judge = |Second { second, begun, .. }| {
            stuck_to = stuck_to.max(stuck_until.get(second as usize).copied().unwrap_or(0));
            if begun.requests == 0 { second < stuck_to } else { begun.bad * 100 > begun.requests }
        };
        self.seconds().take(self.length as usize).map(judge).collect()
    }

    /// False if most of the last tenth is bad, leaving out good seconds in which no request began. Also false
    /// if the last five seconds with requests are all bad, since a tenth of a long run can hide a collapse at its end.
    pub fn recovered(&self, bad: &[bool]) -> bool {
        if !self.begun.is_empty() && self.begun.iter().rev().take(5).all(|begun| bad[begun.second as usize]) {
            return false;
        }
        let from = self.length - self.length.div_ceil(10);
        let good = self.begun.iter().filter(|begun| begun.second >= from && !bad[begun.second as usize]).count();
        bad[from as usize..].iter().filter(|&&bad| bad).count() <= good
    }
}
