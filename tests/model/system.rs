//! Eviction, the local tier, deploys, curves and the ways to invalidate.

use super::rules::{COLD, ONE_SERVER, burst, expect};
use super::scenario;
use herdsim::Metric::{self, *};
use herdsim::{Scenario, simulate};

fn get(scenario: &Scenario, metric: Metric) -> f64 {
    simulate(scenario, "none", 1).unwrap().get(metric).unwrap()
}

/// Cold keys `a`, `b` and `c`, read in the order of `reads`, one a second.
fn expect_of_reads(changes: &[&str], reads: &str, expected: &[(Metric, f64)]) {
    let keys =
        ["a", "b", "c"].map(|name| format!("{{name='{name}', ttl='1h', query='100ms', start='cold'}}")).join(",");
    let events: Vec<_> = reads
        .chars()
        .zip(0..)
        .map(|(key, at)| format!("{{at='{at}s', kind='burst', requests=1, keys='{key}'}}"))
        .collect();
    let events: Vec<_> = events.iter().map(String::as_str).collect();
    expect("distributed-lock", &[&[&format!("keys=[{keys}]"), ONE_SERVER], changes].concat(), &events, expected);
}

#[test]
fn a_full_cache_evicts_the_least_recently_used() {
    expect_of_reads(&["cache.capacity=2"], "abaca", &[(Hits, 2.0), (Evictions, 1.0)]);
    expect_of_reads(&["cache.capacity=2"], "abcab", &[(Hits, 0.0), (Evictions, 3.0)]);
    // An expired entry keeps its place, so `c` still has to make room.
    expect_of_reads(&["cache.capacity=2", "keys.b.ttl=1ms"], "abca", &[(Hits, 0.0), (Evictions, 2.0)]);
    expect_of_reads(
        &["cache.local={ttl='1m', capacity=2}"],
        "abacab",
        &[(Hits, 3.0), (LocalHits, 2.0), (Evictions, 0.0)],
    );
}

#[test]
fn prewarm_stops_when_the_cache_is_full() {
    expect("prewarm", &[COLD, "keys.k.count=50", "cache.capacity=8"], &[], &[(DbQueries, 8.0), (Evictions, 0.0)]);
}

#[test]
fn the_local_tier_keeps_a_value_from_its_reply_until_its_ttl_or_the_entrys() {
    let with = |ttl, at, expected| {
        expect("none", &[ONE_SERVER, "cache.local.ttl=2s", ttl], &[&burst("0s", 2), &burst(at, 1)], expected)
    };
    with("keys.k.ttl=1h", "999us", &[(LocalHits, 0.0), (CacheOps, 3.0)]);
    with("keys.k.ttl=1h", "2s", &[(LocalHits, 1.0), (Hits, 3.0), (CacheOps, 2.0), (Mean, 0.666_666)]);
    with("keys.k.ttl=1h", "2001ms", &[(LocalHits, 0.0)]);
    with("keys.k.ttl=1s", "1s", &[(LocalHits, 0.0), (Misses, 1.0)]);
}

#[test]
fn only_a_crash_or_a_deploy_empties_the_local_tier() {
    let changes = [ONE_SERVER, "cache.local.ttl=5s"];
    for (event, local_hits) in [
        ("kind='flush'", 1.0),
        ("kind='cache-outage'", 1.0),
        ("kind='server-crash', for='1ms'", 0.0),
        ("kind='deploy', every='1s'", 0.0),
    ] {
        expect(
            "none",
            &changes,
            &[&burst("0s", 1), &format!("{{at='1s', {event}}}"), &burst("2s", 1)],
            &[(LocalHits, local_hits)],
        );
    }
    let invalidated = [changes[0], changes[1], "keys.k.invalidations=100"];
    expect("none", &invalidated, &[&burst("0s", 1), &burst("2s", 3)], &[(LocalHits, 3.0), (Outdated, 3.0)]);
}

#[test]
fn a_load_fills_the_local_tier_even_if_the_cache_is_dead() {
    // The second and third holders of the mutex find the value there, in no time.
    let events = ["{at='0s', kind='cache-outage'}", &burst("0s", 3), &burst("1s", 1)];
    expect("mutex", &[ONE_SERVER, "cache.local.ttl=5s"], &events, &[(DbQueries, 1.0), (LocalHits, 1.0), (Max, 103.0)]);
}

