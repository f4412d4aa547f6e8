//! What is worth knowing about a run even if no request suffered from it.

use super::observed::{HERD, Observed};
use super::waits::Explanation;
use crate::metrics::{Cause, Metric, Source};
use crate::scenario::{OnInvalidate, Traffic};
use crate::units::Time;
use crate::units::words::{counted, grouped, percent, significant};

/// The gravest first.
pub const REMARKS: [fn(&Observed) -> Option<Explanation>; 18] = [
    herd_got_through,
    unnamed_queries,
    logins_refused,
    resent,
    lock_outlived,
    cache_timeouts,
    fallbacks,
    old_values,
    writes_refused,
    budget_spent,
    local_tier_hid_changes,
    eviction,
    deploy,
    refresh_storm,
    jitter_on_hot_key,
    swr_on_cold_key,
    polling,
    hidden_load,
];

/// Fewer cache operations than this are no load on any cache.
const MANY_OPERATIONS: f64 = 10_000.0;

fn remark(applies: bool, gist: &'static str, details: impl FnOnce() -> String) -> Option<Explanation> {
    applies.then(|| Explanation { gist, details: details() })
}

/// Whether many queries at once were for one key that could have been cached.
fn had_herd(run: &Observed) -> bool {
    run.peak_key_load() >= HERD
}

fn herd_size(run: &Observed) -> String {
    format!("up to {} queries for one key at once", grouped(run.peak_key_load() as f64))
}

fn herd_got_through(run: &Observed) -> Option<Explanation> {
    remark(run.is_probe() && had_herd(run), "a herd got through", || herd_size(run))
}

fn unnamed_queries(run: &Observed) -> Option<Explanation> {
    let count = run.evidence.unnamed_queries as f64;
    remark(
        count > 0.0,
        "some queries named none of the keys, so duplicates and each group's queries are not known",
        || format!("{} of {}", grouped(count), run.show(Metric::DbQueries)),
    )
}

fn logins_refused(run: &Observed) -> Option<Explanation> {
    let count = run.evidence.logins_refused as f64;
    remark(count > 0.0, "the outage refused logins, and each counts as a failed query", || {
        format!("{} of {}", grouped(count), run.show(Metric::DbQueries))
    })
}

fn resent(run: &Observed) -> Option<Explanation> {
    let count = run.evidence.resent as f64;
    remark(count > 0.0, "idle connections were closed just as they were used again", || {
        format!("{} sent again, and counted once", counted(count, "request was", "requests were"))
    })
}

fn lock_outlived(run: &Observed) -> Option<Explanation> {
    let (count, ttl) = (run.evidence.locks_outlived, run.setup.fields.strategy.distributed_lock.ttl.0?);
    remark(count > 0, "the lock expired before its query ended, which lets another server load too", || {
        format!("{}, with a `ttl` of {ttl}", counted(count as f64, "time", "times"))
    })
}

fn old_values(run: &Observed) -> Option<Explanation> {
    let count = run.get(Metric::Outdated) - run.evidence.outdated_local_hits as f64;
    let keeps_old = run
        .setup
        .fields
        .keys
        .iter()
        .any(|group| group.invalidations.0 > 0.0 && group.on_invalidate == OnInvalidate::Expire);
    let gist = match (
        (keeps_old && run.get(Metric::Stale) > 0.0) || run.get(Metric::Fallbacks) > 0.0,
        run.setup.fields.cache.local,
    ) {
        (false, None) => "a load that began before an invalidation kept its old value in use",
        _ => "old values stayed in use after an invalidation",
    };
    remark(count > 0.0, gist, || format!("{} outdated", counted(count, "answer was", "answers were")))
}

fn fallbacks(run: &Observed) -> Option<Explanation> {
    remark(run.get(Metric::Fallbacks) > 0.0, "expired entries stood in for loads that failed or were late", || {
        let answers = counted(run.get(Metric::Fallbacks), "answer", "answers");
        format!("{answers}, and the stalest of the run was {} past its TTL", run.show(Metric::MaxStaleness))
    })
}

fn writes_refused(run: &Observed) -> Option<Explanation> {
    let count = run.evidence.writes_refused as f64;
    remark(
        count >= (0.5 * run.get(Metric::DbQueries)).max(10.0),
        "rows changed faster than they could be loaded",
        || format!("`versioned` refused the writes of {} of {} queries", grouped(count), run.show(Metric::DbQueries)),
    )
}

fn budget_spent(run: &Observed) -> Option<Explanation> {
    let count = run.evidence.retries_denied;
    remark(count > 0, "the retry budget ran out", || {
        format!("{} with retries left", counted(count as f64, "request failed", "requests failed"))
    })
}

fn local_tier_hid_changes(run: &Observed) -> Option<Explanation> {
    let (count, local) = (run.evidence.outdated_local_hits, run.setup.fields.cache.local?);
    let (gist, why) = match local.invalidated_after.0 {
        None => (
            "the local tier hid invalidations, which do not reach it",
            format!("a server keeps a value for up to {}", local.ttl),
        ),
        Some(delay) => (
            "the local tier served old values",
            format!("a notice takes {delay}, and misses a value that is on its way"),
        ),
    };
    remark(count > 0, gist, || {
        format!("{} outdated, as {why}", counted(count as f64, "local hit was", "local hits were"))
    })
}

