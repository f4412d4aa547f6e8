//! The rules of the defences against failure, and of the settings that presets use, on cases worked by hand.

use super::rules::{COLD, ONE_SERVER, burst, expect};
use herdsim::Metric::*;

const EXPIRED: &str = "keys.k.expires_in=0s";
const DOWN: &str = "{at='0s', kind='db-outage'}";

#[test]
fn stale_if_error_answers_a_failed_miss_within_its_window() {
    let changes = [EXPIRED, "strategy.stale-if-error.stale=2s"];
    let with = |at, expected| expect("stale-if-error", &changes, &[DOWN, &burst(at, 3)], expected);
    with("1999ms", &[(Fallbacks, 3.0), (Failed, 0.0), (Misses, 3.0), (Stale, 0.0), (MaxStaleness, 2_000.0)]);
    with("2s", &[(Fallbacks, 0.0), (Failed, 3.0)]);
    expect("stale-if-error", &[COLD], &[DOWN, &burst("0s", 1)], &[(Failed, 1.0)]);
}

#[test]
fn after_its_timeout_the_load_goes_on_without_a_thread() {
    let changes = [EXPIRED, ONE_SERVER, "servers.threads=1", "strategy.stale-if-error.timeout=10ms"];
    let expected = [(Fallbacks, 2.0), (Max, 22.0), (DbQueries, 1.0), (DbFailed, 0.0), (Hits, 1.0)];
    expect("stale-if-error+coalescing", &changes, &[&burst("0s", 2), &burst("1s", 1)], &expected);
}

#[test]
fn only_negative_cache_stores_a_missing_row_and_for_its_own_ttl() {
    let changes = ["keys.k.missing=true", "strategy.negative-cache.ttl=1s"];
    let events = [&burst("0s", 1), &burst("1s", 1), &burst("2s", 1)].map(String::clone);
    let events = events.each_ref().map(String::as_str);
    expect("prewarm", &changes, &events, &[(DbQueries, 3.0), (CacheOps, 3.0)]);
    expect("negative-cache+prewarm", &changes, &events, &[(DbQueries, 2.0), (Hits, 1.0)]);
}

#[test]
fn versioned_sends_an_overtaken_write_and_stores_it_in_neither_tier() {
    let changes = [COLD, ONE_SERVER, "keys.k.invalidations=1000", "keys.k.on_invalidate=expire", "cache.local.ttl=5s"];
    let events = [&burst("0s", 1)[..], &burst("1s", 1)];
    expect("swr", &changes, &events, &[(Outdated, 1.0), (LocalHits, 1.0)]);
    expect("swr+versioned", &changes, &events, &[(Outdated, 0.0), (Misses, 2.0), (CacheOps, 4.0)]);
}

#[test]
fn shed_counts_queries_and_not_their_writes() {
    let changes =
        [ONE_SERVER, "keys.k.count=1000", "keys.k.zipf=0", COLD, "strategy.shed.limit=2", "cache.latency=50ms"];
    let expected = [(Rejected, 3.0), (Failed, 3.0), (DbQueries, 4.0), (DbFailed, 0.0), (DbPeakLoad, 2.0)];
    expect("shed", &changes, &[&burst("0s", 5), &burst("110ms", 2)], &expected);
}

#[test]
fn a_breaker_opens_tries_one_query_and_closes() {
    let changes = [ONE_SERVER, "keys.k.cacheable=false", "strategy.breaker={failures=2, open='1s'}"];
    let outage = "{at='0s', kind='db-outage', for='1500ms'}";
    // Two fail; one trial fails; one trial runs while two are refused; and then all pass.
    let events = [outage, &burst("0s", 5), &burst("1s", 3), &burst("1999ms", 1), &burst("2s", 3), &burst("3s", 4)];
    expect("breaker", &changes, &events, &[(DbQueries, 8.0), (DbFailed, 3.0), (Rejected, 8.0), (Failed, 11.0)]);
}