#[test]
fn a_deploy_takes_each_server_out_once_and_its_work_goes_on() {
    let deploy = "{at='1s', kind='deploy', batch=2, every='2s', down='1s'}";
    let changes = ["servers.count=5", "cache.scope=per-server", "clients.rate=1000"];
    expect("coalescing", &changes, &[deploy], &[(DbQueries, 5.0), (Failed, 0.0)]);
    let events = [&burst("950ms", 1), deploy, &burst("1500ms", 2), &burst("2s", 1)];
    expect(
        "none",
        &[ONE_SERVER, COLD, "cache.scope=per-server"],
        &events,
        &[(Failed, 2.0), (Misses, 2.0), (DbFailed, 0.0)],
    );
}

#[test]
fn a_curve_runs_in_straight_lines_and_is_flat_beyond_its_points() {
    let curve = scenario(&["clients.rate={'4s'=0, '2s'=10_000, '6s'=0, '8s'=20_000}"]);
    for (duration, expected) in
        [("1s", 10_000.0), ("3s", 27_500.0), ("6s", 30_000.0), ("7s", 35_000.0), ("10s", 90_000.0f64)]
    {
        let requests = get(&curve.with(&format!("duration={duration}")).unwrap(), Requests);
        assert!((requests - expected).abs() < 4.0 * expected.sqrt(), "{duration}: {requests}");
    }
}

#[test]
fn an_invalidation_deletes_expires_or_updates() {
    let with =
        |way, expected| expect("swr", &[ONE_SERVER, "keys.k.invalidations=100", way], &[&burst("1s", 2)], expected);
    with("keys.k.on_invalidate=delete", &[(Misses, 2.0), (Outdated, 0.0)]);
    with("keys.k.on_invalidate=expire", &[(Stale, 2.0), (Outdated, 2.0), (DbQueries, 1.0)]);
    with("keys.k.on_invalidate=update", &[(Hits, 2.0), (Outdated, 0.0), (DbQueries, 0.0)]);
}

#[test]
fn a_query_into_an_outage_counts_in_the_load_until_it_fails() {
    let events = ["{at='0s', kind='db-outage', for='1s', latency='3s'}", &burst("0s", 4)];
    expect(
        "none",
        &[COLD, "database.connections=1"],
        &events,
        &[(Failed, 4.0), (DbPeakLoad, 4.0), (Max, 3_001.0), (DbSaturated, 0.0)],
    );
    expect("none", &[COLD, "database.timeout=2s"], &events, &[(DbFailed, 4.0), (Max, 2_001.0)]);
}

fn tail(ttl: &str, more: &[&str]) -> Scenario {
    let keys = format!("keys.k={{name='k', count=50_000, ttl='{ttl}', query='5ms', start='staggered'}}");
    scenario(&[&["clients.rate=300", &keys], more].concat())
}

#[test]
fn a_staggered_tails_first_minute_is_like_those_an_hour_later() {
    for (ttl, capacity) in
        [("10m", "unlimited"), ("10m", "2000"), ("10m", "20000"), ("2m", "6000"), ("1m", "3000"), ("1h", "10000")]
    {
        let scenario = tail(ttl, &[&format!("cache.capacity={capacity}")]);
        let until = |duration: &str| get(&scenario.with(&format!("duration={duration}")).unwrap(), DbQueries);
        let (first, later) = (until("1m"), (until("65m") - until("60m")) / 5.0);
        assert!((first / later - 1.0).abs() < 0.1, "{ttl}, {capacity}: {first}, then {later}");
    }
}

#[test]
fn a_hit_ratio_is_met_within_half_a_point() {
    for (ttl, wanted, more) in [
        ("10m", 90.0, "cache.capacity=unlimited"),
        ("10m", 97.0, "cache.capacity=1000"),
        ("2m", 60.0, "cache.capacity=6000"),
        ("1m", 40.0, "cache.capacity=3000"),
        ("5m", 80.0, "cache={scope='per-server', capacity=2000}"),
        ("5m", 80.0, "keys.k.invalidations=20"),
        ("5m", 90.0, "cache={capacity=2000, local={ttl='5s'}}"),
        ("2s", 70.0, "keys.k.query=200ms"),
    ] {
        let scenario = tail(ttl, &["duration=20m", more, &format!("keys.k.hit_ratio={wanted}%")]);
        let outcome = simulate(&scenario, "none", 1).unwrap();
        let measured = 100.0 * outcome.get(Hits).unwrap() / outcome.get(Requests).unwrap();
        assert!((measured - wanted).abs() < 0.5, "{ttl}, {more}: {measured}");
    }
}
