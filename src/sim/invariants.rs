//! What must hold in every run, checked apart from the code that makes it so.

use super::random_scenario::random_scenario;
use super::{run, simulate};
use crate::metrics::{Metric, Outcome, Second};
use crate::model::{FakeCache, Model, Servers, Stage, World};
use crate::realtime::{Clock, drive};
use crate::scenario::{Scenario, Traffic, When};
use crate::strategy::{Strategy, Technique};
use crate::units::Time;
use itertools::Itertools;
use std::sync::Arc;

fn random_runs() -> impl Iterator<Item = (u64, Arc<Scenario>)> {
    let count = std::env::var("HERDSIM_SCENARIOS").map_or(1_500, |count| count.parse().unwrap());
    (0..).filter_map(|seed| Some((seed, random_scenario(seed)?.into()))).take(count)
}

fn broken_invariants(scenario: &Scenario, strategy: &Strategy, outcome: &Outcome) -> Vec<&'static str> {
    let (fields, get) = (&scenario.fields, |metric| outcome.summary.or_zero(metric));
    let total = |field: fn(Second) -> u64| outcome.timeline.seconds().map(field).sum::<u64>() as f64;
    let ended = outcome.latencies.iter().map(|(_, count)| count).sum::<u64>() as f64;
    let (attempts, reads) =
        (get(Metric::Requests) + get(Metric::Retries), get(Metric::Hits) + get(Metric::Stale) + get(Metric::Misses));
    let connections = fields.database.connections.0 as f64;
    let always_reads =
        fields.servers.threads.0.is_none() && scenario.events.iter().all(|event| event.effect.name() != "server-crash");
    let in_order = [Metric::P50, Metric::P90, Metric::P99, Metric::P999, Metric::Max].map(get).is_sorted();
    let rules = [
        (
            "every request ends exactly once",
            ended == get(Metric::Requests) && total(|second| second.begun.requests) == ended,
        ),
        ("no more run than there are connections", outcome.evidence.peak_running as f64 <= connections),
        (
            "no more wait than the queue holds",
            get(Metric::DbPeakLoad) <= connections + fields.database.queue.get() as f64,
        ),
        ("an attempt has one first read", reads <= attempts && (reads == attempts || !always_reads)),
        (
            "a request fails only when its retries are spent",
            get(Metric::Retries) >= get(Metric::Failed) * fields.clients.retries.0 as f64,
        ),
        ("retries are bounded", get(Metric::Retries) <= get(Metric::Requests) * fields.clients.retries.0 as f64),
        (
            "a lone attempt ends by its timeout",
            fields.clients.retries.0 > 0 || get(Metric::Max) <= fields.clients.timeout.as_millis(),
        ),
        (
            "a query fails or duplicates at most once",
            get(Metric::DbFailed).max(get(Metric::DbDuplicates)) <= get(Metric::DbQueries),
        ),
        (
            "every query is in a second",
            strategy.has(Technique::Prewarm) || total(|second| second.activity.db_queries) == get(Metric::DbQueries),
        ),
        ("only swr serves stale entries", strategy.has(Technique::Swr) || get(Metric::Stale) == 0.0),
        ("only an invalidation outdates", scenario.has_invalidations() || get(Metric::Outdated) == 0.0),
        (
            "percentiles are in order",
            in_order && get(Metric::P99) <= get(Metric::WorstP99) && get(Metric::WorstP99) <= get(Metric::Max),
        ),
    ];
    rules.into_iter().filter(|(_, holds)| !holds).map(|(rule, _)| rule).collect()
}

