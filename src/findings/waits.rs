//! Where the bad requests' time went. The model has followed each one's wait to its end; this puts that in words.

use super::observed::Observed;
use crate::metrics::{Blame, Cause, Guard, Metric, Source, Thread};
use crate::scenario::{CacheFault, Effect, Event, FailsAfter, Kind, Scope};
use crate::units::words::{counted, grouped, listed, percent, significant};
use crate::units::{Count, Time};
use itertools::Itertools;
use std::cmp::Reverse;

/// Besides the greatest, a wait is named if it has this share of the bad requests.
const WORTH_NAMING: f64 = 0.1;

/// Bad requests whose waits ended alike.
pub struct Wait {
    /// The commonest among them.
    pub blame: Blame,
    pub count: u64,
    /// Whether more threads would have saved them.
    pub lacked_threads: bool,
    /// Those that spent their time in a thread's queue.
    queued: u64,
}

/// Words that hold no figure or name, so that strategies can share them; and then this run's details.
pub struct Explanation {
    pub gist: &'static str,
    pub details: String,
}

/// The greatest first.
pub fn waits(run: &Observed) -> Vec<Wait> {
    let ending = |(blame, _): &(&Blame, &u64)| (blame.cause, blame.guard == Guard::Turns, lacked_threads(run, blame));
    let alike = run.evidence.blames.iter().into_group_map_by(ending).into_iter();
    let waits = alike.map(|((.., lacked_threads), blames)| Wait {
        lacked_threads,
        blame: *blames.iter().max_by_key(|(_, count)| count).expect("no group is empty").0,
        count: blames.iter().map(|(_, count)| **count).sum(),
        queued: blames.iter().filter(|(blame, _)| blame.thread != Thread::NoWait).map(|(_, count)| **count).sum(),
    });
    let ranked = waits.sorted_by_key(|wait| (Reverse(wait.count), wait.blame)).enumerate();
    let least = WORTH_NAMING * run.get(Metric::BadRequests);
    ranked.filter(|(place, wait)| *place == 0 || wait.count as f64 >= least).map(|(_, wait)| wait).collect()
}

/// Threads also cap the load on the database, so they are the trouble only if it could take what they hold back.
fn lacked_threads(run: &Observed, blame: &Blame) -> bool {
    let (setup, group) = (run.setup, usize::from(blame.group));
    blame.thread == Thread::Starved
        && match blame.cause {
            Cause::Query if blame.guard == Guard::NoWait => {
                setup.most_requests_in_a_query(group) <= setup.fields.database_room().0 as f64
            }
            Cause::Overload | Cause::Slowdown | Cause::DatabaseDown | Cause::Pool | Cause::CacheSaturated => false,
            _ => true,
        }
}

impl Wait {
    /// What the requests did, to follow "They".
    pub fn gist(&self, run: &Observed) -> String {
        let held =
            if self.lacked_threads { "would have been hits, but every thread was held by requests that " } else { "" };
        format!("{held}{}", explain(run, self).gist)
    }

    pub fn sentence(&self, run: &Observed) -> String {
        let share = self.count as f64 / run.get(Metric::BadRequests);
        let subject = if share > 0.995 { "They".into() } else { format!("{} of them", percent(share)) };
        let threads = || counted(run.setup.fields.servers.threads.get() as f64, "thread", "threads");
        let aside = match self.is_mostly_queued() {
            true if self.lacked_threads => format!(" A server has {}.", threads()),
            true => format!(" Most did so in the queue for a server's {}.", threads()),
            false => String::new(),
        };
        let needed = self.threads_needed(run).filter(|_| self.blame.guard == Guard::Turns);
        let needed =
            needed.map(|count| format!(" Even without turns, they would need {} threads in all.", grouped(count)));
        let aside = aside + &needed.unwrap_or_default();
        format!("{subject} {}: {}.{aside}", self.gist(run), explain(run, self).details)
    }

    fn is_mostly_queued(&self) -> bool {
        2 * self.queued > self.count
    }

