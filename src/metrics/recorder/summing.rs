//! Turns a run's counts into its outcome.

use super::Recorder;
use crate::metrics::groups::GroupTally;
use crate::metrics::timeline::{Activity, Begun};
use crate::metrics::{Evidence, Metric, Outcome, Summary, spells};
use crate::units::Time;
use itertools::Itertools;

/// With fewer requests, a group's error rate is mostly chance.
const GROUP_TO_JUDGE: f64 = 20.0;

impl Recorder {
    /// Sums up a run that ended at `end`, when every request had its outcome.
    pub fn finish(&mut self, end: Time, group_names: &[&str]) -> Outcome {
        self.open_second(self.timeline.length);

        assert!(self.earlier.is_empty(), "every request has its outcome before the run ends");
        self.open_activity(self.activity.second);
        self.timeline.begun.sort_unstable_by_key(|begun| begun.second);
        let saturated = self.saturated + (self.saturation.1.unwrap_or(end) - self.saturation.0).max(Time::ZERO);
        let timeline = std::mem::take(&mut self.timeline);
        let latencies = std::mem::take(&mut self.latencies);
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
            (Metric::DbFailed, self.evidence.failed_queries.iter().sum()),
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
        ] {
            summary[metric] = Some(count as f64);
        }
        summary[Metric::ErrorRate] = (requests > 0).then(|| failed as f64 / requests as f64);

        // The run's p99 cannot exceed every second's, so rounding must not make it seem to.
        let worst_p99 = timeline.begun.iter().map(|row| row.p99).max();
        let up_to_p99 = |per_million| latencies.percentile(per_million).min(worst_p99);
        for (metric, time) in [
            (Metric::DbSaturated, Some(saturated)),
            (Metric::Mean, latencies.mean()),
            (Metric::P50, up_to_p99(500_000)),
            (Metric::P90, up_to_p99(900_000)),
            (Metric::P99, up_to_p99(990_000)),
            (Metric::P999, latencies.percentile(999_000)),
            (Metric::Max, latencies.max()),
            (Metric::WorstP99, worst_p99),
            (Metric::MaxStaleness, self.evidence.stalest.iter().copied().max()),
        ] {
            summary[metric] = time.map(Time::as_millis);
        }

        let whole_seconds = timeline.seconds().take(self.duration.second() as usize);
        let (spells, spell_count) = spells::worst(&timeline.begun, &self.work);
        let evidence = Evidence {
            spells,
            spell_count,
            peak_cache_ops: activity(|row| row.cache_ops).fold(0, u64::max),
            saturation: self.work.during(0..u32::MAX),
            overload: self.work.harmful(),
            outdated_local_hits: self.answers.outdated_local,
            quietest_second: whole_seconds.map(|second| second.begun.requests).min(),
            last_bad_second: bad.iter().rposition(|&bad| bad).map(|second| second as u32),
            lasting_load: timeline
                .seconds()
                .take(bad.len())
                .tail(10)
                .map(|second| second.activity.db_load.into())
                .min()
                .unwrap_or(0),
            ..std::mem::take(&mut self.evidence)
        };
        let groups = match std::mem::take(&mut self.groups) {
            tallies if tallies.is_empty() => vec![summary.clone()],
            tallies => tallies.into_iter().map(GroupTally::summary).collect(),
        };
        let mut groups = group_names.iter().map(|name| name.to_string()).zip(groups).collect_vec();
        for (index, (_, figures)) in groups.iter_mut().enumerate() {
            figures[Metric::Tested] = Some(self.coverage.has_tested(index).into());
        }
        let gap = self.coverage.gap(&groups, &evidence.prewarmed);
        summary[Metric::Tested] = Some(gap.is_none().into());
        let judged = groups.iter().filter(|(_, figures)| figures.or_zero(Metric::Requests) >= GROUP_TO_JUDGE);
        summary[Metric::WorstGroupErrorRate] =
            judged.filter_map(|(_, figures)| figures[Metric::ErrorRate]).reduce(f64::max);
        Outcome { summary, groups, gap, timeline, latencies, evidence }
    }
}
