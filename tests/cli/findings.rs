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

/// The findings on bad requests, each on one line.
fn troubles(ran: &Ran) -> Vec<String> {
    let lines = ran.out.replace("\n  ", " ");
    lines
        .lines()
        .filter(|line| line.contains(". It began at ") || line.contains(". They came in "))
        .map(String::from)
        .collect()
}

#[test]
fn every_strategy_with_bad_seconds_gets_a_cause_and_no_remedy() {
    let faults = events(
        "{at='2s', kind='server-crash', count=3}, {at='4s', kind='db-outage', for='7s'}, {at='12s', kind='flush'}",
    );
    let troubles = troubles(&run("", &faults));
    let rows = run("", &format!("{faults} --format csv")).rows();
    let troubled: Vec<_> = rows.iter().filter(|row| row["bad_seconds"] != "0").map(|row| &row["strategy"]).collect();
    assert!(troubled.len() > 5);
    for strategy in troubled {
        let is_about_it =
            |line: &&String| line.starts_with(&format!("- {strategy}: ")) || line.contains(&format!(" {strategy} ("));
        let line = troubles.iter().find(is_about_it).unwrap_or_else(|| panic!("{strategy}: {troubles:#?}"));
        // To name another strategy would be to advise it.
        let story = line.split_once(": ").unwrap().1.split("The cause was the same").next().unwrap();
        let words: Vec<_> = story.split([' ', ',', '.', '`']).collect();
        assert!(rows.iter().all(|row| !words.contains(&&*row["strategy"])), "{story}");
    }
}

#[test]
fn a_finding_says_what_began_it_and_where_the_time_went() {
    let impatient = "--strategy coalescing --set strategy.coalescing.wait=50ms";
    let tail = "--set keys.home.count=1e5 --set keys.home.zipf=0 --set keys.home.start=cold --set keys.home.query=30ms";
    let (uncached, dead) = ("--set keys.home.cacheable=false", "{at='2s', kind='cache-outage', for='3s'");
    let (expiry, from_start) = ("at 10s, with the expiry of \"home\".", "as the load was too much from the start.");
    let with = |options: &str, event: &str| format!("--strategy {options} {}", events(event));
    for (options, began, went) in [
        (with("none", ""), expiry, "A herd on \"home\" was"),
        (with("none --set keys.home.query=1500ms", ""), expiry, "Even alone, a query for \"home\" takes 1.5s"),
        (with(&format!("coalescing {tail}"), ""), "with the cold start of \"home\".", "Misses in \"home\" were 99"),
        (format!("{impatient} --set strategy.coalescing.on_timeout=query"), expiry, "waiters gave up and queried"),
        (impatient.into(), expiry, "gave up at their guard's `wait`"),
        (with("swr --set strategy.swr={dedupe=false,background=false}", ""), expiry, "A herd on"),
        (
            with("distributed-lock", "{at='10100ms', kind='server-crash'}"),
            "and the server-crash at 10.1s.",
            "a stuck lock: its holder",
        ),
        (
            with("coalescing", "{at='2s', kind='server-crash', count=10, for='1s'}"),
            "with the server-crash at 2s.",
            "met a crash",
        ),
        (
            with("coalescing", "{at='9s', kind='db-outage'}"),
            "and the db-outage at 9s.",
            "needed the database while it was down",
        ),
        (
            with("coalescing --set keys.home.query=1900ms", ""),
            expiry,
            "with room on the database: a query for \"home\" takes 1.9s",
        ),
        (
            with("coalescing", "{at='2s', kind='db-slowdown', factor=6}"),
            "and the db-slowdown at 2s.",
            "a query in a slowdown",
        ),
        (with("coalescing --set cache.latency=1100ms", ""), "at 0s, under the usual traffic.", "waited for the cache"),
        (with("coalescing", &format!("{dead}, latency='900ms'}}")), "with the cache-outage at 2s.", "or 900ms to fail"),
        (with("distributed-lock", &format!("{dead}}}")), "with the cache-outage at 2s.", "an overloaded database"),
        (with(&format!("none {uncached}"), ""), from_start, "The never-cached keys of \"home\""),
        (with(&format!("mutex {uncached}"), ""), from_start, "took turns at a lock to query: \"home\" is never cached"),
        (with("distributed-lock --set cache.scope=per-server", ""), expiry, "each server has its own cache"),
        (with("distributed-lock --set strategy.distributed-lock.poll=1500ms", ""), expiry, "slept between tries"),
        (with("mutex --set cache.latency=40ms", ""), expiry, "took turns at a mutex to read the cache"),
        (
            with("coalescing --set servers.threads=1 --set cache.latency=20ms", ""),
            "under the usual traffic.",
            "every thread was held by requests that waited for the cache",
        ),
        (
            with(&format!("none {tail} --set keys.home.query=5ms"), "{at='4s', kind='db-slowdown', factor=10}"),
            "and the db-slowdown at 4s.",
            "an overloaded database",
        ),
        (
            with(
                &format!(
                    "none {uncached} --set keys.home.query=20ms --set \"clients.rate={{0s=100, 8s=100, 9s=2000}}\""
                ),
                "",
            ),
            "with a rise from 1",
            "an overloaded database",
        ),
    ] {
        let options: String = options;
        let found = troubles(&run("", &options));
        assert!(found.len() == 1 && found[0].contains(began) && found[0].contains(went), "{options}\n{found:#?}");
    }
}

