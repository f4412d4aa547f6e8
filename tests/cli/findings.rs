//! Each finding, in a run where it appears and in one where it must not.

use crate::support::Folder;

#[track_caller]
fn only_in_the_first(finding: &str, template: &str, with: &str, without: &str) {
    // Under another name, since a finding must not come from the scenario's.
    let folder = Folder::with(&[&format!("{template} --path s.toml")]);
    folder.run(&format!("run s.toml --set gate={{}} {with}")).exits(0).says(finding);
    folder.run(&format!("run s.toml --set gate={{}} {without}")).exits(0).omits(finding);
}

#[test]
fn a_recommendation_with_its_price() {
    let pick =
        "Pick swr+distributed-lock: 1 query, at most 1 at once, and nobody waits, but answers were up to 4s stale.";
    only_in_the_first(pick, "thread-starvation", "", "--strategy coalescing,distributed-lock");
}

#[test]
fn the_leaders_tie() {
    only_in_the_first("tie. With coalescing:", "http-cache", "--strategy none,coalescing+jitter,coalescing", "");
}

#[test]
fn nothing_copes() {
    only_in_the_first("Nothing copes", "missing-row", "--strategy mutex,distributed-lock", "");
}

#[test]
fn the_lock_expired_before_its_query() {
    only_in_the_first("the lock expired before", "short-lock", "", "--set strategy.distributed-lock.ttl=7s");
}

#[test]
fn the_locks_holder_died() {
    only_in_the_first("holder crashed", "lock-holder-dies", "", "--set events.0.at=5s");
}

#[test]
fn jitter_cannot_help_one_hot_key() {
    only_in_the_first(
        "jitter cannot help",
        "prewarm-herd",
        "--set keys.0.count=1 --set keys.0.query=200ms",
        "--strategy jitter",
    );
}

#[test]
fn swr_does_nothing_for_a_cold_key() {
    only_in_the_first(
        "nothing for a cold key",
        "http-cache",
        "--strategy swr",
        "--strategy swr --set keys.page.start=warm",
    );
}

#[test]
fn waiters_held_every_thread() {
    only_in_the_first("held every thread", "thread-starvation", "", "--set servers.threads=1000");
}

#[test]
fn an_old_value_was_written_back() {
    only_in_the_first(
        "old value was written back",
        "write-heavy",
        "",
        "--set keys.score.query=0s --set cache.latency=0s",
    );
}

#[test]
fn polling_multiplied_cache_traffic() {
    only_in_the_first("polling multiplied", "short-lock", "", "--strategy swr+distributed-lock");
}

#[test]
fn retries_kept_the_database_down() {
    only_in_the_first("kept the database down", "retry-storm", "", "--set database.queue=50");
    only_in_the_first("retries kept", "retry-storm", "--strategy none", "--strategy none --set events.0.for=1h");
}

#[test]
fn timeouts_kept_the_database_down() {
    only_in_the_first(
        "timeouts kept",
        "cache-restart",
        "--strategy none",
        "--strategy none --set database.timeout=unlimited",
    );
}

#[test]
fn timeouts_cancelled_the_loads() {
    only_in_the_first("timeouts cancelled", "cancelled-leader", "", "--set clients.timeout=5s");
}

#[test]
fn the_cache_was_dead() {
    only_in_the_first("met a dead cache", "dead-shard", "--strategy distributed-lock", "--strategy coalescing");
}

#[test]
fn a_mutex_serialised_a_missing_row() {
    only_in_the_first("query in turn", "missing-row", "--strategy mutex", "--strategy mutex --set clients.rate=5");
}

#[test]
fn closed_loop_clients_hid_load() {
    let clients = "--set \"clients={count=2000, think='1s'}\" --strategy";
    only_in_the_first("hid load", "short-lock", &format!("{clients} coalescing"), &format!("{clients} swr"));
}
