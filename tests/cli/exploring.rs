//! `sweep` and `capacity`.

use crate::support::{Folder, number, rows};

#[test]
fn a_sweeps_rows_are_those_of_plain_runs_and_its_shards_add_up() {
    let folder = Folder::with(&["short-lock"]);
    let sweep = "sweep short-lock.toml --vary clients.rate=50,100,200 --vary \"keys.report.query=1s,{min='1s', max='2s'}\" --runs 2";
    let whole = folder.run(&format!("{sweep} --format csv")).exits(0);
    assert_eq!(whole.out, folder.read("results/short-lock/sweep.csv"));
    assert!(
        whole.out.starts_with("clients.rate,keys.report.query,scenario,strategy,seed,requests,")
            && whole.rows().len() == 24
    );
    assert!(folder.read("results/short-lock/sweep.html").contains("class=\"heat\""));

    let plain =
        folder.run("run short-lock.toml --set clients.rate=100 --set keys.report.query=1s --runs 2 --format csv");
    assert!(
        plain.out.lines().skip(1).all(|line| whole.out.contains(&format!("\n100,1s,{line}\n")))
            && plain.rows().len() == 4
    );

    let shard = |number| rows(&folder.run(&format!("{sweep} --shard {number}/7 --format csv")).exits(0).out);
    let shards: Vec<_> = (1..=7).flat_map(shard).collect();
    assert!(shards.len() == 24 && whole.rows().iter().all(|row| shards.contains(row)));
}

#[test]
fn a_sweep_checks_every_point_before_it_writes() {
    let folder = Folder::with(&["short-lock"]);
    for (options, message) in [
        ("--vary servers.count=1,2,0", "--vary servers.count=0: servers.count: must be at least 1"),
        ("--vary servers.count=1,,2", "a value is empty"),
        ("--vary servers.count=1 --vary servers.count=2", "twice"),
        ("--vary servers.count=1 --shard 0/2", "K from 1 to N"),
    ] {
        folder.run(&format!("sweep short-lock.toml {options}")).exits(2).says(message);
    }
    assert!(!folder.path("results").exists());
}

/// 100 ms queries on 50 connections: nine rounds, or 450 requests, fit in a second.
const BURST: &str = "duration = '2s'\nstrategies = ['none', 'coalescing']\nclients.rate = 0
    keys = [{ name = 'k', ttl = '1h', query = '100ms', start = 'cold' }]\ndatabase = { connections = 50, cores = 'unlimited' }
    events = [{ at = '0s', kind = 'burst', requests = 1000 }]";

#[test]
fn capacity_finds_the_edge_in_either_direction_and_plain_runs_confirm_it() {
    let folder = Folder::with(&[]);
    folder.write("s.toml", BURST);
    for (field, range, outcome, edge) in [
        ("events.0.requests", "100..5000", "maximum", 450.0),
        ("database.connections", "1..1000", "minimum", 112.0),
        ("keys.k.query", "0s..10s", "maximum", 49.9e6),
    ] {
        let found = &folder
            .run(&format!("capacity s.toml --vary {field}={range} --check 'max < 1s' --format csv"))
            .exits(0)
            .rows()[0];
        let passes = humantime::parse_duration(&found["passes"])
            .map_or_else(|_| number(found, "passes"), |span| span.as_nanos() as f64);
        assert!(found["outcome"] == outcome && (passes / edge - 1.0).abs() <= 0.02, "{found:?}");
        for (side, status) in [("passes", 0), ("fails", 1)] {
            folder
                .run(&format!("run s.toml --strategy none --set {field}={} --check 'max < 1s'", found[side]))
                .exits(status);
        }
    }
}

#[test]
fn capacity_says_when_both_ends_agree_or_the_outcome_is_not_monotonic() {
    let folder = Folder::with(&[]);
    folder.write("s.toml", BURST);
    let capacity = |options| folder.run(&format!("capacity s.toml --vary events.0.requests={options}")).exits(0);
    capacity("1000..5000")
        .says("none at both ends bad_seconds == 0")
        .says("coalescing at both ends")
        .omits("monotonic");
    capacity("1..5000 --strategy none --check 'max < 1s' --check 'db_queries > 20'")
        .says("not monotonic")
        .says("Both ends fail");
    folder.run("capacity s.toml --vary events.0.requests=5..5").exits(2).says("LOW must be below HIGH");
}
