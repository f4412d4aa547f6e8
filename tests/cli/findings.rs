//! The pick, and each finding in a run where it appears and in one where it must not.

use crate::support::{Folder, HOT_KEY, Ran};

/// `scenario` is a template's name, or else the hot key.
fn run(scenario: &str, options: &str) -> Ran {
    // Under another name, since a finding must not come from the scenario's.
    let folder = if scenario.is_empty() {
        Folder::holding(HOT_KEY)
    } else {
        Folder::with(&[&format!("{scenario} --path s.toml")])
    };
    folder.run(&format!("run s.toml --set gate={{}} {options}")).exits(0)
}

#[track_caller]
fn only_in_the_first(finding: &str, scenario: &str, with: &str, without: &str) {
    run(scenario, with).says(finding);
    run(scenario, without).omits(finding);
}

fn events(events: &str) -> String {
    format!("--set \"events=[{events}]\"")
}

#[test]
fn a_pick_comes_with_its_price_and_its_scope() {
    run("thread-starvation", "")
        .says(
            "Pick swr+distributed-lock: 1 query, at most 1 at once, and nobody waits, but answers were up to 4s stale.",
        )
        .says("this scenario's faults only: it has no lost cache, no slow database and no server crash.");
    run("lock-holder-dies", "").says("it has no lost cache and no slow database.");
}

#[test]
fn users_waiting_count_for_more_than_queries_that_the_database_carries() {
    let slow = "--set keys.home.query=800ms --set clients.rate=2000";
    run("", &format!("{slow} --strategy coalescing,distributed-lock,xfetch")).says("Pick xfetch");
    // Not so a load that it cannot carry.
    let storm = "--set strategy.swr.dedupe=false --strategy swr,distributed-lock";
    run("", storm)
        .says("Pick distributed-lock")
        .says("a storm of refreshes overloaded the database, though no request");
}

#[test]
fn failures_count_for_more_than_slowness() {
    let report = "--set duration=2h --set clients.rate=0.01 --set clients.timeout=1h --set keys.home.query=10m --set servers.count=1";
    run("", &format!("{report} --strategy coalescing,none")).says("Nothing copes. The least bad is none");
}

#[test]
fn the_leaders_tie() {
    only_in_the_first("tie. With coalescing:", "http-cache", "--strategy none,coalescing+jitter,coalescing", "");
}

#[test]
fn over_several_runs_every_figure_is_true_of_all_or_names_its_run() {
    let options = "--strategy none,xfetch --runs 8 --set keys.home.query={mean=\\'200ms\\'}";
    let rows = run("", &format!("{options} --format csv")).rows();
    let most = |strategy: &str, column: &str| {
        let own = rows.iter().filter(|row| row["strategy"] == strategy);
        own.max_by(|a, b| crate::support::number(a, column).total_cmp(&crate::support::number(b, column))).unwrap()
    };
    let slowest: f64 = most("xfetch", "max_ms")["max_ms"].parse().unwrap();
    assert!((100.0..999.0).contains(&slowest));
    run("", options)
        .says(&format!("over 8 runs, at most {} queries", most("xfetch", "db_queries")["db_queries"]))
        .says(&format!("the slowest request took {slowest:.0}ms"));
    let worst = &run("", "--strategy none --runs 4 --format csv").rows();
    let worst = worst.iter().max_by_key(|row| row["bad_requests"].parse::<u32>().unwrap()).unwrap();
    run("", "--strategy none --runs 4")
        .says("bad seconds in 4 of 4 runs")
        .says(&format!("none (seed {}): ", worst["seed"]));
}

#[test]
fn failed_queries_are_not_said_to_be_none() {
    let outage = events("{at='5s', kind='db-outage'}");
    run("", &format!("--strategy none,swr --set strategy.swr.stale=1d {outage}"))
        .says("queries failed")
        .omits("none of them");
}

#[test]
fn every_strategy_with_bad_seconds_gets_a_cause_and_no_remedy() {
    let faults = events(
        "{at='2s', kind='server-crash', count=3}, {at='4s', kind='db-outage', for='7s'}, {at='12s', kind='flush'}",
    );
    let report = run("", &faults).omits("Add `").omits("Raise `").omits("Lower `").out.replace("\n  ", " ");
    let causes: Vec<&str> = report.lines().filter(|line| line.contains(". Cause")).collect();
    let rows = run("", &format!("{faults} --format csv")).rows();
    for row in rows.iter().filter(|row| row["bad_seconds"] != "0") {
        assert!(
            causes.iter().any(|line| line.split([' ', ',', ':', '.']).any(|word| word == row["strategy"])),
            "{report}"
        );
    }
    assert!(!causes.is_empty());
}

