//! Turns a run's counts into its outcome.

use super::Recorder;
use crate::metrics::groups::GroupTally;
use crate::metrics::timeline::{Activity, Begun};
use crate::metrics::{Evidence, Exercise, Gap, Metric, Outcome, Summary, percentile};
use crate::units::Time;
use itertools::Itertools;

impl Recorder {
    /// Sums up a run that ended at `end`, when every request had its outcome.
    pub fn finish(&mut self, end: Time, group_names: &[&str], hot_groups: &[usize]) -> Outcome {
        self.open_second(self.timeline.length);
        let gap = self.find_gap(group_names, hot_groups);
        assert!(self.earlier.is_empty(), "every request has its outcome before the run ends");
        self.open_activity(self.activity.second);
        self.timeline.begun.sort_unstable_by_key(|begun| begun.second);
        let saturated = self.saturated + self.latest_saturation_since(Time::ZERO, end);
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
            (Metric::Retries, activity(|row| row.retries).sum()),
            (Metric::Hits, activity(|row| row.hits).sum()),
            (Metric::Stale, activity(|row| row.stale).sum()),
            (Metric::Misses, activity(|row| row.misses).sum()),
            (Metric::Outdated, self.answers.outdated),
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
            (Metric::Fallbacks, self.answers.fallbacks),
            (Metric::Rejected, self.rejected),
            (Metric::LocalHits, self.local_hits),
            (Metric::Evictions, self.evictions),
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
            (Metric::MaxStaleness, Some(self.answers.max_staleness)),
        ] {
            summary[metric] = time.map(Time::as_millis);
        }

        let whole_seconds = timeline.seconds().take(self.duration.second() as usize);
        let [excess, harmful_excess] = self.excess.totals();
        let evidence = Evidence {
            excess,
            harmful_excess,
            outdated_local_hits: self.answers.outdated_local,
            quietest_second: whole_seconds.map(|second| second.begun.requests).min(),
            first_bad_second: bad.iter().position(|&bad| bad).map(|second| second as u32),
            last_bad_second: bad.iter().rposition(|&bad| bad).map(|second| second as u32),
            lasting_load: timeline
                .seconds()
                .take(bad.len())
                .tail(10)
                .map(|second| second.activity.db_load.into())
                .min()
                .unwrap_or(0),
            final_load: timeline.seconds().nth(bad.len() - 1).map_or(0, |last| last.activity.db_peak_load.into()),
            ..std::mem::take(&mut self.evidence)
        };
        let groups = match std::mem::take(&mut self.groups) {
            tallies if tallies.is_empty() => vec![summary.clone()],
            tallies => tallies.into_iter().map(GroupTally::summary).collect(),
        };
        let groups = group_names.iter().map(|name| name.to_string()).zip(groups).collect();
        Outcome { summary, groups, gap, timeline, latencies, evidence }
    }

    /// What the run left untested, given the groups' names and which of them are hot.
    fn find_gap(&mut self, names: &[&str], hot: &[usize]) -> Option<Gap> {
        let (mut least, mut never_loaded) = (self.any_key, Vec::new());
        for &group in hot {
            least = least.min(self.hottest[group].1);
            if self.hottest[group].1 == Exercise::Untouched {
                never_loaded.push(names[group].into());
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
}