    /// Where nothing is cached, each request needs a thread for a whole load. This is how many that takes, if there are
    /// too few: then it would not be enough to end a herd, or turns.
    pub fn threads_needed(&self, run: &Observed) -> Option<f64> {
        let (setup, servers) = (run.setup, &run.setup.fields.servers);
        let is_dead = self.blame.source == Source::DeadCache;
        // The read fails, and then the write.
        let failing = time_to_fail(run).filter(|_| is_dead).map_or(0.0, |latency| 2.0 * latency.as_secs());
        let uncached = setup.fields.keys.iter().enumerate().filter(|(_, group)| is_dead || !group.is_cached());
        let needed = uncached.map(|(index, group)| {
            setup.most_requests_in_a_query(index) * (1.0 + failing / group.query.mean().max(Time::TICK).as_secs())
        });
        let threads = servers.threads.get().saturating_mul(servers.count.get());
        Some(needed.sum()).filter(|&needed| self.is_mostly_queued() && needed > threads as f64)
    }

    /// The herd that they waited for, as [`Observed::herd`] gives it, if they would have been in time without it.
    pub fn herd(&self, run: &Observed) -> Option<(usize, f64)> {
        let is_overload = self.blame.cause.is_contention() && self.blame.guard != Guard::Turns;
        let is_quick = |group: usize| run.setup.fields.keys[group].query.mean() < limit(run).1;
        let is_timed_out = run.evidence.overload.share_of(Source::CacheTimeout) > 0.5;
        run.herd(&run.evidence.overload)
            .filter(|&(group, _)| is_overload && !is_timed_out && self.threads_needed(run).is_none() && is_quick(group))
    }
}

fn because(gist: &'static str, details: String) -> Explanation {
    Explanation { gist, details }
}

fn explain(run: &Observed, wait: &Wait) -> Explanation {
    let (fields, evidence, blame) = (&run.setup.fields, run.evidence, wait.blame);
    match blame.cause {
        _ if blame.guard == Guard::Turns => turns(run, blame),
        Cause::Overload if fields.database.queue.0.is_some() => {
            because("waited for an overloaded database, or found its queue full", workload(run, wait))
        }
        Cause::Overload => because("waited for an overloaded database", workload(run, wait)),
        Cause::Query
            if run.is_probe()
                && blame.guard == Guard::Leader
                && fields.keys[usize::from(blame.group)].query.mean() < fields.slo =>
        {
            because("waited in the system under test", query_time(run, blame))
        }
        Cause::Query => because("waited for a query, with room on the database", too_slow(run, blame)),
        Cause::Slowdown => because("waited for a query in a slowdown", too_slow(run, blame)),
        Cause::DatabaseDown => because(
            "needed the database while it was down",
            format!("{} failed", counted(run.get(Metric::DbFailed), "query", "queries")),
        ),
        Cause::HungQuery => because("waited for a query that hung", hung_query(run, blame)),
        Cause::Pool => because(
            "waited for a connection of their server's pool, with room on the database",
            format!(
                "`servers.pool` is {}, and there were {}",
                grouped(fields.servers.pool.get() as f64),
                workload(run, wait)
            ),
        ),
        Cause::CacheSaturated => because("waited for a saturated cache", saturated_cache(run)),
        Cause::StuckLock => because("waited for a stuck lock", stuck_lock(run)),
        Cause::Polling => {
            because("slept between tries at the lock", format!("`poll` is {}", fields.strategy.distributed_lock.poll))
        }
        Cause::GaveUp => {
            because("gave up at their guard's `wait`, before the load ahead of them ended", query_time(run, blame))
        }
        Cause::Crowded => because("were turned away by a guard that had its most `waiters`", query_time(run, blame)),
        Cause::Rejected => {
            let gist = match (run.techniques().shed, run.techniques().breaker) {
                (Some(_), None) => "were shed, since their server had its `limit` of queries",
                (None, _) => "were refused while their server's breaker was open",
                _ => "were shed, or refused by an open breaker",
            };
            because(gist, format!("{} never sent", counted(run.get(Metric::Rejected), "query was", "queries were")))
        }
        Cause::SharedCancellation => because(
            "shared their leader's cancellation",
            match run.setup.events.iter().any(|event| event.kind == Kind::HangUp) {
                true => format!("its client left, and {}", query_time(run, blame)),
                false => format!("its client left after {}, and {}", fields.clients.timeout, query_time(run, blame)),
            },
        ),
        Cause::HungUp => because("hung up", "the scenario's `hang-up` had their clients leave".into()),
        Cause::Cache => because("waited for the cache", cache_latencies(run)),
        Cause::Crash => because("met a crash", "attempts died with their server, or found none up".into()),
        Cause::Deploy => because(
            "found no server",
            format!(
                "a deploy had them all down{} at once",
                if run.techniques().prewarm.is_some() { " or warming" } else { "" }
            ),
        ),
        Cause::BadAnswer => {
            let failures = evidence.failures.iter();
            let failures =
                failures.map(|(what, &count)| format!("{} got {what}", counted(count as f64, "attempt", "attempts")));
            because("got bad answers", listed(failures))
        }
    }
}

