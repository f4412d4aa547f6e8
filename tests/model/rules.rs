//! Each rule of the model, on a case small enough to work by hand. A cache operation takes 1 ms and a query 100 ms.

use super::scenario;
use herdsim::Metric::{self, *};
use herdsim::simulate;

pub const COLD: &str = "keys.k.start=cold";
pub const ONE_SERVER: &str = "servers.count=1";

pub fn burst(at: &str, requests: u32) -> String {
    format!("{{at='{at}', kind='burst', requests={requests}}}")
}

#[track_caller]
pub fn expect(strategy: &str, changes: &[&str], events: &[&str], expected: &[(Metric, f64)]) {
    let scenario = scenario(changes).with(&format!("events=[{}]", events.join(","))).unwrap();
    let outcome = simulate(&scenario, strategy, 1).unwrap();
    let measured: Vec<_> = expected.iter().map(|&(metric, _)| (metric, outcome.get(metric).unwrap())).collect();
    assert_eq!(measured, expected);
}

#[test]
fn queries_wait_for_connections_and_share_cores() {
    let ten = burst("0s", 10);
    expect(
        "none",
        &[COLD, "database.connections=2"],
        &[&ten],
        &[(Max, 502.0), (Mean, 302.0), (DbSaturated, 400.0), (DbDuplicates, 9.0)],
    );
    expect("none", &[COLD, "database.cores=4"], &[&ten], &[(P50, 252.0), (DbSaturated, 250.0), (DbPeakLoad, 10.0)]);
}

#[test]
fn the_databases_queue_wait_and_timeout_fail_queries() {
    let with = |limit, expected| expect("none", &[COLD, "database.connections=1", limit], &[&burst("0s", 5)], expected);
    with("database.queue=1", &[(Failed, 3.0), (DbFailed, 3.0), (DbQueries, 5.0), (DbPeakLoad, 2.0)]);
    // A connection or a result exactly at the deadline is in time.
    with("database.wait=200ms", &[(Failed, 2.0), (Max, 302.0)]);
    with("database.timeout=200ms", &[(Failed, 3.0), (Max, 202.0)]);
}

#[test]
fn a_running_query_that_times_out_keeps_its_connection_and_writes_nothing() {
    let changes = [COLD, "database.connections=1", "database.timeout=30ms"];
    expect(
        "none",
        &changes,
        &[&burst("0s", 1), &burst("50ms", 1), &burst("1s", 1)],
        &[(Misses, 3.0), (DbSaturated, 30.0), (CacheOps, 3.0)],
    );
}

#[test]
fn an_answer_exactly_at_the_clients_timeout_is_in_time() {
    expect("none", &[COLD, "clients.timeout=102ms"], &[&burst("0s", 1)], &[(Failed, 0.0)]);
    expect("none", &[COLD, "clients.timeout=101ms"], &[&burst("0s", 1)], &[(Failed, 1.0), (Max, 101.0)]);
}

#[test]
fn a_server_carries_on_after_a_timeout_unless_it_is_cancelled() {
    let events = [burst("0s", 1), burst("1s", 1)];
    let with =
        |mode, expected| expect("none", &[COLD, "clients.timeout=50ms", mode], &[&events[0], &events[1]], expected);
    with("clients.on_timeout=continue", &[(Hits, 1.0), (DbFailed, 0.0)]);
    with("clients.on_timeout=cancel", &[(Hits, 0.0), (DbFailed, 2.0)]);
}

#[test]
fn retries_back_off_and_count_in_latency() {
    let outage = "{at='0s', kind='db-outage'}";
    expect(
        "none",
        &[COLD, "clients.retries=3"],
        &[outage, &burst("0s", 1)],
        &[(Retries, 3.0), (Failed, 1.0), (Max, 704.0)],
    );
    let capped = [COLD, "clients.retries=2", "clients.backoff=50m"];
    expect("none", &capped, &[outage, &burst("0s", 1)], &[(Max, 110.0 * 60_000.0 + 3.0)]);
}

#[test]
fn attempts_wait_for_a_thread() {
    expect(
        "none",
        &[COLD, ONE_SERVER, "servers.threads=1"],
        &[&burst("0s", 3)],
        &[(DbQueries, 1.0), (Hits, 2.0), (Max, 104.0)],
    );
}

#[test]
fn a_mutexs_holders_read_in_turn_and_a_flights_followers_do_not() {
    expect("mutex", &[COLD, ONE_SERVER], &[&burst("0s", 3)], &[(DbQueries, 1.0), (CacheOps, 7.0), (Max, 105.0)]);
    expect("coalescing", &[COLD, ONE_SERVER], &[&burst("0s", 3)], &[(DbQueries, 1.0), (CacheOps, 4.0), (Max, 102.0)]);
}