#[test]
fn invariants_hold_in_random_scenarios() {
    let mut totals = [0.0; Metric::ALL.len()];
    for (seed, scenario) in random_runs() {
        let mut requests = Vec::new();
        for strategy in &scenario.fields.strategies {
            let outcome = simulate(&scenario, strategy, seed, &|_| ()).unwrap();
            let broken = broken_invariants(&scenario, strategy, &outcome);
            assert!(broken.is_empty(), "{broken:?} with {strategy}, seed {seed}:\n{}", scenario.to_toml());
            Metric::ALL.iter().for_each(|&metric| totals[metric as usize] += outcome.summary.or_zero(metric));
            requests.push(outcome.timeline.begun.iter().map(|second| second.requests).collect_vec());
        }
        if matches!(scenario.traffic, Traffic::Open { .. })
            && scenario.events.iter().all(|event| event.at != When::Expiry)
        {
            assert!(requests.iter().all_equal(), "every strategy gets the same arrivals, seed {seed}");
        }
    }
    assert!(totals.iter().all(|&total| total > 0.0), "the scenarios reach every metric");
}

#[test]
fn the_checker_notices_a_lost_request_and_an_extra_connection() {
    let (seed, scenario) =
        random_runs().find(|(_, scenario)| matches!(scenario.traffic, Traffic::Open { rate: 200.0 })).unwrap();
    let strategy = &scenario.fields.strategies[0];
    let mut outcome = simulate(&scenario, strategy, seed, &|_| ()).unwrap();
    outcome.latencies[0].1 -= 1;
    outcome.evidence.peak_running = scenario.fields.database.connections.0 + 1;
    assert_eq!(
        broken_invariants(&scenario, strategy, &outcome),
        ["every request ends exactly once", "no more run than there are connections"]
    );
}

#[test]
fn settling_hits_ahead_changes_nothing() {
    for (seed, scenario) in random_runs() {
        for strategy in &scenario.fields.strategies {
            let [ahead, in_turn] = [true, false].map(|ahead| run(&scenario, strategy, seed, ahead, &|_| ()).unwrap());
            assert!(
                ahead == in_turn,
                "{strategy}, seed {seed}:\n{:?}\n{:?}\n{}",
                ahead.summary,
                in_turn.summary,
                scenario.to_toml()
            );
        }
    }
}

#[test]
fn the_effective_scenario_gives_the_same_result() {
    for (seed, scenario) in random_runs().take(200) {
        let (again, strategy) =
            (Scenario::parse("again", &scenario.to_toml()).unwrap().into(), &scenario.fields.strategies[0]);
        assert!(
            simulate(&scenario, strategy, seed, &|_| ()) == simulate(&again, strategy, seed, &|_| ()),
            "seed {seed}"
        );
    }
}

struct TokioClock(tokio::time::Instant);

impl Clock for TokioClock {
    fn now(&self) -> Time {
        self.0.elapsed().into()
    }

    async fn sleep_until(&self, at: Time) {
        tokio::time::sleep_until(self.0 + at.into()).await;
    }
}

/// tokio's timers count whole milliseconds, so with such times its results should be ours exactly.
#[tokio::test(start_paused = true)]
async fn the_model_and_every_strategy_give_the_same_results_on_tokio() {
    let text = "duration = '8s'\nclients = { rate = 0, timeout = '700ms', retries = 1, on_timeout = 'cancel' }
        keys = [{ name = 'a', count = 3, ttl = '2s', query = '200ms', start = 'cold' }]
        servers = { count = 4, threads = 30 }\ndatabase = { connections = 20, cores = 'unlimited' }\nstrategy.jitter.spread = '0s'
        events = [{ at = '0s', kind = 'burst', requests = 150 }, { at = '1s', kind = 'burst', requests = 500, over = '5s' },
                  { at = '100ms', kind = 'server-crash', for = '1s' }, { at = '5s', kind = 'flush' }]";
    let scenario = Arc::new(Scenario::parse("both", text).unwrap());
    for strategy in &scenario.fields.strategies {
        let stage = Stage::new(&scenario, strategy, 1);
        let world = World::new(stage.clone(), None);
        let model = Model::new(world.clone(), Servers::new(world, FakeCache::new(stage), false));
        let on_tokio =
            tokio::task::coop::unconstrained(drive(&model, &TokioClock(tokio::time::Instant::now()))).await.unwrap();
        assert!(on_tokio.get(Metric::DbQueries) > Some(3.0));
        assert_eq!(on_tokio.summary, simulate(&scenario, strategy, 1, &|_| ()).unwrap().summary, "{strategy}");
    }
}
