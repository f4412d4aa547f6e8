//! The causes of trouble that a run can show, each with the setting to change.

use crate::metrics::{Evidence, Metric, Summary};
use crate::scenario::{Effect, OnTimeout, Scenario, Traffic};
use crate::strategy::{Strategy, Technique};
use crate::units::Time;
use crate::units::words::{counted, grouped, listed, percent, significant};

/// One run.
pub struct Observed<'a> {
    pub scenario: &'a Scenario,
    /// `None` for a probe's target.
    pub strategy: Option<&'a Strategy>,
    pub summary: &'a Summary,
    pub evidence: &'a Evidence,
}

impl Observed<'_> {
    fn get(&self, metric: Metric) -> f64 {
        self.summary.or_zero(metric)
    }

    fn has(&self, technique: Technique) -> bool {
        self.strategy.is_some_and(|strategy| strategy.has(technique))
    }

    fn first_reads(&self) -> f64 {
        self.get(Metric::Hits) + self.get(Metric::Stale) + self.get(Metric::Misses)
    }
}

/// The gravest first.
pub const CAUSES: [fn(&Observed) -> Option<String>; 14] = [
    bad_answers,
    herd_got_through,
    loads_cancelled,
    kept_down,
    cache_down,
    lock_outlived,
    lock_orphaned,
    threads_held,
    mutex_on_missing_row,
    old_value_written_back,
    jitter_on_hot_key,
    swr_on_cold_key,
    polling,
    hidden_load,
];

/// Fewer duplicate queries for one key than this are no herd.
const HERD: u64 = 10;

fn bad_answers(run: &Observed) -> Option<String> {
    let failures = run
        .evidence
        .failures
        .iter()
        .map(|(what, &count)| format!("{} got {what}", counted(count as f64, "attempt", "attempts")));
    (!run.evidence.failures.is_empty()).then(|| format!("{}.", listed(failures)))
}

fn herd_got_through(run: &Observed) -> Option<String> {
    (run.strategy.is_none() && run.evidence.peak_key_load >= HERD).then(|| {
        format!(
            "a herd got through: up to {} queries for one key were at the origin together. \
             Have the cache merge the misses of a key, and serve its stale entry while it refreshes.",
            grouped(run.evidence.peak_key_load as f64)
        )
    })
}

/// Whether the clients' cancellations are what ended most queries.
fn mostly_cancelled(run: &Observed) -> bool {
    let cancels = run.scenario.fields.clients.on_timeout == OnTimeout::Cancel
        && run.evidence.client_timeouts > run.evidence.query_timeouts;
    cancels && run.get(Metric::DbFailed) > 0.5 * run.get(Metric::DbQueries)
}

fn loads_cancelled(run: &Observed) -> Option<String> {
    (mostly_cancelled(run) && run.get(Metric::Recovered) == 0.0).then(|| {
        format!(
            "timeouts cancelled {} of {} queries before they could fill the cache, and it had not recovered by the end. \
             Raise `clients.timeout` (now {}), or let loads outlive their callers with `clients.on_timeout = \"continue\"`.",
            run.summary.show(Metric::DbFailed),
            run.summary.show(Metric::DbQueries),
            run.scenario.fields.clients.timeout
        )
    })
}

fn cache_down(run: &Observed) -> Option<String> {
    (run.evidence.failed_reads >= HERD && run.get(Metric::BadSeconds) > 0.0 && !run.has(Technique::Coalescing)).then(
        || {
            format!(
                "{} reads met a dead cache, where nothing stale can be served and no lock can be taken. \
             Add `coalescing`, which lives in the servers.",
                grouped(run.evidence.failed_reads as f64)
            )
        },
    )
}

fn kept_down(run: &Observed) -> Option<String> {
    let (fields, evidence) = (&run.scenario.fields, run.evidence);
    let last_tenth = fields.duration.times(0.9);
    let starts = run.scenario.events.iter().zip(&evidence.event_times);
    let disturbed = starts.into_iter().any(|(event, &start)| match event.effect {
        Effect::Burst { over, .. } => start + over >= last_tenth,
        Effect::Flush { .. } => start >= last_tenth,
        _ => event.lasts.is_none_or(|lasts| start + lasts >= last_tenth),
    });
    // Load that the database could never carry, or a fault that is still on, needs no feedback to explain it.
    let once_healthy =
        evidence.first_bad_second.is_some_and(|second| second > 0 && Time::start_of(second) < last_tenth);
    let backlog = evidence.final_load > fields.database.connections.0.min(fields.database.cores.get() as u64);
    if run.get(Metric::Recovered) > 0.0 || disturbed || !once_healthy || !backlog {
        return None;
    }
    if run.get(Metric::Retries) >= 0.05 * run.get(Metric::Requests) {
        return Some(format!(
            "retries kept the database down. {} retries came on top of {} requests, and it had not recovered by the end. \
             Lower `clients.retries`, or shed the backlog with `database.queue`.",
            run.summary.show(Metric::Retries),
            run.summary.show(Metric::Requests)
        ));
    }
    let timeouts = evidence.query_timeouts.max(evidence.client_timeouts) as f64;
    (run.get(Metric::DbFailed).min(timeouts) >= 0.25 * run.get(Metric::DbQueries) && !mostly_cancelled(run)).then(
        || {
            format!(
                "timeouts kept the database down. {} of {} queries were given up, so they filled no cache entry. \
             Bound `database.queue` so that those it admits finish in time.",
                run.summary.show(Metric::DbFailed),
                run.summary.show(Metric::DbQueries)
            )
        },
    )
}

