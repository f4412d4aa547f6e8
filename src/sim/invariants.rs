//! What must hold of every outcome, checked apart from the code that makes it so.

use super::promises::{Cache, watched_run};
use super::random_scenario::random_scenarios;
use crate::metrics::Metric::{self, *};
use crate::metrics::{Outcome, Second};
use crate::scenario::{Effect, Kind, Scenario, Setup, Traffic, When};
use crate::strategy::Techniques;
use crate::units::Share;
use itertools::Itertools;

struct Run<'a> {
    setup: &'a Setup,
    outcome: &'a Outcome,
}

impl Run<'_> {
    fn get(&self, metric: Metric) -> f64 {
        self.outcome.summary.or_zero(metric)
    }

    fn over_seconds(&self, count: fn(Second) -> u64) -> f64 {
        self.outcome.timeline.seconds().map(count).sum::<u64>() as f64
    }

    fn retries_allowed(&self) -> f64 {
        self.setup.fields.clients.retries.0 as f64
    }
}

/// A rule, and a canary: a wrong value that it must notice in [`PLAIN`].
type Invariant = (&'static str, fn(&Run) -> bool, (Metric, f64));

const INVARIANTS: &[Invariant] = &[
    (
        "every request ends exactly once",
        |run| {
            let ended = run.outcome.latencies.count() as f64;
            ended == run.get(Requests) && ended == run.over_seconds(|second| second.begun.requests)
        },
        (Requests, 11.0),
    ),
    (
        "every bad request has one cause",
        |run| run.outcome.evidence.blames.values().sum::<u64>() as f64 == run.get(BadRequests),
        (BadRequests, 1.0),
    ),
    (
        "no more answers are outdated than requests succeeded",
        |run| run.get(Outdated) <= run.get(Requests) - run.get(Failed),
        (Outdated, 11.0),
    ),
    (
        "no more answers are fallbacks than requests succeeded",
        |run| run.get(Fallbacks) <= run.get(Requests) - run.get(Failed),
        (Fallbacks, 11.0),
    ),
    (
        "a stale answer takes a request that succeeded, and a technique that keeps old values",
        |run| {
            let Techniques { swr, xfetch, stale_if_error, .. } = run.setup.strategy.techniques;
            let keeps_old = swr.is_some() || xfetch.is_some() || stale_if_error.is_some();
            run.get(MaxStaleness) == 0.0 || (keeps_old && run.get(Failed) < run.get(Requests))
        },
        (MaxStaleness, 1.0),
    ),
    (
        "the worst group is one of the groups",
        |run| {
            let worst = run.outcome.summary[WorstGroupErrorRate];
            worst.is_none() || run.outcome.groups.iter().any(|(_, group)| group[ErrorRate] == worst)
        },
        (WorstGroupErrorRate, 0.5),
    ),
    ("a failed request is bad", |run| run.get(Failed) <= run.get(BadRequests), (Failed, 1.0)),
    (
        "the groups add up to the run",
        |run| {
            let total = |metric| run.outcome.groups.iter().map(|(_, group)| group.or_zero(metric)).sum::<f64>();
            [Requests, Failed, BadRequests, Hits, Stale, Misses, DbQueries]
                .into_iter()
                .all(|metric| total(metric) == run.get(metric))
        },
        (Hits, 1.0),
    ),
    (
        "no more wait than the queue holds",
        |run| {
            // A query that is failing or in a pool's queue holds no connection, and no place in this one.
            run.setup.events.iter().any(|event| event.kind == Kind::DbOutage)
                || run.setup.fields.servers.pool.0.is_some()
                || run.get(DbPeakLoad)
                    <= run.setup.fields.database.connections.0 as f64 + run.setup.fields.database.queue.get() as f64
        },
        (DbPeakLoad, 106.0),
    ),
    (
        "an attempt has one first read",
        |run| {
            let (attempts, reads) =
                (run.get(Requests) + run.get(Retries), run.get(Hits) + run.get(Stale) + run.get(Misses));
            // A crash or the lack of a thread keeps an attempt from its read, and a late reply may find it cancelled.
            let may_not_read = run.setup.fields.servers.threads.0.is_some()
                || run.outcome.evidence.client_timeouts > 0
                || run.setup.events.iter().any(|event| matches!(event.effect, Effect::Servers(_) | Effect::HangUp(_)));
            reads == attempts || (reads < attempts && may_not_read)
        },
        (Misses, 9.0),
    ),
    (
        "a request fails only when its retries or the budget are spent",
        |run| {
            run.get(Retries) >= (run.get(Failed) - run.outcome.evidence.retries_denied as f64) * run.retries_allowed()
        },
        (Failed, 1.0),
    ),
    ("retries are bounded", |run| run.get(Retries) <= run.get(Requests) * run.retries_allowed(), (Retries, 11.0)),
    (
        "without a retry, a request ends by its timeout",
        |run| run.get(Retries) > 0.0 || run.get(Max) <= run.setup.fields.clients.timeout.as_millis(),
        (Max, 30_001.0),
    ),
    ("a query fails at most once", |run| run.get(DbFailed) <= run.get(DbQueries), (DbFailed, 11.0)),
    (
        "the first query is no duplicate",
        |run| run.get(DbDuplicates) < run.get(DbQueries).max(1.0),
        (DbDuplicates, 10.0),
    ),
    (
        "every query is in a second, or before time 0",
        |run| {
            run.over_seconds(|second| second.activity.db_queries)
                + run.outcome.evidence.prewarmed.iter().sum::<u64>() as f64
                == run.get(DbQueries)
        },
        (DbQueries, 11.0),
    ),
    (
        "only swr serves stale entries",
        |run| run.setup.strategy.techniques.swr.is_some() || run.get(Stale) == 0.0,
        (Stale, 1.0),
    ),
    (
        "retries keep within their budget",
        |run| {
            let windows = ((run.setup.fields.duration.as_millis() + run.get(Max)) / 10_000.0).ceil();
            let most = |share: Share| windows * (10.0 + share.ratio() * run.get(Requests) + 1e-9);
            run.setup.fields.clients.retry_budget.0.is_none_or(|share| run.get(Retries) <= most(share))
        },
        (Retries, 11.0),
    ),
    (
        "only stale-if-error falls back, and only on a miss",
        |run| run.get(Fallbacks) <= run.setup.strategy.techniques.stale_if_error.map_or(0.0, |_| run.get(Misses)),
        (Fallbacks, 1.0),
    ),
    (
        "only negative-cache hits a missing row",
        |run| {
            let hits = run.setup.fields.keys.iter().zip(&run.outcome.groups).filter(|(group, _)| !group.missing);
            run.setup.strategy.techniques.negative_cache.is_some()
                || run.get(Hits) == hits.map(|(_, (_, group))| group.or_zero(Hits)).sum::<f64>()
        },
        (Hits, 1.0),
    ),
    (
        "only shed refuses a load before enough queries have failed to open a breaker",
        |run| {
            let techniques = &run.setup.strategy.techniques;
            let may_open = techniques.breaker.is_some_and(|breaker| run.get(DbFailed) >= breaker.failures.0 as f64);
            run.get(Rejected) == 0.0 || techniques.shed.is_some() || may_open
        },
        (Rejected, 1.0),
    ),
    (
        "only a local tier has local hits",
        |run| run.get(LocalHits) <= run.setup.fields.cache.local.map_or(0.0, |_| run.get(Hits)),
        (LocalHits, 1.0),
    ),
    (
        "only a full cache evicts",
        |run| run.setup.evicting_capacity().is_some() || run.get(Evictions) == 0.0,
        (Evictions, 1.0),
    ),
    ("only an invalidation outdates", |run| run.setup.has_invalidations() || run.get(Outdated) == 0.0, (Outdated, 1.0)),
    (
        "percentiles are in order",
        |run| [P50, P90, P99, P999, Max].map(|metric| run.get(metric)).is_sorted() && run.get(WorstP99) <= run.get(Max),
        (P90, 1e6),
    ),
    (
        "at most one request in a hundred is slower than the worst second's p99",
        |run| {
            let slower =
                run.outcome.latencies.buckets().filter(|(latency, _)| latency.as_millis() > 1.002 * run.get(WorstP99));
            100.0 * slower.map(|(_, count)| count).sum::<u64>() as f64 <= run.get(Requests)
        },
        (WorstP99, 50.0),
    ),
];

/// Ten requests, each a query.
const PLAIN: &str = "duration = '1s'\nstrategies = ['breaker']\nservers.count = 1\ndatabase.queue = 5
    clients = { rate = 0, retries = 1, retry_budget = '0%' }
    keys = [{ name = 'k', ttl = '1h', query = '100ms', missing = true }]\nevents = [{ at = '0s', kind = 'burst', requests = 10 }]";

#[test]
fn each_invariant_notices_its_canary() {
    let scenario = Scenario::parse("plain", PLAIN).unwrap();
    let (setup, sound) = (&scenario.setups[0], crate::simulate(&scenario, "breaker", 1).unwrap());
    for &(rule, holds, (metric, wrong)) in INVARIANTS {
        let mut outcome = sound.clone();
        outcome.summary[metric] = Some(wrong);
        assert!(holds(&Run { setup, outcome: &sound }) && !holds(&Run { setup, outcome: &outcome }), "{rule}");
    }
}

fn invariants_and_promises_hold(cache: Cache) {
    let (mut totals, mut logs) = ([0.0; Metric::ALL.len()], 0);
    for (seed, scenario) in random_scenarios() {
        logs += usize::from(scenario.plain.replay().is_some());
        let mut requests = Vec::new();
        for setup in &scenario.setups {
            let (outcome, mut broken) = watched_run(setup, &setup.strategy.techniques, seed, cache);
            let run = Run { setup, outcome: &outcome };
            broken.extend(INVARIANTS.iter().filter(|(_, holds, _)| !holds(&run)).map(|(rule, ..)| rule));
            assert!(broken.is_empty(), "{broken:?} with {}, seed {seed}:\n{}", setup.name(), scenario.to_toml());
            for &metric in Metric::ALL {
                totals[metric as usize] += run.get(metric);
            }
            requests.push(outcome.timeline.begun.iter().map(|second| second.requests).collect_vec());
        }
        let plain = &scenario.plain;
        if matches!(plain.traffic, Traffic::Open { .. }) && plain.events.iter().all(|event| event.at != When::Expiry) {
            assert!(requests.iter().all_equal(), "every strategy gets the same arrivals, seed {seed}");
        }
    }
    assert!(totals.iter().all(|&total| total > 0.0), "the scenarios reach every metric");
    assert!(logs > 0, "some replay a log");
}

#[test]
fn all_holds_on_a_cache_that_answers_at_once() {
    invariants_and_promises_hold(Cache::Prompt);
}

#[test]
fn all_holds_on_a_cache_that_answers_later_as_redis_does() {
    invariants_and_promises_hold(Cache::Late);
}

/// The random scenarios seldom fail every query, so each is run again with the database down from start to end.
#[test]
fn while_the_database_is_down_a_breaker_sends_its_failures_and_then_one_trial_for_each_opening() {
    let mut binding = 0;
    for (seed, scenario) in random_scenarios().take(300) {
        let scenario = scenario.with("events=[{ at = '0s', kind = 'db-outage' }]").unwrap();
        let [guarded, plain] = ["breaker", "none"].map(|strategy| crate::simulate(&scenario, strategy, seed).unwrap());
        let (fields, breaker) = (&scenario.fields, scenario.fields.strategy.breaker);
        let openings = (fields.duration.as_millis() + guarded.summary.or_zero(Max)) / breaker.open.as_millis();
        let most = fields.servers.count.0 as f64 * (breaker.failures.0 as f64 + openings);
        assert!(guarded.summary.or_zero(DbQueries) <= most, "seed {seed}");
        binding += usize::from(plain.summary.or_zero(DbQueries) > most);
    }
    assert!(binding > 50, "with no breaker, only {binding} would have sent more");
}
