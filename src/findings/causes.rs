//! Why requests failed or were slow. The model puts each bad request down to one cause; this says what lay behind it.

use super::observed::{HERD, Observed};
use crate::metrics::{Cause, Metric, Source};
use crate::scenario::{CacheFault, Effect, Scope};
use crate::units::Time;
use crate::units::words::{counted, grouped, listed, percent, quoted, significant};
use itertools::Itertools;
use std::cmp::Reverse;

/// A lesser cause is named if it has this share of the bad requests.
const WORTH_NAMING: f64 = 0.1;

/// A cause in a few words that hold no figure, so that strategies can share it; and then this run's details.
pub struct Explanation {
    pub gist: &'static str,
    pub details: String,
}

fn because(gist: &'static str, details: String) -> Explanation {
    Explanation { gist, details }
}

/// The causes of a run's bad requests, each with its count, the greatest first.
pub fn causes(run: &Observed) -> Vec<(Explanation, u64)> {
    let counts = run
        .evidence
        .bad_requests
        .iter()
        .map(|(cause, &count)| (cause, count))
        .sorted_by_key(|&(_, count)| Reverse(count));
    let is_worth_naming =
        |&(_, count): &(Cause, u64)| count > 0 && count as f64 >= WORTH_NAMING * run.get(Metric::BadRequests);
    let named = counts.enumerate().filter(|(place, cause)| (*place == 0 && cause.1 > 0) || is_worth_naming(cause));
    named.map(|(_, (cause, count))| (explain(run, cause), count)).collect()
}

fn explain(run: &Observed, cause: Cause) -> Explanation {
    let (fields, evidence) = (&run.setup.fields, run.evidence);
    let times = |count: u64| counted(count as f64, "time", "times");
    match cause {
        Cause::Overload => overload(run),
        Cause::SlowQuery => slow_query(run),
        Cause::Turns => turns(run),
        Cause::Threads => threads(run),
        Cause::DatabaseDown => because(
            "the database was down",
            format!("{} failed", counted(run.get(Metric::DbFailed), "query", "queries")),
        ),
        Cause::StuckLock => {
            let ways = [
                (evidence.locks_orphaned, "its holder crashed or was cancelled"),
                (evidence.releases_lost, "its release was lost in a cache outage"),
            ];
            let ways =
                ways.iter().filter(|(count, _)| *count > 0).map(|&(count, way)| format!("{way} ({})", times(count)));
            let ttl = fields.strategy.distributed_lock.ttl.0;
            let end =
                ttl.map_or("it never expires".into(), |ttl| format!("it stayed until its `ttl` of {ttl} ran out"));
            because("a lock was stuck", format!("{}, and {end}", listed(ways)))
        }
        Cause::GaveUp => because("waiters gave up", "their `wait` ran out before the load ahead of them ended".into()),
        Cause::Crowded => {
            because("waiters were turned away", "a server had its most `waiters` for their key already".into())
        }
        Cause::Rejected => {
            let gist = match (run.techniques().shed, run.techniques().breaker) {
                (Some(_), None) => "loads were shed, since their server had its `limit` of queries",
                (None, _) => "loads were refused while their server's breaker was open",
                _ => "loads were shed, or refused by an open breaker",
            };
            because(gist, format!("{} never sent", counted(run.get(Metric::Rejected), "query was", "queries were")))
        }
        Cause::SharedCancellation => because(
            "followers shared their leader's cancellation",
            format!(
                "each leader's client left after {}, and its load was dropped for all who had joined it",
                fields.clients.timeout
            ),
        ),
        Cause::SlowCache => because("the cache was slow", cache_latencies(run)),
        Cause::Crash => because("servers crashed", "attempts died with their server, or found none up".into()),
        Cause::Deploy => because("a deploy had every server down at once", "attempts found none to take them".into()),
        Cause::BadAnswer => {
            let failures = evidence
                .failures
                .iter()
                .map(|(what, &count)| format!("{} got {what}", counted(count as f64, "attempt", "attempts")));
            because("the system gave bad answers", listed(failures))
        }
    }
}