fn lock_outlived(run: &Observed) -> Option<String> {
    (run.evidence.locks_outlived > 0).then(|| {
        format!(
            "the lock expired before its query ended ({}), which lets another server load too. \
             Raise `strategy.distributed-lock.ttl` (now {}) above the slowest query.",
            counted(run.evidence.locks_outlived as f64, "time", "times"),
            run.scenario.fields.strategy.distributed_lock.ttl
        )
    })
}

fn lock_orphaned(run: &Observed) -> Option<String> {
    (run.evidence.locks_orphaned > 0 && run.evidence.locks_lost > 0 && run.get(Metric::BadSeconds) > 0.0).then(|| {
        format!(
            "a lock's holder crashed or was cancelled ({}), and the others had to wait for the lock to expire. \
             Lower `strategy.distributed-lock.ttl` (now {}), or add `swr`.",
            counted(run.evidence.locks_orphaned as f64, "time", "times"),
            run.scenario.fields.strategy.distributed_lock.ttl
        )
    })
}

fn threads_held(run: &Observed) -> Option<String> {
    let guard = [
        (Technique::Mutex, "mutex"),
        (Technique::Coalescing, "coalescing"),
        (Technique::DistributedLock, "distributed-lock"),
    ];
    let remedy = match guard.into_iter().find(|(technique, _)| run.has(*technique)) {
        Some((_, name)) => format!("shorten `strategy.{name}.wait`"),
        None => "set `database.timeout`".into(),
    };
    (run.evidence.starved >= HERD).then(|| {
        format!(
            "waiters held every thread of a server, and {} attempts queued behind them, whatever their key. \
             Raise `servers.threads`, or {remedy}.",
            grouped(run.evidence.starved as f64)
        )
    })
}

fn mutex_on_missing_row(run: &Observed) -> Option<String> {
    let mostly_missing = run.evidence.uncacheable_misses as f64 > 0.5 * run.get(Metric::Misses);
    let queued = run.get(Metric::BadSeconds) > 0.0 && run.get(Metric::DbSaturated) == 0.0;
    ((run.has(Technique::Mutex) || run.has(Technique::DistributedLock)) && mostly_missing && queued).then(|| {
        "a key that is never cached made each lock holder query in turn, while the database had room. \
         Use `coalescing`, or cache the absence (`cacheable = true`)."
            .into()
    })
}

fn old_value_written_back(run: &Observed) -> Option<String> {
    (run.get(Metric::Outdated) > 0.0).then(|| {
        format!(
            "an old value was written back after an invalidation, and {} got it. A shorter `ttl` or `query` limits \
             the harm; only a versioned write removes it.",
            counted(run.get(Metric::Outdated), "read", "reads")
        )
    })
}

fn jitter_on_hot_key(run: &Observed) -> Option<String> {
    let guarded = [Technique::Mutex, Technique::Coalescing, Technique::DistributedLock, Technique::Swr]
        .into_iter()
        .any(|other| run.has(other));
    let herd = run.evidence.peak_key_load;
    let one_key = herd >= HERD && herd as f64 >= 0.5 * run.get(Metric::DbPeakLoad);
    (run.has(Technique::Jitter) && !guarded && one_key).then(|| {
        format!(
            "jitter cannot help one hot key, which is missed by all its readers at once ({} queries for it). \
             Add `coalescing`, `distributed-lock` or `swr`.",
            grouped(herd as f64)
        )
    })
}

fn swr_on_cold_key(run: &Observed) -> Option<String> {
    let cold = run.evidence.cold_misses;
    (run.has(Technique::Swr)
        && cold >= HERD
        && run.evidence.peak_key_load >= HERD
        && !run.has(Technique::DistributedLock))
    .then(|| {
        format!(
            "stale-while-revalidate does nothing for a cold key: {} reads found no entry to serve. \
             Add `prewarm`, or a guard such as `distributed-lock`.",
            grouped(cold as f64)
        )
    })
}

fn polling(run: &Observed) -> Option<String> {
    let (reads, lost) = (run.first_reads(), run.evidence.locks_lost as f64);
    // Each miss may lose the lock once; more than that is polling.
    (lost > run.get(Metric::Misses) + run.get(Metric::Stale) && 2.0 * lost >= reads).then(|| {
        let or_coalesce =
            if run.has(Technique::Coalescing) || run.has(Technique::Mutex) { "" } else { ", or add `coalescing`" };
        format!(
            "polling multiplied cache traffic by {}: {} operations for {} attempts. \
             Lengthen `strategy.distributed-lock.poll` (now {}){or_coalesce}.",
            significant(run.get(Metric::CacheOps) / reads),
            run.summary.show(Metric::CacheOps),
            grouped(reads),
            run.scenario.fields.strategy.distributed_lock.poll
        )
    })
}

fn hidden_load(run: &Observed) -> Option<String> {
    let Traffic::Closed { clients, think } = run.scenario.traffic else { return None };
    let hit = if run.strategy.is_some() {
        run.scenario.cache_latency().mean()
    } else {
        Time::from_millis(run.get(Metric::P50))
    };
    let usual = clients as f64 / (think.mean() + hit).as_secs();
    let quietest = run.evidence.quietest_second? as f64;
    // Five standard deviations of a Poisson count, so that a quiet second by chance does not count.
    let slowed = quietest < (0.85 * usual).min(usual - 5.0 * usual.sqrt());
    (slowed && run.get(Metric::Max) > 0.1 * think.mean().as_millis()).then(|| {
        format!(
            "closed-loop clients slowed down and so hid load: while they waited, traffic fell by up to {}. \
             If new users would keep arriving, use `clients.rate = {}` in place of `count` and `think`.",
            percent(((1.0 - quietest / usual) * 100.0).round() / 100.0),
            usual.round()
        )
    })
}