#[test]
fn a_query_given_up_has_failed_and_a_crash_resets_the_breaker() {
    let changes =
        [ONE_SERVER, COLD, "clients={rate=0, timeout='50ms', on_timeout='cancel'}", "strategy.breaker.failures=1"];
    let events = [&burst("0s", 1)[..], &burst("1s", 1), "{at='500ms', kind='server-crash', for='1ms'}"];
    expect("breaker", &changes, &events[..2], &[(Rejected, 1.0)]);
    expect("breaker", &changes, &events, &[(Rejected, 0.0)]);
}

#[test]
fn a_renewed_lock_outlasts_its_ttl_but_not_its_holder() {
    let changes = [COLD, "strategy.distributed-lock={ttl='30ms', renew=true, poll='10ms'}"];
    // A read, the lock, a read, ten renewals, the write and the release.
    expect("distributed-lock", &changes, &[&burst("0s", 1)], &[(CacheOps, 15.0), (Max, 105.0)]);
    expect("distributed-lock", &changes, &[&burst("0s", 9)], &[(DbQueries, 1.0)]);
    let events = [&burst("0s", 1)[..], "{at='50ms', kind='server-crash'}", &burst("80ms", 1)];
    expect("distributed-lock", &changes, &events, &[(DbQueries, 2.0), (Max, 105.0)]);
}

#[test]
fn one_waiter_too_many_gives_up_at_once() {
    for guard in ["mutex", "coalescing", "distributed-lock"] {
        let with = |then, expected| {
            let cap = format!("strategy.{guard}={{waiters=2, on_timeout='{then}'}}");
            expect(guard, &[COLD, ONE_SERVER, &cap], &[&burst("0s", 10)], expected)
        };
        with("fail", &[(Failed, 7.0), (DbQueries, 1.0)]);
        with("query", &[(Failed, 0.0), (DbQueries, 8.0)]);
    }
}

#[test]
fn a_retry_budget_is_ten_and_a_share_of_the_last_ten_seconds() {
    let changes = [COLD, "duration=20s", "clients.retries=1", "clients.retry_budget=10%"];
    expect("none", &changes, &[DOWN, &burst("0s", 200)], &[(Retries, 30.0), (Failed, 200.0)]);
    expect("none", &changes, &[DOWN, &burst("0s", 200), &burst("9s", 50)], &[(Retries, 35.0)]);
    expect("none", &changes, &[DOWN, &burst("0s", 200), &burst("10s", 50)], &[(Retries, 45.0)]);
}

#[test]
fn a_failed_refresh_keeps_fails_or_deletes() {
    let with = |then, expected| {
        let swr = format!("strategy.swr={{background=false, stale='unlimited', on_error='{then}'}}");
        expect("swr", &[EXPIRED, &swr], &[DOWN, &burst("0s", 1), &burst("1s", 1)], expected)
    };
    with("keep", &[(Failed, 0.0), (MaxStaleness, 1_001.0)]);
    with("fail", &[(Failed, 2.0), (MaxStaleness, 0.0)]);
    with("delete", &[(Failed, 1.0), (Misses, 1.0)]);
}

#[test]
fn a_claim_holds_refreshes_back_and_starts_the_window_anew_if_it_runs_out() {
    let events = [DOWN, &burst("0s", 1), &burst("1s", 1), &burst("4s", 1)];
    let with = |claim, expected| expect("swr", &[EXPIRED, "strategy.swr.stale=3s", claim], &events, expected);
    with("strategy.swr.claim=2s", &[(DbQueries, 2.0), (Stale, 3.0), (MaxStaleness, 4_000.0)]);
    with("strategy.swr.claim=unlimited", &[(DbQueries, 2.0), (Stale, 2.0), (Failed, 1.0)]);
}

#[test]
fn a_load_that_stores_nothing_can_end_coalescing_for_a_while() {
    let changes = [ONE_SERVER, "keys.k.cacheable=false", "strategy.coalescing.pass_for=1s"];
    let with = |at, expected| expect("coalescing", &changes, &[&burst("0s", 1), &burst(at, 4)], expected);
    with("1s", &[(DbQueries, 5.0), (DbPeakLoad, 4.0), (Max, 101.0)]);
    with("2s", &[(DbQueries, 5.0), (DbPeakLoad, 3.0), (Max, 201.0)]);
}

