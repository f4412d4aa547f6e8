//! A gate passes, and a report recommends, only what was tested.

use crate::support::{Folder, HOT_KEY};

const TWO_GROUPS: &str = "duration = '20s'\nstrategies = ['none']\nclients.rate = 1_000
    keys = [{ name = 'home', ttl = '5m', query = '300ms' },
            { name = 'items', count = 1_000, ttl = '10m', query = '5ms', start = 'staggered' }]";

#[test]
fn a_hot_group_that_is_never_loaded_keeps_every_gate_from_passing() {
    let folder = Folder::holding(TWO_GROUPS);
    folder.run("run s.toml --out base").exits(0).says("none: not tested: the hottest key of \"home\"").omits("copes");
    for gate in ["--check 'db_peak_load <= 20'", "--baseline base/s/summary.csv"] {
        let ran = folder.run(&format!("run s.toml {gate} --junit gate.xml")).exits(3);
        assert!(ran.err.contains("\"home\"") && ran.err.contains("background"), "{}", ran.err);
        assert!(
            folder.read("gate.xml").contains("<error") && !folder.read("results/s/report.html").contains("gate passed")
        );
        folder.run(&format!("run s.toml {gate} --set keys.home.background=true")).exits(0);
    }
    folder.run("compare base/s/summary.csv base/s/summary.csv").exits(3).says("NOT TESTED");
    folder.write("s.toml", format!("{TWO_GROUPS}\ngate.none = ['recovered']"));
    folder.run("validate s.toml").exits(0).says("will end as not tested");
}

#[test]
fn a_group_is_hot_from_five_requests_in_a_query_whatever_sends_them() {
    let folder = Folder::holding(TWO_GROUPS);
    let quiet = "--set keys.home.weight=0 --set";
    let surge = |at, more| format!("{{at='{at}', kind='surge', keys='home', rate=10, for='2s'{more}}}");
    for (options, status) in [
        ("--set keys.home.query=10ms".into(), 3),
        ("--set keys.home.query=9ms".into(), 0),
        ("--set keys.home.count=1000 --set keys.home.zipf=0".into(), 0),
        ("--set keys.home.invalidations=1".into(), 0),
        (format!("{quiet} \"events=[{{at='1s', kind='burst', keys='home', requests=5}}]\""), 3),
        (format!("{quiet} \"events=[{{at='1s', kind='burst', keys='home', requests=4}}]\""), 0),
        (format!("{quiet} \"events=[{{at='1s', kind='burst', keys='home', requests=50, over='10s'}}]\""), 0),
        (format!("{quiet} \"events=[{}, {}]\"", surge("1s", ""), surge("2s", "")), 3),
        (format!("{quiet} \"events=[{}, {}]\"", surge("1s", ""), surge("3s", "")), 0),
        (format!("{quiet} \"events=[{}, {}]\"", surge("1s", ""), surge("1s", ", ramp='1m'")), 0),
    ] {
        let options: String = options;
        assert_eq!(folder.run(&format!("run s.toml --check 'requests > 0' {options}")).status, status, "{options}");
    }
}

#[test]
fn a_run_with_no_request_proves_nothing() {
    let folder = Folder::holding(HOT_KEY);
    folder
        .run("run s.toml --set clients.rate=0 --check 'db_queries <= 2' --check 'p99 < 1s'")
        .exits(3)
        .says("no request");
    let idle = "run s.toml --set keys.home.weight=0 --check 'home.failed == 0'";
    Folder::holding(TWO_GROUPS).run(idle).exits(3).says("no request asked for the check's key group");
}

#[test]
fn jitter_cannot_win_by_expiring_after_the_end() {
    let folder = Folder::holding(HOT_KEY);
    let run = "run s.toml --set duration=10200ms --strategy none,jitter,coalescing --runs 10";
    folder.run(run).exits(0).says("jitter (in").says("Pick coalescing");
    folder.run(&format!("{run} --check 'jitter: db_queries < 1e6'")).exits(3);
    folder.run(&format!("{run} --check 'coalescing: db_queries < 1e6'")).exits(0);
    // Nor can another strategy pass by comparison with it, while a failure that was seen still counts.
    folder.run(&format!("{run} --check 'coalescing: p50 <= 100% of jitter'")).exits(3);
    folder.run(&format!("{run} --check 'jitter: db_peak_load <= 20'")).exits(1);
}

#[test]
fn nothing_is_picked_if_only_an_early_refresh_touched_the_key() {
    Folder::holding(HOT_KEY)
        .run("run s.toml --set duration=10s --strategy none,xfetch,xfetch+mutex")
        .exits(0)
        .says("xfetch and xfetch+mutex: not tested by a stampede")
        .omits("Pick ")
        .omits(" tie");
}

#[test]
fn prewarming_alone_is_no_test_and_its_time_is_stated() {
    let options = "--set keys.home={name='home',ttl='1h',query='300ms',count=1000,start='cold'} --set clients.rate=200";
    Folder::holding(HOT_KEY)
        .run(&format!(
            "run s.toml {} --strategy mutex,coalescing,prewarm --check 'prewarm: misses == 0'",
            options.replace('\'', "\\'")
        ))
        .exits(3)
        .says("Pre-warming only puts its expiry off")
        .says("1,000 queries before time 0. With 10 at a time, that delays the start by about 30s")
        .omits("Pick prewarm");
}