fn overload(run: &Observed) -> Explanation {
    let (excess, database) = (&run.evidence.harmful_excess, &run.setup.fields.database);
    let share = |count: u64| count as f64 / excess.total().max(1) as f64;
    let mostly = |source| share(excess.by_source[source]) >= 0.5;
    let herd = run.evidence.peak_key_load;
    let one_key = format!("up to {} for one key", grouped(herd as f64));
    let (gist, more) = if mostly(Source::GaveUp) {
        ("waiters gave up and all queried, which overloaded the database", one_key)
    } else if mostly(Source::Refresh) {
        ("a storm of refreshes overloaded the database", one_key)
    } else if mostly(Source::DeadCache) {
        let reads = counted(run.evidence.misses[Source::DeadCache] as f64, "read", "reads");
        ("the cache was down, and its misses overloaded the database", format!("after {reads} met a dead cache"))
    } else if mostly(Source::Deployed) {
        ("a deploy emptied the servers' caches, and refilling them overloaded the database", demand(run))
    } else if share(excess.duplicates) >= 0.5 && herd >= HERD && herd as f64 >= 0.1 * run.get(Metric::DbPeakLoad) {
        ("a herd overloaded the database", one_key)
    } else if outlasted_its_faults(run) && share(excess.retries) >= 0.25 {
        (
            "retries kept the database down, overloaded to the end",
            format!("with retries making {} of those that found it busy", percent(share(excess.retries))),
        )
    } else if share(excess.in_slowdown) >= 0.5 {
        ("the database was overloaded while it was slow", demand(run))
    } else if mostly(Source::Evicted) {
        let evictions = counted(run.get(Metric::Evictions), "eviction", "evictions");
        ("the cache is too small, and misses on evicted keys overloaded the database", format!("after {evictions}"))
    } else if mostly(Source::Uncacheable) {
        ("keys that are never cached overloaded the database", demand(run))
    } else if mostly(Source::Warmer) {
        ("the warmer overloaded the database", demand(run))
    } else {
        ("plain overload, by misses for many different keys", demand(run))
    };
    let (_, room) = database.room();
    let slowed =
        run.slowdown().map(|factor| format!(", and a slowdown made queries {} times slower", significant(factor)));
    let load = counted(run.get(Metric::DbPeakLoad), "query", "queries");
    because(gist, format!("{load} at once on {room}, {more}{}", slowed.unwrap_or_default()))
}

fn demand(run: &Observed) -> String {
    format!("with up to {} sent in a second", run.show(Metric::DbPeakQps))
}

fn slow_query(run: &Observed) -> Explanation {
    let fields = &run.setup.fields;
    let troubled = fields.keys.iter().zip(&run.row.groups);
    let (group, _) = troubled
        .rev()
        .max_by_key(|(_, (_, figures))| figures.or_zero(Metric::BadRequests) as u64)
        .expect("there is a group");
    let limits = [
        ("`slo`", Some(fields.slo)),
        ("`clients.timeout`", Some(fields.clients.timeout)),
        ("`database.timeout`", fields.database.timeout.0),
    ];
    let (limit, length) = limits
        .into_iter()
        .filter_map(|(name, length)| Some((name, length?)))
        .min_by_key(|(_, length)| *length)
        .expect("there is an SLO");
    let slowed = run
        .slowdown()
        .map(|factor| format!(", and {} times that in a slowdown", significant(factor)))
        .unwrap_or_default();
    let name = quoted(&group.name);
    let cancels =
        fields.timeouts_cancel_loads() && run.evidence.loads_cancelled as f64 > 0.5 * run.get(Metric::DbQueries);
    let gist = if cancels && run.evidence.client_timeouts > run.evidence.query_timeouts {
        "timeouts cancelled the loads before they could fill the cache"
    } else {
        "a single load was too slow, even with room on the database"
    };
    because(gist, format!("a query for {name} takes {}{slowed}, and {limit} is {length}", group.query))
}