fn cache_timeouts(run: &Observed) -> Option<Explanation> {
    let (count, timeout) = (run.evidence.misses[Source::CacheTimeout] as f64, run.setup.fields.cache.timeout.0?);
    remark(count > 0.0, "reads timed out on a cache that was up, and counted as misses", || {
        format!(
            "{} of {}, with a `cache.timeout` of {timeout}",
            grouped(count),
            counted(run.get(Metric::Misses), "miss", "misses")
        )
    })
}

/// The share of the misses, if it is large enough to mention.
fn notable_share(run: &Observed, source: Source) -> Option<String> {
    let count = run.evidence.misses[source] as f64;
    (count >= (0.25 * run.get(Metric::Misses)).max(100.0)).then(|| percent(count / run.get(Metric::Misses)))
}

fn eviction(run: &Observed) -> Option<Explanation> {
    let (share, capacity) = (notable_share(run, Source::Evicted)?, grouped(run.setup.evicting_capacity()? as f64));
    let details =
        format!("{share} of the misses were for an entry that would still have been fresh, with room for {capacity}");
    Some(Explanation { gist: "the cache evicted entries that were still wanted", details })
}

fn deploy(run: &Observed) -> Option<Explanation> {
    let details = format!(
        "{} of the misses were for an entry that was fresh when it restarted its server",
        notable_share(run, Source::Deployed)?
    );
    Some(Explanation { gist: "a deploy emptied the servers' own caches", details })
}

/// Where it cost requests, it is among their causes.
fn refresh_storm(run: &Observed) -> Option<Explanation> {
    let is_harmless = run.evidence.blames.keys().all(|blame| blame.cause != Cause::Overload);
    let is_storm = run.evidence.saturation.share_of(Source::Refresh) >= 0.5
        && run.get(Metric::DbPeakLoad) >= 100.0
        && run.get(Metric::DbSaturated) >= 1_000.0;
    remark(
        is_storm && is_harmless,
        "a storm of refreshes overloaded the database, though no request suffered from it",
        || {
            format!(
                "up to {} queries at once, and saturated for {}",
                run.show(Metric::DbPeakLoad),
                run.show(Metric::DbSaturated)
            )
        },
    )
}

fn jitter_on_hot_key(run: &Observed) -> Option<Explanation> {
    let techniques = run.techniques();
    let is_guarded = techniques.have_guard() || techniques.swr.is_some();
    let is_one_key = had_herd(run) && run.peak_key_load() as f64 >= 0.5 * run.get(Metric::DbPeakLoad);
    let gist = "jitter cannot help one hot key, which is missed by all its readers at once";
    remark(techniques.jitter.is_some() && !is_guarded && is_one_key, gist, || herd_size(run))
}

fn swr_on_cold_key(run: &Observed) -> Option<Explanation> {
    let (techniques, cold) = (run.techniques(), run.evidence.misses[Source::Absent]);
    let is_guarded = techniques.have_guard();
    let is_cause = had_herd(run) && cold >= u64::from(run.peak_key_load() / 2);
    remark(
        techniques.swr.is_some() && !is_guarded && is_cause,
        "stale-while-revalidate does nothing for a key that is absent",
        || format!("{} reads found no entry to serve", grouped(cold as f64)),
    )
}

fn polling(run: &Observed) -> Option<Explanation> {
    let (misses, lost) = (run.get(Metric::Misses) + run.get(Metric::Stale), run.evidence.locks_lost as f64);
    let reads = run.get(Metric::Hits) + misses;
    // Each miss may lose the lock once; more than that is polling.
    remark(lost > misses && 2.0 * lost >= reads.max(MANY_OPERATIONS), "polling multiplied cache traffic", || {
        let times = significant(run.get(Metric::CacheOps) / reads);
        format!("{times} operations for each attempt, and {} in all", run.show(Metric::CacheOps))
    })
}

fn hidden_load(run: &Observed) -> Option<Explanation> {
    let Traffic::Closed { clients, think } = run.setup.traffic else { return None };
    let hit =
        if run.is_probe() { Time::from_millis(run.get(Metric::P50)) } else { run.setup.fields.cache.latency().mean() };
    let usual = clients as f64 / (think.mean() + hit).as_secs();
    let quietest = run.evidence.quietest_second? as f64;
    // Five standard deviations of a Poisson count, so that a quiet second by chance does not count.
    let slowed = quietest < (0.85 * usual).min(usual - 5.0 * usual.sqrt());
    remark(
        slowed && run.get(Metric::Max) > 0.1 * think.mean().as_millis(),
        "closed-loop clients slowed down and so hid load",
        || {
            let fall = percent(((1.0 - quietest / usual) * 100.0).round() / 100.0);
            format!("while they waited, traffic fell by up to {fall} from its usual {} a second", significant(usual))
        },
    )
}