#[test]
fn capacity_and_sweep_mark_untested_values() {
    let folder = Folder::holding(HOT_KEY);
    let capacity =
        |options: &str| folder.run(&format!("capacity s.toml --vary keys.home.ttl=1s..1h {options}")).exits(0);
    capacity("--strategy none").says("not tested at").omits("down to");
    let rows = capacity("--strategy none,coalescing --format csv").rows();
    assert_eq!([&rows[0]["outcome"], &rows[1]["outcome"]], ["fails-where-tested", "passes-where-tested"]);
    assert!(rows[0]["not_tested"].ends_with(" 1h"));

    let sweep = "sweep s.toml --vary keys.home.ttl=5s,1h --strategy coalescing";
    folder.run(sweep).exits(0).says("1h coalescing not tested").says("1 row was not tested");
    let rows = folder.run(&format!("{sweep} --format csv")).rows();
    assert_eq!([&rows[0]["tested"], &rows[1]["tested"]], ["true", "false"]);
}

#[test]
fn the_gated_rows_run_too_if_all_are_left_out() {
    let folder = Folder::holding(&format!(
        "{HOT_KEY}\ngate = {{ coalescing = ['p99 < 1s'], mutex = ['db_queries <= 1% of none'] }}"
    ));
    let strategies = |options: &str| {
        let rows = folder.run(&format!("run s.toml --format csv {options}")).rows();
        rows.iter().map(|row| &*row["strategy"]).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(strategies("--strategy swr --out base"), "swr coalescing mutex none");
    assert_eq!(strategies("--strategy swr,coalescing"), "swr coalescing");
    assert_eq!(strategies("--strategy swr --baseline base/s/summary.csv"), "swr");
    // A check with no name is for those that were asked for.
    folder.run("run s.toml --strategy swr --check 'max < 5ms'").exits(0).says("3 passed").says("which ran too");
    folder.run("run s.toml --strategy swr --set keys.home.query=2s").exits(1);
}

#[test]
fn a_tail_whose_steady_misses_matter_must_have_them() {
    let folder = Folder::holding(
        "duration = '20s'\nstrategies = ['none']\nclients.rate = 500
         keys = [{ name = 'home', ttl = '5s', query = '10ms' },
                 { name = 'tail', count = 100_000, zipf = 0, ttl = '5m', query = '30ms' }]",
    );
    let gate = |options: &str| folder.run(&format!("run s.toml --check 'bad_seconds == 0' {options}"));
    gate("").exits(3).says("the steady misses of \"tail\"");
    // A stray load is not enough, and nor is a start that pre-warming has undone.
    gate("--set keys.tail.invalidations=20").exits(3);
    gate("--set keys.tail.start=staggered --set keys.tail.invalidations=20 --strategy prewarm").exits(3);
    for options in ["--set keys.tail.start=staggered", "--set keys.tail.background=true", "--set keys.tail.query=5ms"] {
        gate(options).exits(0);
    }
    let named = "--set keys.tail.query=5ms --check 'tail.failed == 0'";
    gate(named).exits(3).says("a check names \"tail\"");
    gate(&format!("{named} --set keys.tail.background=true")).exits(0);
    gate("--set keys.tail.query=5ms --check 'tail.max < 1us'").exits(1);
}

#[test]
fn a_rush_that_finds_its_key_fresh_throughout_is_no_test() {
    let folder = Folder::holding(
        "duration = '30s'\nclients.rate = 50\nkeys = [{ name = 'k', ttl = '10s', query = '100ms' }]
         events = [{ at = '15s', kind = 'burst', requests = 500 }, { at = '10s', kind = 'burst', requests = 50 }]",
    );
    for (options, status) in [
        ("coalescing", 3),
        ("coalescing --set events.0.at=10s", 0),
        ("swr --set events.0.at=10s", 0),
        ("coalescing --set events.0.at=expiry --set strategy.xfetch.beta=5", 0),
        ("coalescing --set events.1.requests=500", 0),
        ("coalescing --set events.0.requests=50 --set events.1.requests=0", 0),
        ("coalescing --set events.0.over=500ms", 3),
        ("coalescing --set events.0.at=9800ms --set events.0.over=500ms", 0),
        ("xfetch --set events.0.at=10s", 0),
        ("xfetch --set events.0.at=3s", 3),
    ] {
        assert_eq!(
            folder.run(&format!("run s.toml --check 'requests > 0' --strategy {options}")).status,
            status,
            "{options}"
        );
    }
}

#[test]
fn latency_proves_nothing_where_most_requests_failed() {
    let folder = Folder::holding(HOT_KEY);
    let gate = |outage: &str, check: &str| {
        let events = format!("--set \"events=[{{at='0s', kind='db-outage', for='{outage}'}}]\"");
        folder.run(&format!("run s.toml --strategy coalescing --set keys.home.start=cold {events} --check '{check}'"))
    };
    gate("8s", "p99 < 1s").exits(3).says("over half of the requests failed");
    gate("8s", "home.max < 1s").exits(3);
    gate("7s", "p99 < 1s").exits(0);
    gate("8s", "db_peak_load <= 10").exits(0);
    gate("8s", "max < 10ms").exits(1);
}

#[test]
fn a_gate_that_judges_nothing_is_bad_usage() {
    let folder = Folder::holding(&format!("{HOT_KEY}\ngate.target = ['p99 < 1s']"));
    folder.run("run s.toml --strategy none --junit gate.xml").exits(2).says("judged nothing");
    assert!(folder.read("gate.xml").contains("<error"));
    folder
        .run("run s.toml --strategy swr --check 'swr+mutex: p99 < 1us' --check 'p99 < 1s'")
        .exits(2)
        .says("does not run");
    folder.run("run s.toml --set gate={} --junit gate.xml").exits(2).says("judges nothing");
}