fn turns(run: &Observed) -> Explanation {
    let (misses, techniques) = (&run.evidence.misses, run.techniques());
    let mostly = |source| 2.0 * misses[source] as f64 > run.get(Metric::Misses);
    let has_lock = techniques.distributed_lock.is_some();
    let takes_turns = has_lock || techniques.mutex.is_some();
    let longest = format!("the longest request took {}", run.show(Metric::Max));
    let (gist, details) = if run.is_probe() {
        (
            "the system kept requests waiting for longer than one query takes",
            format!("it made {}", counted(run.get(Metric::DbQueries), "query", "queries")),
        )
    } else if takes_turns && mostly(Source::Uncacheable) {
        ("a key that is never cached made each lock holder query in turn", longest)
    } else if takes_turns && mostly(Source::DeadCache) {
        ("with the cache down, each lock holder missed again and queried in turn", longest)
    } else if has_lock && techniques.share_locks() && run.setup.fields.cache.scope == Scope::PerServer {
        ("each server has its own cache, so they took turns at the shared lock", longest)
    } else if takes_turns && run.get(Metric::DbFailed) > 0.5 * run.get(Metric::DbQueries) {
        ("loads failed, and each lock holder tried again in turn", longest)
    } else if let Some(lock) = techniques.distributed_lock {
        (
            "waiters took longer than one load to get the lock or the value",
            format!("they sleep {} between tries", lock.poll),
        )
    } else if techniques.mutex.is_some() {
        (
            "the mutex's holders read the cache one after another",
            format!("each read takes {}", run.setup.fields.cache.latency()),
        )
    } else {
        ("requests waited for a load that took longer than usual", longest)
    };
    because(gist, details)
}

fn threads(run: &Observed) -> Explanation {
    let (evidence, threads) = (run.evidence, run.setup.fields.servers.threads.get());
    let queued = format!(
        "{} queued for one of a server's {}",
        counted(evidence.queued_for_thread as f64, "attempt", "attempts"),
        grouped(threads as f64)
    );
    if 2 * evidence.starved >= evidence.queued_for_thread {
        because("requests that were waiting for a load held every thread", format!("{queued}, whatever their key"))
    } else {
        because("there were too few threads for how long the cache took", format!("{queued}; {}", cache_latencies(run)))
    }
}

fn cache_latencies(run: &Observed) -> String {
    let outages = run.setup.events.iter().filter_map(|event| match event.effect {
        Effect::Cache(CacheFault::Outage { latency, .. }) => latency,
        _ => None,
    });
    let slowest = outages.max_by_key(|latency| latency.mean()).filter(|_| run.evidence.misses[Source::DeadCache] > 0);
    let dead = slowest.map(|latency| format!(", and {latency} to fail while it is down")).unwrap_or_default();
    format!("each operation takes {}{dead}", run.setup.fields.cache.latency())
}

/// Whether the run began well, and yet the database was still overloaded when its events were long over.
pub fn outlasted_its_faults(run: &Observed) -> bool {
    let (fields, evidence) = (&run.setup.fields, run.evidence);
    let last_tenth = fields.duration.times(0.9);
    let mut events = run.setup.events.iter().zip(&evidence.event_times);
    let disturbed = events
        .any(|(event, &start)| event.span(fields.servers.count.get()).is_none_or(|span| start + span >= last_tenth));
    // Load that the database could never carry, or a fault that is still on, needs no feedback to explain it.
    let once_healthy =
        evidence.first_bad_second.is_some_and(|second| second > 0 && Time::start_of(second) < last_tenth);
    let backlog = evidence.final_load > fields.database.room().0;
    let is_overload = 2.0 * evidence.bad_requests[Cause::Overload] as f64 >= run.get(Metric::BadRequests);
    run.get(Metric::Recovered) == 0.0 && !disturbed && once_healthy && backlog && is_overload
}
