//! `groups.csv`, checks on one group, and findings about one.

use crate::support::{Folder, number, rows};

/// The rare group's query outlasts the database's timeout.
const RARE: &str = "duration = '20s'\nstrategies = ['coalescing']\nclients.rate = 5_000\ndatabase.timeout = '200ms'
    keys = [{ name = 'pages', count = 100, ttl = '5s', query = '5ms', start = 'staggered', weight = 999 },
            { name = '=a.b: c<d', ttl = '1m', query = '300ms', start = 'cold' }]";

#[test]
fn the_groups_add_up_to_the_run() {
    let folder = Folder::holding(RARE);
    let summary = &folder.run("run s.toml --strategy swr --format csv").exits(0).rows()[0];
    let text = folder.read("results/s/groups.csv");
    assert!(text.starts_with(
        "scenario,strategy,seed,group,requests,failed,error_rate,bad_requests,hits,stale,misses,db_queries,p50_ms,p99_ms,max_ms\n"
    ));
    let groups = rows(&text);
    for column in ["requests", "failed", "bad_requests", "hits", "stale", "misses", "db_queries"] {
        let total: f64 = groups.iter().map(|group| number(group, column)).sum();
        assert!(total > 0.0 && total == number(summary, column), "{column}");
    }
    let rare = ["group", "error_rate", "hits", "p50_ms", "max_ms"].map(|column| &groups[1][column]);
    assert_eq!(rare, ["'=a.b: c<d", "1", "0", "201", "201"]);
}

#[test]
fn a_rare_group_that_fails_every_request_shows_and_can_be_checked() {
    let folder = Folder::holding(RARE);
    folder
        .run("run s.toml --check 'error_rate < 1%' --check 'coalescing: pages.p99 < 10ms'")
        .exits(0)
        .says("coalescing does not cope")
        .says("100% of the")
        .says("requests for \"=a.b: c<d\" failed");
    for check in ["=a.b: c<d.error_rate < 1%", "coalescing: =a.b: c<d.failed <= 50% of none"] {
        folder.run(&format!("run s.toml --check '{check}'")).exits(1);
    }
    folder.run("run s.toml --check 'page.failed == 0'").exits(2).says("did you mean `pages`?");
    folder.run("run s.toml --check pages.recovered").exits(2).says("a key group has no `recovered`");
}
