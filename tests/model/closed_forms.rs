//! The formulas of `docs/model.md`. Run with `--nocapture` to see its table.

use super::scenario;
use herdsim::{Metric, Scenario, simulate};

fn mean(scenario: &Scenario, strategy: &str, metric: Metric, runs: u64) -> f64 {
    (1..=runs).map(|seed| simulate(scenario, strategy, seed).unwrap().get(metric).unwrap()).sum::<f64>() / runs as f64
}

#[track_caller]
fn assert_near(case: &str, simulated: f64, expected: f64, tolerance: f64) {
    println!("| {case} | {expected:.2} | {simulated:.2} |");
    assert!((simulated / expected - 1.0).abs() <= tolerance, "{case}: {simulated}, expected {expected}");
}

fn one_expiry(rate: &str) -> Scenario {
    scenario(&[
        rate,
        "duration=3s",
        "keys.k.ttl=10s",
        "keys.k.expires_in=1500ms",
        "keys.k.query=200ms",
        "servers.count=20",
    ])
}

#[test]
fn without_a_guard_every_arrival_during_the_load_queries() {
    for strategy in ["none", "jitter"] {
        assert_near(
            strategy,
            mean(&one_expiry("clients.rate=1000"), strategy, Metric::DbQueries, 200),
            1.0 + 1000.0 * 0.201,
            0.02,
        );
    }
}

#[test]
fn a_guard_on_each_server_leaves_one_query_for_each_server_that_is_asked() {
    let expected = 1.0 + 19.0 * (1.0 - f64::exp(-100.0 * 0.201 / 20.0));
    for strategy in ["mutex", "coalescing", "swr"] {
        assert_near(
            strategy,
            mean(&one_expiry("clients.rate=100"), strategy, Metric::DbQueries, 1_000),
            expected,
            0.02,
        );
    }
}

#[test]
fn a_lock_lets_one_query_through_for_each_of_its_lifetimes() {
    for (ttl, expected) in [("10s", 1.0), ("60ms", 4.0)] {
        let scenario = one_expiry("clients.rate=2000").with(&format!("strategy.distributed-lock.ttl={ttl}")).unwrap();
        assert_near(
            &format!("distributed-lock, L = {ttl}"),
            mean(&scenario, "distributed-lock", Metric::DbQueries, 20),
            expected,
            0.0,
        );
    }
}

#[test]
fn xfetch_makes_e_to_the_one_over_beta_queries() {
    for beta in [1.0, 2.0] {
        let changes = [
            "clients.rate=500",
            "duration=6s",
            "keys.k.expires_in=5s",
            "keys.k.query=200ms",
            &format!("strategy.xfetch.beta={beta}"),
        ];
        assert_near(
            &format!("xfetch, beta = {beta}"),
            mean(&scenario(&changes), "xfetch", Metric::DbQueries, 2_000),
            f64::exp(1.0 / beta),
            0.06,
        );
    }
}

#[test]
fn a_mutex_caps_an_uncacheable_key_at_one_answer_for_each_server_and_load() {
    let scenario =
        scenario(&["clients={count=200, think='1ms'}", "duration=1000s", "keys.k.cacheable=false", "servers.count=4"]);
    let rate = mean(&scenario, "mutex", Metric::DbQueries, 1) / 1_000.0;
    assert!(rate <= 4.0 / 0.101 * 1.01);
    assert_near("mutex, uncacheable", rate, 4.0 / 0.101, 0.03);
}

#[test]
fn one_connection_is_an_mm1_queue_and_one_core_is_processor_sharing() {
    for (case, database, query) in [
        ("one connection, exponential", "database.connections=1", "keys.k.query={mean='10ms'}"),
        ("one core, fixed", "database.cores=1", "keys.k.query=10ms"),
        ("one core, uniform", "database.cores=1", "keys.k.query={min='0s', max='20ms'}"),
    ] {
        let scenario = scenario(&["clients.rate=70", "duration=1h", "keys.k.cacheable=false", database, query]);
        assert_near(case, mean(&scenario, "none", Metric::Mean, 2), 1_000.0 / (100.0 - 70.0) + 1.0, 0.03);
    }
}

#[test]
fn a_cache_with_a_throughput_is_an_md1_queue() {
    for rate in [500.0, 800.0, 900.0] {
        let scenario =
            scenario(&[&format!("clients.rate={rate}"), "duration=30m", "cache={latency='2ms', throughput=1000}"]);
        let busy = rate / 1_000.0;
        assert_near(
            &format!("M/D/1 at {rate}"),
            mean(&scenario, "none", Metric::Mean, 1),
            1.0 + busy / (2.0 * (1.0 - busy)) + 2.0,
            0.02,
        );
    }
}