/// The database's load, and whose queries made it.
fn workload(run: &Observed, wait: &Wait) -> String {
    let (workload, (_, room)) = (&run.evidence.overload, run.setup.fields.database_room());
    let load = format!("up to {} at once on {room}", counted(run.get(Metric::DbPeakLoad), "query", "queries"));
    if let Some((group, share)) = wait.herd(run) {
        let (name, size) = (run.group_name(group), grouped(run.evidence.peak_key_loads[group].into()));
        return format!(
            "{load}. A herd on {name} was {} of its work, with up to {size} queries for one key",
            percent(share)
        );
    }
    let Some((group, source, share)) = workload.heaviest() else { return load };
    let what = match source {
        Source::Hit | Source::Absent => "Misses in",
        Source::Expired => "Expired keys of",
        Source::Evicted => "Evicted keys of",
        Source::Deployed => "Keys that a deploy took from",
        Source::Uncacheable => "The never-cached keys of",
        Source::DeadCache => "Reads of a dead cache for",
        Source::CacheTimeout => "Reads that timed out for",
        Source::Refresh => "Refreshes of",
        Source::Warmer => "The warmer's loads of",
    };
    let saturated = (source == Source::CacheTimeout && run.evidence.longest_cache_wait > Time::ZERO)
        .then(|| format!(". The cache was saturated: {}", saturated_cache(run)));
    let (name, rate) = (run.group_name(group.into()), run.show(Metric::DbPeakQps));
    let is_too_slow = run.setup.fields.keys[usize::from(group)].query.mean() >= limit(run).1;
    let alone = if is_too_slow {
        format!(". Even alone, {}", too_slow(run, Blame { group, ..wait.blame }))
    } else {
        String::new()
    };
    format!(
        "{load}, and up to {rate} sent in a second. {what} {name} were {} of its work{alone}{}",
        percent(share),
        saturated.unwrap_or_default()
    )
}

fn query_time(run: &Observed, blame: Blame) -> String {
    let group = usize::from(blame.group);
    let slowed = run.slowdown().filter(|_| blame.cause == Cause::Slowdown);
    let slowed = slowed.map(|factor| format!(", or up to {} times that in the slowdown", significant(factor)));
    format!(
        "a query for {} takes {}{}",
        run.group_name(group),
        run.setup.fields.keys[group].query,
        slowed.unwrap_or_default()
    )
}

fn too_slow(run: &Observed, blame: Blame) -> String {
    let (name, length) = limit(run);
    format!("{}, and `{name}` is {length}", query_time(run, blame))
}

/// The shortest of the limits on a request's time, and its field.
fn limit(run: &Observed) -> (&'static str, Time) {
    let fields = &run.setup.fields;
    let limits = [
        ("slo", fields.slo),
        ("clients.timeout", fields.clients.timeout),
        ("database.timeout", fields.database.timeout.get()),
    ];
    limits.into_iter().min_by_key(|(_, length)| *length).expect("there are three")
}

fn hung_query(run: &Observed, blame: Blame) -> String {
    let timeout = run.setup.fields.database.timeout.0;
    let limit =
        timeout.map_or("no `database.timeout` ended it".into(), |timeout| format!("`database.timeout` is {timeout}"));
    format!("it was for {}, and {limit}", run.group_name(blame.group.into()))
}