#[test]
fn each_cause_comes_first_where_it_is_the_real_one() {
    let impatient = "--strategy coalescing --set strategy.coalescing.wait=50ms";
    let tail = "--set keys.home.count=1e5 --set keys.home.zipf=0 --set keys.home.start=cold --set keys.home.query=30ms";
    let uncached = "--set keys.home.cacheable=false";
    let dead = "{at='2s', kind='cache-outage', for='3s'";
    for (options, cause) in [
        ("--strategy none".into(), "a herd overloaded the database"),
        (format!("--strategy coalescing {tail}"), "plain overload"),
        (format!("{impatient} --set strategy.coalescing.on_timeout=query"), "waiters gave up and all queried"),
        (impatient.into(), "waiters gave up: their `wait`"),
        ("--strategy swr --set strategy.swr={dedupe=false,background=false}".into(), "a storm of refreshes"),
        (
            format!("--strategy distributed-lock {}", events("{at='10100ms', kind='server-crash'}")),
            "a lock was stuck: its holder",
        ),
        (
            format!("--strategy coalescing {}", events("{at='2s', kind='server-crash', count=10, for='1s'}")),
            "servers crashed",
        ),
        (format!("--strategy coalescing {}", events("{at='9s', kind='db-outage'}")), "the database was down"),
        ("--strategy coalescing --set keys.home.query=1900ms".into(), "a single load was too slow"),
        ("--strategy coalescing --set cache.latency=1100ms".into(), "the cache was slow"),
        (format!("--strategy coalescing {}", events(&format!("{dead}, latency='900ms'}}"))), "the cache was slow"),
        (format!("--strategy distributed-lock {}", events(&format!("{dead}}}"))), "the cache was down"),
        (format!("--strategy none {uncached}"), "keys that are never cached overloaded"),
        (format!("--strategy mutex {uncached}"), "a key that is never cached made each lock holder query in turn"),
        ("--strategy distributed-lock --set cache.scope=per-server".into(), "each server has its own cache"),
        ("--strategy mutex --set cache.latency=40ms".into(), "the mutex's holders read the cache one after another"),
        ("--strategy coalescing --set servers.threads=1 --set cache.latency=20ms".into(), "there were too few threads"),
        (
            format!(
                "--strategy none {tail} --set keys.home.query=5ms {}",
                events("{at='2s', kind='db-slowdown', factor=10}")
            ),
            "the database was overloaded while it was slow",
        ),
    ] {
        let options: String = options;
        let report = run("", &options).out.replace("\n  ", " ");
        let first = report.split_once(". Cause").and_then(|(_, rest)| rest.split_once(": "));
        assert!(first.is_some_and(|(_, first)| first.starts_with(cause)), "{options}\n{report}");
    }
}

#[test]
fn the_lessons_get_their_own_causes() {
    run("cancelled-leader", "")
        .says("followers shared their leader's cancellation")
        .says("timeouts cancelled the loads");
    only_in_the_first("held every thread", "thread-starvation", "", "--set servers.threads=1000");
    only_in_the_first(
        "retries kept the database down",
        "retry-storm",
        "--strategy none",
        "--strategy none --set events.0.for=1h",
    );
    only_in_the_first(
        "timeouts kept",
        "cache-restart",
        "--strategy none",
        "--strategy none --set database.timeout=unlimited",
    );
}

#[test]
fn a_crash_is_not_a_timeout() {
    let crashes = events("{at='10100ms', kind='server-crash', count=10}");
    run("", &format!("--strategy none --set clients.on_timeout=cancel {crashes}"))
        .says("servers crashed")
        .omits("timeouts");
}

#[test]
fn the_lock_expired_before_its_query() {
    only_in_the_first("the lock expired before", "short-lock", "", "--set strategy.distributed-lock.ttl=7s");
}

#[test]
fn a_herd_on_an_uncacheable_key_is_no_fault_of_jitter_or_swr() {
    let uncached = "--strategy jitter,swr --set keys.home.cacheable=false";
    only_in_the_first("jitter cannot help", "", "--strategy jitter", uncached);
    only_in_the_first("nothing for a key that is absent", "", "--strategy swr --set keys.home.start=cold", uncached);
}

#[test]
fn an_old_value_stayed_in_use() {
    only_in_the_first("answers were outdated", "write-heavy", "", "--set keys.score.query=0s --set cache.latency=0s");
}

#[test]
fn a_few_polls_are_no_storm() {
    only_in_the_first("polling multiplied", "short-lock", "", "--set clients.rate=1");
}

#[test]
fn closed_loop_clients_hid_load() {
    let clients = "--set \"clients={count=2000, think='1s'}\" --strategy";
    only_in_the_first("hid load", "short-lock", &format!("{clients} coalescing"), &format!("{clients} swr"));
}
