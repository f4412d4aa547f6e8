//! What the tables, sentences and pages say. `tests/real/pages.rs` has how the pages look.

use crate::support::{Folder, HOT_KEY, number, rows};

#[test]
fn the_table_marks_the_pick_shows_what_decided_it_and_drops_empty_columns() {
    let folder = Folder::holding(HOT_KEY);
    let ran = folder.run("run s.toml --strategy none,coalescing,swr").exits(0);
    ran.says("ratio")
        .says("swr * 10 -99.4% 10 98.2%")
        .says("* The pick, decided by errors and worst p99.")
        .says("stale");
    folder.run("run s.toml --strategy coalescing").exits(0).omits("vs none").omits("stale").omits("*");
}

#[test]
fn a_wide_table_is_split_and_no_name_is_broken() {
    let folder = Folder::holding(HOT_KEY);
    let (long, name) = (
        "a-variant-with-a-very-long-name-that-says-everything-about-it",
        "stale-if-error+distributed-lock+negative-cache",
    );
    let ran = folder
        .run(&format!("run s.toml --set variants.{long}.use=swr --strategy none,{long},{name} --runs 2"))
        .exits(0);
    assert!(ran.out.lines().all(|line| line.chars().count() <= 100 || line.starts_with("To search")), "{}", ran.out);
    let tables = ran.out.split("Variants").next().unwrap();
    assert!(tables.matches(long).count() > 1 && tables.contains("distributed-lock"), "{tables}");
}

#[test]
fn recovery_is_stated_with_its_time() {
    let folder = Folder::with(&["concert", "retry-storm"]);
    let concert = folder.run("run concert.toml --strategy none,swr --set gate={}").exits(0);
    concert.says("`none` recovered, with no bad second from 1m 2s on. With `none`, the database still had a backlog");
    let storm = folder.run("run retry-storm.toml").exits(0);
    storm.says("`none` and coalescing had not recovered by the end; retry-budget recovered").omits("backlog");
}

#[test]
fn the_timeline_has_each_seconds_retries() {
    let folder = Folder::holding(HOT_KEY);
    let outage = "--set clients.retries=2 --set \"events=[{at='10s', kind='db-outage', for='1s'}]\"";
    let retries = folder.run(&format!("run s.toml --strategy none {outage} --format csv")).get("none", "retries");
    let seconds: Vec<f64> =
        rows(&folder.read("results/s/timeline.csv")).iter().map(|row| number(row, "retries")).collect();
    assert!(retries > 1_000.0 && seconds[9] == 0.0 && seconds[10] > 1_000.0 && seconds.iter().sum::<f64>() == retries);
}

#[test]
fn a_thinned_chart_names_the_second_of_its_peak_and_a_colour_follows_its_strategy() {
    let folder = Folder::holding(HOT_KEY);
    let key = |options: &str| {
        folder
            .run(&format!("run s.toml --set duration=2h --set keys.home.ttl=1h --set clients.rate=0 {options}"))
            .exits(0);
        let page = folder.read("results/s/report.html");
        assert!(page.contains("peak 10 at 1h 1m 7s<"));
        page.split("\">coalescing<").next().unwrap().rsplit('"').next().unwrap().to_string()
    };
    let burst = "--set \"events=[{at='3667s', kind='burst', requests=1000}]\"";
    assert_eq!(key(&format!("{burst} --strategy coalescing")), key(&format!("{burst} --strategy none,swr,coalescing")));
}

#[test]
fn a_sweep_is_in_order_shows_its_range_and_answers_in_words() {
    let folder = Folder::holding(HOT_KEY);
    let sweep = "sweep s.toml --strategy coalescing --vary keys.home.query=1.5s,50ms,200ms,5ms --runs 2";
    folder.run(sweep).exits(0).says("range").says("at each value from 5ms to 200ms, but some at 1.5s");
    let numbers = |column| {
        rows(&folder.read("results/s/sweep.csv")).iter().step_by(2).map(|row| row[column].clone()).collect::<Vec<_>>()
    };
    assert_eq!(numbers("keys.home.query_ms"), ["5", "50", "200", "1500"]);
    folder.run("sweep s.toml --strategy none --vary database.queue=unlimited,10,9 --runs 2").exits(0);
    assert_eq!(numbers("database.queue_number"), ["9", "10", ""]);

    let grid = "sweep s.toml --strategy coalescing --vary keys.home.query=5ms,600ms --vary database.cores=1,16";
    folder.run(grid).exits(0).says("bad seconds at 1 of 4 points: (`keys.home.query = 600ms`, `database.cores = 1`).");
    folder.run(&format!("{grid} --shard 5/5")).exits(0).says("This shard has no points");
}

#[test]
fn the_page_gives_the_share_slower_than_each_time() {
    // One connection answers ten requests 100ms apart, so the last six take over the SLO.
    let folder = Folder::holding(
        "duration = '1s'\nslo = '400ms'\nclients.rate = 0\ncache.latency = '0s'\ndatabase.connections = 1
         keys = [{ name = 'k', ttl = '1s', query = '100ms', start = 'cold' }]
         events = [{ at = '0s', kind = 'burst', requests = 10 }]",
    );
    folder.run("run s.toml --strategy none").exits(0);
    let page = folder.read("results/s/report.html");
    for cell in ["\"100ms\">90%<", "\"300ms\">70%<", "\"400ms (SLO)\">60%<", "median 500ms, slowest 1s"] {
        assert!(page.contains(cell), "{cell}");
    }
}

#[test]
fn a_junit_failure_has_a_body() {
    let folder = Folder::holding(HOT_KEY);
    folder.run("run s.toml --strategy coalescing --check 'db_queries < 1' --junit gate.xml").exits(1);
    assert!(folder.read("gate.xml").contains(">measured 10, limit 1, seed 1</failure>"));
}