fn saturated_cache(run: &Observed) -> String {
    let (evidence, throughput) = (run.evidence, run.setup.fields.cache.throughput.0.unwrap_or_default().0);
    let [most, sent] = [throughput, evidence.peak_cache_ops as f64].map(significant);
    let polls = (evidence.locks_lost as f64 > run.get(Metric::Misses))
        .then(|| format!(". Waiters tried a lock that was taken {} times", grouped(evidence.locks_lost as f64)));
    let polls = polls.unwrap_or_default();
    format!(
        "it does {most} operations a second, up to {sent} were sent in one, and its queue grew to {}{polls}",
        evidence.longest_cache_wait.rounded()
    )
}

fn stuck_lock(run: &Observed) -> String {
    let ways = [
        (run.evidence.locks_orphaned, "its holder crashed or was cancelled"),
        (run.evidence.releases_lost, "its release was lost in a cache outage"),
    ];
    let ways = ways.iter().filter(|(count, _)| *count > 0);
    let ways = ways.map(|&(count, way)| format!("{way} ({})", counted(count as f64, "time", "times")));
    let ttl = run.setup.fields.strategy.distributed_lock.ttl.0;
    let end = ttl.map_or("it never expires".into(), |ttl| format!("it stayed until its `ttl` of {ttl} ran out"));
    format!("{}, and {end}", listed(ways))
}

fn turns(run: &Observed, blame: Blame) -> Explanation {
    let name = run.group_name(blame.group.into());
    if run.is_probe() {
        return because("waited for longer than one query", query_time(run, blame));
    }
    if blame.cause == Cause::Cache {
        let details = format!("each holder of the mutex for {name} reads the cache, and {}", cache_latencies(run));
        return because("took turns at a mutex to read the cache", details);
    }
    if let Some(Count(slots)) = run.techniques().mutex.and_then(|mutex| mutex.slots.0)
        && run.setup.key_count() > 1
        && blame.source != Source::Uncacheable
    {
        let details = format!(
            "a server has {} for all keys, and {}",
            counted(slots as f64, "mutex", "mutexes"),
            query_time(run, blame)
        );
        return because("took turns at a mutex that keys share", details);
    }
    let has_own_copies = run.setup.fields.cache.scope == Scope::PerServer && run.techniques().lock_spans_servers();
    let why = match blame.source {
        Source::Uncacheable => format!("{name} is never cached"),
        Source::DeadCache => "the cache was down".into(),
        Source::CacheTimeout => "the cache timed out".into(),
        _ if blame.cause == Cause::DatabaseDown => "the database was down".into(),
        _ if has_own_copies => "each server has its own cache".into(),
        _ => "no load left a value to serve".into(),
    };
    because(
        "took turns at a lock to query",
        format!("{why}, so each holder missed again, and {}", query_time(run, blame)),
    )
}

/// The longest that an operation takes to fail in a cache outage, if a read met one and it is not the usual latency.
fn time_to_fail(run: &Observed) -> Option<Time> {
    let outages = run.setup.events.iter().filter_map(|event| match event.effect {
        Effect::Cache(CacheFault::Outage { fails_after: FailsAfter::Delay(delay), .. }) => Some(delay.mean()),
        Effect::Cache(CacheFault::Outage { fails_after: FailsAfter::Outage, .. }) => {
            Some(event.lasts.unwrap_or(Time::LONGEST))
        }
        _ => None,
    });
    let longest = outages.max().filter(|_| run.evidence.misses[Source::DeadCache] > 0)?;
    Some(longest.min(run.setup.fields.cache.timeout.get()))
}

fn cache_latencies(run: &Observed) -> String {
    let cache = &run.setup.fields.cache;
    let hangs = |event: &Event| {
        matches!(event.effect, Effect::Cache(CacheFault::Outage { fails_after: FailsAfter::Outage, .. }))
    };
    let dead = match time_to_fail(run) {
        Some(_) if cache.timeout.0.is_none() && run.setup.events.iter().any(hangs) => {
            ", but it hung, and no `cache.timeout` ended that".into()
        }
        Some(takes) => format!(", or {} to fail while it is down", takes.rounded()),
        None => String::new(),
    };
    format!("a cache operation takes {}{dead}", cache.latency())
}
