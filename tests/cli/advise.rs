//! `advise`: its search, its bounds and its files.

use crate::support::{Folder, Row, number, rows};
use herdsim::{Metric, Scenario, simulate};
use itertools::{Itertools, iproduct};

const SMALL: &str = "# The shop.
duration = '24s'
strategies = ['none', 'distributed-lock', 'patient'] # Ours.
servers.count = 4
variants = { patient = { use = 'swr', strategy.swr.stale = '1h', events.1.requests = 5 } }

[clients]
rate = 150 # At noon.
timeout = '1s'
retries = 1

[[keys]]
name = 'home'
ttl = '8s'
query = '200ms'

[[keys]]
name = 'tail'
count = 400
ttl = '30s'
query = '40ms'
start = 'staggered'

[database]
connections = 4

[[events]]
at = '3s'
kind = 'db-slowdown'
factor = 2
for = '1s'

[[events]]
at = '12s'
kind = 'burst'
requests = 50
";

fn advise(options: &str) -> (Folder, Vec<Row>) {
    let folder = Folder::holding(SMALL);
    folder.run(&format!("advise s.toml {options}")).exits(0).says("What still breaks");
    let table = rows(&folder.read("results/s-advice/advice.csv"));
    (folder, table)
}

/// The sum over the faults of the worst run's bad requests.
fn total(table: &[Row], strategy: &str) -> f64 {
    let own = table.iter().filter(|row| row["strategy"] == strategy).into_group_map_by(|row| &row["fault"]);
    own.values().map(|runs| runs.iter().map(|row| number(row, "bad_requests")).fold(0.0, f64::max)).sum()
}

fn faults(table: &[Row]) -> Vec<String> {
    table.iter().map(|row| format!("results/s-advice/faults/{}.toml", row["fault"])).unique().collect()
}

#[test]
fn the_advice_is_within_a_tenth_of_the_best_of_a_grid() {
    let (folder, table) = advise("");
    let faults = faults(&table).iter().map(|path| Scenario::load(folder.path(path)).unwrap()).collect_vec();
    let grid = iproduct!(
        ["", "+coalescing", "+distributed-lock", "+coalescing+distributed-lock"],
        ["versioned", "swr", "stale-if-error"],
        ["", ", cache.local.ttl='5s'", ", cache.local.ttl='30s'"],
        [
            ("", ""),
            ("+shed", ", strategy.shed.limit=2"),
            ("+shed", ""),
            ("", ", database.queue=10"),
            ("+breaker", ", database.timeout='500ms'")
        ]
    );
    let mut best = total(&table, "advised") / 1.1;
    for (guard, base, tier, (refusal, setting)) in grid {
        let variant = format!("variants.v={{use='{base}{guard}{refusal}'{tier}{setting}}}");
        let worst = |fault: &Scenario| {
            let fault = fault.with(&variant).unwrap();
            (1_001..1_004)
                .map(|seed| simulate(&fault, "v", seed).unwrap().get(Metric::BadRequests).unwrap())
                .fold(0.0, f64::max)
        };
        let bad = faults.iter().map(worst).try_fold(0.0, |sum, bad| Some(sum + bad).filter(|&sum| sum < best));
        best = bad.unwrap_or(best);
        assert!(bad.is_none(), "{variant} has {best}, and the advice {}", total(&table, "advised"));
    }
    assert!(total(&table, "advised") < 0.2 * total(&table, "distributed-lock"));
}

