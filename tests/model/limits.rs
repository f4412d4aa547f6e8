//! Pools, a cache that saturates or hangs, shared mutexes and hung queries, on cases worked by hand.

use super::rules::{COLD, ONE_SERVER, burst, expect};
use super::scenario;
use herdsim::Metric::*;
use herdsim::simulate;

#[test]
fn a_query_waits_for_its_servers_pool_as_for_a_connection() {
    let with =
        |limit, expected| expect("none", &[COLD, ONE_SERVER, "servers.pool=2", limit], &[&burst("0s", 6)], expected);
    with("seed=1", &[(Max, 302.0), (Mean, 202.0), (DbPeakLoad, 6.0), (DbSaturated, 200.0)]);
    with("database.wait=100ms", &[(Failed, 2.0), (Max, 202.0)]);
    with("database.timeout=150ms", &[(Failed, 4.0)]);
    // The database's queue sees only those that have passed the pool.
    with("database={connections=1, queue=1}", &[(Failed, 0.0), (Max, 602.0)]);
}

#[test]
fn queries_that_are_slow_to_fail_take_turns_at_the_pool() {
    // Two fail at 51 ms, two at 101 ms, and the last two find the database back.
    let events = ["{at='0s', kind='db-outage', for='80ms', latency='50ms'}", &burst("0s", 6)];
    expect("none", &[COLD, ONE_SERVER, "servers.pool=2"], &events, &[(Failed, 4.0), (Max, 202.0)]);
}

#[test]
fn a_query_that_timed_out_keeps_its_pooled_connection_until_its_server_crashes() {
    let changes = [COLD, ONE_SERVER, "servers.pool=1", "database.timeout=200ms"];
    let (hang, first, second) = ("{at='0s', kind='query-hang'}", burst("0s", 1), burst("2s", 1));
    expect("none", &changes, &[hang, &first, &second], &[(Failed, 2.0)]);
    expect("none", &changes, &[hang, &first, "{at='1s', kind='server-crash', for='1ms'}", &second], &[(Failed, 1.0)]);
    expect("none", &changes, &[hang, &first, "{at='1s', kind='db-outage', for='1ms'}", &second], &[(Failed, 1.0)]);
}

#[test]
fn cache_operations_take_turns_and_one_that_times_out_still_has_its_turn() {
    expect("none", &["cache.throughput=100"], &[&burst("0s", 5)], &[(Max, 51.0), (Mean, 31.0)]);
    // The last two reads fail at 31 ms, and load.
    let impatient = ["cache={throughput=100, timeout='31ms'}"];
    expect("none", &impatient, &[&burst("0s", 5)], &[(Hits, 3.0), (DbQueries, 2.0), (Max, 152.0)]);
    expect("none", &impatient, &[&burst("0s", 5), &burst("25ms", 1)], &[(Hits, 3.0), (DbQueries, 3.0)]);
}

#[test]
fn of_a_cache_in_each_server_only_the_locks_use_the_throughput() {
    let changes = [COLD, ONE_SERVER, "cache={scope='per-server', throughput=100}"];
    expect("none", &changes, &[&burst("0s", 1)], &[(Max, 100.0)]);
    expect("distributed-lock", &changes, &[&burst("0s", 1)], &[(Max, 122.0)]);
}

#[test]
fn a_hung_cache_holds_an_operation_until_its_timeout_or_the_outages_end() {
    let events = ["{at='0s', kind='cache-outage', for='5s', latency='unlimited'}", &burst("1s", 1)];
    expect("none", &[], &events, &[(Misses, 1.0), (Max, 4_101.0)]);
    expect("none", &["cache.timeout=50ms"], &events, &[(Misses, 1.0), (Max, 200.0)]);
    expect(
        "none",
        &[],
        &["{at='0s', kind='cache-outage', latency='unlimited'}", events[1]],
        &[(Failed, 1.0), (DbQueries, 0.0)],
    );
}

