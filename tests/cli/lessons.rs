//! The moral of each bundled scenario, and the remedies that its comments name.

use crate::support::{Folder, Ran};

fn run(name: &str, options: &str) -> Ran {
    let ran = Folder::with(&[name]).run(&format!("run {name}.toml --format csv {options}"));
    // A remedy may undo what the scenario's gate pins.
    if options.is_empty() { ran.exits(0) } else { ran }
}

#[test]
fn concert_a_guard_stops_the_stampede_and_jitter_does_not() {
    let ran = run("concert", "");
    assert!(ran.get("none", "db_queries") > 10_000.0 && ran.get("jitter", "db_queries") > 10_000.0);
    assert_eq!([ran.get("coalescing", "db_peak_load"), ran.get("swr+distributed-lock", "max_ms")], [20.0, 1.0]);
}

#[test]
fn breaking_news_only_a_guard_or_warming_helps_a_cold_key() {
    let ran = run("breaking-news", "");
    for strategy in ["jitter", "swr", "xfetch"] {
        assert_eq!(ran.get(strategy, "failed"), ran.get("none", "failed"));
    }
    assert!(
        ran.get("none", "failed") > 10_000.0
            && run("breaking-news", "--strategy prewarm").get("prewarm", "misses") == 0.0
    );
}

#[test]
fn midnight_expiry_only_jitter_helps_many_keys() {
    let ran = run("midnight-expiry", "--strategy coalescing,jitter");
    assert!(ran.get("coalescing", "bad_seconds") > 5.0 && ran.get("jitter", "bad_seconds") == 0.0);
}

#[test]
fn cache_restart_never_recovers_until_work_is_refused() {
    let ran = run("cache-restart", "");
    let rows = ["none", "coalescing", "swr+distributed-lock", "shed", "short-queue"];
    assert_eq!(rows.map(|row| ran.get(row, "recovered")), [0.0, 0.0, 0.0, 1.0, 1.0]);
}

#[test]
fn retry_storm_outlasts_its_cause_unless_retries_or_queries_are_capped() {
    let ran = run("retry-storm", "");
    let rows = ["none", "coalescing", "retry-budget", "shed", "timeout-and-breaker"];
    assert_eq!(rows.map(|row| ran.get(row, "recovered")), [0.0, 0.0, 1.0, 1.0, 1.0]);
}

#[test]
fn short_lock_lets_queries_through() {
    assert_eq!(run("short-lock", "").get("distributed-lock", "db_queries"), 7.0);
    assert_eq!(run("short-lock", "--set strategy.distributed-lock.ttl=30s").get("distributed-lock", "db_queries"), 1.0);
}

#[test]
fn lock_holder_dies_and_everyone_waits() {
    let ran = run("lock-holder-dies", "");
    assert!(ran.get("distributed-lock", "bad_seconds") > 10.0);
    assert!(ran.get("renewed-lock", "failed") == 0.0 && ran.get("renewed-lock", "max_ms") < 1_500.0);
    assert_eq!([ran.get("coalescing", "bad_seconds"), ran.get("swr+distributed-lock", "bad_seconds")], [0.0; 2]);
}

#[test]
fn cancelled_leader_never_fills_the_cache() {
    let ran = run("cancelled-leader", "");
    assert_eq!([ran.get("coalescing", "recovered"), ran.get("swr+coalescing", "failed")], [0.0; 2]);
    assert_eq!(run("cancelled-leader", "--set clients.on_timeout=continue").get("coalescing", "recovered"), 1.0);
}

#[test]
fn dead_shard_takes_the_locks_with_it() {
    let ran = run("dead-shard", "");
    assert!(ran.get("distributed-lock", "db_queries") > 0.95 * ran.get("none", "db_queries"));
    assert!(ran.get("distributed-lock", "failed") > 10_000.0 && ran.get("coalescing", "failed") == 0.0);
}

#[test]
fn missing_row_is_worse_with_a_mutex_than_with_nothing() {
    let ran = run("missing-row", "");
    assert!(ran.get("mutex", "error_rate") > 0.9 && ran.get("none", "failed") + ran.get("coalescing", "failed") == 0.0);
    assert!(ran.get("mutex-and-negative", "failed") == 0.0 && ran.get("mutex-and-negative", "db_queries") < 20.0);
}

#[test]
fn thread_starvation_fails_more_requests_than_ask_for_the_slow_key() {
    let failed = |options| run("thread-starvation", options).get("distributed-lock", "failed");
    assert!(failed("") > 5.0 * failed("--set servers.threads=unlimited"));
    assert!(4.0 * run("thread-starvation", "").get("few-waiters", "failed") < failed(""));
}

#[test]
fn write_heavy_defeats_swr_and_no_guard_stops_old_values() {
    let ran = run("write-heavy", "");
    assert_eq!(ran.get("swr", "db_queries"), ran.get("none", "db_queries"));
    assert!(ran.get("distributed-lock", "outdated") > 1_000.0 && ran.get("coalescing", "outdated") > 1_000.0);
    assert_eq!(["versioned+distributed-lock", "write-through"].map(|row| ran.get(row, "outdated")), [0.0; 2]);
}

#[test]
fn cold_deploy_makes_servers_take_turns_at_a_distributed_lock() {
    let ran = run("cold-deploy", "");
    assert_eq!(ran.get("distributed-lock", "db_queries"), ran.get("coalescing", "db_queries"));
    assert!(
        ran.get("distributed-lock", "max_ms") > 4.0 * ran.get("coalescing", "max_ms")
            && ran.get("none", "db_queries") > 5_000.0
    );
}

#[test]
fn prewarm_herd_only_postpones_the_stampede_without_jitter() {
    let ran = run("prewarm-herd", "");
    assert!(
        ran.get("prewarm", "db_peak_load") > 0.9 * ran.get("none", "db_peak_load")
            && ran.get("prewarm+jitter", "failed") == 0.0
    );
}

#[test]
fn shop_survives_a_dead_node_thanks_to_its_local_tier_and_pays_in_old_values() {
    let ran = run("shop", "");
    assert!(ran.get("distributed-lock", "failed") == 0.0 && ran.get("lock-without-local", "failed") > 10_000.0);
    assert!(ran.get("distributed-lock", "outdated") > 1_000.0 && ran.get("none", "failed") > 10_000.0);
}

#[test]
fn polling_storm_slows_every_key_until_the_polls_are_merged() {
    let folder = Folder::with(&["polling-storm"]);
    folder
        .run("run polling-storm.toml")
        .exits(0)
        .says("waited for a saturated cache")
        .says("Waiters tried a lock that was taken");
    let slow_pages = |options| {
        folder
            .run(&format!("run polling-storm.toml -q --strategy distributed-lock --set gate={{}} {options}"))
            .exits(0);
        crate::support::number(
            &crate::support::rows(&folder.read("results/polling-storm/groups.csv"))[1],
            "bad_requests",
        )
    };
    assert!(slow_pages("") > 5_000.0 && slow_pages("--set cache.throughput=unlimited") == 0.0);
}

#[test]
fn hung_refresh_holds_its_lock_until_a_timeout_ends_it() {
    let ran = Folder::with(&["hung-refresh"]).run("run hung-refresh.toml").exits(0);
    ran.says(
        "It began at 40s, with the expiry of \"rates\" and the query-hang at 20s. They waited for a query that hung",
    )
    .says("Pick with-timeout");
}