#[test]
fn a_failed_load_fails_its_followers_but_a_mutex_tries_again() {
    let events = [&burst("0s", 3), "{at='50ms', kind='db-outage', for='1ms'}"];
    expect("coalescing", &[COLD, ONE_SERVER], &events, &[(Failed, 3.0), (DbQueries, 1.0)]);
    expect("mutex", &[COLD, ONE_SERVER], &events, &[(Failed, 1.0), (DbQueries, 2.0)]);
}

#[test]
fn a_cancelled_leader_takes_its_followers_with_it() {
    let changes = [COLD, ONE_SERVER, "clients.timeout=60ms", "clients.on_timeout=cancel"];
    expect("coalescing", &changes, &[&burst("0s", 1), &burst("40ms", 1)], &[(Failed, 2.0), (Mean, 40.0)]);
}

#[test]
fn a_waiter_that_gives_up_fails_or_queries_past_all_guards() {
    for guard in ["mutex", "coalescing", "distributed-lock"] {
        let (wait, query) = (format!("strategy.{guard}.wait=10ms"), format!("strategy.{guard}.on_timeout=query"));
        expect(guard, &[COLD, ONE_SERVER, &wait], &[&burst("0s", 3)], &[(Failed, 2.0), (DbQueries, 1.0)]);
        let locked = if guard == "distributed-lock" { guard.into() } else { format!("{guard}+distributed-lock") };
        expect(&locked, &[COLD, ONE_SERVER, &wait, &query], &[&burst("0s", 3)], &[(Failed, 0.0), (DbQueries, 3.0)]);
    }
}

#[test]
fn a_crash_hits_the_locks_holder_and_the_lock_stays() {
    let events = [&burst("0s", 1), "{at='50ms', kind='server-crash'}", &burst("1s", 1)];
    // The second request tries every 52 ms from 1.001 s, and so wins at 10.049 s.
    expect("distributed-lock", &[COLD], &events, &[(Failed, 1.0), (DbFailed, 1.0), (Max, 9_153.0)]);
}

#[test]
fn without_an_owner_check_a_late_release_frees_anothers_lock() {
    // The first holder's lock expires at 61 ms, a second takes it at 71 ms, and the first releases at 103 ms.
    let events = [burst("0s", 1), burst("70ms", 1), burst("110ms", 1)];
    for (check, queries) in [("true", 2.0), ("false", 3.0)] {
        let lock = format!("strategy.distributed-lock={{ttl='60ms', wait='0s', owner_check={check}}}");
        expect(
            "distributed-lock",
            &["keys.k.cacheable=false", &lock],
            &[&events[0], &events[1], &events[2]],
            &[(DbQueries, queries)],
        );
    }
}

#[test]
fn swr_serves_stale_entries_within_its_window() {
    let with =
        |setting, at, expected| expect("swr", &[ONE_SERVER, "keys.k.ttl=2s", setting], &[&burst(at, 4)], expected);
    with("strategy.swr.stale=100%", "3s", &[(Stale, 4.0), (DbQueries, 1.0), (Max, 1.0), (MaxStaleness, 1_000.0)]);
    with("strategy.swr.stale=100%", "4s", &[(Stale, 0.0), (Misses, 4.0)]);
    with("strategy.swr.dedupe=false", "3s", &[(DbQueries, 4.0), (Max, 1.0)]);
    with("strategy.swr.background=false", "3s", &[(DbQueries, 1.0), (P50, 1.0), (Max, 102.0)]);
}

#[test]
fn a_failed_refresh_never_fails_its_request() {
    let changes = ["keys.k.ttl=2s", "strategy.swr.background=false"];
    expect("swr", &changes, &["{at='0s', kind='db-outage'}", &burst("3s", 1)], &[(Failed, 0.0), (DbFailed, 1.0)]);
}

#[test]
fn a_burst_at_expiry_finds_the_entry_gone_wherever_jitter_moved_it() {
    for start in ["keys.k.start=warm", "keys.k.start=staggered"] {
        expect("jitter", &["keys.k.ttl=5s", start], &[&burst("expiry", 7)], &[(Misses, 7.0)]);
    }
}

#[test]
fn events_of_one_instant_end_first_and_then_start_in_file_order() {
    let flush = "{at='1s', kind='flush'}";
    expect("none", &[], &[&burst("1s", 5), flush], &[(Hits, 5.0)]);
    expect("none", &[], &[flush, &burst("1s", 5)], &[(Misses, 5.0)]);
    expect("none", &[], &[&burst("1s", 5), "{at='0s', kind='cache-outage', for='1s'}"], &[(Hits, 5.0)]);
    // Even with no latency, the burst's queries come after the other events.
    expect(
        "none",
        &[COLD, "cache.latency=0s"],
        &[&burst("1s", 5), "{at='1s', kind='db-outage', for='1ms'}"],
        &[(Failed, 5.0), (DbPeakLoad, 0.0)],
    );
}