#[test]
fn each_servers_pool_is_an_mmc_queue() {
    let changes = [
        "clients.rate=600",
        "duration=20m",
        "keys.k.cacheable=false",
        "keys.k.query={mean='10ms'}",
        "servers={count=4, pool=2}",
    ];
    // With two connections, the mean time is the query's over 1 − ρ².
    assert_near(
        "four pools of two",
        mean(&scenario(&changes), "none", Metric::Mean, 1),
        10.0 / (1.0 - 0.75 * 0.75) + 1.0,
        0.02,
    );
}

#[test]
fn closed_loop_clients_obey_the_response_time_law() {
    let scenario = scenario(&[
        "clients={count=200, think={mean='100ms'}}",
        "duration=5m",
        "keys.k.cacheable=false",
        "keys.k.query=400ms",
    ]);
    assert_near("closed loop", mean(&scenario, "none", Metric::Requests, 1) / 300.0, 200.0 / 0.501, 0.005);
}

#[test]
fn clients_start_in_steady_state_whatever_the_shape_of_their_thinking() {
    let sigma = f64::ln(5.0) / 2.326_348;
    let shapes = [
        ("'2s'", 2.0),
        ("{mean='2s'}", 2.0),
        ("{min='1s', max='3s'}", 2.0),
        ("{p50='2s', p99='10s'}", 2.0 * f64::exp(sigma * sigma / 2.0)),
    ];
    for (think, mean_think) in shapes {
        for seconds in [0.2, 1.5, 4.0] {
            let scenario =
                scenario(&[&format!("clients={{count=200_000, think={think}}}"), &format!("duration={seconds}s")]);
            let rate = mean(&scenario, "none", Metric::Requests, 1) / seconds;
            assert!((rate * mean_think / 200_000.0 - 1.0).abs() < 0.03, "{think} over {seconds} s: {rate}");
        }
    }
}

/// The set-up of the internetarchive/xfetch harness, and the figures in its `samples/*.log`.
#[test]
fn the_internet_archives_measurements_are_reproduced() {
    let archive = scenario(&[
        "clients={count=50, think={min='10ms', max='1s'}}",
        "keys.k.ttl=20s",
        "keys.k.query=500ms",
        "servers.count=50",
        "cache.latency=200us",
        "strategy.distributed-lock={ttl='30s', poll='10ms'}",
    ]);
    let published = [
        ("none", 290, 27_179.0, 484.0, 484.0),
        ("distributed-lock", 294, 27_765.0, 519.0, 14.0),
        ("xfetch", 450, 42_944.0, 0.0, 52.0),
        ("xfetch+distributed-lock", 317, 30_025.0, 0.0, 17.0),
    ];
    for (strategy, seconds, reads, misses, queries) in published {
        let scenario = archive.with(&format!("duration={seconds}s")).unwrap();
        let simulated =
            [Metric::Requests, Metric::Misses, Metric::DbQueries].map(|metric| mean(&scenario, strategy, metric, 40));
        println!("| {strategy} | {simulated:.1?} |");
        for (simulated, (published, tolerance)) in
            simulated.into_iter().zip([(reads, 0.05), (misses, 0.12), (queries, 0.25)])
        {
            assert!(
                (simulated - published).abs() <= tolerance * published,
                "{strategy}: {simulated}, published {published}"
            );
        }
    }
}

/// A key with rate λ and TTL T is loaded once in each T + 1/λ.
#[test]
fn a_staggered_tail_starts_at_its_steady_query_rate() {
    let total: f64 = (1..=50_000).map(|rank| 1.0 / f64::from(rank)).sum();
    for (scope, copies) in [("shared", 1.0), ("per-server", 10.0)] {
        let keys = "keys.k={name='k', count=50_000, ttl='5m', query='1ms', start='staggered'}";
        let scenario = scenario(&["clients.rate=2000", keys, &format!("cache.scope={scope}")]);
        let loads = (1..=50_000).map(|rank| copies / (300.0 + f64::from(rank) * total * copies / 2_000.0));
        assert_near(
            &format!("staggered, {scope}"),
            mean(&scenario, "none", Metric::DbQueries, 5) / 10.0,
            loads.sum(),
            0.04,
        );
    }
}