#[test]
fn every_ingredient_helps_and_the_written_faults_repeat_the_figures_and_pass() {
    let (folder, table) = advise("");
    let parts = table.iter().map(|row| &row["strategy"]).filter(|name| name.contains("without")).unique().collect_vec();
    assert!(!parts.is_empty() && parts.iter().all(|part| total(&table, part) > total(&table, "advised")));

    let again =
        folder.run(&format!("run {} --format csv", faults(&table).join(" "))).exits(0).says("bad_requests <=").rows();
    let figures = |row: &Row, fault: &str| {
        [fault, "strategy", "seed", "bad_requests", "db_queries", "p99_ms"].map(|name| row[name].clone())
    };
    let printed = table.iter().filter(|row| !parts.contains(&&row["strategy"])).map(|row| figures(row, "fault"));
    assert_eq!(
        (again.len(), again.iter().map(|row| figures(row, "scenario")).collect_vec()),
        (9 * 4 * 3, printed.collect())
    );
    folder.run("run results/s-advice/faults/cache-lost.toml --set \"variants.advised={use='none'}\"").exits(1);
}

#[test]
fn the_result_depends_on_the_seed_and_not_on_the_jobs() {
    let [one, four, other] = ["--jobs 1", "--jobs 4", "--seed 7"].map(|options| advise(options).1);
    assert!(one == four && one != other && other[0]["seed"] == "1007");
}

#[test]
fn it_keeps_within_its_bounds() {
    for (most, allowed) in [("2s", 2_000.0), ("0s", 0.0)] {
        let (folder, table) = advise(&format!("--max-stale {most} --without coalescing,local-tier,db-queue"));
        assert!(
            table
                .iter()
                .filter(|row| row["strategy"] == "advised")
                .all(|row| number(row, "max_staleness_ms") <= allowed)
        );
        let advised = folder.read("results/s-advice/advised.toml");
        let variant = advised.split("[variants.advised]").nth(1).unwrap();
        assert!(["coalescing", "local", "queue", "keys."].iter().all(|word| !variant.contains(word)), "{variant}");
    }
    Folder::holding(SMALL).run("advise s.toml --without locks").exits(2).says("did you mean `distributed-lock`");
}

#[test]
fn it_is_never_worse_than_a_listed_strategy_that_its_menu_lacks() {
    let tuned = "variants.patient={use='swr+coalescing', cache.local={ttl='30s'}, database.queue=70, strategy.coalescing.wait='990ms'}";
    let (_, table) = advise(&format!("--set \"{tuned}\""));
    assert!(total(&table, "advised") <= total(&table, "patient"));
}

#[test]
fn the_users_file_comes_back_with_its_comments_and_can_be_advised_again() {
    let (folder, _) = advise("--set clients.rate=100 --set keys.tail.count=300");
    let advised = folder.read("results/s-advice/advised.toml");
    assert!(
        ["# The shop.", "rate = 100 # At noon.", "count = 300", "\"advised\"] # Ours."]
            .iter()
            .all(|kept| advised.contains(kept)),
        "{advised}"
    );
    folder.run("run results/s-advice/advised.toml").exits(0).says("- advised:").says("- patient:");
    folder.write("s.toml", &advised);
    folder.run("advise s.toml").exits(0).says("advised-before");
    assert_eq!(folder.read("results/s-advice/advised.toml").matches("[variants.advised]").count(), 1);
    folder.run("validate results/s-advice/advised.toml").exits(0);

    folder.write("results/s-advice/advised.toml", SMALL);
    folder.run("advise s.toml").exits(2).says("would overwrite");
}

#[test]
fn run_points_to_it_only_after_bad_seconds() {
    let folder = Folder::holding(SMALL);
    folder.run("run s.toml --set clients.rate=900").exits(0).says("herdsim advise s.toml --set 'clients.rate=900'");
    folder.run("run s.toml --set clients.rate=5 --strategy patient").exits(0).omits("advise");
}

#[test]
fn it_does_not_hide_a_busy_rows_changes_or_win_by_moving_a_load_out_of_the_run() {
    let folder = Folder::with(&["write-heavy", "thread-starvation"]);
    let ran = folder.run("advise write-heavy.toml --set duration=20s --set clients.rate=300").exits(0);
    ran.omits("cache.local").says("write-through could not be advised, since it changes the system itself");
    folder.run("advise thread-starvation.toml --set clients.rate=500").exits(0).omits("Not tested").omits("earlier");
}