#[test]
fn in_a_cache_outage_locks_protect_nothing_and_entries_survive() {
    let events = ["{at='0s', kind='cache-outage', for='2s', latency='20ms'}", &burst("1s", 3), &burst("3s", 1)];
    expect("distributed-lock", &[], &events, &[(DbQueries, 3.0), (Max, 160.0), (Hits, 1.0)]);
}

#[test]
fn overlapping_slowdowns_multiply() {
    let events = [
        &burst("0s", 1),
        "{at='1ms', kind='db-slowdown', factor=2}",
        "{at='101ms', kind='db-slowdown', factor=5, for='100ms'}",
    ];
    // 50 ms of work by 101 ms, 10 more by 201 ms, and the last 40 by 281 ms.
    expect("none", &[COLD], &events, &[(Max, 282.0)]);
}

#[test]
fn a_restarted_server_has_lost_its_own_cache() {
    let events = ["{at='1s', kind='server-crash', for='1s'}", &burst("1500ms", 2), &burst("3s", 1)];
    expect("none", &[ONE_SERVER, "cache.scope=per-server"], &events, &[(Failed, 2.0), (Misses, 1.0)]);
    expect("none", &[ONE_SERVER], &events, &[(Failed, 2.0), (Hits, 1.0)]);
}

#[test]
fn prewarm_fills_each_copy_and_refills_after_a_flush() {
    let changes = [
        COLD,
        "keys.k.count=8",
        "servers.count=3",
        "cache.scope=per-server",
        "strategy.prewarm={keys=5, concurrency=2}",
    ];
    expect("prewarm", &changes, &[], &[(DbQueries, 15.0), (DbPeakLoad, 0.0), (CacheOps, 0.0)]);
    expect(
        "prewarm",
        &changes,
        &["{at='0s', kind='server-crash'}", "{at='1s', kind='flush'}"],
        &[(DbQueries, 25.0), (DbPeakLoad, 2.0), (CacheOps, 10.0)],
    );
}

#[test]
fn a_second_is_bad_if_an_old_request_stays_open_through_it() {
    // Second 0 has the slow request, which is older than the SLO throughout seconds 2, 3 and 4.
    expect(
        "none",
        &[COLD, "keys.k.query=5500ms"],
        &[&burst("0s", 1)],
        &[(BadSeconds, 4.0), (BadRequests, 1.0), (Failed, 0.0)],
    );
    expect("none", &[COLD, "keys.k.query=20s"], &[&burst("0s", 1)], &[(BadSeconds, 9.0), (Recovered, 0.0)]);
}

#[test]
fn a_surge_ramps_and_a_partial_flush_loses_its_share() {
    let near = |changes: &[&str], metric, expected: f64| {
        let measured = simulate(&scenario(changes), "none", 1).unwrap().get(metric).unwrap();
        assert!((measured - expected).abs() < 4.0 * expected.sqrt(), "{measured}, expected {expected}");
    };
    near(&["events=[{at='1s', kind='surge', rate=10_000, ramp='4s', for='6s'}]"], Requests, 40_000.0);
    near(&["events=[{at='1s', kind='surge', rate=10_000, ramp='4s', for='2s'}]"], Requests, 5_000.0);
    let flush = format!("events=[{{at='1s', kind='flush', share='30%'}}, {}]", burst("2s", 10_000));
    near(&["keys.k.count=1e6", "keys.k.zipf=0", &flush], Misses, 3_000.0);
}

#[test]
fn without_requests_the_latencies_are_empty() {
    let outcome = simulate(&scenario(&[]), "none", 1).unwrap();
    assert_eq!([ErrorRate, P99, Max, Requests].map(|metric| outcome.get(metric)), [None, None, None, Some(0.0)]);
}

#[test]
fn a_run_that_ends_in_five_bad_seconds_has_not_recovered() {
    let changes = ["duration=10m", "clients.rate=20", "keys.k.cacheable=false", "keys.k.query=1us", "cache.latency=0s"];
    expect("none", &changes, &["{at='595s', kind='db-outage'}"], &[(BadSeconds, 5.0), (Recovered, 0.0)]);
    expect("none", &changes, &["{at='596s', kind='db-outage'}"], &[(BadSeconds, 4.0), (Recovered, 1.0)]);
    // With fewer than five seconds of requests, all of them count.
    let (outage, late) = ("{at='0s', kind='db-outage', for='1s'}", burst("2s", 1));
    expect("none", &[COLD], &[outage, &burst("0s", 1)], &[(Recovered, 0.0)]);
    expect("none", &[COLD], &[outage, &burst("0s", 1), &late], &[(Recovered, 1.0)]);
}