#[test]
fn a_lock_can_be_each_servers_own_skip_expired_entries_or_be_polled_alone() {
    let with = |changes: &[&str], expected| expect("distributed-lock", changes, &[&burst("0s", 40)], expected);
    with(&[COLD, "servers.count=2", "strategy.distributed-lock.shared=false"], &[(DbQueries, 2.0)]);
    with(&[COLD, "strategy.distributed-lock.covers_expired=false"], &[(DbQueries, 1.0)]);
    with(&[EXPIRED, "strategy.distributed-lock.covers_expired=false"], &[(DbQueries, 40.0)]);
    // They are in step, so one wins in each round of 51 ms.
    with(&[COLD, "strategy.distributed-lock.poll_value=false"], &[(DbQueries, 1.0), (Max, 2_095.0)]);
}

#[test]
fn a_server_drops_finishes_or_discards_what_was_cancelled() {
    let with = |way, expected| {
        let changes = [COLD, "clients={rate=0, timeout='50ms', on_timeout='cancel'}", way];
        expect("none", &changes, &[&burst("0s", 1), &burst("1s", 1)], expected)
    };
    with("servers.on_cancel=drop", &[(Hits, 0.0), (DbFailed, 2.0)]);
    with("servers.on_cancel=finish", &[(Hits, 1.0), (DbFailed, 0.0)]);
    with("servers.on_cancel=discard", &[(Hits, 0.0), (DbFailed, 0.0)]);
}

#[test]
fn a_waiter_that_bypasses_stores_nothing() {
    let changes = [COLD, ONE_SERVER, "strategy.mutex={wait='10ms', on_timeout='bypass'}"];
    expect("mutex", &changes, &[&burst("0s", 3)], &[(DbQueries, 3.0), (CacheOps, 5.0)]);
}

#[test]
fn a_mutex_can_make_refreshes_wait_for_one_another() {
    let changes = [EXPIRED, ONE_SERVER, "strategy.swr.background=false", "strategy.mutex.covers_refreshes=true"];
    expect("swr+mutex", &changes, &[&burst("0s", 3)], &[(DbQueries, 1.0), (Mean, 104.0)]);
}

#[test]
fn an_event_can_start_before_the_expiry() {
    let outage = "{at='expiry', before='2s', kind='db-outage', for='1s'}";
    let changes = ["keys.k.expires_in=3s", "keys.k.ttl=3s", "strategy.xfetch.beta=1e9"];
    expect("xfetch", &changes, &[outage, &burst("1s", 1), &burst("2s", 1)], &[(DbQueries, 2.0), (DbFailed, 1.0)]);
}

#[test]
fn a_request_that_waits_for_its_own_refresh_gets_a_fresh_answer() {
    let changes = [EXPIRED, "strategy.swr={background=false, stale='1m'}"];
    expect("swr", &changes, &[&burst("5s", 1)], &[(Stale, 1.0), (MaxStaleness, 0.0)]);
    // The second finds the refresh under way, and takes the old value.
    expect("swr", &[changes[0], changes[1], ONE_SERVER], &[&burst("5s", 2)], &[(Stale, 2.0), (MaxStaleness, 5_000.0)]);
}

#[test]
fn an_answer_that_comes_after_its_client_has_left_is_not_counted() {
    let failing = ["{at='0s', kind='db-outage', latency='2s'}", &burst("1s", 5)];
    let with = |timeout, expected| expect("stale-if-error", &[EXPIRED, timeout], &failing, expected);
    with("clients.timeout=3s", &[(Fallbacks, 5.0), (MaxStaleness, 3_001.0)]);
    with("clients.timeout=1s", &[(Fallbacks, 0.0), (MaxStaleness, 0.0), (Failed, 5.0)]);
    let slow_cache = [EXPIRED, "cache.latency=2s", "clients.timeout=1s"];
    expect("swr", &slow_cache, &[&burst("1s", 1)], &[(Stale, 1.0), (MaxStaleness, 0.0)]);
}