#[test]
fn an_event_that_only_came_at_the_same_time_is_not_named() {
    let harmless = events(
        "{at='10s', kind='db-slowdown', factor=1.1}, {at='10s', kind='burst', requests=5}, {at='10s', kind='deploy', every='1s'}",
    );
    run("", &format!("--strategy none {harmless}")).says("It began at 10s, with the expiry of \"home\". They");
}

#[test]
fn threads_are_named_only_where_more_of_them_would_help() {
    only_in_the_first("every thread was held", "thread-starvation", "", "--set servers.threads=1000");
    // With no guard, they are all that keeps the herd from the database.
    run("thread-starvation", "--strategy none").says("in the queue for a server's 16 threads").omits("was held");
    let turns =
        "--strategy distributed-lock --set keys.home.missing=true --set clients.rate=100 --set servers.threads=20";
    run("", turns).says("They took turns").says("in the queue for a server's 20 threads").omits("was held");
}

#[test]
fn a_cause_quotes_the_query_of_the_group_that_was_waited_for() {
    run("thread-starvation", "--strategy coalescing")
        .says("for \"pages\"")
        .says("a query for \"leaderboard\" takes 4s")
        .omits("takes 10ms");
}

#[test]
fn a_few_slow_queries_outweigh_many_quick_ones() {
    let scenario = "duration = '20s'\nstrategies = ['swr']\nclients.rate = 300\ndatabase.cores = 4
        keys = [{ name = 'hot', ttl = '1m', query = '400ms', start = 'cold' },
                { name = 'tail', count = 5_000, zipf = 0, ttl = '10s', query = '5ms', start = 'staggered', weight = 4 }]";
    Folder::holding(scenario).run("run s.toml").exits(0).says("the cold start of \"hot\"").says("A herd on \"hot\"");
    // Nor does a long queue of different keys make a herd of the few that are in it twice.
    run("prewarm-herd", "--strategy none").says("Misses in \"catalogue\"").omits("A herd");
}

#[test]
fn retries_and_cancellations_are_given_as_facts() {
    run("cancelled-leader", "").says("shared their leader's cancellation").says("loads were cancelled before filling");
    only_in_the_first("retries were 62", "retry-storm", "--strategy none", "--strategy none --set clients.retries=0");
}

#[test]
fn a_crash_is_not_a_timeout() {
    let crashes = events("{at='10100ms', kind='server-crash', count=10}");
    run("", &format!("--strategy none --set clients.on_timeout=cancel {crashes}"))
        .says("met a crash")
        .omits("timed out");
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