#[test]
fn a_share_is_always_the_same_keys_and_holds_the_hottest() {
    let (flush, outage) = ("{at='1s', kind='flush', share='1%'}", "{at='1s', kind='cache-outage', share='1%'}");
    expect("none", &["cache.scope=per-server"], &[flush, &burst("2s", 100)], &[(Misses, 100.0)]);
    expect("none", &[], &[outage, &burst("2s", 100)], &[(Misses, 100.0)]);
    // Ranks 1, 3, 6 and 8 of eight are in a third. Whatever was lost is on the dead shard, so no other key misses.
    let (keys, third) =
        (["keys.k.count=8", "keys.k.zipf=0"], |kind| format!("{{at='1s', kind='{kind}', share='33%'}}"));
    expect("prewarm", &keys, &[&third("flush")], &[(DbQueries, 4.0)]);
    let misses = |events: &[String]| {
        let scenario = scenario(&keys).with(&format!("events=[{}, {}]", burst("2s", 1_000), events.join(","))).unwrap();
        simulate(&scenario, "none", 1).unwrap().get(Misses)
    };
    assert_eq!(misses(&[third("cache-outage")]), misses(&[third("cache-outage"), third("flush")]));
}

#[test]
fn locks_take_time_even_where_entries_take_none() {
    let changes = [COLD, "cache.scope=per-server"];
    expect("distributed-lock", &changes, &[&burst("0s", 1)], &[(Max, 102.0)]);
    expect("distributed-lock", &[COLD, changes[1], "cache.latency=0s"], &[&burst("0s", 1)], &[(Max, 100.0)]);
}

#[test]
fn a_staggered_groups_hottest_key_expires_in_the_first_half() {
    let scenario = scenario(&["keys.k.start=staggered", "clients.rate=100", "keys.k.query=4500ms"]);
    for seed in 1..=20 {
        // Every read from the expiry until the load ends is a miss.
        assert!(simulate(&scenario, "none", seed).unwrap().get(Misses) > Some(350.0));
    }
}

#[test]
fn jitter_moves_an_expiry_only_to_its_side() {
    // The TTL is 5 s, and a spread of 40% moves it to between 3 s and 7 s.
    let share_expired = |side: &str, at| {
        let (jitter, burst) = (format!("strategy.jitter={{spread='40%', side='{side}'}}"), burst(at, 4_000));
        let scenario = scenario(&[
            "keys.k={name='k', count=1e5, zipf=0, ttl='5s', query='1h'}",
            &jitter,
            &format!("events=[{burst}]"),
        ]);
        (simulate(&scenario, "jitter", 1).unwrap().get(Misses).unwrap() / 1_000.0).round() / 4.0
    };
    for (side, expected) in [
        ("earlier", [0.0, 0.5, 1.0, 1.0, 1.0]),
        ("both", [0.0, 0.25, 0.5, 0.75, 1.0]),
        ("later", [0.0, 0.0, 0.0, 0.5, 1.0]),
    ] {
        assert_eq!(["3s", "4s", "5s", "6s", "7s"].map(|at| share_expired(side, at)), expected, "{side}");
    }
}

#[test]
fn an_answer_is_outdated_if_its_query_began_to_run_before_an_invalidation_that_its_reader_could_know_of() {
    // The row changes about once a millisecond. The second burst joins a load that began 50 ms before it.
    let (changes, events) = ([COLD, ONE_SERVER, "keys.k.invalidations=1000"], [&*burst("0s", 3), &*burst("50ms", 4)]);
    expect("coalescing", &changes, &events, &[(Outdated, 4.0), (DbQueries, 1.0)]);
    expect("none", &changes, &events, &[(Outdated, 0.0), (DbQueries, 7.0)]);
    // A query that waits for a connection reads the row only then. The last burst joins it while it is waiting.
    let keys = "keys=[{name='k', ttl='1h', query='100ms', start='cold', invalidations=1000}, {name='other', ttl='1h', query='1s', start='cold'}]";
    let of = |group, at| format!("{{at='{at}', kind='burst', requests=1, keys='{group}'}}");
    let events = [&*of("other", "0s"), &*of("k", "10ms"), &*of("k", "500ms")];
    expect("coalescing", &[keys, ONE_SERVER, "database.connections=1"], &events, &[(Outdated, 0.0), (DbQueries, 2.0)]);
}