#[test]
fn only_the_next_query_hangs_and_it_uses_no_core() {
    let events = ["{at='0s', kind='query-hang', for='3s'}", &burst("0s", 2)];
    expect("none", &[COLD, "database.cores=1"], &events, &[(Max, 3_102.0), (Mean, 1_602.0), (Tested, 1.0)]);
    expect("none", &[COLD, "database.connections=1"], &events, &[(Max, 3_202.0)]);
    // One that never meets a query has tested nothing.
    expect("none", &[COLD], &[events[1], "{at='1s', kind='query-hang'}"], &[(Tested, 0.0)]);
}

#[test]
fn keys_that_share_a_mutex_load_in_turn() {
    let changes = |slots| [COLD, ONE_SERVER, "keys.k.count=1e6", "keys.k.zipf=0", slots];
    expect("mutex", &changes("strategy.mutex.slots=1"), &[&burst("0s", 10)], &[(DbPeakLoad, 1.0), (Max, 1_021.0)]);
    expect("mutex", &changes("strategy.mutex.slots=4"), &[&burst("0s", 100)], &[(DbPeakLoad, 4.0)]);
    expect("symfony", &changes("seed=1"), &[&burst("0s", 500)], &[(DbPeakLoad, 24.0)]);
}

#[test]
fn after_a_soft_flush_the_entry_is_stale_and_not_gone() {
    let events = ["{at='1s', kind='flush', soft=true}", &burst("3s", 1)];
    expect("swr", &[], &events, &[(Misses, 0.0), (MaxStaleness, 2_000.0), (DbQueries, 1.0)]);
    expect("none", &[], &events, &[(Misses, 1.0)]);
}

#[test]
fn a_notice_ends_a_local_tiers_old_value() {
    let outdated = |delay: &str| {
        let tier = format!("cache.local={{ttl='1h', invalidated_after='{delay}'}}");
        let changes = [
            "clients.rate=200",
            "duration=10m",
            "keys.k.invalidations=0.1",
            "keys.k.on_invalidate=update",
            ONE_SERVER,
            &tier,
        ];
        let outcome = simulate(&scenario(&changes), "none", 1).unwrap();
        outcome.get(Outdated).unwrap() / outcome.get(Requests).unwrap()
    };
    assert!(outdated("0s") < 0.001 && (0.03..0.07).contains(&outdated("500ms")) && outdated("unlimited") > 0.9);
}

#[test]
fn changes_to_any_row_spare_the_popular_ones() {
    let misses = |rows: &str| {
        let changes = [
            "clients.rate=1000",
            "keys.k.count=10_000",
            "keys.k.zipf=2",
            "keys.k.query=0s",
            "keys.k.invalidations=100",
            rows,
        ];
        simulate(&scenario(&changes), "none", 1).unwrap().get(Misses).unwrap()
    };
    assert!(misses("keys.k.changed_rows=popular") > 500.0 && misses("keys.k.changed_rows=any") < 20.0);
}

#[test]
fn after_a_deploy_a_server_warms_up_before_it_takes_attempts() {
    let (deploy, own) = ("{at='1s', kind='deploy', every='1s', down='100ms'}", "cache.scope=per-server");
    let changes = |cache| [ONE_SERVER, "keys.k.count=4", "strategy.prewarm.concurrency=2", cache];
    let with = |cache, at, expected| expect("prewarm", &changes(cache), &[deploy, &burst(at, 1)], expected);
    with(own, "1299ms", &[(Failed, 1.0), (DbQueries, 4.0), (DbPeakLoad, 2.0)]);
    with(own, "1301ms", &[(Hits, 1.0), (DbQueries, 4.0)]);
    // A local tier is filled from the shared cache, which takes no query.
    with("cache.local.ttl=1m", "1101ms", &[(Failed, 1.0)]);
    with("cache.local.ttl=1m", "1103ms", &[(LocalHits, 1.0), (CacheOps, 4.0), (DbQueries, 0.0)]);
    with("cache.scope=shared", "1100ms", &[(Hits, 1.0), (CacheOps, 1.0)]);
    // A crash ends the warming, and the server comes back cold.
    let crash = "{at='1150ms', kind='server-crash', for='10ms'}";
    expect("prewarm", &changes(own), &[deploy, crash, &burst("1200ms", 1)], &[(Failed, 0.0), (Misses, 1.0)]);
}
